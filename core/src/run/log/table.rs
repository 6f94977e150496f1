//! Where one table stands in its mirror's log during a run.

use alluvia_abi::{Identifier, LoggedTable, Standing};

use super::turn::Earlier;
use super::{Backlog, Turn, Way};
use crate::project::{MirroredTable, Model};
use crate::sync::locked;
use crate::{ModelReport, Outcome};

pub(super) struct Table<'a> {
    pub index: usize,
    pub model: &'a Model,
    pub mirrored: &'a MirroredTable,
    pub target: String,
    pub is_selected: bool,
    /// The position as of which the ledger can say that it is exact.
    pub stored: Option<String>,
    /// The round of its own last commit.
    pub own_round: Option<i64>,
    pub logged: Option<LoggedTable>,
    /// How far the log has been read for it, if it follows the log in this run.
    pub read: Option<String>,
    /// Why it must be compared in the last round.
    pub compare: Option<String>,
    pub earlier: Earlier,
}

impl Table<'_> {
    /// Notes what the log says of the table, and says whether some of its changes are gone from the log.
    pub(super) fn take_standing(&mut self, logged: Option<LoggedTable>) -> bool {
        self.logged = logged;
        let standing = self.logged.as_ref().map(|logged| &logged.standing);
        let has_gap = matches!(standing, Some(Standing::Joins { has_gap: true, .. }));
        if matches!(standing, Some(Standing::Follows)) {
            self.read = self.stored.clone().filter(|_| self.is_selected);
        } else {
            let why = match self.stored.take() {
                _ if has_gap => "the log since its last run is gone",
                Some(_) => "its definition or its publication changed",
                None => "it has no position in the log",
            };
            self.compare = Some(why.to_owned());
        }
        has_gap
    }

    /// Moves its position by how its turn ended.
    pub(super) fn end_turn(&mut self, turn: &Turn, report: &ModelReport) {
        if let Some(committed) = locked(&turn.committed).take() {
            (self.own_round, self.stored) = committed.map(|own| (own.round, own.position)).unzip();
        } else if report.outcome == Outcome::Succeeded {
            // It had no changes. If it committed and the reply was lost, its entry is of no commit, and never counts.
            self.stored.clone_from(&self.read);
        }
        if report.outcome == Outcome::Succeeded {
            self.earlier = Earlier { rows: report.rows, seconds: report.seconds };
        } else if !turn.is_last && report.outcome == Outcome::Failed {
            (self.stored, self.compare) =
                (None, Some("an earlier round could not be applied".to_owned()));
        } else if !turn.is_last {
            self.compare = Some("an earlier round was not applied".to_owned());
        }
    }

    pub(super) fn turn(
        &self,
        round: i64,
        is_last: bool,
        backlog: Backlog,
        snapshot: Option<String>,
    ) -> Turn {
        let (way, position) =
            match (self.logged.as_ref().map(|logged| &logged.standing), self.compare.clone()) {
                (None, _) => (Way::Scan(Turn::AS_TEXT.to_owned()), None),
                (Some(Standing::Apart(why)), _) => (Way::Scan(why.clone()), None),
                (Some(Standing::Joins { position, .. }), why) => {
                    (Way::Compare(why.unwrap_or_default()), position.clone())
                }
                (Some(Standing::Follows), Some(why)) => (Way::Compare(why), self.read.clone()),
                (Some(Standing::Follows), None) => (Way::Log(backlog), self.read.clone()),
                (Some(_), _) => {
                    (Way::Scan("its standing in the log is not known".to_owned()), None)
                }
            };
        let fingerprint =
            self.logged.as_ref().map(|logged| logged.fingerprint.clone()).unwrap_or_default();
        Turn {
            round,
            is_last,
            way,
            table: self
                .logged
                .as_ref()
                .map_or(&self.mirrored.source, |logged| &logged.table)
                .clone(),
            since_round: self.own_round,
            earlier: self.earlier,
            position,
            fingerprint,
            snapshot,
            committed: None.into(),
            spoilt: false.into(),
        }
    }
}

pub(super) fn key_of(model: &Model) -> Vec<Identifier> {
    model.strategy().key().map_or(Vec::new(), |key| key.columns().to_vec())
}
