//! Reading small neighbouring partitions into one stage, so that they share their checks and their commit.
//!
//! The table ends as if each had been committed alone. So a partition joins a group only if nothing about it can depend on
//! those before it, and a group that fails is done again one partition at a time.

use std::time::{Duration, Instant};

use alluvia_abi::{Column, Locks, Query, Step, Transactions};

use super::PartitionSource;
use super::restores::counted_by_mark;
use crate::failpoint::is_past;
use crate::plan::Change;
use crate::plan::batch::{BATCH, Batch, BatchColumn, Placement, required};
use crate::plan::cursor::shape;
use crate::plan::overwrite::{self, PARTITION_COLUMN, Replacement};
use crate::plan::sql::{column, literal, named, select, subquery, table};
use crate::project::TestCheck;
use crate::run::files::settled_columns;
use crate::run::{Checks, Script, Staged, Target, Unit};
use crate::{Result, RowCounts};

/// About how long a group is read for, which is the most work that a kill can cost.
const GROUP_TIME: Duration = Duration::from_secs(2);
const MOST_MEMBERS: usize = 1000;
const MOST_ROWS: u64 = 500_000;

/// Copying a larger partition into a group's stage would cost more than its own commit.
const LARGEST_MEMBER: u64 = 20_000;

pub(super) struct Group {
    is_allowed: bool,
    /// The partitions in the present stage. There are none if it holds one partition's rows as they were read.
    pub members: Vec<Member>,
    /// A group has at most as many partitions as this attempt has committed, so a run that keeps failing still gets on.
    committed: usize,
    /// The partitions before this place in the list go alone, since they have failed together.
    alone_until: usize,
    /// A partition that was read for a group and could not join it, by its place in the list.
    ahead: Option<(usize, Result<Staged>)>,
}

pub(super) struct Member {
    /// Its place in the list.
    pub index: usize,
    pub counts: RowCounts,
}

/// Whether a run's partitions may be grouped at all. Each must have rows of its own, and no hook or test may need the table as
/// one of them leaves it.
pub(super) fn is_allowed(
    target: &mut Target<'_>,
    script: &Script<'_>,
    is_aside: bool,
) -> Result<bool> {
    let (task, capabilities) = (target.task, &target.output()?.capabilities);
    Ok(capabilities.transactions == Transactions::Full
        && capabilities.locks == Locks::Native
        && task.model.marks_partitions()
        && script.pre.each.is_empty()
        && script.post.each.is_empty()
        && (is_aside || task.sql_tests().is_empty()))
}

impl Group {
    pub(super) fn new(is_allowed: bool) -> Self {
        Self { is_allowed, members: Vec::new(), committed: 0, alone_until: 0, ahead: None }
    }

    pub(super) fn has_read_ahead(&self, unit: Unit<'_>) -> bool {
        self.ahead.as_ref().is_some_and(|(index, _)| *index == unit.index)
    }

    pub(super) fn note_committed(&mut self, partitions: usize) {
        self.committed += partitions;
    }

    /// Has the members go alone, and says whether there were any.
    pub(super) fn disband(&mut self) -> bool {
        let Some(last) = std::mem::take(&mut self.members).pop() else { return false };
        (self.alone_until, self.committed) = (last.index + 1, 0);
        true
    }
}

/// A partition's asserts as they are rendered, unless they or its query read the model's own table.
fn rules(unit: Unit<'_>) -> Option<Vec<String>> {
    let (task, context) = (unit.script.task, unit.context().quiet());
    let asserts = task.model.tests.iter().filter_map(|test| match &test.check {
        TestCheck::Assert(rule) => Some(context.query(rule, &task.model.output)),
        TestCheck::Sql(_) => None,
    });
    let (asserts, sql) = (asserts.collect::<Result<Vec<_>>>().ok()?, task.sql(context).ok()?);
    let is_apart = |sql: &String| task.reads_target(sql) == Ok(false);
    (is_apart(&sql) && asserts.iter().all(is_apart)).then_some(asserts)
}

fn unmarked(columns: &[Column]) -> impl Iterator<Item = &Column> {
    columns.iter().filter(|column| !column.name.matches(&PARTITION_COLUMN.into()))
}

fn has_columns(staged: &Staged, stored: &[Column]) -> bool {
    staged.rows == 0 || unmarked(&staged.columns).eq(unmarked(stored))
}

fn is_small_and_sound(staged: &Staged) -> bool {
    staged.rows <= LARGEST_MEMBER && staged.rejects.is_empty()
}

fn read(target: &mut Target<'_>, unit: Unit<'_>, query: Option<Query>) -> Result<Staged> {
    let stage = target.staging.new_stage(true)?;
    unit.extract(&mut target.staging.conns, query, stage)
}

