//! Past runs: those that a ledger records, and those that never got to record themselves.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use alluvia_abi::ErrorKind as Cause;

use super::Look;
use crate::connect::{Link, Links};
use crate::ledger::Ledger;
use crate::outbox::{Outbox, Unsent};
use crate::project::Model;
use crate::{HistoryEntry, Project, Result, Selection};

/// Reads models' runs, and asks each connector only once for what its models share.
pub(super) struct Runs<'a> {
    project: &'a Project,
    unsent: HashMap<&'a str, Unsent>,
    ledgers: HashMap<&'a str, Shared>,
    /// Whether runs that may still be going on another machine are wanted.
    in_doubt: bool,
}

/// What one ledger says of all its targets.
struct Shared {
    has_heads: bool,
    has_history: bool,
    unfinished: Vec<(String, HistoryEntry)>,
}

impl Shared {
    fn read(ledger: &Ledger, link: &mut Link, in_doubt: bool) -> Result<Self> {
        let contents = ledger.contents(link)?;
        let unfinished =
            match contents.has_running().then(|| ledger.read_unfinished(link, in_doubt)) {
                // A role may have been granted only the tables that an earlier version made.
                Some(Err(error)) if error.cause() == Some(Cause::Sql) => Vec::new(),
                read => read.transpose()?.unwrap_or_default(),
            };
        Ok(Self {
            has_heads: contents.has_heads(),
            has_history: contents.has_history(),
            unfinished,
        })
    }
}

impl Project {
    /// The latest runs of the selected models, newest first, and at most `limit` in all.
    pub fn history(&self, selection: &Selection, limit: usize) -> Result<Vec<HistoryEntry>> {
        let selected = self.select(selection)?;
        let (look, mut runs, mut entries) =
            (Look::at(self, &selected), Runs::new(self, true), Vec::new());
        for model in self.models_at(&selected) {
            entries.extend(runs.unsent(model));
            entries.extend(look.with(|links| runs.in_ledger(model, links, limit))?);
        }
        Ok(runs.latest(entries, limit))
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
        let place = self.project.place(model);
        place.iter().flat_map(|place| unsent.entries(&place.key)).collect()
    }

    /// The model's last `limit` recorded runs, and then those that did not end in good order.
    pub(super) fn in_ledger(
        &mut self,
        model: &'a Model,
        links: &mut Links<'_>,
        limit: usize,
    ) -> Result<Vec<HistoryEntry>> {
        let (place, link) = (self.project.place(model)?, links.get(&model.output)?);
        let shared = match self.ledgers.entry(&model.output) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Shared::read(&place.ledger, link, self.in_doubt)?),
        };
        let recorded =
            shared.has_history.then(|| place.ledger.read_history(link, &place.key, limit));
        let mut entries = recorded.transpose()?.unwrap_or_default();
        // One that is recorded, but not among these, began before them all and will not be shown.
        let unfinished = shared.unfinished.iter().filter(|(target, _)| *target == place.key);
        entries.extend(unfinished.map(|(_, entry)| entry.clone()));
        Ok(entries)
    }

    /// Whether the ledger that [`in_ledger`](Self::in_ledger) read for this model has heads.
    pub(super) fn has_heads(&self, model: &Model) -> bool {
        self.ledgers.get(model.output.as_str()).is_some_and(|shared| shared.has_heads)
    }

    /// The newest entries, without secrets. Of those of one run and model, the first counts.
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
