//! A table that cannot be read fails alone, and a source that cannot be reached fails once.

use super::reports::{failed, mirror_error};
use super::rig::{Rig, SyncKind};
use super::{SHOP, TRADE};

on_each_sync!(a_bad_connection_gives_one_error);

/// A loaded mirror whose role may read both tables and no more, and that role's name.
fn read_by_a_role() -> (Rig, String) {
    let rig = Rig::new(SyncKind::Scan, SHOP);
    let role = rig.log_in_as_new_role();
    rig.sql(&format!("GRANT SELECT ON orders, users TO {role}"));
    rig.settle();
    (rig, role)
}

#[test]
fn a_table_that_cannot_be_read_fails_alone() {
    let (rig, role) = read_by_a_role();
    rig.sql(&format!("REVOKE SELECT ON users FROM {role}; {TRADE}"));
    assert_eq!(failed(&rig.alluvia("run --json").exits(1)), ["app.users"]);
    rig.assert_equal(&["orders"]);
    assert_eq!(rig.rows("SELECT name FROM app.users"), ["Ann", "Bob"]);
    rig.sql(&format!("GRANT SELECT ON users TO {role}"));
    rig.settle();
}

#[test]
fn a_policy_fails_the_read_and_hides_no_row() {
    let (rig, role) = read_by_a_role();
    rig.sql(
        "ALTER TABLE users ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON users USING (id = 1)",
    );
    assert_eq!(failed(&rig.alluvia("run --json").exits(1)), ["app.users"]);
    rig.assert_equal(&["users"]);
    rig.sql(&format!("ALTER ROLE {role} BYPASSRLS; {TRADE}"));
    rig.settle();
}

fn a_bad_connection_gives_one_error(sync: SyncKind) {
    let rig = Rig::new(sync, SHOP);
    let (right, wrong) = (rig.source.password, "wrong-password-3Kp");
    let fails_once = || {
        rig.project.edit("alluvia.yaml", right, wrong);
        mirror_error(rig.alluvia("run --json").hides(wrong));
        rig.project.edit("alluvia.yaml", wrong, right);
    };
    fails_once();
    rig.settle();
    // The ledger now lists two tables, and there is still one error.
    rig.sql(TRADE);
    fails_once();
    rig.settle();
}
