//! A table's options, and the bound on deletes.

use super::reports::{failed, written};
use super::rig::{MIRROR, Rig, SyncKind};
use super::{SHOP, TRADE};

on_each_sync!(
    a_table_takes_its_name_and_its_columns_from_its_options,
    a_deleted_row_is_marked_or_kept_as_its_table_asks,
);

fn a_table_takes_its_name_and_its_columns_from_its_options(sync: SyncKind) {
    let secrets = "ALTER TABLE users ADD secret text DEFAULT 'x'; ALTER TABLE orders ADD note text";
    let rig = Rig::new(sync, &format!("{SHOP}{secrets}"));
    rig.mirror(&[
        "tables: [public.*]",
        "options:",
        "  public.users: {exclude_columns: [secret]}",
        "  public.orders: {table: sales, include_columns: [id, amount]}",
    ]);
    rig.project.run();
    rig.sql(&format!("{TRADE} ALTER TABLE users ADD age int; ALTER TABLE orders ADD tax int"));
    assert_eq!(written(&rig.project.run(), "app.sales"), [1, 1, 1]);
    assert_eq!(rig.project.table("app.sales"), ["1|11", "3|30", "4|40"]);
    assert_eq!(rig.columns("users"), ["age", "id", "name"]);
    assert_eq!(rig.columns("orders"), [""; 0]);
}

fn a_deleted_row_is_marked_or_kept_as_its_table_asks(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    rig.mirror(&[
        "tables: [public.*]",
        "options: {public.users: {hard_deletes: mark}, public.orders: {hard_deletes: ignore}}",
    ]);
    rig.settle();
    let users = || rig.rows("SELECT id, name, _deleted_at IS NOT NULL AS gone FROM app.users");
    rig.sql(&format!("{TRADE} DELETE FROM users WHERE id = 1"));
    rig.project.run();
    assert_eq!(users(), ["1|Ann|true", "2|Bo|false"]);
    assert_eq!(rig.project.table("app.orders"), ["1|11", "2|20", "3|30", "4|40"]);

    rig.sql("INSERT INTO users VALUES (1, 'Ann')");
    rig.project.run();
    assert_eq!(users(), ["1|Ann|false", "2|Bo|false"]);
}

#[test]
fn unique_key_keys_a_table_that_declares_none() {
    let rig = Rig::new(SyncKind::Scan, "CREATE TABLE t (id int, v int)");
    rig.mirror(&["tables: [public.t]", "options: {public.t: {unique_key: id}}"]);
    rig.sql("INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)");
    rig.settle();
    rig.sql("UPDATE t SET v = 1 WHERE id = 1; DELETE FROM t WHERE id = 2");
    assert_eq!(written(&rig.settle(), "app.t"), [0, 1, 1]);
}

/// A misspelt name would otherwise copy the very column that was to stay behind.
#[test]
fn a_column_to_exclude_that_the_table_lacks_is_an_error() {
    let rig = Rig::new(SyncKind::Scan, SHOP);
    rig.mirror(&["tables: [public.*]", "options: {public.users: {exclude_columns: [nmae]}}"]);
    rig.alluvia("run").exits(1).says("nmae");
    assert_eq!(rig.columns("users"), [""; 0]);
}

#[test]
fn a_mirror_deletes_any_number_of_rows_unless_max_deletes_bounds_it() {
    let rig = Rig::loaded(
        SyncKind::Scan,
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000)",
    );
    rig.sql("DELETE FROM t WHERE id > 2000");
    assert_eq!(written(&rig.settle(), "app.t"), [0, 0, 3000]);

    rig.project.append(MIRROR, "  max_deletes: 80%\n");
    rig.settle();
    rig.sql("DELETE FROM t WHERE id > 100");
    assert_eq!(failed(&rig.alluvia("run --json").exits(1).prints("--allow-deletes")), ["app.t"]);
    assert_eq!(rig.rows("SELECT count(*) FROM app.t"), ["2000"]);
    rig.alluvia("run --allow-deletes").ok();
    rig.assert_equal(&["t"]);
}
