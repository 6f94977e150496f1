//! Staging a mirrored table's changes from the log. Only each key's last change counts.

use alluvia_abi::{Column, Condition, Expr, Layout, Operation, Select, SnapshotOf, Step};

use super::MirrorSource;
use crate::plan::deletes::Keys;
use crate::plan::sql::{
    column, column_of, create_table, equal, exists, filtered, literal, named, select, table,
};
use crate::run::checks::Survivors;
use crate::run::log::{OPERATION, SEQUENCE, Turn, Way};
use crate::run::source::key_scan::KeyScan;
use crate::run::staging::describe;
use crate::run::{Staged, Target, failpoint};
use crate::{Error, Result};

const CHANGES: &str = "changes";

impl MirrorSource<'_> {
    pub(super) fn stage_changes(&mut self, target: &mut Target<'_>, turn: &Turn) -> Result<Staged> {
        let Way::Log(backlog) = &turn.way else {
            return Err(Error::adapter("the table has no changes from a log"));
        };
        let (task, key) = (target.task, self.key_as_spelt(target, &turn.table));
        // A key can be inserted twice only with a delete between, so inserts alone are ready as they are.
        let (columns, batches) = backlog.read(!backlog.has_only_inserts());
        let mut stage = target.staging.new_stage(true)?;
        task.make_room(&mut stage, |bytes| backlog.bytes < bytes)?;
        let output = target.output()?;
        let portable =
            columns.iter().map(|column| Column::new(&column.name, column.ty.sql.clone())).collect();
        output.execute(create_table(&stage, portable, Layout::new()))?;
        let rows = output.load(&stage, columns, batches, task.monitor.rows())?;
        if rows != backlog.rows {
            return Err(Error::adapter(format!(
                "the log gave {} changes, but {rows} were staged",
                backlog.rows
            )));
        }
        let mut staged = describe(output, stage, rows)?;
        failpoint::pass("after_stage")?;

        self.batch.survivors = None;
        let is_enforced = self.table.options.keeps_key(&turn.table);
        if !backlog.has_only_inserts() {
            let changes = LastChanges::find(target, staged, &key)?;
            staged = target.staging.derive(changes.rows(), false)?;
            if backlog.has(Operation::Delete) {
                let keys = changes.keys(Operation::Delete)?;
                let keys = if is_enforced {
                    keys.without_nulls()
                } else {
                    target.staging.with_counts(keys)?
                };
                self.batch.survivors = Some(Survivors::AllBut(keys));
            }
            if backlog.has(Operation::Touch) {
                self.add_touched(target, turn, &mut staged, &changes.keys(Operation::Touch)?)?;
            }
        }
        (staged.known.has_unique_keys, staged.known.is_all_changed) = (is_enforced, true);
        self.set_checkpoint(&turn.table, None, None);
        Ok(staged)
    }

    /// Reads the rows whose values the log lacks as of the run's stop. In an earlier round such a row is ahead of the
    /// others, or missing, until a later round brings its next change.
    fn add_touched(
        &self,
        target: &mut Target<'_>,
        turn: &Turn,
        staged: &mut Staged,
        touched: &Keys,
    ) -> Result<()> {
        let listed = target.staging.derive(touched.distinct(), false)?;
        if listed.rows == 0 {
            return Ok(());
        }
        let of = SnapshotOf {
            table: Some(turn.table.name.clone()),
            since: None,
            shared: turn.snapshot(),
        };
        let in_snapshot = target.begin_snapshot(of)?.is_some();
        let (whole, key) =
            (self.rows_of(&turn.table).into(), self.key_as_spelt(target, &turn.table));
        let scan = KeyScan { whole, key, stored: self.batch.stored_columns(), in_snapshot };
        let fetched = scan.fetch(target, &listed);
        let (fetched, wanted) = self.end_reading(target, in_snapshot, fetched)?;
        scan.add(target, staged, &fetched, &wanted)
    }
}

/// The last change of each key, among a stage of changes.
struct LastChanges<'k> {
    all: Staged,
    key: &'k [alluvia_abi::Identifier],
    is_last: Vec<Condition>,
}

impl<'k> LastChanges<'k> {
    fn find(
        target: &mut Target<'_>,
        all: Staged,
        key: &'k [alluvia_abi::Identifier],
    ) -> Result<Self> {
        let spelt = |name| {
            Ok(column(&crate::plan::batch::required(&all.columns, name, "unique_key")?.name))
        };
        let last = named(Expr::Max(Box::new(column(SEQUENCE))), SEQUENCE);
        let group_by = key.iter().map(spelt).collect::<Result<_>>()?;
        let last = target
            .staging
            .derive(Select { group_by, ..select(table(&all.table, CHANGES), [last]) }, false)?;
        target
            .staging
            .execute_all([&all.table, &last.table].map(|stage| Step::Analyze(stage.clone())))?;
        let same = equal(column_of("latest", SEQUENCE), column_of(CHANGES, SEQUENCE));
        let is_last = (last.rows < all.rows).then(|| exists(table(&last.table, "latest"), same));
        Ok(Self { all, key, is_last: Vec::from_iter(is_last) })
    }

    fn are(&self, operations: &[Operation]) -> Condition {
        let codes = operations.iter().map(|operation| literal(*operation as i64)).collect();
        let is_one = Condition::In(column_of(CHANGES, OPERATION), codes);
        Condition::All([is_one].into_iter().chain(self.is_last.clone()).collect())
    }

    /// Selects the rows that the log gives whole.
    fn rows(&self) -> Select {
        let is_own = |column: &&Column| {
            [OPERATION, SEQUENCE].iter().any(|own| column.name.matches(&(*own).into()))
        };
        let columns = self.all.columns.iter().filter(|column| !is_own(column));
        let columns = columns.map(|column| named(column_of(CHANGES, &column.name), &column.name));
        filtered(
            table(&self.all.table, CHANGES),
            columns,
            self.are(&[Operation::Insert, Operation::Update]),
        )
    }

    fn keys(&self, operation: Operation) -> Result<Keys> {
        let keys = Keys::new(table(&self.all.table, CHANGES), &self.all.columns, self.key)?;
        Ok(keys.only(self.are(&[operation])))
    }
}
