//! Rules for the options of a merge: `latest_by`, `delete_when`, its columns and its predicates.

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        the_latest_row_of_a_batch_wins,
        a_later_row_in_the_table_stays,
        a_tie_goes_to_the_greatest_row_and_to_the_batch,
        a_null_is_the_earliest,
        delete_when_removes_the_key,
        latest_by_is_applied_before_delete_when,
        only_the_update_columns_change,
        excluded_columns_keep_their_values,
        an_option_that_names_no_column_is_an_error,
        a_key_outside_the_predicates_is_inserted_again,
        the_options_work_in_a_sql_header,
    ],
}

const HEADER: &str = "id int, val text, ts timestamp";
const LATEST: &str = "output.latest_by: ts";
const DELETE: &str = "output.delete_when: val = 'gone'";

fn the_latest_row_of_a_batch_wins(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 09:00", "1, b, 10:00"])?;
    fixture.model(&[BY_ID, LATEST])?;
    fixture.run()?;
    fixture.expect(&["1, b, 10:00"])?;
    fixture.holds(&["1, c, 12:00", "1, d, 11:00", "NULL, e, 09:00", "NULL, f, 08:00"])?;
    counted(&fixture.run()?, [1, 1, 0])?;
    fixture.expect(&["1, c, 12:00", "NULL, e, 09:00"])
}

fn a_later_row_in_the_table_stays(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, new, 10:00"])?;
    fixture.model(&[BY_ID, LATEST])?;
    fixture.run()?;
    fixture.holds(&["1, old, 09:00"])?;
    counted(&fixture.run()?, [0, 0, 0])?;
    fixture.expect(&["1, new, 10:00"])
}

fn a_tie_goes_to_the_greatest_row_and_to_the_batch(fixture: &mut Fixture) -> Result {
    // In the order of bytes `a` follows `Z`, but in most collations it comes first.
    fixture.given(HEADER, &["1, Z, 10:00", "1, a, 10:00", "1, NULL, 10:00", "1, a, 10:00"])?;
    fixture.model(&[BY_ID, LATEST])?;
    fixture.run()?;
    fixture.expect(&["1, a, 10:00"])?;
    fixture.holds(&["1, B, 10:00"])?;
    fixture.run()?;
    fixture.expect(&["1, B, 10:00"])
}

fn a_null_is_the_earliest(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 10:00", "1, z, NULL", "2, a, NULL", "3, a, NULL"])?;
    fixture.model(&[BY_ID, LATEST])?;
    fixture.run()?;
    fixture.holds(&["1, b, NULL", "2, b, 09:00", "3, b, NULL"])?;
    fixture.run()?;
    fixture.expect(&["1, a, 10:00", "2, b, 09:00", "3, b, NULL"])
}

fn delete_when_removes_the_key(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "2, b", "3, gone", "NULL, n"])?;
    fixture.model(&[BY_ID, DELETE])?;
    fixture.run()?;
    fixture.expect(&["1, a", "2, b", "NULL, n"])?;
    fixture.holds(&["1, gone", "2, NULL", "4, gone", "NULL, gone", "5, NULL"])?;
    counted(&fixture.run()?, [1, 1, 2])?;
    fixture.expect(&["2, NULL", "5, NULL"])
}

fn latest_by_is_applied_before_delete_when(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 10:00", "2, a, 10:00", "3, a, 10:00"])?;
    fixture.model(&[BY_ID, LATEST, DELETE])?;
    fixture.run()?;
    fixture.holds(&["1, gone, 11:00", "1, back, 12:00", "2, b, 11:00", "2, gone, 12:00"])?;
    fixture.gains(&["3, gone, 09:00"])?;
    fixture.run()?;
    fixture.expect(&["1, back, 12:00", "3, a, 10:00"])
}

/// A merge under `option` must change `val` and leave `ts`, but insert whole rows.
fn changes_only_val(fixture: &mut Fixture, option: &str) -> Result {
    fixture.given(HEADER, &["1, a, 09:00"])?;
    fixture.model(&[BY_ID, option])?;
    fixture.run()?;
    fixture.holds(&["1, b, 10:00", "2, c, 11:00"])?;
    fixture.run()?;
    fixture.expect(&["1, b, 09:00", "2, c, 11:00"])
}

fn only_the_update_columns_change(fixture: &mut Fixture) -> Result {
    changes_only_val(fixture, "output.merge_update_columns: [val]")
}

fn excluded_columns_keep_their_values(fixture: &mut Fixture) -> Result {
    changes_only_val(fixture, "output.merge_exclude_columns: [TS]")
}

fn an_option_that_names_no_column_is_an_error(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 09:00"])?;
    fixture.model(&[BY_ID, "change_mode: patch"])?;
    fixture.run()?;
    for option in ["latest_by", "merge_update_columns", "merge_exclude_columns"] {
        fixture.model(&[BY_ID, "change_mode: patch", &format!("output.{option}: absent")])?;
        fixture.fails(&[option, "absent"])?;
    }
    Ok(())
}

fn a_key_outside_the_predicates_is_inserted_again(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int", &["1, 1", "2, 20", "3, 30"])?;
    fixture.model(&[BY_ID, "output.incremental_predicates: [target.n = 20 OR target.n = 30]"])?;
    fixture.run()?;
    fixture.holds(&["1, 5", "2, 6"])?;
    fixture.run()?;
    fixture.expect(&["1, 1", "1, 5", "2, 6", "3, 30"])
}

fn the_options_work_in_a_sql_header(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 09:00", "1, b, 10:00", "2, a, 09:00"])?;
    let config = r#"materialized="incremental", unique_key=["id"], latest_by="ts", delete_when="val = 'gone'""#;
    fixture.sql_model(config, "SELECT id, val, ts FROM $source")?;
    fixture.run()?;
    fixture.gains(&["2, gone, 11:00"])?;
    fixture.run()?;
    fixture.expect(&["1, b, 10:00"])
}
