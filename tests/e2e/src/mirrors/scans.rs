//! `sync: scan`, which needs only SELECT and works on any source.

use alluvia_test_servers::Postgres;

use super::reports::{method, written};
use super::rig::SyncKind::Scan;
use super::rig::{MIRROR, Rig};
use super::{LARGE, SHOP, TRADE};
use crate::harness::{Engine, Output, Project, wait_until};

on_each_destination!(
    a_scan_writes_only_the_rows_that_differ,
    a_scan_reads_the_keys_of_only_the_ranges_that_have_lost_rows,
    deletes_are_found_where_ranges_of_keys_do_not_help
);

fn a_scan_writes_only_the_rows_that_differ(destination: Engine) {
    let rig = Rig::to(destination, Scan, SHOP);
    assert_eq!(written(&rig.settle(), "app.orders"), [3, 0, 0]);
    // Every row gets a new version, and the count of rows stays the same.
    rig.sql(&format!("{TRADE} UPDATE orders SET amount = amount; UPDATE users SET name = name"));
    let run = rig.settle();
    assert_eq!([written(&run, "app.orders"), written(&run, "app.users")], [[1, 1, 1], [0, 1, 0]]);
    assert_eq!(written(&rig.settle(), "app.orders"), [0, 0, 0]);
}

