//! Rules for the models that are followed: each way to write a table records what it changed.

use super::follow::{BY_CUSTOMER, FOUR, ORDERS, TOTALS, follower, only, recomputes};
use super::prelude::*;

listed! {
    OneConnector: [
        a_snapshot_records_the_versions_that_it_closes_and_opens,
        a_rebuilt_table_hands_on_only_what_differs,
        a_partition_records_the_rows_that_it_replaces,
        an_append_records_its_rows,
        a_merge_records_what_it_deletes_and_what_it_partly_updates,
        delete_insert_records_both_sides,
        partition_overwrite_records_both_sides,
        a_marked_row_is_a_change,
        a_mirror_records_its_changes,
        a_repair_is_recorded,
    ],
}

const MOVED: [&str; 4] = ["1, 2, 10", FOUR[1], FOUR[2], FOUR[3]];
const AFTER_MOVE: [&str; 3] = ["1, 20", "2, 40", "3, 40"];

/// Builds the totals of the rows that pass `filter`, in a model `orders` with these lines.
fn totals_of(fixture: &mut Fixture, lines: &[&str], filter: &str) -> Result {
    fixture.given(ORDERS, &FOUR)?;
    fixture.other_model("orders", lines)?;
    follower(fixture, SUBJECT, BY_CUSTOMER, &TOTALS.replace("GROUP", &format!("{filter} GROUP")))?;
    fixture.run_as(First).map(drop)
}

fn a_snapshot_records_the_versions_that_it_closes_and_opens(fixture: &mut Fixture) -> Result {
    let snapshot = "snapshot: {unique_key: id, strategy: check, hard_deletes: invalidate}";
    totals_of(fixture, &["incremental: null", snapshot], "WHERE _valid_to IS NULL")?;
    fixture.holds(&MOVED[..3])?;
    recomputes(fixture, 3, &AFTER_MOVE[..2]).map(drop)
}

fn a_rebuilt_table_hands_on_only_what_differs(fixture: &mut Fixture) -> Result {
    totals_of(fixture, &["incremental: null", "materialize: true"], "")?;
    recomputes(fixture, 0, &["1, 30", "2, 30", "3, 40"])?;
    fixture.holds(&MOVED)?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}

fn a_partition_records_the_rows_that_it_replaces(fixture: &mut Fixture) -> Result {
    let list = "partitions.sql: SELECT id, customer AS mark FROM $source";
    let sql = "sql: SELECT * FROM $source WHERE id = {{ .partition.id }}";
    totals_of(fixture, &[list, "partitions_watermark: mark", sql], "")?;
    fixture.holds(&MOVED)?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}

fn an_append_records_its_rows(fixture: &mut Fixture) -> Result {
    totals_of(fixture, &["cursor: id"], "")?;
    fixture.gains(&["5, 2, 1", "6, NULL, 2"])?;
    recomputes(fixture, 2, &["1, 30", "2, 31", "3, 40", "NULL, 2"]).map(drop)
}

fn a_merge_records_what_it_deletes_and_what_it_partly_updates(fixture: &mut Fixture) -> Result {
    totals_of(
        fixture,
        &[BY_ID, "output.delete_when: amount = 0", "output.merge_update_columns: [customer]"],
        "",
    )?;
    fixture.holds(&["1, 2, 99", "4, 3, 0"])?;
    recomputes(fixture, 3, &AFTER_MOVE[..2]).map(drop)
}

fn delete_insert_records_both_sides(fixture: &mut Fixture) -> Result {
    totals_of(fixture, &[BY_ID, "output.incremental_strategy: delete+insert"], "")?;
    fixture.holds(&MOVED)?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}

fn partition_overwrite_records_both_sides(fixture: &mut Fixture) -> Result {
    totals_of(
        fixture,
        &["output.incremental_strategy: partition_overwrite", "output.partition_by: amount + 1"],
        "",
    )?;
    fixture.holds(&MOVED[..1])?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}

fn a_marked_row_is_a_change(fixture: &mut Fixture) -> Result {
    totals_of(fixture, &[BY_ID, "output.hard_deletes: mark"], "WHERE _deleted_at IS NULL")?;
    fixture.holds(&FOUR[..3])?;
    recomputes(fixture, 1, &["1, 30", "2, 30"]).map(drop)
}

fn a_mirror_records_its_changes(fixture: &mut Fixture) -> Result {
    let (from, to) = (fixture.source.schema.clone(), fixture.destination.schema.clone());
    fixture.given_table("orders", ORDERS, &FOUR)?;
    let mirror = format!(
        "mirror: {{connector: destination, tables: [{from}.orders]}}\noutput: {{schema: {to}}}"
    );
    fixture.file("models/app.yaml", &mirror)?;
    follower(
        fixture,
        SUBJECT,
        "{key: customer, inputs: {app.orders: customer}}",
        &TOTALS.replace("orders", "app.orders"),
    )?;
    fixture.run_as(First)?;
    super::follow::holds(fixture, "orders", &MOVED)?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}

fn a_repair_is_recorded(fixture: &mut Fixture) -> Result {
    totals_of(fixture, &[BY_ID, "cursor: id"], "")?;
    // The cursor does not see this change.
    fixture.holds(&MOVED)?;
    recomputes(fixture, 0, &["1, 30", "2, 30", "3, 40"])?;
    let mut repair = alluvia_core::VerifyOptions::default();
    (repair.selection, repair.repair) = (only("orders").selection, true);
    fixture.project()?.verify(&repair, |_| {})?;
    recomputes(fixture, 2, &AFTER_MOVE).map(drop)
}
