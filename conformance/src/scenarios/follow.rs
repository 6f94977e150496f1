//! Rules for `follow`, by which a model recomputes only the keys whose input rows have changed.

use alluvia_abi::{Query, Render, SqlType};
use alluvia_core::ModelReport;

use super::counted;
use super::prelude::*;

listed! {
    OneConnector: [
        every_kind_of_change_reaches_an_outer_join,
        a_view_is_seen_through_and_a_follower_is_followed,
        a_key_is_looked_up_before_and_after_a_change,
        a_key_may_have_several_columns_and_nulls,
        a_window_keeps_several_rows_for_each_key,
        a_key_may_be_the_date_of_a_timestamp,
        a_diamond_is_recomputed_once,
        a_follower_that_was_left_out_catches_up,
        a_follower_may_become_empty_and_fill_again,
        a_plan_counts_the_keys,
        a_model_that_nobody_follows_has_no_record,
    ],
    TwoConnectors: [the_table_may_be_on_another_connector],
}

pub(super) const ORDERS: &str = "id int, customer int, amount int";
pub(super) const FOUR: [&str; 4] = ["1, 1, 10", "2, 1, 20", "3, 2, 30", "4, 3, 40"];
pub(super) const TOTALS: &str =
    r#"SELECT customer, SUM(amount) AS total FROM {{ ref "orders" }} GROUP BY customer"#;
pub(super) const BY_CUSTOMER: &str = "{key: customer, inputs: {orders: customer}}";
pub(super) const ON_DESTINATION: &str = "connector: destination";

/// Defines a model that is an exact copy of the source's table of its name.
pub(super) fn copied(fixture: &mut Fixture, name: &str, header: &str, rows: &[&str]) -> Result {
    fixture.given_table(name, header, rows)?;
    fixture.other_model(
        name,
        &[&format!("sql: SELECT * FROM ${name}"), BY_ID, "output.hard_deletes: delete"],
    )
}

pub(super) fn holds(fixture: &mut Fixture, name: &str, rows: &[&str]) -> Result {
    fixture.step(format!("{name} holds {rows:?}"));
    fixture.source.empty(name)?;
    fixture.source.add(name, rows)
}

pub(super) fn follower(fixture: &mut Fixture, name: &str, follow: &str, sql: &str) -> Result {
    let lines = [ON_DESTINATION, &format!("follow: {follow}"), &format!("sql: |-\n  {sql}")];
    if name == SUBJECT { fixture.model(&lines) } else { fixture.other_model(name, &lines) }
}

pub(super) fn view(fixture: &mut Fixture, name: &str, sql: &str) -> Result {
    fixture.other_model(name, &[ON_DESTINATION, "incremental: null", &format!("sql: |-\n  {sql}")])
}

/// Builds the totals of [`FOUR`] orders by customer.
pub(super) fn totals(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(fixture, SUBJECT, BY_CUSTOMER, TOTALS)?;
    fixture.run_as(First).map(drop)
}

/// Runs, and expects the subject to recompute so many keys and then to hold these rows.
pub(super) fn recomputes(fixture: &mut Fixture, keys: u64, rows: &[&str]) -> Result<ModelReport> {
    let report = fixture.run()?;
    equal(
        &format!(
            "the keys that were recomputed ({})",
            report.reason.as_deref().unwrap_or_default()
        ),
        report.keys,
        Some(keys),
    )?;
    fixture.expect(rows).map(|()| report)
}

pub(super) fn only(model: &str) -> RunOptions {
    options(|run| run.selection = Selection::model(model))
}

