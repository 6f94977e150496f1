//! The table that a run writes its partitions to, and the generation of their ledger entries.

use alluvia_abi::TableName;

use super::review::Review;
use super::{rejects, restores};
use crate::ledger::{Built, Generation, Head, PartitionEntries, Rebuild};
use crate::plan::decide::Action;
use crate::plan::partitions::PartitionList;
use crate::run::{Existing, Start, Target, Task};
use crate::{Error, Result, RunKind, clock};

pub(crate) enum Destination {
    /// The model's own table, going on with this generation or starting one.
    InPlace(Option<Generation>),
    /// A table that will replace the model's, resuming this full refresh or starting one.
    Aside(Option<Rebuild>),
}

/// A destination, and what the ledger knows of the partitions in it.
pub(super) struct Opened {
    pub table: TableName,
    pub generation: Generation,
    pub entries: PartitionEntries,
    /// Whether it is a full refresh that nobody asked for.
    unasked: bool,
}

impl Destination {
    pub(crate) fn kind(&self) -> RunKind {
        match self {
            Self::Aside(_) => RunKind::Full,
            Self::InPlace(Some(generation)) if !generation.building => RunKind::Incremental,
            Self::InPlace(_) => RunKind::First,
        }
    }

    /// Why the run is of its kind, where that is not what was `decided`.
    pub(crate) fn reason(&self, decided: String) -> String {
        match self {
            Self::Aside(Some(_)) => "resuming an unfinished full refresh".to_owned(),
            Self::InPlace(Some(generation)) if generation.building => {
                "its first build is unfinished".to_owned()
            }
            _ => decided,
        }
    }

    pub(crate) fn choose(target: &Target<'_>, action: Action, existing: &Existing) -> Result<Self> {
        let (model, head, run_id) =
            (target.task.model, target.head().clone(), &target.task.invocation.id);
        let current = head.built.and_then(|built| built.generation);
        let picks = target.task.options.picks_partitions();
        // A model that is not incremental starts afresh, unless the user asked for named or failed partitions.
        let may_resume = model.incremental().is_some() || picks;
        let resumable = head.rebuild.filter(|rebuild| {
            rebuild.generation.id == *run_id
                || (may_resume && rebuild.epoch == target.rebuilt().epoch)
        });
        let is_current = |built: &Built| built.changes(model).is_empty();
        let unchanged = target.head().built.as_ref().is_some_and(is_current);
        Ok(match (action, resumable, current) {
            (_, Some(rebuild), _) if existing.table.is_some() => Self::Aside(Some(rebuild)),
            // An earlier attempt of this run has begun the build that was decided on.
            (_, _, Some(generation)) if generation.id == *run_id => Self::InPlace(Some(generation)),
            (Action::Incremental, _, current) => Self::InPlace(current),
            (Action::Full, _, Some(generation))
                if picks && unchanged && model.incremental().is_none() && generation.building =>
            {
                Self::InPlace(Some(generation))
            }
            (Action::Full, ..) if picks => {
                return Err(Error::refused(
                    "the table is due to be rebuilt whole, so single partitions cannot be run",
                )
                .with_hint("run the model without naming partitions"));
            }
            (Action::Full, ..) => Self::Aside(None),
            (_, _, current) => {
                Self::InPlace(current.filter(|generation| generation.building && unchanged))
            }
        })
    }

    /// Works out which table the partitions go to and what is known of them, and changes nothing.
    /// If the model must pause, it gives the reason instead.
    pub(super) fn open(
        &self,
        target: &mut Target<'_>,
        start: &mut Start,
        list: &mut PartitionList,
    ) -> Result<Result<Opened, String>> {
        let (task, own) = (target.task, target.address.table.clone());
        let (is_aside, review) = (matches!(self, Self::Aside(_)), Review::new(target, list));
        let mut opened = Opened::fresh(
            task,
            if is_aside { target.staging.new_name() } else { own.clone() },
            list,
        );
        let begun = match self {
            Self::InPlace(generation) => generation.clone().map(|it| (own, it)),
            Self::Aside(rebuild) => rebuild.clone().map(|it| (it.table, it.generation)),
        };
        if let Some((table, mut generation)) = begun {
            let (entries, mut known) = (target.entries(Some(generation.clone()))?, list.clone());
            review.identity.recognise(&mut known, &entries);
            let goes_on = if !entries.any_written() {
                generation.columns.clone_from(&list.columns);
                true
            } else if is_aside {
                target.output()?.table(&table)?.is_some()
                    && (generation.id == task.invocation.id
                        || restores::is_intact(target, &table, &entries)?)
                    && review.check(&generation, &known, &entries).is_ok()
            } else {
                start.existing.table.is_some()
                    && review.check(&generation, &known, &entries).map(|()| true)?
            };
            if goes_on {
                (*list, opened) = (known, Opened { table, generation, entries, ..opened });
            } else {
                // The run's id will not do, since the old entries may have it as their generation's.
                opened.generation.id = clock::token();
            }
        }
        let Self::Aside(rebuild) = self else {
            review.warn_of_no_match(list, &opened.entries);
            restores::reconcile(target, start, &mut opened, list)?;
            return Ok(Ok(opened));
        };
        let asked = task.options.full_refresh || task.options.rebuilt.contains(&task.model.name);
        opened.unasked = !asked && rebuild.as_ref().is_none_or(|rebuild| rebuild.unasked);
        if opened.unasked
            && let Some(reason) =
                review.rebuild_must_wait(target, list, &opened.entries, &start.reason)?
        {
            return Ok(Err(reason));
        }
        Ok(Ok(opened))
    }
}

impl Opened {
    /// A table with no partitions yet, under a new generation.
    pub(super) fn fresh(task: &Task<'_>, table: TableName, list: &PartitionList) -> Self {
        let (id, columns) = (task.invocation.id.clone(), list.columns.clone());
        let generation =
            Generation { id, columns, building: true, lost: None, last_unlisted_failure: None };
        Self { table, generation, entries: PartitionEntries::default(), unasked: false }
    }

    /// The head that records this generation.
    pub(super) fn head(&self, target: &Target<'_>, built: Built) -> Head {
        let (table, generation) = (self.table.clone(), self.generation.clone());
        if table == target.address.table {
            return Built { generation: Some(generation), ..built }.into();
        }
        let rebuild = Rebuild {
            generation,
            table,
            epoch: built.epoch,
            unasked: self.unasked,
            rendered: None,
            batches: None,
        };
        Head { rebuild: Some(rebuild), ..target.head().clone() }
    }
}

/// Gives up an unfinished full refresh, if there is one.
pub(crate) fn abandon_refresh(target: &mut Target<'_>) -> Result<()> {
    target.commit_and_abandon(Head { rebuild: None, ..target.head().clone() })?;
    rejects::publish(target)
}
