//! Rules for a follower that is in doubt, which is rebuilt and says why, and for a model that may be stale.

use alluvia_core::Verdict;

use super::follow::{
    BY_CUSTOMER, FOUR, ON_DESTINATION, ORDERS, TOTALS, copied, follower, holds, only, recomputes,
    totals, view,
};
use super::prelude::*;

listed! {
    OneConnector: [
        a_full_refresh_of_an_input_or_a_gap_in_its_record_rebuilds,
        without_a_key_any_change_rebuilds_and_none_runs_no_query,
        a_model_with_a_cursor_may_be_stale_until_it_is_verified_or_rebuilt,
        an_input_that_is_not_mapped_rebuilds_when_it_changes,
        a_query_or_a_view_that_is_rendered_differently_rebuilds,
        a_query_that_reads_the_clock_always_rebuilds,
        a_hook_that_writes_to_an_input_rebuilds,
        a_hook_of_another_model_counts_in_all_its_branches,
        a_model_that_is_only_referred_to_is_not_mapped,
        an_empty_input_is_no_change,
        a_repaired_follower_is_rebuilt_once,
        a_new_column_in_an_input_rebuilds,
        a_table_that_was_edited_rebuilds,
        most_keys_rebuild,
        a_table_that_no_model_makes_must_be_static,
        a_view_that_combines_rows_cannot_be_mapped,
        a_plainly_wrong_declaration_is_refused,
        verify_finds_a_wrong_declaration,
        a_failed_follower_keeps_its_position,
    ],
}

const BUILT: [&str; 3] = ["1, 30", "2, 30", "3, 40"];

fn rebuilds(fixture: &mut Fixture, why: &str, rows: &[&str]) -> Result {
    mentions(&fixture.run_as(Full)?.reason.unwrap_or_default(), &[why])?;
    fixture.expect(rows)
}

fn a_full_refresh_of_an_input_or_a_gap_in_its_record_rebuilds(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    holds(fixture, "orders", &FOUR[1..])?;
    fixture.run_all(&options(|run| {
        (run.selection, run.full_refresh) = (Selection::model("orders"), true)
    }))?;
    rebuilds(fixture, "orders was rebuilt", &["1, 20", "2, 30", "3, 40"])?;

    holds(fixture, "orders", &FOUR[2..])?;
    fixture.run_all(&only("orders"))?;
    fixture.lose_change_records()?;
    holds(fixture, "orders", &FOUR[3..])?;
    rebuilds(fixture, "has a gap", &["3, 40"])
}

fn without_a_key_any_change_rebuilds_and_none_runs_no_query(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(fixture, SUBJECT, "true", r#"SELECT SUM(amount) AS total FROM {{ ref "orders" }}"#)?;
    fixture.run_as(First)?;
    equal("the rows read", recomputes(fixture, 0, &["100"])?.rows.read, 0)?;
    holds(fixture, "orders", &FOUR[1..])?;
    rebuilds(fixture, "orders changed", &["90"])?;
    equal("the records", fixture.change_records()?, Vec::new())
}

fn a_model_with_a_cursor_may_be_stale_until_it_is_verified_or_rebuilt(
    fixture: &mut Fixture,
) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    fixture.model(&[
        ON_DESTINATION,
        BY_ID,
        "cursor: id",
        r#"sql: SELECT * FROM {{ ref "orders" }} WHERE amount > 10"#,
    ])?;
    equal("the doubt", fixture.run()?.may_be_stale, None)?;
    holds(fixture, "orders", &FOUR[1..])?;
    let doubt = Some("orders has deleted rows".to_owned());
    equal("the doubt of the run", &fixture.run()?.may_be_stale, &doubt)?;
    equal("the doubt of the status", &fixture.status()?.may_be_stale, &doubt)?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, Verdict::Equal)?;
    equal("the doubt after a verification", fixture.status()?.may_be_stale, None)?;

    holds(fixture, "orders", &FOUR[2..])?;
    fixture.run()?;
    equal("the verdict", fixture.verify(|_| {})?.verdict, Verdict::Drifted)?;
    equal("the doubt after it drifted", &fixture.status()?.may_be_stale, &doubt)?;
    equal("the doubt after a rebuild", fixture.run_with(&full_refresh())?.may_be_stale, None)
}

fn an_input_that_is_not_mapped_rebuilds_when_it_changes(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    copied(fixture, "rates", "id int, rate int", &["1, 2"])?;
    let sql = r#"SELECT customer, SUM(amount * rate) AS total FROM {{ ref "orders" }} o CROSS JOIN {{ ref "rates" }} r GROUP BY customer"#;
    follower(fixture, SUBJECT, BY_CUSTOMER, sql)?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &FOUR[1..])?;
    recomputes(fixture, 1, &["1, 40", "2, 60", "3, 80"])?;
    holds(fixture, "rates", &["1, 3"])?;
    rebuilds(fixture, "rates changed, and is not mapped", &["1, 60", "2, 90", "3, 120"])
}

