//! Rules for `rename`, which gives a model its old table and state under a new name.

use alluvia_core::Renamed;

use super::follow::{
    BY_CUSTOMER, FOUR, ON_DESTINATION, ORDERS, TOTALS, copied, follower, holds, only, recomputes,
    totals, view,
};
use super::partitions::{HEADER, LIST, ONE_GROUP, WATERMARK, list, ran};
use super::prelude::*;

listed! {
    OneConnector: [
        a_renamed_model_and_its_followers_go_on,
        partitions_rejects_and_history_move,
        a_renamed_view_is_still_seen_through,
        two_models_may_be_renamed_at_once,
        a_model_may_keep_its_table,
        any_other_edit_still_counts,
        a_table_that_exists_is_never_replaced,
        only_the_owner_of_a_table_renames_it,
        batches_downstream_are_not_done_again,
    ],
    TwoConnectors: [a_watermark_moves_with_its_table],
}

const MOVED: [&str; 4] = ["1, 1, 10", "2, 1, 20", "3, 2, 31", "4, 3, 40"];
const MOVED_TOTALS: [&str; 3] = ["1, 30", "2, 31", "3, 40"];

fn rename(fixture: &mut Fixture, old: &str, new: &str) -> Result<Renamed> {
    fixture.step(format!("{old} is renamed to {new}"));
    Ok(fixture.project()?.rename(old, new, |_| {})?)
}

/// Renames, and expects that to account for all that has changed.
fn only_renames(fixture: &mut Fixture, old: &str, new: &str) -> Result {
    equal("the edited models", rename(fixture, old, new)?.edited, Vec::new())
}

fn is_refused(fixture: &mut Fixture, old: &str, new: &str, parts: &[&str]) -> Result {
    let error = fixture.project()?.rename(old, new, |_| {}).err();
    mentions(&error.map(|error| format!("{error:#}")).unwrap_or_default(), parts)
}

/// Has the subject follow the orders under another name.
fn follows(fixture: &mut Fixture, name: &str) -> Result {
    let [follow, sql] = [BY_CUSTOMER, TOTALS].map(|text| text.replace("orders", name));
    follower(fixture, SUBJECT, &follow, &sql)
}

fn a_renamed_model_and_its_followers_go_on(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    // The follower has yet to see this change, so it needs the record too.
    holds(fixture, "orders", &MOVED)?;
    fixture.run_all(&only("orders"))?;
    fixture.rename_file("orders", "sales")?;
    follows(fixture, "sales")?;
    only_renames(fixture, "orders", "sales")?;
    fixture.expect_table("sales", &MOVED)?;
    equal("the old table", fixture.destination.kind("orders")?, None)?;
    equal("the ledger's targets", fixture.ledger_targets()?, vec!["sales".into(), SUBJECT.into()])?;

    let sales = report_of(&fixture.run_all(&only("sales"))?, "sales", Outcome::Succeeded)?;
    equal("the kind of run", (sales.kind, sales.rows.inserted), (Some(Incremental), 0))?;
    recomputes(fixture, 1, &MOVED_TOTALS)?;
    equal("the change records", fixture.change_records()?, vec![0])
}

fn partitions_rejects_and_history_move(fixture: &mut Fixture) -> Result {
    fixture.given(HEADER, &["a, 1", "b, 2", "b, bad"])?;
    list(fixture, &["a, 10:00", "b, 10:00"])?;
    let checked = ["columns: {val: integer}", "on_bad_rows: quarantine"];
    fixture.other_model("earlier", &[&[LIST, WATERMARK, ONE_GROUP], &checked[..]].concat())?;
    // The later a partition was committed, the greater the number that the next commit must pass.
    for time in ["10:00", "11:00", "12:00", "13:00"] {
        list(fixture, &["a, 10:00", &format!("b, {time}")])?;
        report_of(&fixture.run_all(&RunOptions::default())?, "earlier", Outcome::Succeeded)?;
    }
    fixture.rename_file("earlier", SUBJECT)?;
    only_renames(fixture, "earlier", SUBJECT)?;
    let history = fixture.project()?.history(&Selection::default(), 10)?;
    equal(
        "the runs",
        Vec::from_iter(history.iter().map(|it| it.model.as_str())),
        vec![SUBJECT; 4],
    )?;
    equal("the rejects", fixture.destination.read("subject_rejects")?.values.len(), 1)?;
    equal("the old rejects", fixture.destination.kind("earlier_rejects")?, None)?;

    fixture.holds(&["a, 1", "b, 2", "b, 3"])?;
    list(fixture, &["a, 10:00", "b, 14:00"])?;
    ran(&fixture.run_as(Incremental)?, (1, 0))?;
    ran(&fixture.run()?, (0, 0))?;
    equal("the rejects", fixture.destination.read("subject_rejects")?.values.len(), 0)?;
    fixture.expect(&["a, 1", "b, 2", "b, 3"])
}

