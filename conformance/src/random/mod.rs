//! Runs random sequences of batches through every strategy, and compares each table with the one
//! that [`rules`] computes in memory.

mod batches;
mod rules;
pub(crate) mod values;

use alluvia_abi::Value;
use alluvia_core::RunOptions;
use fastrand::Rng;

use self::batches::{Batch, HOUR, Shape};
use self::rules::{Definition, Merge, OnSchemaChange, Strategy, Table};
use crate::Failure;
use crate::failure::{Result, equal};
use crate::fixture::{Fixture, instant, same_rows};
use crate::scenario::listed;

listed! {
    AnyPair: [
        append_follows_the_rules,
        merge_follows_the_rules,
        latest_by_follows_the_rules,
        delete_insert_follows_the_rules,
        partition_overwrite_follows_the_rules,
        a_keyless_cursor_follows_the_rules,
        a_cursor_with_a_key_follows_the_rules,
        a_timestamp_snapshot_follows_the_rules,
        a_check_snapshot_follows_the_rules,
    ],
}

const BATCHES: i128 = 6;

fn append_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| definition(rng, Strategy::Append))
}

fn merge_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| merge(rng, false))
}

fn latest_by_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| merge(rng, true))
}

fn delete_insert_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| definition(rng, Strategy::DeleteInsert))
}

fn partition_overwrite_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| definition(rng, Strategy::PartitionOverwrite))
}

fn a_keyless_cursor_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| Definition {
        lookback: Some(rng.i128(0..3)),
        ..definition(rng, Strategy::Append)
    })
}

fn a_cursor_with_a_key_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| {
        let merge = Merge { latest_by: rng.bool(), ..Merge::default() };
        let strategy =
            if rng.u8(..4) == 0 { Strategy::DeleteInsert } else { Strategy::Merge(merge) };
        Definition { lookback: Some(rng.i128(0..3)), ..definition(rng, strategy) }
    })
}

fn a_timestamp_snapshot_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| {
        let strategy = Strategy::TimestampSnapshot { invalidate: rng.bool() };
        definition(rng, strategy)
    })
}

fn a_check_snapshot_follows_the_rules(fixture: &mut Fixture) -> Result {
    check(fixture, |rng| {
        let strategy = Strategy::CheckSnapshot { only_n: rng.bool(), invalidate: rng.bool() };
        definition(rng, strategy)
    })
}

fn merge(rng: &mut Rng, latest_by: bool) -> Definition {
    let (only_n, except_n) =
        [(false, false), (false, false), (true, false), (false, true)][rng.usize(..4)];
    let merge = Merge { latest_by, delete_when: rng.bool(), only_n, except_n };
    definition(rng, Strategy::Merge(merge))
}

fn definition(rng: &mut Rng, strategy: Strategy) -> Definition {
    use OnSchemaChange::{AppendNewColumns, Fail, Ignore, Rebuild};
    let modes: &[_] = match strategy {
        Strategy::Append => &[Fail],
        _ if strategy.is_snapshot() => &[Fail, Ignore, AppendNewColumns, AppendNewColumns],
        _ => &[Fail, Ignore, AppendNewColumns, AppendNewColumns, Rebuild],
    };
    let key: &[_] = if rng.bool() { &["id"] } else { &["id", "grp"] };
    Definition { strategy, key, on_schema_change: modes[rng.usize(..modes.len())], lookback: None }
}

fn check(fixture: &mut Fixture, define: fn(&mut Rng) -> Definition) -> Result {
    fixture.seeds.clone().try_for_each(|seed| {
        fixture.start_over(&format!("seed_{seed}"));
        let mut rng = Rng::with_seed(seed);
        let definition = define(&mut rng);
        let checked = follows_the_rules(fixture, &definition, &mut rng);
        checked.map_err(|failure| Failure::new(format!("seed {seed}: {}", failure.message())))
    })
}