fn a_query_or_a_view_that_is_rendered_differently_rebuilds(fixture: &mut Fixture) -> Result {
    let set = |fixture: &mut Fixture, name: &str, value: &str| {
        fixture.options.vars.insert(name.to_owned(), value.to_owned())
    };
    set(fixture, "least", "0");
    set(fixture, "factor", "1");
    copied(fixture, "orders", ORDERS, &FOUR)?;
    view(fixture, "large", r#"SELECT * FROM {{ ref "orders" }} WHERE amount > {{ .env.least }}"#)?;
    let sql = r#"SELECT customer, SUM(amount) * {{ .env.factor }} AS total FROM {{ ref "large" }} GROUP BY customer"#;
    follower(fixture, SUBJECT, "{key: customer, inputs: {large: customer}}", sql)?;
    fixture.run_as(First)?;
    set(fixture, "factor", "2");
    rebuilds(fixture, "differs as rendered", &["1, 60", "2, 60", "3, 80"])?;

    set(fixture, "least", "25");
    mentions(
        &fixture.run_with(&only(SUBJECT))?.reason.unwrap_or_default(),
        &["the view large has not run"],
    )?;
    fixture.run_as(Full)?;
    recomputes(fixture, 0, &["2, 60", "3, 80"]).map(drop)
}

fn a_query_that_reads_the_clock_always_rebuilds(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(
        fixture,
        SUBJECT,
        BY_CUSTOMER,
        &TOTALS.replace("GROUP", "WHERE CURRENT_TIMESTAMP IS NOT NULL GROUP"),
    )?;
    fixture.run_as(First)?;
    rebuilds(fixture, "current_timestamp", &BUILT)
}

fn a_hook_that_writes_to_an_input_rebuilds(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    let copy = ["sql: SELECT * FROM $orders", BY_ID, "output.hard_deletes: delete"];
    fixture.other_model(
        "orders",
        &[&copy[..], &["output.post_exec: DELETE FROM {{ this }} WHERE id = 4"]].concat(),
    )?;
    rebuilds(fixture, "a hook of orders may write to orders", &BUILT[..2])?;

    fixture.other_model("orders", &copy)?;
    fixture.run_as(Full)?;
    recomputes(fixture, 0, &BUILT).map(drop)
}

fn a_new_column_in_an_input_rebuilds(fixture: &mut Fixture) -> Result {
    fixture.given(ORDERS, &FOUR[..2])?;
    fixture.other_model("orders", &[BY_ID, "output.on_schema_change: evolve"])?;
    follower(
        fixture,
        SUBJECT,
        "{key: id, inputs: {orders: id}}",
        r#"SELECT * FROM {{ ref "orders" }}"#,
    )?;
    fixture.run_as(First)?;
    fixture.given(&format!("{ORDERS}, note text"), &["2, 1, 20, a"])?;
    rebuilds(fixture, "orders has other columns", &["1, 1, 10, NULL", "2, 1, 20, a"])
}

fn a_table_that_was_edited_rebuilds(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    fixture.destination.delete(SUBJECT, "customer = 3")?;
    rebuilds(fixture, "lacks what was last written", &BUILT)
}

fn most_keys_rebuild(fixture: &mut Fixture) -> Result {
    let rows = |changed: i32| {
        Vec::from_iter((0..50).map(|id| format!("{id}, {id}, {}", 1 + i32::from(id < changed))))
    };
    let give = |fixture: &mut Fixture, rows: Vec<String>| {
        holds(fixture, "orders", &Vec::from_iter(rows.iter().map(String::as_str)))
    };
    copied(fixture, "orders", ORDERS, &[])?;
    give(fixture, rows(0))?;
    follower(fixture, SUBJECT, BY_CUSTOMER, TOTALS)?;
    fixture.run_as(First)?;
    give(fixture, rows(20))?;
    equal("the keys", fixture.run()?.keys, Some(20))?;
    give(fixture, rows(50))?;
    mentions(&fixture.run_as(Full)?.reason.unwrap_or_default(), &["30 keys changed, and it has 50"])
}

fn a_table_that_no_model_makes_must_be_static(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    fixture.given_table("rates", "rate int", &["1"])?;
    let sql = r#"SELECT customer, SUM(amount * rate) AS total FROM {{ ref "orders" }} o CROSS JOIN $rates r GROUP BY customer"#;
    follower(fixture, SUBJECT, BY_CUSTOMER, sql)?;
    fixture.is_invalid(&["no model makes", "`static`"])?;
    fixture.amend(&["follow.static: [rates]"])?;
    fixture.run_as(First)?;
    recomputes(fixture, 0, &BUILT).map(drop)
}

fn a_view_that_combines_rows_cannot_be_mapped(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    view(fixture, "totals", TOTALS)?;
    let sql = r#"SELECT * FROM {{ ref "totals" }}"#;
    follower(fixture, SUBJECT, "{key: customer, inputs: {totals: customer}}", sql)?;
    fixture.is_invalid(&["the view totals has an aggregate", "materialize totals"])?;
    follower(fixture, SUBJECT, "true", sql)?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &FOUR[..3])?;
    rebuilds(fixture, "orders changed", &BUILT[..2])
}

