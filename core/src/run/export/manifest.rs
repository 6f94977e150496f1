//! The file in an export's folder that says whose it is, and what each of its Parquet files holds.

use std::collections::BTreeMap;
use std::io::Cursor;

use alluvia_abi::Column;
use serde::{Deserialize, Serialize};

use super::destination::Destination;
use crate::ledger::{Built, digest};
use crate::project::Model;
use crate::run::Task;
use crate::{Error, Result};

const FORMAT: u64 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u64,
    #[serde(flatten)]
    pub owner: Owner,
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
    pub files: Files,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Owner {
    project: Option<String>,
    target: String,
    model: String,
}

/// By path, below the export's folder.
pub(super) type Files = BTreeMap<String, File>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct File {
    pub rows: u64,
    /// A digest of its columns and its rows, in whatever order.
    pub digest: String,
    /// What the listing said of it when it had been written, which shows if it has been replaced since.
    pub stamp: Option<String>,
}

impl Owner {
    /// The files belong to whom the table does.
    pub(super) fn of(model: &Model, built: &Built) -> Self {
        let (project, target) = (built.project.clone(), built.target.clone());
        Self { project, target, model: model.name.clone() }
    }

    /// Refuses to replace the files of an `other`.
    pub(super) fn check(&self, other: &Self, task: &Task<'_>) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let Self { project, target, model } = other;
        let project = project.as_ref().map(|name| format!(" of the project \"{name}\""));
        let message = format!(
            "its files are those of the model \"{model}\"{}, for the target \"{target}\"",
            project.unwrap_or_default()
        );
        Err(Error::refused(message).with_hint(format!(
            "give each model and each target a path of its own, or replace those files with {}",
            task.commands().adopting().run(&[])
        )))
    }
}

impl Manifest {
    /// Readers of a whole folder skip a name that begins with an underscore.
    pub(super) const NAME: &str = "_alluvia.json";

    /// It starts with those files of the `old` one that still have their `stamps`.
    pub(super) fn new(
        owner: Owner,
        columns: &[Column],
        old: Option<&Self>,
        stamps: &BTreeMap<String, String>,
    ) -> Self {
        let mut files = old.map(|old| old.files.clone()).unwrap_or_default();
        files.retain(|path, file| file.stamp.is_some() && file.stamp.as_ref() == stamps.get(path));
        let columns = columns.iter().map(|it| (it.name.to_string(), it.ty.sql.to_string()));
        Self { format: FORMAT, owner, columns: columns.collect(), files }
    }

    /// One that is damaged counts as none, so that every file is written again.
    pub(super) fn read(
        destination: &mut Destination,
        listed: &BTreeMap<String, String>,
    ) -> Result<Option<Self>> {
        let text = listed.contains_key(Self::NAME).then(|| destination.read(Self::NAME));
        let text = text.transpose()?.flatten().unwrap_or_default();
        let json: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        match json["format"].as_u64() {
            Some(format) if format > FORMAT => Err(Error::refused(format!(
                "its {} has format {format}, and this Alluvia reads up to {FORMAT}",
                Self::NAME
            ))
            .with_hint("upgrade Alluvia")),
            _ => Ok(serde_json::from_value(json).ok()),
        }
    }

    pub(super) fn write(&self, destination: &mut Destination) -> Result<()> {
        destination.write(Self::NAME, Cursor::new(self.text()))
    }

    pub(super) fn digest(&self) -> String {
        digest([self.text()])
    }

    fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// Gives the files that were just written their `stamps`, from a new listing.
    pub(super) fn stamp(&mut self, stamps: &BTreeMap<String, String>) -> Result<()> {
        for (path, file) in &mut self.files {
            let Some(stamp) = stamps.get(path) else {
                return Err(Error::data(format!("{path} was written, but is not there")).with_hint(
                    "if the file system ignores case, no two partitions may differ only in that",
                ));
            };
            file.stamp.get_or_insert_with(|| stamp.clone());
        }
        Ok(())
    }
}
