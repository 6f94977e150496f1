//! Rules for `on_schema_change: evolve`, under which a column's type grows to hold the new values.

use alluvia_abi::{Column, SqlType, Value};

use super::counted;
use super::partitions::{LIST, ONE_GROUP, WATERMARK, list};
use super::prelude::*;

listed! {
    AnyPair: [
        integers_decimals_and_dates_widen,
        text_is_the_last_resort_and_warns,
        a_column_of_nulls_takes_any_type,
        a_struct_gains_fields,
        nothing_narrows,
        every_strategy_widens_its_key,
        a_snapshot_widens_and_keeps_its_history,
        partitions_widen_in_a_first_build_and_a_refresh,
        a_failed_write_loses_nothing,
        the_other_modes_name_evolve,
    ],
}

const EVOLVE: &str = "output.on_schema_change: evolve";

fn integers_decimals_and_dates_widen(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int32, amount money, d date", &["1, 1, 9999.99, 2024-01-30"])?;
    fixture.model(&[BY_ID, EVOLVE])?;
    fixture.run()?;
    let wide = "2, 5000000000, 123456.123456, 10:30, new";
    fixture.given("id int, n int, amount decimal, d timestamp, extra text", &[wide])?;
    let (plan, report) = fixture.run_as_planned()?;
    ensure(plan.schema_change.is_some(), "the plan would tell of the change")?;
    equal("the kind of run", report.kind, Some(Incremental))?;
    equal("the warnings", report.warnings, Vec::new())?;
    fixture.expect_no_stage()?;
    fixture.expect_columns("id, n, amount, d, extra")?;
    fixture.expect(&["1, 1, 9999.99, 2024-01-30T00:00:00, NULL", wide])
}

fn text_is_the_last_resort_and_warns(fixture: &mut Fixture) -> Result {
    fixture.given("id int, zip int", &["1, 75001"])?;
    fixture.model(&[BY_ID, EVOLVE])?;
    fixture.run()?;
    let before = fixture.destination.describe(SUBJECT)?;
    fixture.given("id int, zip text", &["2, 69001"])?;
    fixture.run()?;
    equal(
        "the columns while the texts are numbers",
        fixture.destination.describe(SUBJECT)?,
        before,
    )?;
    fixture.holds(&["1, 75001", "3, 01220"])?;
    let report = fixture.run_as(Incremental)?;
    fixture.expect_warning(&report, &["zip", "text"])?;
    counted(&report, [1, 0, 0])?;
    let rows = [(1, "75001"), (2, "69001"), (3, "01220")];
    fixture.expect_values(&rows.map(|(id, zip)| vec![id.into(), zip.into()]))
}

fn a_column_of_nulls_takes_any_type(fixture: &mut Fixture) -> Result {
    fixture.given("id int, a int, b text", &["1, NULL, NULL"])?;
    fixture.model(&[BY_ID, EVOLVE])?;
    fixture.run()?;
    fixture.given("id int, a date, b int", &["2, 2024-01-30, 7"])?;
    equal("the warnings", fixture.run()?.warnings, Vec::new())?;
    fixture.given("id int, a int, b date", &["3, NULL, NULL"])?;
    fixture.run()?;
    fixture.expect_values(&[
        vec![1.into(), Value::Null, Value::Null],
        vec![2.into(), Value::Date(19_752), 7.into()],
        vec![3.into(), Value::Null, Value::Null],
    ])
}

fn a_struct_gains_fields(fixture: &mut Fixture) -> Result {
    let give = |fixture: &mut Fixture, id: i64, fields: &[(&str, i64)]| {
        let types = fields.iter().map(|(name, _)| ((*name).into(), SqlType::Int64));
        let columns =
            [Column::new("id", SqlType::Int64), Column::new("s", SqlType::Struct(types.collect()))];
        let values = fields.iter().map(|(name, value)| ((*name).into(), (*value).into()));
        fixture.given_values(&columns, &[vec![id.into(), Value::Struct(values.collect())]])
    };
    give(fixture, 1, &[("a", 1)])?;
    fixture.model(&[BY_ID, EVOLVE])?;
    fixture.run()?;
    give(fixture, 2, &[("b", 20), ("a", 2)])?;
    fixture.run()?;
    give(fixture, 3, &[("b", 30)])?;
    fixture.run()?;
    // A warehouse without structs keeps JSON, which has no field where a struct has a NULL one.
    let mut found = Vec::new();
    for row in fixture.values(&["id", "s"])? {
        let json: serde_json::Value = serde_json::from_str(&row[1].to_string())
            .map_err(|_| crate::Failure::new(format!("{} is no struct", row[1])))?;
        found.push((row[0].as_integer(), json["a"].as_i64(), json["b"].as_i64()));
    }
    found.sort();
    let expected = [(1, Some(1), None), (2, Some(2), Some(20)), (3, None, Some(30))];
    equal("the fields", found, expected.map(|(id, a, b)| (Some(id), a, b)).to_vec())
}

