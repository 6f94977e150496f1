//! What the conformance suite promises to those who run it.

use alluvia_conformance::{Connector, Failure, Pair, Passed, scenarios};
use alluvia_test_servers::{Database, Postgres};

use super::tests;
use crate::adapter_paths;

tests![
    a_scenario_leaves_nothing_behind,
    a_warehouse_that_loses_rows_fails_readably_and_is_cleaned_up,
    a_refusal_that_is_not_declared_fails_and_is_named,
    a_declared_refusal_that_does_not_happen_fails_and_is_named,
];

const EXTREME_VALUES: &str = "types::extreme_values_arrive_or_are_refused";
const ODD_NAMES: &str = "names::quotes_dots_and_other_scripts_stay_part_of_a_name";

/// Runs a scenario from DuckDB to Postgres under these declarations, and returns why it failed.
fn failure_under(refusals: &str, name: &str) -> String {
    let database = Postgres::shared().database();
    let duckdb = Connector::new("duckdb").with("path", "scratch.duckdb");
    let postgres = Connector::new("postgres").with("dsn", database.dsn());
    let mut pair = Pair::across(duckdb.with("auto_install_extensions", false), postgres);
    pair.adapter_paths = adapter_paths();
    pair.refusals.declare(refusals).unwrap();
    let scenario = scenarios().find(|scenario| scenario.name() == name).unwrap();
    scenario.run(&pair).unwrap_err().message().to_owned()
}

fn a_refusal_that_is_not_declared_fails_and_is_named() {
    let failure = failure_under("{duckdb: {}, postgres: {}}", EXTREME_VALUES);
    assert!(failure.contains("as a source, duckdb refuses `numeric_huge`"), "{failure}");
    assert!(failure.contains("as a destination, postgres refuses `text_with_nul`"), "{failure}");
}

fn a_declared_refusal_that_does_not_happen_fails_and_is_named() {
    for (name, case) in [(EXTREME_VALUES, "list_with_null"), (ODD_NAMES, "name_with_dot")] {
        let refusals = format!("duckdb: {{source: [{case}]}}\npostgres: {{destination: [{case}]}}");
        let failure = failure_under(&refusals, name);
        assert!(failure.contains(&format!("as a source, duckdb accepts `{case}`")), "{failure}");
        assert!(failure.contains(&format!("destination, postgres accepts `{case}`")), "{failure}");
    }
}

fn run(database: &Database, name: &str) -> Result<Passed, Failure> {
    let mut pair = Pair::within(Connector::new("postgres").with("dsn", database.isolated_dsn()));
    pair.adapter_paths = adapter_paths();
    let outcome = scenarios().find(|scenario| scenario.name() == name).unwrap().run(&pair);
    assert_eq!(database.psql("SELECT nspname FROM pg_namespace WHERE nspname ~ 'alluvia'"), "");
    outcome
}

fn a_scenario_leaves_nothing_behind() {
    run(&Postgres::shared().database(), "runs::a_view_on_a_table_survives_its_full_refresh")
        .unwrap();
}

fn a_warehouse_that_loses_rows_fails_readably_and_is_cleaned_up() {
    let database = Postgres::shared().database();
    database.psql(
        "CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE FUNCTION spoil() RETURNS event_trigger LANGUAGE plpgsql AS $$
         DECLARE name text;
         BEGIN
           FOR name IN SELECT oid::regclass FROM pg_class WHERE relname = 'subject' AND NOT relhastriggers
           LOOP
             EXECUTE format('CREATE TRIGGER lose BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION lose()', name);
           END LOOP;
         END $$;
         CREATE EVENT TRIGGER spoil ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION spoil();",
    );
    let failure = run(&database, "merge::a_table_may_be_all_key").unwrap_err().to_string();
    assert!(failure.contains("after these steps:\n  source (id int) holds"), "{failure}");
}
