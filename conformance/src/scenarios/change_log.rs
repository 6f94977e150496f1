//! Rules for a source's change log, as a mirror with `sync: log` reads it.

use alluvia_core::Verdict;

use super::counted;
use super::prelude::*;

listed! {
    ChangeLog: [
        inserts_updates_and_deletes_arrive_once,
        a_key_that_changes_leaves_no_old_row,
        only_each_keys_last_change_counts,
        a_large_value_outlasts_an_update_of_another_column,
        values_arrive_as_a_query_gives_them,
        a_transaction_lands_in_the_run_after_its_commit,
        a_transaction_that_is_rolled_back_never_lands,
        a_table_that_was_not_run_loses_nothing,
        a_log_that_is_gone_is_noticed,
        a_new_column_and_a_new_table_join_the_log,
        a_table_with_no_key_can_still_be_written_at_the_source,
    ],
}

const HEADER: &str = "id int, val text";

fn followed(fixture: &mut Fixture, header: &str, rows: &[&str]) -> Result {
    fixture.given_with_key(header, rows)?;
    fixture.mirror("log", &[])?;
    fixture.run_as(First)?;
    fixture.expect(rows)
}

/// Runs, and expects this many changes to be read. A scan would read other numbers of rows.
fn reads(fixture: &mut Fixture, changes: u64) -> Result {
    equal("the changes read", fixture.run_as(Incremental)?.rows.read, changes)
}

fn inserts_updates_and_deletes_arrive_once(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a", "2, b", "3, c", "4, d"])?;
    fixture.loses(1)?;
    fixture.updates(2, "val", "e")?;
    fixture.gains(&["5, NULL"])?;
    counted(&fixture.run()?, [1, 1, 1])?;
    fixture.expect(&["2, e", "3, c", "4, d", "5, NULL"])?;
    reads(fixture, 0)
}

fn a_key_that_changes_leaves_no_old_row(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a"])?;
    fixture.updates(1, "id", "2")?;
    fixture.updates(2, "id", "3")?;
    fixture.gains(&["1, b"])?;
    fixture.run()?;
    fixture.expect(&["1, b", "3, a"])
}

fn only_each_keys_last_change_counts(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a", "2, b"])?;
    fixture.loses(1)?;
    fixture.gains(&["1, again", "3, brief"])?;
    fixture.updates(2, "val", "first")?;
    fixture.updates(2, "val", "second")?;
    fixture.loses(3)?;
    fixture.run()?;
    fixture.expect(&["1, again", "2, second"])
}

fn a_large_value_outlasts_an_update_of_another_column(fixture: &mut Fixture) -> Result {
    let mut random = fastrand::Rng::with_seed(1);
    let large: String = std::iter::repeat_with(|| random.alphabetic()).take(20_000).collect();
    followed(fixture, "id int, n int, val text", &[&format!("1, 0, {large}")])?;
    fixture.gains(&[&format!("2, 0, {large}")])?;
    fixture.updates(1, "n", "1")?;
    fixture.updates(2, "id", "3")?;
    fixture.run()?;
    fixture.expect(&[&format!("1, 1, {large}"), &format!("3, 0, {large}")])
}

fn values_arrive_as_a_query_gives_them(fixture: &mut Fixture) -> Result {
    let header = "id int, a int32, b decimal, c double, d text, e date, f timestamp, g timestamptz";
    followed(fixture, header, &["0, NULL, NULL, NULL, NULL, NULL, NULL, NULL"])?;
    fixture.gains(&[
        "1, -7, 0.000001, 0.1, é'\\, 1969-12-31, 10:00:00.000001, 23:59:59.999999Z",
        "2, NULL, NULL, NULL, NULL, NULL, NULL, NULL",
    ])?;
    counted(&fixture.run()?, [2, 0, 0])?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, Verdict::Equal)
}

fn a_transaction_lands_in_the_run_after_its_commit(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a"])?;
    fixture.source_says("BEGIN")?;
    fixture.gains(&["2, b"])?;
    reads(fixture, 0)?;
    fixture.source_says("COMMIT")?;
    reads(fixture, 1)?;
    fixture.expect(&["1, a", "2, b"])
}

fn a_transaction_that_is_rolled_back_never_lands(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a"])?;
    fixture.source_says("BEGIN")?;
    fixture.loses(1)?;
    fixture.source_says("ROLLBACK")?;
    reads(fixture, 0)?;
    fixture.expect(&["1, a"])
}

fn a_table_that_was_not_run_loses_nothing(fixture: &mut Fixture) -> Result {
    fixture.source.put_with_key("other", HEADER, &["1, x"])?;
    followed(fixture, HEADER, &["1, a", "2, b"])?;
    fixture.updates(1, "val", "c")?;
    fixture.source.add("other", &["2, y"])?;
    fixture.run_all(&options(|run| run.selection = Selection::matching(["subject.other"])))?;
    fixture.expect(&["1, a", "2, b"])?;
    reads(fixture, 1)?;
    fixture.expect(&["1, c", "2, b"])?;
    fixture.expect_table("other", &["1, x", "2, y"])
}

fn a_log_that_is_gone_is_noticed(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a", "2, b"])?;
    fixture.loses(1)?;
    fixture.drop_log()?;
    equal("what a second drop removes", fixture.drop_log()?, Vec::new())?;
    fixture.gains(&["3, c"])?;
    counted(&fixture.run()?, [1, 0, 1])?;
    fixture.gains(&["4, d"])?;
    reads(fixture, 1)?;
    fixture.expect(&["2, b", "3, c", "4, d"])
}

fn a_new_column_and_a_new_table_join_the_log(fixture: &mut Fixture) -> Result {
    followed(fixture, HEADER, &["1, a", "2, b"])?;
    fixture.source.add_column("source", "more int")?;
    fixture.updates(1, "more", "7")?;
    fixture.source.put_with_key("other", HEADER, &["1, x"])?;
    fixture.run()?;
    fixture.gains(&["3, c, 8"])?;
    fixture.source.add("other", &["2, y"])?;
    reads(fixture, 1)?;
    fixture.expect(&["1, a, 7", "2, b, NULL", "3, c, 8"])?;
    fixture.expect_table("other", &["1, x", "2, y"])
}

fn a_table_with_no_key_can_still_be_written_at_the_source(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a", "1, a", "2, b"])?;
    fixture.mirror("log", &[])?;
    fixture.run()?;
    fixture.updates(1, "val", "c")?;
    fixture.loses(2)?;
    fixture.run()?;
    fixture.expect(&["1, c", "1, c"])
}
