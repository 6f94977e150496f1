//! Keeps on this machine what a webhook has been told, and the messages that it has yet to take. A ledger would not do,
//! since one that is out of reach is the very thing to tell of.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use super::{Concern, Findings};
use crate::data_folder::data_folder;
use crate::ledger::digest;
use crate::{Error, Project, Result, clock};

/// While a receiver is away, only this many of the newest messages are kept.
const MOST_MESSAGES: usize = 100;
const TOLD: &str = "told.json";
const FAILURE: &str = "failure.txt";
const MESSAGE: &str = "message-";

/// The folder of one webhook, under one target of one project. It has no `Debug`, because the URL is a secret.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Mailbox {
    pub url: String,
    folder: PathBuf,
}

impl Mailbox {
    pub(super) fn of(project: &Project, url: &str) -> Result<Self> {
        if !url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https"))) {
            return Err(Error::project("its `url` is not an http:// or https:// address"));
        }
        let name = digest([&project.root().to_string_lossy(), project.target(), url]);
        let data = data_folder().ok_or_else(|| unwritable(io::Error::other("there is no home")))?;
        Ok(Self { url: url.to_owned(), folder: data.join("alerts").join(name) })
    }

    pub(super) fn is_new(&self) -> bool {
        !self.folder.join(TOLD).exists()
    }

    /// Adds a message of the findings that the webhook has not heard, and says whether there were any.
    pub(super) fn post(
        &self,
        findings: &Findings,
        write: impl FnOnce(&[&(Concern, Option<String>)]) -> String,
    ) -> Result<bool> {
        let post = || {
            let lock = self.open_lock("told")?;
            lock.lock()?;
            let stored = fs::read(self.folder.join(TOLD)).ok();
            let stored: Option<BTreeSet<Concern>> =
                stored.and_then(|json| serde_json::from_slice(&json).ok());
            let mut told = stored.clone().unwrap_or_else(|| findings.earlier.clone());
            let is_news = |(concern, why): &&(Concern, Option<String>)| match why {
                Some(_) => told.insert(concern.clone()),
                None => told.remove(concern),
            };
            let news: Vec<_> = findings.found.iter().filter(is_news).collect();
            // The message goes first, so that a kill can repeat an alert but not lose it.
            if !news.is_empty() {
                self.write(&format!("{MESSAGE}{:020}.json", clock::now()), &write(&news))?;
                self.messages().iter().rev().skip(MOST_MESSAGES).try_for_each(fs::remove_file)?;
            }
            if stored.as_ref() != Some(&told) {
                self.write(TOLD, &serde_json::to_string(&told)?)?;
            }
            Ok(!news.is_empty())
        };
        post().map_err(unwritable)
    }

    /// The files of the waiting messages, oldest first.
    pub(super) fn messages(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let messages = files.filter(|file| file.file_name().to_string_lossy().starts_with(MESSAGE));
        BTreeSet::from_iter(messages.map(|file| file.path())).into_iter().collect()
    }

    /// The right to deliver, for as long as the file stays open, unless another has it.
    pub(super) fn take_turn(&self) -> Option<File> {
        self.open_lock("delivery").ok().filter(|lock| lock.try_lock().is_ok())
    }

    /// Why the latest attempt at a delivery failed, if it did.
    pub(super) fn failure(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(FAILURE)).ok()
    }

    pub(super) fn note_attempt(&self, failure: Option<&str>) {
        let _ = match failure {
            Some(why) => self.write(FAILURE, why),
            None => fs::remove_file(self.folder.join(FAILURE)),
        };
    }

    fn open_lock(&self, name: &str) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        File::create(self.folder.join(format!("{name}.lock")))
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(self.folder.join(name)).map(drop).map_err(|failed| failed.error)
    }
}

fn unwritable(error: io::Error) -> Error {
    Error::refused(format!("its messages cannot be kept on this machine: {error}"))
        .with_hint("set XDG_DATA_HOME to a folder that can be written")
}