fn every_kind_of_change_reaches_an_outer_join(fixture: &mut Fixture) -> Result {
    copied(
        fixture,
        "customers",
        "id int, name text",
        &["1, a", "2, b", "3, c", "4, d", "5, e", "6, f"],
    )?;
    copied(fixture, "orders", ORDERS, &FOUR)?;
    let sql = r#"SELECT c.id AS customer, c.name, SUM(o.amount) AS total, COUNT(DISTINCT o.amount) AS amounts FROM {{ ref "customers" }} c LEFT JOIN {{ ref "orders" }} AS o ON o.customer = c.id GROUP BY c.id, c.name"#;
    follower(fixture, SUBJECT, "{key: customer, inputs: {orders: customer, customers: id}}", sql)?;
    fixture.run_as(First)?;

    // An order moves, one goes and one comes; a customer goes, and one is renamed.
    holds(fixture, "orders", &["1, 1, 10", "2, 2, 20", "3, 2, 30", "5, 2, 30"])?;
    holds(fixture, "customers", &["1, a", "2, b", "3, c", "5, new", "6, f"])?;
    let now = ["1, a, 10, 1", "2, b, 80, 2", "3, c, NULL, 0", "5, new, NULL, 0", "6, f, NULL, 0"];
    equal("the rows read", recomputes(fixture, 5, &now)?.rows.read, 4)?;
    equal("the rows left in the records", fixture.change_records()?, vec![0, 0])?;
    counted(&recomputes(fixture, 0, &now)?, [0, 0, 0])
}

fn a_view_is_seen_through_and_a_follower_is_followed(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    view(
        fixture,
        "staged",
        r#"SELECT id, customer + 100 AS buyer, amount FROM {{ ref "orders" }} WHERE amount > 0"#,
    )?;
    let sql = r#"SELECT buyer, SUM(amount) AS total FROM {{ ref "staged" }} GROUP BY buyer"#;
    follower(fixture, "totals", "{key: buyer, inputs: {staged: buyer}}", sql)?;
    let sql = r#"SELECT total, COUNT(*) AS buyers FROM {{ ref "totals" }} GROUP BY total"#;
    follower(fixture, SUBJECT, "{key: total, inputs: {totals: total}}", sql)?;
    fixture.run_as(First)?;
    fixture.expect(&["30, 2", "40, 1"])?;

    // One order leaves the view, and one that never was in it counts for nothing.
    holds(fixture, "orders", &["1, 1, 0", "2, 1, 20", "3, 2, 30", "4, 3, 40", "5, 3, 0"])?;
    recomputes(fixture, 2, &["20, 1", "30, 1", "40, 1"])?;
    fixture.expect_table("totals", &["101, 20", "102, 30", "103, 40"])
}

fn a_key_is_looked_up_before_and_after_a_change(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    copied(
        fixture,
        "items",
        "id int, order_id int, pieces int",
        &["1, 1, 1", "2, 3, 2", "3, 4, 4", "4, 9, 8"],
    )?;
    let lookup = r#"'(SELECT o.customer FROM {{ ref "orders" }} o WHERE o.id = order_id)'"#;
    let sql = r#"SELECT o.customer, SUM(i.pieces) AS pieces FROM {{ ref "items" }} i LEFT JOIN {{ ref "orders" }} o ON o.id = i.order_id GROUP BY o.customer"#;
    let follow = format!("{{key: customer, inputs: {{orders: customer, items: {lookup}}}}}");
    follower(fixture, SUBJECT, &follow, sql)?;
    fixture.run_as(First)?;
    fixture.expect(&["1, 1", "2, 2", "3, 4", "NULL, 8"])?;

    // The order of the last item arrives late.
    holds(fixture, "orders", &[FOUR[0], FOUR[1], FOUR[2], FOUR[3], "9, 2, 5"])?;
    recomputes(fixture, 2, &["1, 1", "2, 10", "3, 4"])?;
    // An order goes and leaves its item, while another item moves to that of customer 1.
    holds(fixture, "orders", &[FOUR[0], FOUR[1], FOUR[2], "9, 2, 5"])?;
    holds(fixture, "items", &["1, 1, 1", "2, 2, 2", "3, 4, 4", "4, 9, 8"])?;
    recomputes(fixture, 4, &["1, 3", "2, 8", "NULL, 4"]).map(drop)
}

