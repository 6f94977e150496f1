//! `alluvia copy`, which mirrors with no project.

use super::comparison::differences;
use super::reports::{models, refused, written};
use super::rig::{MIRROR, Rig, SyncKind};
use super::{SHOP, TRADE};
use crate::harness::{Engine, Output, Project};

/// Runs a command in a folder that belongs to no project. The project only serves to read the result.
#[track_caller]
fn outside(project: &Project, arguments: &str) -> Output {
    Output::of(project.command(arguments).current_dir(project.home()))
}

const FILE: &str = "../project/warehouse.duckdb";

/// A source, and a project that has no mirror.
fn shop(sync: SyncKind) -> Rig {
    let rig = Rig::new(sync, SHOP);
    std::fs::remove_file(rig.project.path(MIRROR)).unwrap();
    rig
}

#[track_caller]
fn assert_copied(rig: &Rig, tables: &[&str], schema: &str) {
    assert_eq!(differences(&rig.source, tables, schema, |sql| rig.rows(sql)), "");
}

#[test]
fn a_copy_from_a_url_to_a_file_is_incremental_the_next_time() {
    let rig = shop(SyncKind::Scan);
    rig.sql("CREATE SCHEMA other; CREATE TABLE other.ignored (id int)");
    let copy = || outside(&rig.project, &format!("copy {} {FILE} --json", rig.source.dsn())).ok();
    let names = ["orders", "users"].map(|table| format!("{}.{table}", rig.source.name));
    assert_eq!(models(&copy()), names);
    assert_copied(&rig, &[], "main");

    rig.sql(TRADE);
    let again = copy();
    assert_eq!(again.model(&names[0])["kind"], "incremental");
    assert_eq!(written(&again, &names[0]), [1, 1, 1]);
    assert_copied(&rig, &[], "main");
}

#[test]
fn a_copy_from_a_file_to_a_url_is_incremental_the_next_time() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    project.source(SHOP);
    let arguments = format!("copy {FILE} {} --json", project.postgres().dsn());
    outside(&project, &arguments).ok();
    assert_eq!(project.tables(), ["orders", "users"]);
    project.source(TRADE);
    assert_eq!(written(&outside(&project, &arguments).ok(), "warehouse.orders"), [1, 1, 1]);
    assert_eq!(project.table("orders"), ["1|11", "3|30", "4|40"]);
}

#[test]
fn a_copy_takes_connectors_by_name_and_the_tables_and_schema_that_are_given() {
    let rig = shop(SyncKind::Scan);
    rig.alluvia("copy app duckdb --tables public.ord* --schema raw").ok();
    assert_copied(&rig, &["orders"], "raw");
    let tables = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'raw'";
    assert_eq!(rig.rows(tables), ["orders"]);
}

#[test]
fn a_copy_by_log_keeps_its_slot_until_it_is_dropped() {
    let rig = shop(SyncKind::Log);
    let sides = format!("{} {FILE}", rig.source.dsn());
    let copy = || outside(&rig.project, &format!("copy {sides} --sync log --json")).ok();
    copy();
    rig.sql(TRADE);
    assert_eq!(copy().model(&format!("{}.users", rig.source.name))["rows"]["read"], 1);
    assert_eq!([rig.slots().len(), rig.publications().len()], [1, 1]);

    outside(&rig.project, &format!("drop {sides}")).ok().hides(rig.source.password);
    assert_eq!([rig.slots().len(), rig.publications().len()], [0, 0]);
    assert_copied(&rig, &[], "main");
}

#[test]
fn a_password_in_a_url_is_neither_printed_nor_stored() {
    let rig = shop(SyncKind::Scan);
    let (dsn, password) = (rig.source.dsn(), rig.source.password);
    let copy = |source: &str, flags: &str| {
        outside(&rig.project, &format!("copy {source} {FILE} {flags}")).hides(password)
    };
    copy(&dsn, "--log-level trace").ok();
    copy(&dsn, "--json").ok();
    refused(copy(&dsn, "--tables no_such"));
    refused(copy(&dsn.replace(&rig.source.name, "no_such"), ""));
    refused(copy(&dsn.replace("postgres://", "no-such://"), ""));
    for table in ["_alluvia.models", "_alluvia.history"] {
        let stored = rig.project.table(table).concat();
        assert!(stored.contains("orders") && !stored.contains(password), "{stored}");
    }
}

#[test]
fn a_copy_onto_itself_is_refused() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    let (database, dsn) = (project.postgres(), project.postgres().dsn());
    project.source(SHOP);
    database.psql(SHOP);
    // Each side is spelt in two ways, so that comparing the arguments is not enough.
    refused(outside(
        &project,
        &format!("copy {FILE} {}", project.path("warehouse.duckdb").display()),
    ));
    refused(outside(&project, &format!("copy {dsn} {dsn}&connect_timeout=60")));
    assert_eq!(project.table("orders"), ["1|10", "2|20", "3|30"]);
    Output::of(project.command("query -c duckdb").arg("SELECT sum(amount) FROM orders"))
        .ok()
        .prints("60");
}

#[test]
fn a_copy_of_another_database_of_the_same_name_replaces_nothing_unasked() {
    let project = Project::duckdb();
    project.source(SHOP);
    project.shell("mkdir other; cp warehouse.duckdb other/").ok();
    project.source(TRADE);
    project.alluvia("copy warehouse.duckdb copy.duckdb").ok();
    project
        .alluvia("copy other/warehouse.duckdb copy.duckdb")
        .exits(1)
        .says("another database")
        .says("--adopt");
    let adopted = project.alluvia("copy other/warehouse.duckdb copy.duckdb --adopt --json").ok();
    assert_eq!(written(&adopted, "warehouse.orders"), [1, 1, 1]);
}

#[test]
fn a_connection_string_that_is_no_url_is_neither_a_file_nor_printed() {
    let project = Project::duckdb();
    project.source(SHOP);
    for side in [
        "'host=here password=SEKRET dbname=appdb'",
        "postgres:/me:SEKRET@here/appdb",
        "jdbc:postgresql://here?password=SEKRET",
    ] {
        project.shell(&format!("alluvia copy warehouse.duckdb {side}")).exits(2).hides("SEKRET");
        project.shell(&format!("alluvia copy {side} copy.duckdb")).exits(2).hides("SEKRET");
    }
}

#[test]
fn a_value_that_the_destination_cannot_hold_is_copied_as_text_by_the_hint() {
    let rig = shop(SyncKind::Scan);
    rig.sql("CREATE TABLE rates (id int PRIMARY KEY, rate numeric); INSERT INTO rates VALUES (1, 1 / 3.0)");
    let (copy, flag) =
        (format!("copy {} {FILE}", rig.source.dsn()), "--text-columns public.rates.rate");
    outside(&rig.project, &copy).exits(1).says(flag);
    outside(&rig.project, &format!("{copy} {flag} --exclude-columns users.name")).ok();
    assert_eq!(rig.project.table("rates"), ["1|0.33333333333333333333"]);
    assert_eq!(rig.project.table("users"), ["1", "2"]);
}
