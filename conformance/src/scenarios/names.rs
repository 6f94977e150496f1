//! Rules for the names of tables and columns, which must never be taken for SQL.

use super::prelude::*;
use crate::refusals::{Case, Role};
use alluvia_abi::Render;

listed! {
    AnyPair: [
        keywords_and_spaces_can_name_columns,
        quotes_dots_and_other_scripts_stay_part_of_a_name,
        columns_may_share_names_with_alluvias_aliases,
        columns_may_share_names_with_the_aliases_of_cursors_and_repairs,
        a_table_may_have_an_odd_name,
        long_names_that_begin_alike_stay_apart,
        plain_names_can_be_used_without_quotes,
        two_columns_cannot_have_one_name,
    ],
}

/// Merges, repairs and then snapshots a table whose key, time and value have these names.
fn check_column_names(fixture: &mut Fixture, [key, time, value]: [&str; 3]) -> Result {
    let header = format!("{key} int, {time} timestamp, {value} text");
    let [key, time] = [key, time].map(serde_json::Value::from);
    let merge = [
        format!("output.unique_key: {key}"),
        format!("output.latest_by: {time}"),
        format!("cursor: {time}"),
    ];
    fixture.given(&header, &["1, 09:00, a"])?;
    fixture.model(&merge.each_ref().map(String::as_str))?;
    fixture.run()?;
    fixture.holds(&["1, 10:00, b", "1, 11:00, c"])?;
    fixture.run()?;
    fixture.expect(&["1, 11:00, c"])?;
    fixture.holds(&["1, 11:00, d", "2, 08:00, e"])?;
    fixture.verify(|options| options.repair = true)?;
    fixture.expect(&["1, 11:00, d", "2, 08:00, e"])?;

    fixture.start_over("history");
    fixture.model(&[
        "incremental: null",
        &format!("snapshot: {{unique_key: {key}, strategy: check}}"),
    ])?;
    for row in ["1, 09:00, a", "1, 09:00, b"] {
        fixture.holds(&[row])?;
        fixture.run()?;
    }
    fixture.expect(&["1, 09:00, a", "1, 09:00, b"])
}

fn keywords_and_spaces_can_name_columns(fixture: &mut Fixture) -> Result {
    check_column_names(fixture, ["select", "Last Seen", "it's é -- x"])
}

/// A warehouse may declare that it refuses such names, but it must not take them for anything else.
fn quotes_dots_and_other_scripts_stay_part_of_a_name(fixture: &mut Fixture) -> Result {
    let names = [
        (Case::NameWithDoubleQuote, "a\"b"),
        (Case::NameWithBacktick, "a`b]"),
        (Case::NameWithBackslash, "a\\'b\\"),
        (Case::NameWithDot, "a.b"),
        (Case::NameInOtherScripts, "列 имя"),
    ];
    for (at, (case, name)) in names.into_iter().enumerate() {
        let refusal = fixture.given(&format!("{name} int, val text"), &["1, a"]).err();
        fixture.record_refusal(Role::Source, case, refusal.as_ref().map(|why| why.message()));
        if refusal.is_some() {
            continue;
        }
        fixture.start_over(&format!("{name}{at}"));
        fixture.model(&[&format!("output.unique_key: [{}]", serde_json::Value::from(name))])?;
        let run = fixture.run_all(&RunOptions::default())?;
        let refusal = run.model(SUBJECT).and_then(|report| report.error.as_ref());
        fixture.record_refusal(Role::Destination, case, refusal.map(|why| why.message()));
        if refusal.is_some() {
            continue;
        }
        fixture.holds(&["1, b", "2, c"])?;
        fixture.run_as(Incremental)?;
        fixture.expect_columns(&format!("{name}, val"))?;
        fixture.expect(&["1, b", "2, c"])?;
    }
    Ok(())
}

fn columns_may_share_names_with_alluvias_aliases(fixture: &mut Fixture) -> Result {
    check_column_names(fixture, ["target", "batch", "source"])
}

fn columns_may_share_names_with_the_aliases_of_cursors_and_repairs(
    fixture: &mut Fixture,
) -> Result {
    check_column_names(fixture, ["drift", "query", "unchanged"])
}

fn a_table_may_have_an_odd_name(fixture: &mut Fixture) -> Result {
    fixture.start_over("Order Lines-é");
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID, TOP_ID, AFTER_TOP])?;
    fixture.run_as(First)?;
    fixture.gains(&["2"])?;
    fixture.run_as(Incremental)?;
    fixture.run_with(&full_refresh())?;
    fixture.expect(&["1", "2"])
}

fn long_names_that_begin_alike_stay_apart(fixture: &mut Fixture) -> Result {
    let longest = fixture.destination.session.profile().longest_name.unwrap_or(120).min(120);
    let names = ["a", "b"].map(|last| "t".repeat(longest - 1) + last);
    fixture.given("id int", &["1"])?;
    fixture.start_over(&names[0]);
    fixture.model(&[BY_ID])?;
    let other = format!("output.table: {}", names[1]);
    fixture.other_model("other", &[BY_ID, &other, "sql: SELECT id + 10 AS id FROM $source"])?;
    for run in [RunOptions::default(), RunOptions::default(), full_refresh()] {
        report_of(&fixture.run_all(&run)?, "other", Outcome::Succeeded)?;
    }
    fixture.expect(&["1"])?;
    fixture.expect_table(&names[1], &["11"])
}

fn plain_names_can_be_used_without_quotes(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    let plain = format!("{}.{SUBJECT}", fixture.destination.schema);
    let spelt = fixture.destination.render(Render::Table(fixture.destination.name(SUBJECT)))?;
    // A warehouse without schemas makes one name of the two, which needs its quotes.
    let table = if spelt.contains(&plain) { spelt } else { plain };
    let sql = format!("SELECT id, val FROM {table}");
    let found = fixture.destination.session.query(&sql)?.values;
    crate::fixture::same_rows(&sql, &[vec![1.into(), "a".into()]], &found)
}

fn two_columns_cannot_have_one_name(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["sql: SELECT id AS twice, id + 1 AS twice FROM $source"])?;
    let run = fixture.run_all(&RunOptions::default())?;
    match run.model(SUBJECT).and_then(|report| report.error.as_ref()) {
        Some(error) => mentions(error.message(), &["twice"]),
        // Some warehouses rename the second column themselves, and then neither may be lost.
        None => fixture.expect(&["1, 2"]),
    }
}