fn a_renamed_view_is_still_seen_through(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    view(fixture, "paid", r#"SELECT customer, amount FROM {{ ref "orders" }} WHERE amount > 0"#)?;
    follows(fixture, "paid")?;
    fixture.run_as(First)?;
    fixture.rename_file("paid", "billed")?;
    follows(fixture, "billed")?;
    only_renames(fixture, "paid", "billed")?;
    equal("the old view", fixture.destination.kind("paid")?, None)?;
    equal("the rows of the new view", fixture.destination.read("billed")?.values.len(), 4)?;
    holds(fixture, "orders", &MOVED)?;
    recomputes(fixture, 1, &MOVED_TOTALS).map(drop)
}

fn two_models_may_be_renamed_at_once(fixture: &mut Fixture) -> Result {
    let paid = |input: &str| {
        format!(r#"SELECT customer, amount FROM {{{{ ref "{input}" }}}} WHERE amount > 0"#)
    };
    copied(fixture, "orders", ORDERS, &FOUR)?;
    view(fixture, "paid", &paid("orders"))?;
    follows(fixture, "paid")?;
    fixture.run_as(First)?;
    fixture.rename_file("orders", "sales")?;
    fixture.rename_file("paid", "billed")?;
    view(fixture, "billed", &paid("sales"))?;
    follows(fixture, "billed")?;
    rename(fixture, "orders", "sales")?;
    only_renames(fixture, "paid", "billed")?;
    holds(fixture, "orders", &MOVED)?;
    recomputes(fixture, 1, &MOVED_TOTALS)?;

    // They get their old names back in the other order.
    fixture.rename_file("sales", "orders")?;
    fixture.rename_file("billed", "paid")?;
    view(fixture, "paid", &paid("orders"))?;
    follows(fixture, "paid")?;
    rename(fixture, "billed", "paid")?;
    only_renames(fixture, "sales", "orders")?;
    holds(fixture, "orders", &FOUR)?;
    recomputes(fixture, 1, &["1, 30", "2, 30", "3, 40"]).map(drop)
}

fn a_model_may_keep_its_table(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    fixture.remove_other_model("orders")?;
    let lines = ["sql: SELECT * FROM $orders", BY_ID, "output.hard_deletes: delete"];
    fixture.other_model("sales", &[&lines[..], &["output.table: orders"]].concat())?;
    follows(fixture, "sales")?;
    only_renames(fixture, "orders", "sales")?;
    holds(fixture, "orders", &MOVED)?;
    recomputes(fixture, 1, &MOVED_TOTALS).map(drop)
}

fn any_other_edit_still_counts(fixture: &mut Fixture) -> Result {
    let labelled = |fixture: &mut Fixture, name: &str| {
        let sql =
            format!(r#"SELECT DISTINCT customer, '{name}' AS label FROM {{{{ ref "{name}" }}}}"#);
        follower(fixture, SUBJECT, &BY_CUSTOMER.replace("orders", name), &sql)
    };
    copied(fixture, "orders", ORDERS, &FOUR[..1])?;
    labelled(fixture, "orders")?;
    fixture.run_as(First)?;
    fixture.rename_file("orders", "sales")?;
    labelled(fixture, "sales")?;
    equal("the edited models", rename(fixture, "orders", "sales")?.edited, vec![SUBJECT.into()])?;
    fixture.run_as(Full)?;
    fixture.expect(&["1, sales"])
}

fn a_table_that_exists_is_never_replaced(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.other_model("earlier", &[BY_ID])?;
    fixture.run_all(&RunOptions::default())?;
    is_refused(fixture, "earlier", SUBJECT, &["still named", "rename its file"])?;
    fixture.rename_file("earlier", SUBJECT)?;
    fixture.holds(&["2"])?;
    fixture.run_as(First)?;
    is_refused(fixture, "earlier", SUBJECT, &["exists already", "drop it"])?;
    fixture.expect(&["2"])?;

    fixture.destination.drop_table(SUBJECT)?;
    only_renames(fixture, "earlier", SUBJECT)?;
    fixture.run_as(Incremental)?;
    fixture.expect(&["1", "2"])
}

fn only_the_owner_of_a_table_renames_it(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1"])?;
    fixture.other_model("earlier", &[BY_ID])?;
    fixture.options.target = Some("prod".into());
    fixture.run_all(&RunOptions::default())?;
    fixture.rename_file("earlier", SUBJECT)?;
    fixture.settings(&["name: another"])?;
    is_refused(fixture, "earlier", SUBJECT, &["belongs to the project"])?;
    fixture.settings(&["name: conformance"])?;
    fixture.options.target = Some("dev".into());
    is_refused(fixture, "earlier", SUBJECT, &["--target prod"])?;
    fixture.expect_table("earlier", &["1"])
}

fn batches_downstream_are_not_done_again(fixture: &mut Fixture) -> Result {
    const YEARLY: &str = "batches: {column: happened, size: year, begin: 2020-01-01}";
    let reads = |name: &str| format!(r#"sql: SELECT * FROM {{{{ ref "{name}" }}}}"#);
    fixture.given("id int, happened date", &["1, 2020-06-01", "2, 2021-06-01"])?;
    fixture.other_model("events", &[YEARLY])?;
    fixture.model(&[ON_DESTINATION, YEARLY, &reads("events")])?;
    fixture.run_as(First)?;
    fixture.rename_file("events", "facts")?;
    fixture.amend(&[&reads("facts")])?;
    only_renames(fixture, "events", "facts")?;
    equal("the rows read", fixture.run_as(Incremental)?.rows.read, 0)
}

fn a_watermark_moves_with_its_table(fixture: &mut Fixture) -> Result {
    fixture.given("id int", &["1", "2", "3"])?;
    fixture.other_model("earlier", &["cursor: id"])?;
    fixture.run_all(&RunOptions::default())?;
    fixture.rename_file("earlier", SUBJECT)?;
    only_renames(fixture, "earlier", SUBJECT)?;
    fixture.gains(&["4"])?;
    equal("the rows read", fixture.run_as(Incremental)?.rows.read, 2)?;
    fixture.expect(&["1", "2", "3", "4"])
}
