//! What is published. Postgres refuses to update a published table that has no replica identity.

use super::reports::{method, mirror_error};
use super::rig::Rig;
use super::rig::SyncKind::Log;
use super::{SHOP, TRADE};

#[test]
fn a_table_with_no_usable_identity_is_scanned_and_never_published() {
    let rig = Rig::new(Log, SHOP);
    rig.sql(
        "CREATE TABLE keyless (id int, v int);
         CREATE TABLE unnamed (id int PRIMARY KEY, v int);
         ALTER TABLE unnamed REPLICA IDENTITY NOTHING;
         CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int);
         CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY, v int);
         CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
         CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
         CREATE TABLE parted_2 PARTITION OF parted DEFAULT;
         ALTER TABLE parted_2 REPLICA IDENTITY NOTHING",
    );
    let tables = ["keyless", "unnamed", "deferred", "unlogged", "parted"];
    let on_each = |sql: &str| rig.sql(&tables.map(|table| sql.replace("TABLE", table)).concat());
    on_each("INSERT INTO TABLE VALUES (1, 0), (2, 0), (3, 0);");
    rig.settle();
    assert_eq!(rig.published_tables(), ["orders", "users"]);
    let plan = rig.alluvia("plan --json").ok();
    assert_eq!(method(&plan, "app.orders"), "log");
    for table in tables {
        assert_ne!(method(&plan, &format!("app.{table}")), "log", "{table}");
    }

    on_each("UPDATE TABLE SET v = 1; DELETE FROM TABLE WHERE id = 3;");
    rig.settle();
    let identities = "SELECT relreplident FROM pg_class WHERE relname IN ('keyless', 'unnamed')";
    assert_eq!(rig.sql(&format!("{identities} ORDER BY relname")), "d\nn");
}

#[test]
fn a_table_that_loses_its_identity_is_unpublished_and_one_that_gains_it_is_published() {
    let rig = Rig::loaded(Log, SHOP);
    rig.sql("ALTER TABLE users DROP CONSTRAINT users_pkey; INSERT INTO users VALUES (1, 'Ann')");
    rig.settle();
    assert_eq!(rig.published_tables(), ["orders"]);
    rig.sql(TRADE);
    rig.settle();

    rig.sql("DELETE FROM users WHERE id = 1; ALTER TABLE users ADD PRIMARY KEY (id)");
    rig.settle();
    assert_eq!(rig.published_tables(), ["orders", "users"]);
    rig.sql("UPDATE users SET name = 'Cy'");
    rig.settle();
}

/// A column list that lacks part of the identity would make the application's updates fail.
#[test]
fn leaving_a_column_out_does_not_make_the_applications_writes_fail() {
    let rig = Rig::new(Log, &format!("{SHOP} ALTER TABLE users REPLICA IDENTITY FULL"));
    rig.mirror(&["tables: [public.*]", "options: {public.users: {exclude_columns: [name]}}"]);
    rig.project.run();
    rig.sql("UPDATE users SET id = 7, name = 'Cy' WHERE id = 1");
    rig.project.run();
    assert_eq!(rig.rows("SELECT * FROM app.users"), ["2", "7"]);
}

#[test]
fn changes_made_while_a_table_was_out_of_the_publication_are_not_lost() {
    let rig = Rig::loaded(Log, SHOP);
    let publication = rig.publications().concat();
    rig.sql(&format!("ALTER PUBLICATION {publication} DROP TABLE orders; {TRADE}"));
    rig.settle();
    assert_eq!(rig.published_tables(), ["orders", "users"]);
}

fn read_only() -> Rig {
    let rig = Rig::new(Log, SHOP);
    rig.project.edit("alluvia.yaml", "app: {", "app: {read_only: true, ");
    rig
}

/// A read-only mirror of an administrator's publication `given`, and the name of their slot.
fn administered() -> (Rig, String) {
    let rig = read_only();
    let slot = format!("given_to_{}", rig.source.name);
    rig.sql(&format!(
        "CREATE PUBLICATION given FOR TABLE orders, users;
         SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"
    ));
    rig.mirror(&["tables: [public.*]", &format!("slot: {slot}"), "publication: given"]);
    (rig, slot)
}

#[test]
fn a_read_only_connector_makes_no_slot_and_no_publication() {
    let rig = read_only();
    let error = mirror_error(rig.alluvia("run --json"));
    assert!(error.to_string().contains("slot"), "{error}");
    assert_eq!([rig.slots().len(), rig.publications().len()], [0, 0]);
}

#[test]
fn a_read_only_connector_follows_an_administrators_slot_and_publication() {
    let (rig, slot) = administered();
    // The slot has this insert, and so does the first load.
    rig.sql("INSERT INTO orders VALUES (7, 70)");
    rig.settle();
    let position = rig.position();
    rig.sql(TRADE);
    assert_eq!(rig.settle().model("app.users")["rows"]["read"], 1);
    assert!(rig.slot_is_past(&position));
    assert_eq!(rig.slots(), [slot]);
    assert_eq!(rig.publications(), ["given"]);
}

/// The run fails while the publication hides changes, and loses none once it is mended.
fn assert_refused_until_mended(spoil: &str, mend: &str) {
    let (rig, _) = administered();
    rig.settle();
    rig.sql(&format!("ALTER PUBLICATION given {spoil}; {TRADE}"));
    rig.alluvia("run").exits(1).says("given");
    rig.sql(&format!("ALTER PUBLICATION given {mend}"));
    rig.settle();
}

#[test]
fn an_administrators_publication_with_a_row_filter_is_an_error() {
    assert_refused_until_mended(
        "SET TABLE orders WHERE (id > 2), users",
        "SET TABLE orders, users",
    );
}

#[test]
fn an_administrators_publication_that_lacks_an_operation_is_an_error() {
    assert_refused_until_mended(
        "SET (publish = 'insert, update, truncate')",
        "SET (publish = 'insert, update, delete, truncate')",
    );
}