fn nothing_narrows(fixture: &mut Fixture) -> Result {
    fixture.given("id int, amount decimal, d timestamp, val text", &["1, 1.123456, 10:30, a"])?;
    fixture.model(&[BY_ID, EVOLVE])?;
    fixture.run()?;
    let before = fixture.destination.describe(SUBJECT)?;
    fixture.given("id int32, amount money, d date, val int", &["2, 2.50, 2024-01-31, 7"])?;
    fixture.run()?;
    equal("the table's columns", fixture.destination.describe(SUBJECT)?, before)?;
    fixture.expect_in("id, amount, d", &["1, 1.123456, 10:30", "2, 2.5, 00:00"])
}

fn every_strategy_widens_its_key(fixture: &mut Fixture) -> Result {
    let strategies: [&[&str]; 4] = [
        &["cursor: n"],
        &[BY_ID],
        &[BY_ID, "output.incremental_strategy: delete+insert"],
        &["output.incremental_strategy: partition_overwrite", "output.partition_by: id"],
    ];
    for (at, lines) in strategies.into_iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        fixture.given("id int, n int32", &["1, 1", "2, 2"])?;
        fixture.model(&[lines, &[EVOLVE]].concat())?;
        fixture.run()?;
        fixture.given("id text, n int", &["1, 1", "2, 2", "x, 5000000000"])?;
        counted(&fixture.run_as_planned()?.1, [1, 0, 0])?;
        fixture.expect_in("n", &["1", "2", "5000000000"])?;
    }
    Ok(())
}

fn a_snapshot_widens_and_keeps_its_history(fixture: &mut Fixture) -> Result {
    fixture.given("id int32, amount int", &["1, 1", "2, 2"])?;
    fixture.model(&["incremental: null", "snapshot: {unique_key: id, strategy: check}"])?;
    fixture.run()?;
    fixture.given("id int, amount decimal", &["1, 1", "2, 2.000001", "5000000000, 3"])?;
    let hint = fixture.fails(&["on_schema_change: evolve"])?.hint().unwrap_or_default().to_owned();
    ensure(!hint.contains("--full"), "a snapshot's hint would name no full refresh")?;
    fixture.amend(&[EVOLVE])?;
    counted(&fixture.run()?, [2, 1, 0])?;
    fixture.expect_in(
        "id, amount, _is_current",
        &["1, 1, true", "2, 2, false", "2, 2.000001, true", "5000000000, 3, true"],
    )
}

fn partitions_widen_in_a_first_build_and_a_refresh(fixture: &mut Fixture) -> Result {
    fixture.given("grp text, val int", &["a, 1", "b, 2"])?;
    list(fixture, &["a, 10:00", "b, 10:00"])?;
    let sql = ONE_GROUP.replace(
        '*',
        r#"grp, {{ if eq .partition.grp "a" }} val {{ else }} val + 0.5 {{ end }} AS val"#,
    );
    fixture.model(&[LIST, WATERMARK, &sql, EVOLVE])?;
    for options in [RunOptions::default(), full_refresh()] {
        fixture.run_with(&options)?;
        fixture.expect(&["a, 1", "b, 2.5"])?;
    }
    equal("the verdict", fixture.verify(|_| {})?.verdict, alluvia_core::Verdict::Equal)
}

fn a_failed_write_loses_nothing(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text, n int", &["1, a, 1"])?;
    fixture.model(&[BY_ID, EVOLVE, latest_stopping_test(fixture)])?;
    fixture.run()?;
    fixture.given("id int, val text, n decimal", &["2, bad, 2.5"])?;
    if fixture.rolls_back_ddl() {
        fixture.fails(&["nothing_bad"])?;
    } else {
        fixture.error_of(&RunOptions::default(), &["nothing_bad"])?;
    }
    fixture.expect(&["1, a, 1"])?;
    fixture.holds(&["2, b, 2.5"])?;
    fixture.run()?;
    fixture.expect(&["1, a, 1", "2, b, 2.5"])
}

fn the_other_modes_name_evolve(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int", &["1, 1"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.given("id int, n decimal", &["2, 2.5"])?;
    for mode in ["fail", "ignore", "append_new_columns", "rebuild"] {
        fixture.amend(&[&format!("output.on_schema_change: {mode}")])?;
        fixture.fails(&["on_schema_change: evolve"])?;
    }
    fixture.amend(&[EVOLVE])?;
    fixture.run()?;
    fixture.expect(&["1, 1", "2, 2.5"])
}
