//! DDL at the source, which changes rows and writes neither new versions nor log for them.

use super::reports::{models, warns_of};
use super::rig::{Rig, SyncKind};
use super::{SHOP, TRADE};

on_each_sync!(
    a_new_table_is_picked_up_and_a_dropped_one_keeps_its_rows,
    a_table_that_is_made_again_under_its_name_is_compared_whole,
    a_new_columns_default_fills_the_old_rows,
    a_dropped_column_keeps_its_values,
    a_type_that_changes_is_followed,
    the_rows_of_an_attached_or_dropped_partition_come_and_go,
    a_renamed_label_of_an_enum_changes_the_old_rows,
);

fn a_new_table_is_picked_up_and_a_dropped_one_keeps_its_rows(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    rig.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)");
    assert_eq!(models(&rig.settle()), ["app.items", "app.orders", "app.users"]);
    rig.sql("DELETE FROM items WHERE id = 1; DROP TABLE users");
    let run = rig.settle();
    assert!(warns_of(&run, "users"), "{run}");
    assert_eq!(rig.rows("SELECT name FROM app.users"), ["Ann", "Bob"]);
}

/// The new table's rows are older than the last run, and there are as many of them.
fn a_table_that_is_made_again_under_its_name_is_compared_whole(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    rig.sql(
        "CREATE SCHEMA aside; CREATE TABLE aside.users (LIKE users INCLUDING ALL);
         INSERT INTO aside.users VALUES (2, 'Bo'), (3, 'Cy')",
    );
    rig.settle();
    rig.sql("DROP TABLE users; ALTER TABLE aside.users SET SCHEMA public");
    rig.settle();
    rig.sql("UPDATE users SET name = 'Di' WHERE id = 3");
    rig.settle();
}

fn a_new_columns_default_fills_the_old_rows(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    // The users see no write at all, and the orders see writes on both sides of the change.
    rig.sql(
        "UPDATE orders SET amount = 11 WHERE id = 1;
         ALTER TABLE orders ADD rank int DEFAULT 7;
         ALTER TABLE users ADD rank int DEFAULT 7;
         INSERT INTO orders VALUES (4, 40, 8)",
    );
    rig.settle();
    assert_eq!(rig.rows("SELECT id, rank FROM app.orders"), ["1|7", "2|7", "3|7", "4|8"]);
}

fn a_dropped_column_keeps_its_values(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    rig.sql("ALTER TABLE orders DROP amount; INSERT INTO orders VALUES (4)");
    let run = rig.settle();
    assert!(warns_of(&run, "amount"), "{run}");
    assert_eq!(rig.rows("SELECT id, amount FROM app.orders"), ["1|10", "2|20", "3|30", "4|NULL"]);

    // Under its old name it is a new column, which has none of the old values.
    rig.sql("ALTER TABLE orders ADD amount int");
    rig.settle();
}

fn a_type_that_changes_is_followed(sync: SyncKind) {
    let rig = Rig::loaded(sync, SHOP);
    rig.sql(&format!(
        "{TRADE} ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (5000000000, 1)"
    ));
    rig.settle();
    rig.sql("ALTER TABLE orders ALTER amount TYPE text USING 'EUR ' || amount");
    rig.settle();
    // This rewrites the values, and leaves the type as it is.
    rig.sql("ALTER TABLE users ALTER name TYPE text USING upper(name)");
    rig.settle();
    assert_eq!(rig.rows("SELECT name FROM app.users"), ["ANN", "BO"]);
}

/// The partition that comes has as many rows as the one that goes, and they are older than the last run.
fn the_rows_of_an_attached_or_dropped_partition_come_and_go(sync: SyncKind) {
    let rig = Rig::loaded(
        sync,
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
         CREATE SCHEMA aside; CREATE TABLE aside.t_3 (id int PRIMARY KEY);
         INSERT INTO t VALUES (1), (2); INSERT INTO aside.t_3 VALUES (3)",
    );
    rig.sql("DROP TABLE t_1; ALTER TABLE t ATTACH PARTITION aside.t_3 FOR VALUES IN (3, 4)");
    rig.project.run();
    assert_eq!(rig.rows("SELECT id FROM app.t"), ["2", "3"]);
    rig.sql("INSERT INTO t VALUES (4); DROP TABLE t_2");
    rig.project.run();
    assert_eq!(rig.rows("SELECT id FROM app.t"), ["3", "4"]);
}

fn a_renamed_label_of_an_enum_changes_the_old_rows(sync: SyncKind) {
    let rig = Rig::loaded(
        sync,
        "CREATE TYPE state AS ENUM ('open', 'done');
         CREATE TABLE t (id int PRIMARY KEY, state state);
         INSERT INTO t VALUES (1, 'open'), (2, 'done')",
    );
    rig.sql("ALTER TYPE state RENAME VALUE 'done' TO 'closed'");
    rig.project.run();
    assert_eq!(rig.rows("SELECT state FROM app.t"), ["closed", "open"]);
}