fn a_key_may_have_several_columns_and_nulls(fixture: &mut Fixture) -> Result {
    let header = "id int, shop text, kind int";
    copied(
        fixture,
        "sales",
        header,
        &["1, a, 1", "2, a, 2", "3, b, 1", "4, b, 2", "5, NULL, 1", "6, a, NULL"],
    )?;
    let sql = r#"SELECT shop, kind, COUNT(*) AS n FROM {{ ref "sales" }} GROUP BY shop, kind"#;
    follower(fixture, SUBJECT, "{key: [shop, kind], inputs: {sales: [shop, kind]}}", sql)?;
    fixture.run_as(First)?;
    holds(
        fixture,
        "sales",
        &["1, b, 2", "2, a, 2", "3, b, 1", "4, b, 2", "5, NULL, NULL", "6, a, NULL"],
    )?;
    let report =
        recomputes(fixture, 4, &["a, 2, 1", "b, 1, 1", "b, 2, 2", "NULL, NULL, 1", "a, NULL, 1"])?;
    equal("the rows read", report.rows.read, 2)
}

fn a_window_keeps_several_rows_for_each_key(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    let sql = r#"SELECT id, customer, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY amount) AS place FROM {{ ref "orders" }}"#;
    follower(
        fixture,
        "further",
        "{key: id, inputs: {subject: id}}",
        r#"SELECT * FROM {{ ref "subject" }}"#,
    )?;
    follower(fixture, SUBJECT, BY_CUSTOMER, sql)?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &[FOUR[0], FOUR[1], FOUR[2], FOUR[3], "5, 1, 15"])?;
    // Only the rows that differ are written, so only they reach a further follower.
    counted(
        &recomputes(fixture, 1, &["1, 1, 1", "5, 1, 2", "2, 1, 3", "3, 2, 1", "4, 3, 1"])?,
        [2, 0, 1],
    )
}

fn a_key_may_be_the_date_of_a_timestamp(fixture: &mut Fixture) -> Result {
    let rows = [
        "1, 2024-01-01T00:00:00",
        "2, 2024-01-01T23:59:59",
        "3, 2024-01-02T12:00:00",
        "4, 2024-03-01T12:00:00",
    ];
    copied(fixture, "events", "id int, ts timestamp", &rows)?;
    let events = fixture.source.render(Render::Table(fixture.source.name("events")))?;
    let dates = fixture
        .source
        .session
        .raw()
        .fetch(Query::Sql(format!("SELECT CAST(ts AS DATE) AS happened FROM {events}")))?;
    if dates.columns.iter().any(|column| column.ty.sql != SqlType::Date) {
        fixture.note("the warehouse's own SQL has no cast to a date");
        return Ok(());
    }
    let sql = r#"SELECT CAST(ts AS DATE) AS happened, COUNT(*) AS n FROM {{ ref "events" }} GROUP BY CAST(ts AS DATE)"#;
    follower(fixture, SUBJECT, "{key: happened, inputs: {events: ts}}", sql)?;
    fixture.is_invalid(&["is a date", "CAST(ts AS DATE)"])?;
    follower(fixture, SUBJECT, "{key: happened, inputs: {events: CAST(ts AS DATE)}}", sql)?;
    fixture.run_as(First)?;
    holds(fixture, "events", &[rows[0], rows[1], "3, 2024-01-01T06:00:00", rows[3]])?;
    recomputes(fixture, 2, &["2024-01-01, 3", "2024-03-01, 1"]).map(drop)
}

fn a_diamond_is_recomputed_once(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(fixture, "totals", BY_CUSTOMER, TOTALS)?;
    follower(
        fixture,
        "counts",
        BY_CUSTOMER,
        r#"SELECT customer, COUNT(*) AS n FROM {{ ref "orders" }} GROUP BY customer"#,
    )?;
    let sql = r#"SELECT t.customer, t.total, c.n FROM {{ ref "totals" }} t JOIN {{ ref "counts" }} c ON c.customer = t.customer"#;
    follower(
        fixture,
        SUBJECT,
        "{key: customer, inputs: {totals: customer, counts: customer}}",
        sql,
    )?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &[FOUR[0], FOUR[2], "4, 3, 41"])?;
    recomputes(fixture, 2, &["1, 10, 1", "2, 30, 1", "3, 41, 1"]).map(drop)
}

