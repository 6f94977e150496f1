//! Formats where each model stands.

use std::collections::{BTreeMap, HashSet};

use alluvia_core::{BatchStanding, BatchStatus, ModelStatus, Outcome};

use super::report::{kind_name, row_counts, style_of};
use super::table::{Cell, Layout};
use super::text::{
    self, BAD, PLAIN, STRONG, WARY, counted, elapsed, first_line, moment, paint, tally, word,
};
use crate::console::Console;

/// Prints a table of the models, or a single model in full.
pub(crate) fn print(console: &Console, models: &[ModelStatus]) {
    if let [model] = models {
        console.result(&in_full(model));
    } else {
        let headings = ["model", "type", "status", "last run (UTC)", "state"];
        Layout::print(console, &headings, &models.iter().map(row).collect::<Vec<_>>());
        let logs: BTreeMap<_, _> = models
            .iter()
            .filter_map(|model| Some((&model.mirror.as_ref()?.name, log(model)?)))
            .collect();
        logs.iter()
            .for_each(|(mirror, log)| console.result(&paint(PLAIN, format!("{mirror}: {log}"))));
    }
    print_troubles(console, models);
}

pub(crate) fn print_troubles(console: &Console, models: &[ModelStatus]) {
    for model in models {
        for warning in &model.warnings {
            // One that has a place of its own is about the project, and the model only carries it.
            console.warning(warning.location.is_none().then_some(&model.info.model), warning);
        }
    }
    // A ledger that cannot be read gives all of its models the same error, so we print each message once.
    let mut said = HashSet::new();
    for (model, error) in models.iter().filter_map(|m| Some((m, m.error.as_ref()?))) {
        if said.insert(error.message()) {
            console.error(&model.info.model, error);
        }
    }
}

fn row(model: &ModelStatus) -> Vec<Cell> {
    let (style, standing) = standing(model);
    let state = model.state.iter().filter(|state| !state.is_empty()).map(ToString::to_string);
    let watermark = model.watermark.iter().map(|watermark| format!("watermark {watermark}"));
    let method =
        model.mirror.iter().filter_map(|mirror| Some(mirror.method.split(',').next()?.to_owned()));
    let state: Vec<_> = method
        .chain(state)
        .chain(watermark)
        .chain(partitions(model))
        .chain(batches(model))
        .collect();
    let kind = if model.mirror.is_some() { Some("mirror") } else { model.info.strategy };
    vec![
        Cell::new(&model.info.model),
        Cell::new(kind.unwrap_or(model.info.materialized)),
        Cell::styled(style, standing),
        Cell::optional(model.last_run.as_ref().map(|run| moment(&run.started_at))),
        Cell::new(state.join("; ")),
    ]
}

pub(crate) fn standing(model: &ModelStatus) -> (anstyle::Style, String) {
    match model.last_run.as_ref().map(|run| run.outcome) {
        _ if model.error.is_some() => (BAD, "unknown".to_owned()),
        Some(outcome) if outcome != Outcome::Succeeded => (style_of(outcome), word(outcome)),
        _ if model.failed_parts() > 0 => (BAD, word(Outcome::Failed)),
        _ if !model.exists => (WARY, "not built".to_owned()),
        _ if model.freshness.as_ref().is_some_and(|it| it.stale) => (BAD, "stale".to_owned()),
        _ if !model.changed.is_empty() => (WARY, "changed".to_owned()),
        _ if model.may_be_stale.is_some() => (WARY, "may be stale".to_owned()),
        Some(outcome) => (style_of(outcome), "ok".to_owned()),
        None => (WARY, "never run".to_owned()),
    }
}

fn log(model: &ModelStatus) -> Option<String> {
    let log = model.mirror.as_ref()?.log.as_ref()?;
    Some(format!(
        "the slot {} holds {} of the source's log",
        log.slot,
        indicatif::BinaryBytes(log.held_bytes)
    ))
}

fn partitions(model: &ModelStatus) -> Option<String> {
    let counts = model.partitions?;
    let failed = (counts.failed > 0).then(|| format!(", {} errored", counts.failed));
    Some(counted(counts.listed as u64, "partition") + &failed.unwrap_or_default())
}

fn batches(model: &ModelStatus) -> Option<String> {
    use BatchStanding::{Done, Failed, Missing, Open};
    let BatchStatus { size, ranges, .. } = model.batches.as_ref()?;
    let count = |standing| {
        ranges
            .iter()
            .filter(|range| range.standing == standing)
            .map(|range| range.batches as u64)
            .sum()
    };
    let counts = [Done, Open, Failed, Missing].map(|standing| (count(standing), word(standing)));
    Some(format!("{size}s: {}", tally(counts.iter().map(|(count, word)| (*count, word.as_str())))))
}

/// Says whether a table equals its rebuild after each run, or is only as right as a column.
fn exactness(model: &ModelStatus) -> Option<String> {
    let is_exact = model.mirror.is_some()
        || model.info.strategy == Some("follow")
        || model.info.materialized == "table";
    match &model.rests_on {
        Some(column) => Some(format!("only as far as the column {column} shows each change")),
        None => is_exact.then(|| "after each run".to_owned()),
    }
}

fn in_full(model: &ModelStatus) -> String {
    let (info, run) = (&model.info, model.last_run.as_ref());
    let listed = |names: &[String]| (!names.is_empty()).then(|| names.join(", "));
    let strategy = info.strategy.map(|strategy| format!(" ({strategy})")).unwrap_or_default();
    let last_run = run.map(|run| {
        let kind = run.kind.map(|kind| format!(", {}", kind_name(kind))).unwrap_or_default();
        let (when, took) = (moment(&run.started_at), elapsed(run.seconds));
        format!("{when} UTC{kind}, {} in {took}", word(run.outcome))
    });
    let rows = run.filter(|run| run.outcome == Outcome::Succeeded);
    let facts = [
        ("file", Some(info.location.path.display().to_string())),
        ("type", Some(format!("{}{strategy}", info.materialized))),
        ("runs on", Some(info.connector.clone())),
        (
            "table",
            model.table.as_ref().map(|table| format!("{table} on {}", info.output_connector)),
        ),
        ("copy of", model.mirror.as_ref().map(|mirror| mirror.source.clone())),
        ("method", model.mirror.as_ref().map(|mirror| mirror.method.clone())),
        ("log", log(model)),
        ("depends on", listed(&info.depends_on)),
        ("tags", listed(&info.tags)),
        ("changed", listed(&model.changed)),
        ("state", model.state.as_ref().map(ToString::to_string)),
        ("watermark", model.watermark.as_ref().map(ToString::to_string)),
        ("partitions", partitions(model)),
        ("batches", batches(model)),
        ("exact", exactness(model)),
        (
            "stale",
            model
                .may_be_stale
                .as_ref()
                .map(|why| format!("perhaps, since {why}; `alluvia verify` tells")),
        ),
        ("freshness", model.freshness.as_ref().map(ToString::to_string)),
        ("last run", last_run),
        ("rows", rows.and_then(|run| Some(row_counts(run.kind?, run.rows)))),
        ("error", run.and_then(|run| Some(first_line(run.error.as_ref()?).to_owned()))),
    ];
    let (style, standing) = standing(model);
    format!("{}  {}{}", paint(STRONG, &info.model), paint(style, standing), text::listed(facts))
}
