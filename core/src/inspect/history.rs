//! Past runs: those that a ledger records, and those that never got to record themselves.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::Inspection;
use crate::connect::{Connections, PooledConnection};
use crate::ledger::{Contents, DETAILS, HISTORY, Ledger, RUNNING};
use crate::mirror::ListFrom;
use crate::outbox::{Outbox, Unsent};
use crate::project::Model;
use crate::{Cause, HistoryEntry, Project, Result, Selection};

/// Reads models' runs, and asks each connector only once for what its models share.
pub(super) struct Runs<'a> {
    project: &'a Project,
    unsent: HashMap<&'a str, Unsent>,
    ledgers: HashMap<&'a str, LedgerFacts>,
    /// Whether runs that may still be going on another machine are wanted.
    in_doubt: bool,
}

/// What one ledger says of all its targets.
pub(super) struct LedgerFacts {
    pub contents: Contents,
    pub unfinished: Vec<(String, HistoryEntry)>,
}

impl LedgerFacts {
    pub(super) fn read(
        ledger: &Ledger,
        conn: &mut PooledConnection,
        in_doubt: bool,
    ) -> Result<Self> {
        let contents = ledger.contents(conn)?;
        let unfinished =
            match contents.has(&RUNNING).then(|| ledger.read_unfinished(conn, in_doubt)) {
                // A role may have been granted only the tables that an earlier version made.
                Some(Err(error)) if error.is(Cause::Sql) => Vec::new(),
                read => read.transpose()?.unwrap_or_default(),
            };
        Ok(Self { contents, unfinished })
    }
}

impl Project {
    /// The latest runs of the selected models, newest first, and at most `limit` in all.
    pub fn history(&self, selection: &Selection, limit: usize) -> Result<Vec<HistoryEntry>> {
        if let Some(project) = self.with_mirrored_tables(selection, ListFrom::Ledger)? {
            return project.history(selection, limit);
        }
        let selected = self.select(selection)?;
        let (inspection, mut runs, mut entries) =
            (Inspection::at(self, &selected), Runs::new(self, true), Vec::new());
        for model in self.models_at(&selected) {
            entries.extend(runs.unsent(model));
            entries.extend(inspection.with(|conns| runs.in_ledger(model, conns, limit))?);
        }
        let mut entries = runs.latest(entries, limit);
        for model in self.models_at(&selected) {
            let mut own = Vec::from_iter(entries.iter_mut().filter(|it| it.model == model.name));
            if !own.is_empty() {
                inspection.with(|conns| runs.add_details(model, conns, &mut own))?;
            }
        }
        Ok(entries)
    }
}

impl<'a> Runs<'a> {
    pub(super) fn new(project: &'a Project, in_doubt: bool) -> Self {
        Self { project, unsent: HashMap::new(), ledgers: HashMap::new(), in_doubt }
    }

    /// The runs that only this machine knows of. They are to be read first, since a run may move
    /// them to the ledger meanwhile.
    pub(super) fn unsent(&mut self, model: &'a Model) -> Vec<HistoryEntry> {
        let read = || Outbox::of(self.project, &model.output).read();
        let unsent = self.unsent.entry(&model.output).or_insert_with(read);
        let address = self.project.address(model);
        address.iter().flat_map(|address| unsent.entries(&address.key)).collect()
    }

    /// The model's last `limit` recorded runs, and then those that did not end in good order.
    pub(super) fn in_ledger(
        &mut self,
        model: &'a Model,
        conns: &mut Connections<'_>,
        limit: usize,
    ) -> Result<Vec<HistoryEntry>> {
        let (address, conn) = (self.project.address(model)?, conns.get(&model.output)?);
        let facts = match self.ledgers.entry(&model.output) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(LedgerFacts::read(&address.ledger, conn, self.in_doubt)?)
            }
        };
        let recorded = facts.contents.has(&HISTORY).then(|| address.read_history(conn, limit));
        let mut entries = recorded.transpose()?.unwrap_or_default();
        // An unfinished run may have a history row beyond `limit`. It is then too old to be shown.
        let unfinished = facts.unfinished.iter().filter(|(target, _)| *target == address.key);
        entries.extend(unfinished.map(|(_, entry)| entry.clone()));
        Ok(entries)
    }

    /// Gives entries that [`in_ledger`](Self::in_ledger) read their phases and statements, without secrets.
    fn add_details(
        &self,
        model: &Model,
        conns: &mut Connections<'_>,
        entries: &mut [&mut HistoryEntry],
    ) -> Result<()> {
        if !self.ledgers.get(model.output.as_str()).is_some_and(|it| it.contents.has(&DETAILS)) {
            return Ok(());
        }
        match self.project.address(model)?.add_details(conns.get(&model.output)?, entries) {
            Err(error) if error.is(Cause::Sql) => {}
            read => read?,
        }
        for statement in entries.iter_mut().flat_map(|entry| &mut entry.statement) {
            self.project.know_every_secret();
            *statement = self.project.secrets.hide(statement);
        }
        Ok(())
    }

    /// The newest entries, without secrets. If several have the same run and model, only the first is kept.
    pub(super) fn latest(&self, mut entries: Vec<HistoryEntry>, limit: usize) -> Vec<HistoryEntry> {
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert((entry.run_id.clone(), entry.model.clone())));
        // Without its `Z`, a time with no fraction sorts before those of its second that have one.
        entries.sort_by(|a, b| {
            b.started_at.trim_end_matches('Z').cmp(a.started_at.trim_end_matches('Z'))
        });
        entries.truncate(limit);
        entries.iter_mut().for_each(|entry| self.project.hide_in_stored(&mut entry.error));
        entries
    }
}
