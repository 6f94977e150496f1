//! Rules for the `merge` strategy.

use super::counted;
use super::prelude::*;

listed! {
    AnyPair: [
        matching_keys_are_updated_and_new_ones_inserted,
        null_keys_match_each_other,
        keys_that_only_look_alike_stay_apart,
        a_table_may_be_all_key,
        a_repeated_key_fails_every_kind_of_run,
        a_repeated_null_key_is_a_repeat,
        an_empty_batch_changes_nothing,
        a_missing_key_column_is_named,
        a_yaml_merge_needs_a_key,
    ],
}

fn matching_keys_are_updated_and_new_ones_inserted(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["1, a", "2, b", "3, c"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.holds(&["2, changed", "3, NULL", "4, d"])?;
    counted(&fixture.run_as(Incremental)?, [1, 2, 0])?;
    fixture.expect(&["1, a", "2, changed", "3, NULL", "4, d"])
}

fn null_keys_match_each_other(fixture: &mut Fixture) -> Result {
    fixture.given("a text, b text, n int", &["x, NULL, 1", "NULL, NULL, 1", "x, y, 1"])?;
    fixture.model(&["output.unique_key: [a, b]"])?;
    fixture.run()?;
    fixture.holds(&["x, NULL, 2", "NULL, NULL, 3", "NULL, x, 4"])?;
    counted(&fixture.run()?, [1, 2, 0])?;
    fixture.expect(&["x, NULL, 2", "NULL, NULL, 3", "x, y, 1", "NULL, x, 4"])
}

fn keys_that_only_look_alike_stay_apart(fixture: &mut Fixture) -> Result {
    fixture.given("a text, b text", &["x, yz", "k, NULL"])?;
    fixture.model(&["output.unique_key: [a, b]"])?;
    fixture.run()?;
    fixture.holds(&["xy, z", "X, yz", "k, "])?;
    fixture.run()?;
    fixture.expect(&["x, yz", "k, NULL", "xy, z", "X, yz", "k, "])
}

fn a_table_may_be_all_key(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.holds(&["2", "3"])?;
    fixture.run()?;
    fixture.expect(&["1", "2", "3"])
}

fn a_repeated_key_fails_every_kind_of_run(fixture: &mut Fixture) -> Result {
    let repeated = ["abc, 1", "abc, 2", "other, 3"];
    let parts = ["code", "abc", "latest_by", "delete+insert"];
    fixture.given("code text, n int", &repeated)?;
    fixture.model(&["output.unique_key: code"])?;
    equal("the error's kind", fixture.fails(&parts)?.kind(), ErrorKind::Data)?;
    fixture.holds(&["abc, 0"])?;
    fixture.run_as(First)?;
    fixture.holds(&repeated)?;
    fixture.fails(&parts)?;
    fixture.fails_with(&full_refresh(), &parts)?;
    fixture.expect(&["abc, 0"])
}

fn a_repeated_null_key_is_a_repeat(fixture: &mut Fixture) -> Result {
    fixture.given("id int, val text", &["NULL, a", "NULL, b"])?;
    fixture.model(&[BY_ID])?;
    fixture.fails(&["NULL", "latest_by"]).map(drop)
}

fn an_empty_batch_changes_nothing(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.holds(&[])?;
    counted(&fixture.run_as(Incremental)?, [0, 0, 0])?;
    fixture.expect(&["1"])
}

fn a_missing_key_column_is_named(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["output.unique_key: absent"])?;
    fixture.fails(&["absent", "unique_key"]).map(drop)
}

fn a_yaml_merge_needs_a_key(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.model(&["output.incremental_strategy: merge"])?;
    fixture.is_invalid(&["unique_key"])?;
    fixture.expect_no_table()
}
