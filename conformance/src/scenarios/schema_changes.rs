//! Rules for batches whose columns or types are not the table's.

use super::prelude::*;

listed! {
    AnyPair: [
        by_default_a_change_fails_and_names_the_columns,
        append_acts_as_fail,
        append_refuses_on_schema_change,
        ignore_discards_new_columns_and_nulls_missing_ones,
        append_new_columns_adds_them_and_fills_nothing_in,
        rebuild_does_a_full_refresh,
        every_strategy_that_replaces_rows_takes_new_columns,
        a_failure_is_mended_by_a_mode_or_a_full_refresh,
        case_and_order_are_no_change,
        a_new_column_keeps_its_spelling,
        the_tables_types_are_kept,
        text_goes_into_a_number_only_as_that_number_prints,
        a_column_that_goes_as_another_comes_warns,
        keys_are_checked_after_the_cast,
        a_value_that_cannot_be_cast_leaves_the_old_rows,
        a_cast_that_would_round_a_number_fails,
        a_cast_that_would_cut_a_timestamp_fails,
        a_key_column_must_be_in_the_batch_and_the_table,
        an_added_column_rolls_back_where_ddl_does,
    ],
}

const IGNORE: &str = "output.on_schema_change: ignore";
const ADD: &str = "output.on_schema_change: append_new_columns";

/// Loads two rows under `lines`, and then drops the source's `val` and gives it a `country`.
fn after_a_change(fixture: &mut Fixture, lines: &[&str]) -> Result {
    fixture.given("id int, val text", &["1, a", "2, b"])?;
    fixture.model(lines)?;
    fixture.run()?;
    fixture.given("country text, id int", &["se, 2", "no, 3"])
}

fn by_default_a_change_fails_and_names_the_columns(fixture: &mut Fixture) -> Result {
    let message = |new: &str, missing: &str| {
        format!(
            "the new data does not match the schema of table \"subject\" (new columns: {new}; \
             missing columns: {missing}). Set \"on_schema_change\" to allow schema changes"
        )
    };
    after_a_change(fixture, &[BY_ID])?;
    fixture.fails(&[&message("\"country\"", "\"val\"")])?;
    fixture.given("id int, val text, country text", &["3, c, no"])?;
    fixture.fails(&[&message("\"country\"", "none")])?;
    fixture.given("id int", &["3"])?;
    fixture.fails(&[&message("none", "\"val\"")]).map(drop)
}

fn append_acts_as_fail(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[])?;
    fixture.fails(&["does not match the schema", "country", "val"]).map(drop)
}

fn append_refuses_on_schema_change(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["output.incremental_strategy: append", IGNORE])?;
    fixture.is_invalid(&[
        r#""on_schema_change" is only supported for the "merge" and "partition_overwrite" incremental strategies"#,
    ])
}

fn ignore_discards_new_columns_and_nulls_missing_ones(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[BY_ID, IGNORE])?;
    fixture.run_as(Incremental)?;
    fixture.expect_columns("id, val")?;
    fixture.expect(&["1, a", "2, NULL", "3, NULL"])
}

const WITH_COUNTRY: [&str; 3] = ["1, a, NULL", "2, NULL, se", "3, NULL, no"];

fn append_new_columns_adds_them_and_fills_nothing_in(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[BY_ID, ADD])?;
    fixture.run_as(Incremental)?;
    fixture.expect_columns("id, val, country")?;
    fixture.expect(&WITH_COUNTRY)
}

fn rebuild_does_a_full_refresh(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[BY_ID, TOP_ID, AFTER_TOP, "output.on_schema_change: rebuild"])?;
    fixture.run_as(Full)?;
    fixture.expect(&["se, 2", "no, 3"])?;
    fixture.run_as(Incremental).map(drop)
}

fn every_strategy_that_replaces_rows_takes_new_columns(fixture: &mut Fixture) -> Result {
    let strategies = [("delete+insert", BY_ID), ("partition_overwrite", "output.partition_by: id")];
    for (at, (strategy, key)) in strategies.into_iter().enumerate() {
        fixture.start_over(&format!("subject_{at}"));
        after_a_change(fixture, &[&format!("output.incremental_strategy: {strategy}"), key])?;
        fixture.fails(&["does not match the schema"])?;
        fixture.amend(&[ADD])?;
        fixture.run_as(Incremental)?;
        fixture.expect(&WITH_COUNTRY)?;
    }
    Ok(())
}

fn a_failure_is_mended_by_a_mode_or_a_full_refresh(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[BY_ID])?;
    fixture.fails(&["country"])?;
    fixture.amend(&[IGNORE])?;
    fixture.run_as(Incremental)?;
    fixture.amend(&["output.on_schema_change: fail"])?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["se, 2", "no, 3"])
}

fn case_and_order_are_no_change(fixture: &mut Fixture) -> Result {
    fixture.given("Id int, HeyThere text, other text", &["1, a, x"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.given("OTHER text, heythere text, id int", &["y, b, 1", "z, c, 2"])?;
    fixture.run_as(Incremental)?;
    fixture.expect_columns("id, heythere, other")?;
    fixture.expect(&["1, b, y", "2, c, z"])
}

fn a_new_column_keeps_its_spelling(fixture: &mut Fixture) -> Result {
    // A warehouse may fold names, so the spelling to keep is the one that a first load gets.
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID, ADD])?;
    fixture.run()?;
    fixture.given("id int, NewOne text", &["1, a"])?;
    let mut spelling = |options: &RunOptions| -> Result<_> {
        fixture.run_with(options)?;
        Ok(fixture.contents()?.and_then(|mut table| table.columns.pop()).map(|column| column.name))
    };
    equal("the added column", spelling(&RunOptions::default())?, spelling(&full_refresh())?)
}