impl PartitionSource<'_> {
    /// Stages a unit's partition, and some of those after it if they can share its commit.
    pub(super) fn read_group(
        &mut self,
        target: &mut Target<'_>,
        unit: Unit<'_>,
        query: Option<Query>,
    ) -> Result<Staged> {
        let (began, script) = (Instant::now(), unit.script);
        let first = match self.group.ahead.take_if(|(index, _)| *index == unit.index) {
            Some((_, staged)) => {
                target.staging.take_up();
                staged?
            }
            None => read(target, unit, query)?,
        };
        let room = self.group.committed.min(MOST_MEMBERS).saturating_sub(1);
        let mut neighbours = script.units_after(unit).take(room).peekable();
        let may_lead = self.group.is_allowed
            && unit.index >= self.group.alone_until
            && neighbours.peek().is_some()
            && is_small_and_sound(&first)
            && !is_past(began, GROUP_TIME);
        let Some(asserts) = may_lead.then(|| rules(unit)).flatten() else { return Ok(first) };
        let stored = settled_columns(target.output()?, &script.table)?;
        if stored.is_empty() || !has_columns(&first, &stored) {
            return Ok(first);
        }

        let like_table = shape(select(table(&script.table, BATCH), []).into());
        let mut all = target.staging.derive(like_table, false)?;
        self.admit(target, &mut all, unit, first)?;
        for next in neighbours {
            if is_past(began, GROUP_TIME)
                || all.rows >= MOST_ROWS
                || rules(next).as_ref() != Some(&asserts)
            {
                break;
            }
            let (mark, next) = (target.staging.mark(), Unit { settled: Some(&stored), ..next });
            match next.query().and_then(|query| read(target, next, query)) {
                // A file is read in the table's types, which this group's rows may settle. So it is read again after them.
                Ok(staged) if self.task.model.files.is_some() && !has_columns(&staged, &stored) => {
                    break;
                }
                Ok(staged) if has_columns(&staged, &stored) && is_small_and_sound(&staged) => {
                    self.admit(target, &mut all, next, staged)?;
                    target.staging.drop_since(mark);
                }
                other => {
                    target.staging.set_aside(mark);
                    self.group.ahead = Some((next.index, other));
                    break;
                }
            }
        }
        Ok(all)
    }

    /// Copies a partition's rows into the group's stage, with their mark.
    fn admit(
        &mut self,
        target: &mut Target<'_>,
        all: &mut Staged,
        unit: Unit<'_>,
        staged: Staged,
    ) -> Result<()> {
        let counts = RowCounts { read: staged.rows, inserted: staged.rows, ..RowCounts::default() };
        self.group.members.push(Member { index: unit.index, counts });
        if staged.rows == 0 {
            return Ok(());
        }
        let key = self.list.partitions[unit.index].key.as_str();
        let own = unmarked(&staged.columns).map(|own| (own.name.clone(), column(&own.name)));
        let (columns, values): (Vec<_>, Vec<_>) = own
            .chain([(PARTITION_COLUMN.into(), literal(key))])
            .map(|(name, value)| (name.clone(), named(value, name)))
            .unzip();
        let query = select(table(&staged.table, BATCH), values).into();
        target.output()?.execute(Step::Insert { table: all.table.clone(), columns, query })?;
        (all.rows, all.at_source) = (all.rows + staged.rows, staged.at_source);
        Ok(())
    }

    /// The changes that put a group's rows in the place of its members' old ones. It also works out each member's share of them.
    pub(super) fn group_changes(
        &mut self,
        target: &mut Target<'_>,
        batch: &mut Batch,
    ) -> Result<Vec<Change>> {
        // From here on the mark is a column like any other, which is compared and written.
        let mark = required(&batch.table_columns, &PARTITION_COLUMN.into(), "partitions")?.clone();
        let placement = Placement::Existing(mark.clone());
        batch.columns.push(BatchColumn { incoming: mark, placement, is_null: false });

        let partitions = self.group.members.iter().map(|it| &self.list.partitions[it.index]);
        let old = Vec::from_iter(partitions.filter(|it| self.has_rows(it)).map(|it| &*it.key));
        if old.is_empty() {
            return Ok(if batch.rows == 0 { Vec::new() } else { overwrite::append(batch, None) });
        }
        let replacement = Replacement::of_partitions(old.into_iter());
        let changes = Checks::new(target).replace_or_clear(batch, &replacement)?;
        let held = counted_by_mark(target, batch.stored_rows(), Some(replacement.filter))?;
        let inserts = changes.iter().find_map(|change| match &change.step {
            Step::Insert { query, .. } => Some(subquery(query.clone(), BATCH)),
            _ => None,
        });
        let new = inserts.map(|rows| counted_by_mark(target, rows, None)).transpose()?;
        for Member { index, counts } in &mut self.group.members {
            let key = &self.list.partitions[*index].key;
            counts.inserted = new.as_ref().and_then(|new| new.get(key)).copied().unwrap_or(0);
            let unchanged = counts.read.saturating_sub(counts.inserted);
            counts.deleted = held.get(key).map_or(0, |rows| rows.saturating_sub(unchanged));
        }
        Ok(changes)
    }
}