/// Runs, and gives the tables whose keys were read at the source, each with whether that was only in some ranges.
fn read_keys(rig: &Rig) -> Vec<(String, bool)> {
    let log = rig.alluvia("run --log-level debug").ok().to_string();
    rig.assert_equal(&[]);
    let reads =
        log.lines().filter(|line| line.contains(": query (") && line.ends_with(r#"AS "query""#));
    let table = |line: &str| {
        line.split(r#""public".""#).nth(1).unwrap().split('"').next().unwrap().to_owned()
    };
    let mut reads = Vec::from_iter(reads.map(|line| (table(line), line.contains(" WHERE "))));
    reads.sort();
    reads
}

fn a_scan_reads_the_keys_of_only_the_ranges_that_have_lost_rows(destination: Engine) {
    let rig = Rig::to(
        destination,
        Scan,
        "CREATE TABLE lines (tenant smallint, code text, id int, amount int, PRIMARY KEY (tenant, code, id));
         INSERT INTO lines SELECT n % 2, 'a', n / 2, n FROM generate_series(-10000, 10000) n;
         CREATE TABLE wide (id bigint PRIMARY KEY);
         INSERT INTO wide SELECT n * 922337203685477 FROM generate_series(-10000, 10000) n;
         INSERT INTO wide VALUES (-9223372036854775808), (9223372036854775807);
         CREATE TABLE marked AS SELECT n AS id FROM generate_series(1, 20000) n;
         ALTER TABLE marked ADD PRIMARY KEY (id)",
    );
    rig.mirror(&["options: {public.marked: {hard_deletes: mark}}"]);
    rig.settle();
    // One range loses a row and gains another, some lose all, and one lies past the old end.
    rig.sql(
        "DELETE FROM lines WHERE amount IN (-77, 0, 4001) OR id BETWEEN 1000 AND 1500;
         INSERT INTO lines VALUES (1, 'b', 2000, 1), (1, 'a', 999999, 1);
         UPDATE lines SET id = 7000 WHERE amount = 9000;
         DELETE FROM wide WHERE id IN (-9223372036854775808, 0, 9223372036854775807)",
    );
    let has_ranges = rig.sql("SELECT current_setting('server_version_num')::int >= 140000") == "t";
    assert_eq!(read_keys(&rig), ["lines", "wide"].map(|name| (name.to_owned(), has_ranges)));

    for id in [5, 6, 15_000] {
        rig.sql(&format!("DELETE FROM marked WHERE id = {id}"));
        assert_eq!(written(&rig.project.run(), "app.marked"), [0, 0, 1]);
    }
    let marked = rig.rows("SELECT id FROM app.marked WHERE _deleted_at IS NOT NULL");
    assert_eq!(marked, ["15000", "5", "6"]);
}

fn deletes_are_found_where_ranges_of_keys_do_not_help(destination: Engine) {
    let table = |name: &str, id: &str| {
        format!(
            "CREATE TABLE {name} AS SELECT {id} AS id, n FROM generate_series(1, 20000) n;
             ALTER TABLE {name} ADD PRIMARY KEY (id);"
        )
    };
    let tables = [
        ("many", "n"),
        ("skewed", "CASE n WHEN 1 THEN 1e15::bigint ELSE n END"),
        ("texts", "md5(n::text)"),
    ];
    let rig = Rig::to(destination, Scan, &tables.map(|(name, id)| table(name, id)).concat());
    rig.settle();
    rig.sql("DELETE FROM many WHERE n % 50 = 0; DELETE FROM skewed WHERE n = 9; DELETE FROM texts WHERE n = 9");
    assert_eq!(read_keys(&rig), tables.map(|(name, _)| (name.to_owned(), false)));
}

/// Any open transaction of the server makes a scan read more, so this one has its own.
#[test]
fn a_scan_by_row_versions_reads_only_what_changed() {
    let server = Postgres::start("autovacuum = off");
    let rig = Rig::on(&server, Engine::DuckDb, Scan, SHOP);
    rig.settle();
    assert_eq!(rig.settle().model("app.orders")["rows"]["read"], 0);
    rig.sql("UPDATE orders SET amount = 11 WHERE id = 1");
    assert_eq!(rig.settle().model("app.orders")["rows"]["read"], 1);
}

#[test]
fn a_late_commit_lands_in_the_next_scan() {
    let rig = Rig::loaded(Scan, SHOP);
    let mut late = rig.source.client();
    late.batch_execute(
        "BEGIN; UPDATE orders SET amount = 33 WHERE id = 3;
         SAVEPOINT inner_one; INSERT INTO orders VALUES (5, 50)",
    )
    .unwrap();
    rig.sql(TRADE);
    rig.settle();
    rig.settle();
    late.batch_execute("COMMIT").unwrap();
    assert_eq!(written(&rig.settle(), "app.orders"), [1, 1, 0]);
}

#[test]
fn a_scan_needs_only_select_and_makes_nothing_in_the_source() {
    let rig = Rig::new(Scan, &format!("{SHOP} CREATE TABLE keyless AS SELECT 1 AS id"));
    let (role, database) = (rig.log_in_as_new_role(), &rig.source.name);
    rig.sql(&format!(
        "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};
         REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC;
         ALTER ROLE {role} SET default_transaction_read_only = on"
    ));
    let objects = || {
        let catalogs = ["pg_class", "pg_namespace", "pg_proc", "pg_trigger", "pg_publication"];
        rig.sql(&catalogs.map(|catalog| format!("SELECT count(*) FROM {catalog};")).concat())
    };
    let before = objects();
    rig.settle();
    rig.sql(TRADE);
    rig.settle();
    assert_eq!(objects(), before);
    assert_eq!(rig.slots(), [""; 0]);
}

#[test]
fn a_long_scan_gives_way_to_the_applications_ddl() {
    let rig = Rig::new(Scan, "CREATE TABLE docs (id int PRIMARY KEY, body text)");
    let index = rig.sql(&format!(
        "INSERT INTO docs VALUES (1, {LARGE});
         SELECT indexrelid::regclass FROM pg_index JOIN pg_class ON indrelid = reltoastrelid
         WHERE relname = 'docs'"
    ));
    // This leaves the table free, but a scan that has locked it stays at its first large value.
    let mut brake = rig.source.client();
    brake.batch_execute(&format!("BEGIN; REINDEX INDEX {index}")).unwrap();
    let run = rig.start_run("");
    let waits = format!(
        "SELECT count(*) > 0 FROM pg_locks JOIN pg_database d ON d.oid = database
         WHERE datname = current_database() AND relation = '{index}'::regclass AND NOT granted"
    );
    wait_until("the scan is under way", || rig.sql(&waits) == "t");

    rig.sql("SET lock_timeout = '120s'; ALTER TABLE docs ADD rank int DEFAULT 7");
    brake.batch_execute("ROLLBACK").unwrap();
    run.finish().ok();
    rig.settle();
}

#[test]
fn a_source_without_row_versions_is_read_by_its_cursor_or_whole() {
    let project = Project::between(Engine::DuckDb, Engine::Postgres);
    let source = |sql: &str| Output::of(project.command("query -c duckdb").arg(sql)).ok();
    source(&format!("{SHOP} CREATE TABLE events AS SELECT range AS id FROM range(100)"));
    project.write(
        MIRROR,
        "mirror:\n  connector: duckdb\n  tables: [main.*]\n  \
         options: {main.events: {cursor: id, unique_key: id}}\n",
    );
    project.run();
    let plan = project.alluvia("plan --json").ok();
    assert_eq!([method(&plan, "app.events"), method(&plan, "app.orders")], ["cursor", "all rows"]);

    source(&format!("{TRADE} INSERT INTO events VALUES (100); DELETE FROM events WHERE id = 5"));
    let run = project.run();
    assert_eq!(written(&run, "app.orders"), [1, 1, 1]);
    assert_eq!(written(&run, "app.events"), [1, 0, 1]);
    assert_eq!(project.table("app.orders"), ["1|11", "3|30", "4|40"]);
    assert_eq!(project.rows("SELECT id FROM app.events WHERE id IN (5, 100)"), ["100"]);
}
