//! A model's partitions: its list as it is now, against its ledger.

use super::{PartitionList, PartitionState, PartitionStatus};
use crate::ledger::PartitionEntry;
use crate::mirror::ListFrom;
use crate::run::list_as_next_run;
use crate::{Error, Project, Result, Row, Selection};

impl Project {
    /// The partitions of the model with this name. During an unfinished full refresh, it reports the partitions of that
    /// refresh.
    pub fn partitions(&self, model: &str) -> Result<PartitionList> {
        if let Some(project) =
            self.with_mirrored_tables(&Selection::model(model), ListFrom::Ledger)?
        {
            return project.partitions(model);
        }
        let index = self.index_of(model)?;
        let model = &self.files.models[index];
        let Some(partitions) = &model.partitions else {
            let message = format!("the model \"{}\" has no partitions", model.name);
            return Err(Error::usage(message));
        };
        let (entries, list) = list_as_next_run(self, index, partitions)?;
        let mut entries = entries.latest;

        let mut all = Vec::new();
        if let Ok(list) = &list {
            all.extend(list.partitions.iter().map(|partition| {
                let entry = entries.remove(&partition.key);
                let due = list.is_due(partition, entry.as_ref());
                status(partition.key.clone(), partition.values.clone(), entry, Some(due))
            }));
        }
        let mut vanished: Vec<_> = entries.into_iter().collect();
        vanished.sort_by_key(|(_, entry)| entry.sequence);
        all.extend(
            vanished
                .into_iter()
                .map(|(key, entry)| status(key, Row(entry.values.clone()), Some(entry), None)),
        );
        for partition in &mut all {
            self.secrets.hide_in_row(&mut partition.values);
            self.hide_in_stored(&mut partition.error);
        }
        Ok(PartitionList { partitions: all, error: list.err() })
    }
}

/// `due` is known only of a listed partition.
fn status(
    key: String,
    values: Row,
    entry: Option<PartitionEntry>,
    due: Option<bool>,
) -> PartitionStatus {
    let error = entry.as_ref().and_then(|entry| entry.error.clone());
    PartitionStatus {
        key,
        values,
        state: match (&error, due) {
            (Some(_), _) => PartitionState::Errored,
            (None, Some(true)) => PartitionState::Pending,
            (None, _) => PartitionState::Done,
        },
        listed: due.is_some(),
        rows: entry.as_ref().and_then(|entry| Some(entry.counts?.read)),
        finished_at: entry.map(|entry| entry.finished_at.to_string()),
        error,
    }
}
