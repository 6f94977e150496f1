//! History that could not be written to a ledger, kept on this machine until it can be.

use std::path::PathBuf;
use std::{fs, io};

use alluvia_abi::Value;

use crate::data_folder::data_folder;
use crate::ledger::{Ledger, digest};
use crate::{HistoryEntry, Project, clock};

/// What is kept for one connector, under one target of one project. Each batch of rows is a file,
/// so processes need no lock. Two may send the same file, and the history then shows its rows once.
pub(crate) struct Outbox {
    folder: Option<PathBuf>,
}

/// The rows that an outbox held when it was read.
#[derive(Default)]
pub(crate) struct Unsent {
    pub rows: Vec<Vec<Value>>,
    files: Vec<PathBuf>,
}

impl Outbox {
    pub(crate) fn of(project: &Project, connector: &str) -> Self {
        // Every copy calls its destination by the same name.
        let is_copy = project.files.mirrors.iter().any(|whole| whole.is_copy());
        let name = match is_copy.then(|| project.connector(connector).ok()).flatten() {
            Some(destination) => digest([destination.place()]),
            None => digest([&project.root().to_string_lossy(), project.target(), connector]),
        };
        Self { folder: data_folder().map(|data| data.join("history").join(name)) }
    }

    pub(crate) fn keep(&self, rows: &[Vec<Value>]) -> io::Result<()> {
        let folder = self.folder.as_ref().ok_or_else(|| io::Error::other("there is no home"))?;
        fs::create_dir_all(folder)?;
        let file = folder.join(format!("{}.json", clock::token()));
        // A full disk leaves a part of the file, which no reader would ever take or remove.
        fs::write(&file, serde_json::to_vec(rows)?).inspect_err(|_| drop(fs::remove_file(&file)))
    }

    /// A file that is still being written is not yet valid JSON, and is left for later.
    pub(crate) fn read(&self) -> Unsent {
        let mut unsent = Unsent::default();
        for file in self.folder.iter().flat_map(fs::read_dir).flatten().flatten() {
            let json = fs::read(file.path()).unwrap_or_default();
            if let Ok(rows) = serde_json::from_slice::<Vec<Vec<Value>>>(&json) {
                unsent.rows.extend(rows);
                unsent.files.push(file.path());
            }
        }
        unsent
    }
}

impl Unsent {
    pub(crate) fn entries(&self, target: &str) -> impl Iterator<Item = HistoryEntry> {
        self.rows.iter().filter_map(move |row| Ledger::history_of(target, row))
    }

    /// Takes the rows out of the outbox, once a ledger has them.
    pub(crate) fn remove(self) {
        self.files.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}