fn a_follower_that_was_left_out_catches_up(fixture: &mut Fixture) -> Result {
    follower(fixture, "eager", BY_CUSTOMER, TOTALS)?;
    totals(fixture)?;
    let without = options(|run| run.selection.exclude.push(SUBJECT.to_owned()));
    for rows in [&["1, 7, 10", FOUR[1], FOUR[2], FOUR[3]][..], &["1, 8, 10", FOUR[1], FOUR[3]]] {
        holds(fixture, "orders", rows)?;
        report_of(&fixture.run_all(&without)?, "eager", Outcome::Succeeded)?;
    }
    recomputes(fixture, 4, &["1, 20", "3, 40", "8, 10"])?;
    equal("the rows left in the record", fixture.change_records()?, vec![0])
}

fn a_follower_may_become_empty_and_fill_again(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(fixture, SUBJECT, BY_CUSTOMER, &format!("{TOTALS} HAVING SUM(amount) > 35"))?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &FOUR[..3])?;
    recomputes(fixture, 1, &[])?;
    recomputes(fixture, 0, &[])?;
    holds(fixture, "orders", &[FOUR[0], FOUR[1], "3, 2, 50"])?;
    recomputes(fixture, 1, &["2, 50"]).map(drop)
}

fn a_plan_counts_the_keys(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    holds(fixture, "orders", &["1, 2, 10", FOUR[1], FOUR[2]])?;
    fixture.run_all(&only("orders"))?;
    equal("the planned keys", fixture.plan(|_| {})?.keys, Some(3))?;
    let statements = fixture.plan(|options| options.statements = true)?.statements;
    mentions(&format!("{statements:?}"), &["_alluvia_keys"])?;
    counted(&fixture.run_as_planned()?.1, [2, 0, 3])?;
    fixture.run_all(&options(|run| {
        (run.selection, run.full_refresh) = (Selection::model("orders"), true)
    }))?;
    let plan = fixture.plan(|_| {})?;
    equal(
        "the plan",
        (plan.kind, plan.keys, plan.reason.as_deref()),
        (Some(Full), None, Some("orders was rebuilt")),
    )
}

fn a_model_that_nobody_follows_has_no_record(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    holds(fixture, "orders", &FOUR[1..])?;
    fixture.run_all(&only("orders"))?;
    equal("the records", fixture.change_records()?, vec![1])?;
    fixture.remove_model()?;
    holds(fixture, "orders", &FOUR[2..])?;
    fixture.run_all(&RunOptions::default())?;
    equal("the records", fixture.change_records()?, Vec::new())?;

    // The follower that returns cannot know what it has missed.
    follower(fixture, SUBJECT, BY_CUSTOMER, TOTALS)?;
    fixture.run_as(Full)?;
    fixture.expect(&["2, 30", "3, 40"])
}

fn the_table_may_be_on_another_connector(fixture: &mut Fixture) -> Result {
    let schema = fixture.source.schema.clone();
    fixture.settings(&[&format!("connectors.origin.state_schema: {schema}")])?;
    fixture.given(
        "id int, shop text, amount int",
        &["1, a, 10", "2, a, 20", "3, b, 30", "4, NULL, 40", "5, c, 50"],
    )?;
    fixture.other_model(
        "sales",
        &[
            BY_ID,
            "output.hard_deletes: delete",
            "output.connector: origin",
            &format!("output.schema: {schema}"),
        ],
    )?;
    let sql = r#"sql: SELECT shop, COUNT(*) AS n, MAX(amount) AS most FROM {{ ref "sales" }} GROUP BY shop"#;
    fixture.model(&["follow: {key: shop, inputs: {sales: shop}}", sql])?;
    fixture.run_as(First)?;
    fixture.holds(&["1, a, 10", "2, NULL, 20", "4, NULL, 40", "5, c, 50"])?;
    let now = ["a, 1, 10", "NULL, 2, 40", "c, 1, 50"];
    equal("the rows read", recomputes(fixture, 3, &now)?.rows.read, 2)?;
    recomputes(fixture, 0, &now).map(drop)
}
