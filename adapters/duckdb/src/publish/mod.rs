//! Keeps a copy of the database for other programs, since they cannot open the file that a run writes.

mod contents;
mod link;
mod receipt;
mod snapshot;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use alluvia_plugin_sdk::{Error, ErrorKind, Host, Identifier, Keys, Result};

use self::link::Link;
pub(crate) use self::link::link_to;
use self::receipt::Receipt;
use crate::client::Client;
use crate::config::{Location, canonical, is_remote};
use crate::database::{Database, locked};

/// The copy that a connector's `publish` asks for.
pub(crate) struct PublishedCopy {
    link: Link,
    database: PathBuf,
    base_dir: PathBuf,
}

/// What the sessions of one database share.
#[derive(Default)]
pub(crate) struct Publishing {
    /// It is held while a copy is made.
    turn: Mutex<()>,
    /// How often users' own SQL has outdated the copy. It is held while the receipt is written.
    outdated: Mutex<u64>,
}

impl PublishedCopy {
    pub(crate) fn read(keys: &Keys, location: &Location) -> Result<Option<Self>> {
        let Some((written, path)) = keys.text("publish")?.zip(keys.path("publish")?) else {
            return Ok(None);
        };
        let Location::File(database) = location else {
            return Err(Keys::invalid("publish", "left out, unless the database is a local file"));
        };
        let not_a_file = || Keys::invalid("publish", "the path of a local file");
        if is_remote(&written) || written.starts_with(":memory:") || written.ends_with('/') {
            return Err(not_a_file());
        }
        let link = Link::at(&path).ok_or_else(not_a_file)?;
        let resolved = canonical(&path);
        if resolved == *database || resolved == log_of(database) || log_of(link.path()) == *database
        {
            return Err(Keys::invalid("publish", "another file than the database and its log")
                .with_hint("name a file for the copy, as in `publish: published/shop.duckdb`"));
        }
        Ok(Some(Self { link, database: database.clone(), base_dir: canonical(keys.base_dir()) }))
    }

    pub(crate) fn path(&self) -> &Path {
        self.link.path()
    }

    /// Replaces the copy unless it is up to date, and says whether it did.
    pub(crate) fn update(
        &self,
        client: &mut Client,
        database: &Database,
        (ledger, state): (&Identifier, &str),
        host: &Host,
    ) -> Result<bool> {
        if !client.file.as_ref().is_some_and(|file| file.is(&self.database)) {
            let message = format!("the connector does not write to {}", self.database.display());
            return Err(Error::new(ErrorKind::Config, message).with_hint(
                "`publish` copies the file in `path`, which must be writable and in use",
            ));
        }
        let _turn = locked(&database.publishing.turn);
        let outdated = *locked(&database.publishing.outdated);
        // This is read before the copy is taken, so the receipt never claims more than the copy has.
        let contents = client.atomically(|connection| contents::digest(connection, ledger))?;
        let digest = format!("{state} {contents}");
        let found = Receipt::read(&self.link.receipt());
        self.check_owner(found.as_ref())?;
        self.link.remove_retired();
        let claim = found.and_then(|receipt| receipt.holds);
        if claim.is_some() && claim == self.stamped(&digest) {
            return Ok(false);
        }

        let draft = self.link.new_file().map_err(unwritable)?;
        self.write_receipt(None).map_err(unwritable)?;
        let file = database.file(&self.database).map_err(unwritable)?;
        snapshot::take(client, &file, &draft, host)
            .inspect_err(|_| drop(remove_with_log(&draft)))?;
        self.link.point_to(&draft, &self.database).map_err(unwritable)?;

        let now = locked(&database.publishing.outdated);
        self.write_receipt(self.stamped(&digest).filter(|_| *now == outdated))
            .map_err(unwritable)?;
        Ok(true)
    }

    /// Makes sure that the next [`update`](Self::update) replaces the copy, in this process or another.
    pub(crate) fn outdate(&self, publishing: &Publishing, host: &Host) {
        let mut outdated = locked(&publishing.outdated);
        *outdated += 1;
        let is_current = |it: Receipt| it.holds.is_some() && it.database == self.owner();
        if Receipt::read(&self.link.receipt()).is_some_and(is_current)
            && let Err(error) = self.write_receipt(None)
        {
            host.warn(format!("{} may miss what this writes: {error}", self.path().display()));
        }
    }

    /// Refuses to replace a file that is somebody's database, or the copy of another.
    fn check_owner(&self, receipt: Option<&Receipt>) -> Result<()> {
        let is_another = |other: &str| {
            !other.is_empty() && other != self.owner() && self.base_dir.join(other).exists()
        };
        let (message, hint) = match receipt {
            _ if !self.path().exists() => return Ok(()),
            _ if self.path().is_dir() => ("it is a folder".to_owned(), "name a file in `publish`"),
            _ if !self.link.is_ours() => (
                "a file is there that Alluvia did not publish".to_owned(),
                "name another file in `publish`, or delete that one",
            ),
            Some(Receipt { database, .. }) if is_another(database) => (
                format!("it is the copy of another database, {database}"),
                "give each target and each connector a `publish` of its own, or delete that copy",
            ),
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Config, message).with_hint(hint))
    }

    /// A digest of the database together with the copy's size and time, so that a change to either shows.
    fn stamped(&self, digest: &str) -> Option<String> {
        let file = self.path().metadata().ok()?;
        let time = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(format!("{digest} {} {}", file.len(), time.as_nanos()))
    }

    fn write_receipt(&self, holds: Option<String>) -> io::Result<()> {
        Receipt { database: self.owner(), holds }.write(&self.link.receipt())
    }

    /// How the receipt names the database. A project that holds both files may be moved or copied.
    fn owner(&self) -> String {
        let relative = self.database.strip_prefix(&self.base_dir).ok();
        let relative = relative.filter(|_| self.path().starts_with(&self.base_dir));
        relative.unwrap_or(&self.database).display().to_string()
    }
}

fn log_of(database: &Path) -> PathBuf {
    database.with_added_extension("wal")
}

fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn remove_with_log(database: &Path) -> io::Result<()> {
    remove(&log_of(database)).and_then(|()| remove(database))
}

fn unwritable(error: io::Error) -> Error {
    Error::new(ErrorKind::Config, error.to_string())
        .with_hint("the folder of `publish` must be writable, and have room for a second copy")
}