fn follows_the_rules(fixture: &mut Fixture, definition: &Definition, rng: &mut Rng) -> Result {
    fixture.model(&model_lines(definition).iter().map(String::as_str).collect::<Vec<_>>())?;
    let (mut table, mut shape) = (Table::default(), Shape::new(definition));
    for run in 0..BATCHES {
        let batch = shape.next_batch(rng, run);
        give(fixture, &batch)?;
        match table.after(definition, &batch, Value::Timestamp(LATER + run)) {
            Ok(next) => fixture.run_as_planned().map(|_| table = next)?,
            Err(part) => fixture.fails_with(&RunOptions::default(), &[part]).map(drop)?,
        }
        if !table.columns.is_empty() {
            expect(fixture, &table)?;
        }
    }
    Ok(())
}

fn give(fixture: &mut Fixture, batch: &Batch) -> Result {
    let columns = batch.columns.iter().map(|name| batches::column(name)).collect::<Vec<_>>();
    fixture.given_values(&columns, &rules::cells(&batch.rows, &batch.columns))
}

fn expect(fixture: &mut Fixture, table: &Table) -> Result {
    let mut columns = fixture.column_names()?;
    columns.retain(|name| name != "_scd_id");
    equal("the table's columns", columns.join(", "), table.columns.join(", "))?;
    let expected = ranked(rules::cells(&table.rows, &table.columns));
    same_rows("the table", &expected, &ranked(fixture.values(&table.columns)?))
}

/// This is later than any time in a batch, so a time from here on is the start of some run.
const LATER: i128 = batches::EARLIEST + 1000 * HOUR;

/// Replaces the times at which runs started, which the rules cannot know, with their order.
fn ranked(mut rows: Vec<Vec<Value>>) -> Vec<Vec<Value>> {
    let start = |value: &Value| instant(&value.to_string()).as_instant().filter(|at| *at >= LATER);
    let starts: std::collections::BTreeSet<_> = rows.iter().flatten().filter_map(start).collect();
    for value in rows.iter_mut().flatten() {
        if let Some(at) = start(value) {
            *value = format!("start {}", starts.range(..=at).count()).into();
        }
    }
    rows
}

fn model_lines(definition: &Definition) -> Vec<String> {
    let key = format!("unique_key: [{}]", definition.key.join(", "));
    let output_key = format!("output.{key}");
    let snapshot = |rest: &str, invalidate: bool| {
        let deletes = if invalidate { "invalidate" } else { "ignore" };
        vec![
            "incremental: null".into(),
            format!("snapshot: {{{key}, {rest}, hard_deletes: {deletes}}}"),
        ]
    };
    let strategy = |name: &str| format!("output.incremental_strategy: {name}");
    let mut lines = match definition.strategy {
        Strategy::Append => Vec::new(),
        Strategy::Merge(merge) => {
            let options = [
                (true, output_key.as_str()),
                (merge.latest_by, "output.latest_by: ts"),
                (merge.delete_when, "output.delete_when: n = 0"),
                (merge.only_n, "output.merge_update_columns: [n]"),
                (merge.except_n, "output.merge_exclude_columns: [n]"),
            ];
            options.iter().filter(|(set, _)| *set).map(|(_, line)| (*line).to_owned()).collect()
        }
        Strategy::DeleteInsert => vec![strategy("delete+insert"), output_key],
        Strategy::PartitionOverwrite => {
            vec![strategy("partition_overwrite"), "output.partition_by: id + n".into()]
        }
        Strategy::TimestampSnapshot { invalidate } => {
            snapshot("strategy: timestamp, updated_at: ts", invalidate)
        }
        Strategy::CheckSnapshot { only_n, invalidate } => snapshot(
            if only_n { "strategy: check, check_cols: [n]" } else { "strategy: check" },
            invalidate,
        ),
    };
    let mode = match definition.on_schema_change {
        OnSchemaChange::Fail => None,
        OnSchemaChange::Ignore => Some("ignore"),
        OnSchemaChange::AppendNewColumns => Some("append_new_columns"),
        OnSchemaChange::Rebuild => Some("rebuild"),
    };
    lines.extend(mode.map(|mode| format!("output.on_schema_change: {mode}")));
    lines.extend(
        definition.lookback.map(|hours| format!("cursor: {{column: ts, lookback: {hours}h}}")),
    );
    lines
}
