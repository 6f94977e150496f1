//! Rules for rows that are read again unchanged, which are neither written nor counted.

use alluvia_abi::{Column, SqlType, Value};

use super::counted;
use super::partitions::{list, partitioned};
use super::prelude::*;

listed! {
    AnyPair: [
        a_merge_counts_only_the_rows_that_differ,
        a_replacement_counts_only_the_rows_that_differ,
        the_slightest_difference_is_a_change,
        an_idle_cursor_writes_nothing,
        a_partition_that_runs_again_counts_only_what_differs,
        only_the_columns_that_a_merge_updates_count,
        a_repeated_row_is_kept_as_often_as_it_comes,
    ],
}

const HEADER: &str = "id int, val text, ts timestamp";
const DELETE_INSERT: &str = "output.incremental_strategy: delete+insert";

fn a_merge_counts_only_the_rows_that_differ(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 10:00", "2, NULL, NULL", "NULL, c, 10:00", "4, d, 10:00"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    let rows = ["1, a, 10:00", "2, NULL, NULL", "NULL, c, 10:00", "4, NULL, 10:00", "5, e, 10:00"];
    fixture.holds(&rows)?;
    let (_, report) = fixture.run_as_planned()?;
    counted(&report, [1, 1, 0])?;
    equal("the rows read", report.rows.read, 5)?;
    counted(&fixture.run()?, [0, 0, 0])?;
    fixture.expect(&rows)
}

fn a_replacement_counts_only_the_rows_that_differ(fixture: &mut Fixture) -> Result {
    let by_value = ["output.incremental_strategy: partition_overwrite", "output.partition_by: id"];
    for (at, lines) in [[BY_ID, DELETE_INSERT], by_value].iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        fixture.given(HEADER, &["1, a, NULL", "1, b, 10:00", "1, gone, 10:00", "2, a, NULL"])?;
        fixture.model(lines)?;
        fixture.run()?;
        fixture.holds(&["1, a, NULL", "1, b, 11:00", "NULL, c, NULL"])?;
        counted(&fixture.run_as_planned()?.1, [2, 0, 2])?;
        counted(&fixture.run()?, [0, 0, 0])?;
        fixture.expect(&["1, a, NULL", "1, b, 11:00", "NULL, c, NULL", "2, a, NULL"])?;
    }
    Ok(())
}

fn the_slightest_difference_is_a_change(fixture: &mut Fixture) -> Result {
    let columns = [("id", SqlType::Int64), ("val", SqlType::Text), ("x", SqlType::Float64)]
        .map(|(name, ty)| Column::new(name, ty));
    let row = |id: i64, val: &str, x: f64| vec![id.into(), val.into(), Value::Double(x)];
    let before = [row(1, "a", 0.1), row(2, "a", 0.1), row(3, "a", 0.1), row(4, "a", 0.1)];
    let after =
        [row(1, "A", 0.1), row(2, "a ", 0.1), row(3, "a", 0.1_f64.next_up()), row(4, "a", 0.1)];
    for (at, lines) in [&[BY_ID][..], &[BY_ID, DELETE_INSERT]].into_iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        fixture.given_values(&columns, &before)?;
        fixture.model(lines)?;
        fixture.run()?;
        fixture.given_values(&columns, &after)?;
        counted(&fixture.run()?, [[0, 3, 0], [3, 0, 3]][at])?;
        fixture.expect_values(&after)?;
    }
    Ok(())
}

fn an_idle_cursor_writes_nothing(fixture: &mut Fixture) -> Result {
    for (at, lines) in [&[][..], &[BY_ID], &[BY_ID, DELETE_INSERT]].into_iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        fixture.given(HEADER, &["1, a, 09:30", "2, b, 10:00", "3, c, NULL"])?;
        fixture.model(&[lines, &["cursor: {column: ts, lookback: 1h}"]].concat())?;
        fixture.run()?;
        counted(&fixture.run()?, [0, 0, 0])?;
        fixture.gains(&["4, d, 10:00"])?;
        counted(&fixture.run()?, [1, 0, 0])?;
        fixture.expect(&["1, a, 09:30", "2, b, 10:00", "3, c, NULL", "4, d, 10:00"])?;
    }
    Ok(())
}

fn a_partition_that_runs_again_counts_only_what_differs(fixture: &mut Fixture) -> Result {
    let sql = "sql: SELECT val FROM $source WHERE grp = '{{ .partition.grp }}'";
    partitioned(fixture, &["a, 1", "a, 2", "b, 1", "b, 2"], &[sql])?;
    fixture.run()?;
    fixture.holds(&["a, 1", "a, 3", "b, 1", "b, 2"])?;
    list(fixture, &["a, 11:00", "b, 11:00"])?;
    counted(&fixture.run_as_planned()?.1, [1, 0, 1])?;
    fixture.expect(&["1", "3", "1", "2"])
}

fn only_the_columns_that_a_merge_updates_count(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["1, a, 10:00", "2, b, 10:00", "3, gone, 10:00"])?;
    fixture.model(&[BY_ID, "output.merge_exclude_columns: [ts]"])?;
    fixture.run()?;
    fixture.amend(&["output.delete_when: val = 'gone'", "change_mode: patch"])?;
    fixture.holds(&["1, a, 11:00", "2, c, 11:00", "3, gone, 10:00"])?;
    counted(&fixture.run()?, [0, 1, 1])?;
    fixture.expect(&["1, a, 10:00", "2, c, 10:00"])
}

fn a_repeated_row_is_kept_as_often_as_it_comes(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "1, a", "1, b", "1, c", "1, c"])?;
    fixture.model(&[BY_ID, DELETE_INSERT])?;
    fixture.run()?;
    let rows = ["1, a", "1, b", "1, b", "1, c", "1, c"];
    fixture.holds(&rows)?;
    fixture.run()?;
    fixture.expect(&rows)
}