fn a_plainly_wrong_declaration_is_refused(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    for (follow, end, why) in [
        ("{key: buyer, inputs: {orders: customer}}", "", "\"buyer\" is missing"),
        ("{key: customer, inputs: {order: customer}}", "", "not an input of the query"),
        // The result has a column of this name, but the input has none.
        ("{key: customer, inputs: {orders: total}}", "", "the expression of \"orders\""),
        ("{key: customer, inputs: {orders: [customer, id]}}", "", "one SQL expression"),
        (BY_CUSTOMER, " LIMIT 2", "limits its result"),
    ] {
        follower(fixture, SUBJECT, follow, &format!("{TOTALS}{end}"))?;
        fixture.is_invalid(&[why])?;
    }
    fixture.expect_no_table()
}

fn verify_finds_a_wrong_declaration(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(
        fixture,
        SUBJECT,
        "{key: id, inputs: {orders: id}}",
        r#"SELECT id, COUNT(*) OVER () AS n FROM {{ ref "orders" }}"#,
    )?;
    fixture.run_as(First)?;
    holds(fixture, "orders", &FOUR[1..])?;
    fixture.run()?;
    let found = fixture.verify(|_| {})?;
    equal("the verdict", found.verdict, Verdict::Drifted)?;
    mentions(&format!("{:?}", found.warnings), &["its `follow` is wrong"])
}

fn a_failed_follower_keeps_its_position(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    fixture.amend(&["tests: [{name: small, assert: total < 100}]"])?;
    holds(fixture, "orders", &[FOUR[0], "3, 2, 100", FOUR[3]])?;
    fixture.fails(&["small"])?;
    holds(fixture, "orders", &[FOUR[0], "3, 2, 99", FOUR[3]])?;
    recomputes(fixture, 2, &["1, 10", "2, 99", "3, 40"]).map(drop)
}

fn a_hook_of_another_model_counts_in_all_its_branches(fixture: &mut Fixture) -> Result {
    totals(fixture)?;
    let hook = |sql: &str| {
        format!("output.post_exec: |-\n  {{{{ if eq .environment \"other\" }}}}{sql}{{{{ end }}}}")
    };
    let other = ["incremental: null", "materialize: true", "sql: SELECT * FROM $orders"];
    fixture.other_model(
        "other",
        &[&other[..], &[&hook("INSERT INTO {{ this }} SELECT * FROM @orders")]].concat(),
    )?;
    recomputes(fixture, 0, &BUILT)?;
    fixture.other_model(
        "other",
        &[&other[..], &[&hook("DELETE FROM @orders WHERE id = {{ .partition.id }}")]].concat(),
    )?;
    rebuilds(fixture, "a hook of other may write to orders", &BUILT)
}

fn a_model_that_is_only_referred_to_is_not_mapped(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &FOUR)?;
    copied(fixture, "rates", "id int", &["1"])?;
    follower(
        fixture,
        SUBJECT,
        BY_CUSTOMER,
        &format!(r#"/* depends_on: {{{{ ref "rates" }}}} */ {TOTALS}"#),
    )?;
    fixture.run_as(First)?;
    holds(fixture, "rates", &["2"])?;
    rebuilds(fixture, "rates changed", &BUILT)
}

fn an_empty_input_is_no_change(fixture: &mut Fixture) -> Result {
    copied(fixture, "orders", ORDERS, &[])?;
    follower(fixture, SUBJECT, BY_CUSTOMER, TOTALS)?;
    fixture.run_as(First)?;
    recomputes(fixture, 0, &[])?;
    holds(fixture, "orders", &FOUR)?;
    fixture.run()?;
    fixture.expect(&BUILT)
}

fn a_repaired_follower_is_rebuilt_once(fixture: &mut Fixture) -> Result {
    fixture.options.vars.insert("factor".to_owned(), "1".to_owned());
    copied(fixture, "orders", ORDERS, &FOUR)?;
    follower(
        fixture,
        SUBJECT,
        BY_CUSTOMER,
        &TOTALS.replace("amount", "amount * {{ .env.factor }}"),
    )?;
    fixture.run_as(First)?;
    fixture.options.vars.insert("factor".to_owned(), "2".to_owned());
    fixture.verify(|options| options.repair = true)?;
    fixture.options.vars.insert("factor".to_owned(), "1".to_owned());
    rebuilds(fixture, "it was repaired", &BUILT)?;
    recomputes(fixture, 0, &BUILT).map(drop)
}