fn the_tables_types_are_kept(fixture: &mut Fixture) -> Result {
    fixture.given("id int, n int, d date", &["1, 1, 2024-01-01"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    let before = fixture.destination.describe(SUBJECT)?;
    fixture.given("id text, n decimal, d timestamp", &["1, 2.000, 00:00", "2, NULL, NULL"])?;
    fixture.run_as(Incremental)?;
    equal("the table's columns", fixture.destination.describe(SUBJECT)?, before)?;
    fixture.expect(&["1, 2, 2024-01-31", "2, NULL, NULL"])
}

fn text_goes_into_a_number_only_as_that_number_prints(fixture: &mut Fixture) -> Result {
    fixture.given("id int, zip int, price money, x double, d date", &["1, 1, 1, 1, 2024-01-01"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.given("id int, zip text, price text, x text, d text", &[])?;
    for (row, column) in [
        ("2, 01220, NULL, NULL, NULL", "zip"),
        ("2, +46, NULL, NULL, NULL", "zip"),
        ("2,  7, NULL, NULL, NULL", "zip"),
        ("2, NULL, 1e2, NULL, NULL", "price"),
        ("2, NULL, 01.5, NULL, NULL", "price"),
        ("2, NULL, NULL, 007, NULL", "x"),
        ("2, NULL, NULL, 9007199254740993, NULL", "x"),
        ("2, NULL, NULL, NULL, 2024-1-2", "d"),
    ] {
        fixture.holds(&[row])?;
        let message = fixture.fails(&["columns"])?.message().to_lowercase();
        mentions(&message, &[&format!("column \"{column}\"")])?;
    }
    ensure(fixture.verify(|_| {}).is_err(), "verify would refuse that cast too")?;
    fixture.holds(&["2, -1220, 0.5, 2.50, 2024-01-02", "3, 0, 10.500, -0.25, NULL"])?;
    fixture.run()?;
    fixture.expect(&[
        "1, 1, 1, 1, 2024-01-01",
        "2, -1220, 0.5, 2.5, 2024-01-02",
        "3, 0, 10.5, -0.25, NULL",
    ])
}

fn a_column_that_goes_as_another_comes_warns(fixture: &mut Fixture) -> Result {
    after_a_change(fixture, &[BY_ID, ADD])?;
    let warnings = format!("{:?}", fixture.run()?.warnings).to_lowercase();
    mentions(&warnings, &["val", "country", "renamed"])?;
    equal("the next run's warnings", fixture.run()?.warnings, Vec::new())
}

/// Loads a row with the first types, and expects the second batch to fail.
fn second_batch_fails(
    fixture: &mut Fixture,
    first: [&str; 2],
    second: (&str, &[&str]),
    part: &str,
) -> Result {
    fixture.given(first[0], &first[1..])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.given(second.0, second.1)?;
    fixture.fails(&[part]).map(drop)
}

fn keys_are_checked_after_the_cast(fixture: &mut Fixture) -> Result {
    second_batch_fails(fixture, ["id money", "1"], ("id text", &["7.5", "7.50"]), "latest_by")
}

fn a_value_that_cannot_be_cast_leaves_the_old_rows(fixture: &mut Fixture) -> Result {
    let batch = ("id int, amount text", ["1, 5", "2, many"].as_slice());
    second_batch_fails(fixture, ["id int, amount int", "1, 1"], batch, "amount")
}

fn a_cast_that_would_round_a_number_fails(fixture: &mut Fixture) -> Result {
    let batch = ("id int, amount decimal", ["1, 2.0", "2, 2.6"].as_slice());
    second_batch_fails(fixture, ["id int, amount int", "1, 1"], batch, "amount")?;
    for header in ["id int, amount double", "id int, amount text"] {
        fixture.given(header, &["1, 2.6"])?;
        fixture.fails(&["amount"])?;
    }
    Ok(())
}

fn a_cast_that_would_cut_a_timestamp_fails(fixture: &mut Fixture) -> Result {
    let batch = ("id int, born timestamp", ["1, 10:30"].as_slice());
    second_batch_fails(fixture, ["id int, born date", "1, 2024-01-01"], batch, "born")
}

fn a_key_column_must_be_in_the_batch_and_the_table(fixture: &mut Fixture) -> Result {
    fixture.destination.put(SUBJECT, "val text", &["theirs"])?;
    fixture.given("code int, val text", &["1, a"])?;
    fixture.model(&["output.unique_key: code", ADD])?;
    fixture.fails(&["code"])?;
    fixture.destination.drop_table(SUBJECT)?;
    fixture.run()?;
    fixture.given("val text", &["b"])?;
    fixture.fails(&["code"]).map(drop)
}

fn an_added_column_rolls_back_where_ddl_does(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&[BY_ID, ADD, latest_stopping_test(fixture)])?;
    fixture.run()?;
    fixture.given("id int, val text, country text", &["1, bad, se"])?;
    fixture.ends(Outcome::Failed, &RunOptions::default())?;
    fixture.expect_in("id, val", &["1, a"])?;
    if fixture.rolls_back_ddl() {
        fixture.expect_columns("id, val")?;
    }
    fixture.holds(&["1, b, se"])?;
    fixture.run()?;
    fixture.expect(&["1, b, se"])
}
