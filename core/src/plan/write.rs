//! Describes the steps that change a table's rows, and turns their row counts into the counts of a report.

use alluvia_abi::{Affected, Condition, Expr, JoinKind, Select, Source, Step};

use super::batch::BATCH;
use super::sql::{aggregate, all, exists, joined, not, subquery};
use crate::{Result, RowCounts};

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub step: Step,
    pub tally: Tally,
}

/// Says how the rows that a step affects are counted in the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tally {
    Inserted,
    Updated,
    Deleted,
    /// The rows are deleted only to be inserted again, so they count as updated.
    Superseded,
    /// The rows are inserted where their key is absent, which includes the keys that were just superseded.
    Refilled,
    /// The update follows the insert of a batch of this many rows, so it may also match the rows just inserted.
    UpdatedLast(u64),
    /// The rows' keys are gone from the source, and they are deleted or marked. Doing that twice does no harm.
    Removed,
    /// The same, for the versions of a snapshot, which count as updated.
    Closed,
    /// The rows were marked as deleted before, and so are not counted again.
    Cleared,
    /// The step is a `MERGE`, which reports its own counts.
    Merged,
}

impl Change {
    pub(crate) fn is_removal(&self) -> bool {
        matches!(self.tally, Tally::Removed | Tally::Closed | Tally::Cleared)
    }
}

impl Tally {
    pub(crate) fn of(self, step: Step) -> Change {
        Change { step, tally: self }
    }
}

/// Adds up the counts of the steps that wrote a batch of `read` rows.
pub(crate) fn count_rows(read: u64, done: &[(Tally, Affected)]) -> RowCounts {
    let mut counts = RowCounts { read, ..RowCounts::default() };
    let mut superseded = 0;
    for (tally, affected) in done {
        let rows = affected.rows.unwrap_or(0);
        match tally {
            Tally::Inserted | Tally::Refilled => counts.inserted += rows,
            Tally::Updated | Tally::Closed => counts.updated += rows,
            Tally::Deleted | Tally::Removed => counts.deleted += rows,
            Tally::Superseded => superseded += rows,
            Tally::Cleared => {}
            Tally::UpdatedLast(batch) => {
                counts.updated += rows.min(batch.saturating_sub(counts.inserted + counts.deleted));
            }
            Tally::Merged => {
                let (inserted, deleted) =
                    (affected.inserted.unwrap_or(0), affected.deleted.unwrap_or(0));
                counts.inserted += inserted;
                counts.deleted += deleted;
                counts.updated += rows.saturating_sub(inserted + deleted);
            }
        }
    }
    counts.inserted = counts.inserted.saturating_sub(superseded);
    counts.updated += superseded;
    counts
}

/// Predicts what [`count_rows`] would return after `changes`, without making them. It builds counting queries over the
/// table's `stored` rows, and calls `count` to run each.
pub(crate) fn forecast(
    read: u64,
    changes: &[Change],
    stored: &Source,
    mut count: impl FnMut(Select) -> Result<u64>,
) -> Result<RowCounts> {
    let (mut done, mut superseded) = (Vec::new(), 0);
    for (tally, query) in changes.iter().flat_map(|change| affected(change, stored)) {
        let mut rows = count(query)?;
        match tally {
            Tally::Superseded => superseded = rows,
            Tally::Refilled => rows += superseded,
            _ => {}
        }
        done.push((tally, Affected::rows(rows)));
    }
    Ok(count_rows(read, &done))
}

/// Builds the queries that count the rows that a change would affect.
fn affected(change: &Change, stored: &Source) -> Vec<(Tally, Select)> {
    let rows = |source: Source| aggregate(source, [Expr::CountRows]);
    // At most one source row matches each row of the table, so the join counts no row twice.
    let matched = |source: Option<&Source>, filter: Condition| match source.cloned() {
        Some(source) => joined(rows(stored.clone()), JoinKind::Inner, source, filter),
        None => Select { filter: Some(filter), ..rows(stored.clone()) },
    };
    match &change.step {
        Step::Insert { query, .. } => vec![(change.tally, rows(subquery(query.clone(), BATCH)))],
        Step::Delete { source, filter, .. } | Step::Update { source, filter, .. } => {
            vec![(change.tally, matched(source.as_ref(), filter.clone()))]
        }
        Step::Merge(merge) => {
            let and =
                |test: Condition, when: Option<Condition>| all([test].into_iter().chain(when));
            let hit = |when| matched(Some(&merge.source), and(merge.on.clone(), when));
            let deleted = merge.delete.clone().map(|when| (Tally::Deleted, hit(Some(when))));
            let updated = merge.update.clone().map(|update| (Tally::Updated, hit(update.when)));
            let inserted = merge.insert.clone().map(|insert| {
                let absent = not(exists(stored.clone(), merge.on.clone()));
                let filter = Some(and(absent, insert.when));
                (Tally::Inserted, Select { filter, ..rows(merge.source.clone()) })
            });
            [deleted, updated, inserted].into_iter().flatten().collect()
        }
        _ => Vec::new(),
    }
}
