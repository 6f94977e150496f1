//! Formats a run's report: a line for each model, and a summary.

use alluvia_core::{ModelReport, Outcome, RowCounts, RunKind, RunReport, TestOutcome};
use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::text::{
    BAD, FAINT, GOOD, PLAIN, STRONG, WARY, counted, elapsed, number, paint, tally, visible, word,
};

pub(crate) fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Succeeded => GOOD,
        Outcome::Failed => BAD,
        _ => WARY,
    }
}

pub(crate) fn kind_name(kind: RunKind) -> String {
    match kind {
        RunKind::First => "first load".to_owned(),
        RunKind::Full => "full build".to_owned(),
        other => word(other),
    }
}

/// Formats row counts, as in `1,204 read, 1,200 inserted, 4 updated`.
pub(crate) fn row_counts(kind: RunKind, rows: RowCounts) -> String {
    let RowCounts { read, inserted, updated, deleted, .. } = rows;
    let changes = tally([(inserted, "inserted"), (updated, "updated"), (deleted, "deleted")]);
    match kind {
        RunKind::View => String::new(),
        RunKind::Incremental if changes.is_empty() && read == 0 => "nothing new".to_owned(),
        RunKind::Incremental if changes.is_empty() => {
            format!("nothing new ({} read)", number(read))
        }
        RunKind::Incremental => format!("{} read, {changes}", number(read)),
        _ => counted(inserted, "row"),
    }
}

pub(crate) fn batches(count: usize) -> String {
    format!("{} {}", number(count as u64), if count == 1 { "batch" } else { "batches" })
}

pub(crate) fn model_line(report: &ModelReport, width: usize) -> String {
    let label = match report.outcome {
        Outcome::Succeeded => "ok".to_owned(),
        Outcome::Interrupted => "stopped".to_owned(),
        other => word(other),
    };
    let name = visible(&report.model);
    let mut line = paint(style_of(report.outcome), format!("{label:<8}")) + &paint(STRONG, &name);
    line += &" ".repeat(width.saturating_sub(name.width()));
    if matches!(report.outcome, Outcome::Skipped | Outcome::Paused) {
        return format!("{line}  {}", paint(PLAIN, report.reason.as_deref().unwrap_or_default()));
    }
    let kind = report.kind.map(kind_name).unwrap_or_default();
    let time = paint(FAINT, format!("{:>7}", elapsed(report.seconds)));
    format!("{line}  {kind:<11}  {time}  {}", details(report).join("; ")).trim_end().to_owned()
}

fn details(report: &ModelReport) -> Vec<String> {
    let committed = report.outcome == Outcome::Succeeded || report.rows != RowCounts::default();
    let rows = report.kind.filter(|_| committed).map(|kind| row_counts(kind, report.rows));
    let rejected = Some(report.rows.rejected).filter(|count| *count > 0);
    let rejected = rejected.map(|count| format!("{} quarantined", counted(count, "bad row")));
    let partitions = report.partitions.map(|counts| {
        let listed = counted(counts.listed as u64, "partition");
        let failed = (counts.failed > 0).then(|| format!(", {} failed", counts.failed));
        format!("{} of {listed}{}", number(counts.succeeded as u64), failed.unwrap_or_default())
    });
    let costs = report.usage.iter();
    let costs =
        costs.map(|(unit, amount)| format!("{} {}", number(*amount), unit.replace('_', " ")));
    let keys = report
        .keys
        .filter(|keys| *keys > 0 && committed)
        .map(|keys| format!("{} recomputed", counted(keys, "key")));
    let batches = report.batches.map(|counts| {
        let failed = (counts.failed > 0).then(|| format!(", {} failed", counts.failed));
        batches(counts.succeeded) + &failed.unwrap_or_default()
    });
    let stale = report.may_be_stale.as_ref().map(|why| format!("may be stale, since {why}"));
    let export = report.export.filter(|it| it.written + it.removed > 0).map(|counts| {
        let files = counted(counts.files as u64, "file");
        let removed = (counts.removed > 0).then(|| format!(", {} removed", counts.removed));
        format!(
            "{} of {files} exported{}",
            number(counts.written as u64),
            removed.unwrap_or_default()
        )
    });
    let connector = report.error.as_ref().and_then(|error| error.connector());
    let connector = connector.map(|name| format!("no connection to \"{name}\""));
    let all = connector
        .into_iter()
        .chain(keys)
        .chain(rows)
        .chain(rejected)
        .chain(partitions)
        .chain(batches)
        .chain(export)
        .chain(costs)
        .chain(stale);
    all.filter(|detail| !detail.is_empty()).map(|detail| visible(&detail)).collect()
}

pub(crate) fn summary(report: &RunReport) -> String {
    match &report.tests[..] {
        [] => of_models(report),
        tests if report.models.is_empty() => super::tests::summary(tests),
        tests => format!("{}; {}", of_models(report), super::tests::summary(tests)),
    }
}

/// Whether all went well, and no model had anything new.
pub(crate) fn is_idle(report: &RunReport) -> bool {
    report.succeeded()
        && report.models.iter().all(ModelReport::is_idle)
        && report.published.iter().all(|copy| !copy.replaced)
        && report.tests.iter().all(|test| test.outcome == TestOutcome::Passed)
}

fn of_models(report: &RunReport) -> String {
    if report.models.is_empty() {
        return "No models to run.".to_owned();
    }
    let count = |outcome| report.models.iter().filter(|model| model.outcome == outcome).count();
    let counts = [
        (Outcome::Succeeded, "succeeded"),
        (Outcome::Failed, "failed"),
        (Outcome::Paused, "paused"),
        (Outcome::Interrupted, "stopped"),
        (Outcome::Skipped, "skipped"),
    ];
    let counts = tally(counts.map(|(outcome, word)| (count(outcome) as u64, word)));
    let counts = paint(if report.succeeded() { GOOD } else { BAD }, counts);
    let models = counted(report.models.len() as u64, "model");
    let line = format!("{models} in {}: {counts}", elapsed(report.seconds));
    let mut rows = RowCounts::default();
    rows.read = report.models.iter().map(|model| model.rows.read).sum();
    match is_idle(report) {
        true => format!("{line}, {}", row_counts(RunKind::Incremental, rows)),
        false => line,
    }
}
