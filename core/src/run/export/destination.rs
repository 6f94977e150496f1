//! The folder or the bucket that an export goes to. In both, a file appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use alluvia_abi::{Description, FilePath, Listing, Request};
use walkdir::WalkDir;

use crate::connect::PooledConnection;
use crate::plan::hive::is_partition_folder;
use crate::project::{Export, Model};
use crate::run::spool::no_room;
use crate::run::{Task, failpoint};
use crate::{Error, Project, Result, clock};

/// A local file is written under a name with this start and end, and then renamed.
const DRAFT: (&str, &str) = (".alluvia-", ".tmp");

pub(super) enum Destination {
    Folder(PathBuf),
    /// The prefix is empty, or ends in a slash.
    Bucket {
        conn: Box<PooledConnection>,
        root: String,
        prefix: String,
    },
}

impl Destination {
    pub(super) fn open(task: &Task<'_>, export: &Export) -> Result<Self> {
        let (project, own) = (task.project, place(task.project, export));
        let overlaps = |other: &&Model| {
            let place = other.export.as_ref().map(|export| place(project, export));
            !other.answers_to(&task.model.name)
                && place.is_some_and(|place| place.starts_with(&own) || own.starts_with(&place))
        };
        if let Some(other) = project.files.models.iter().find(overlaps) {
            let message = format!("it shares a folder with that of \"{}\"", other.name);
            return Err(Error::project(message).with_hint("give each model a folder of its own"));
        }
        let Some(bucket) = export.bucket() else { return Ok(Self::Folder(own)) };
        let named = export.connector.as_deref();
        let name = project.connectors.store_named(named, bucket.scheme, "export.connector")?;
        let connector = project.connector(&name)?;
        if connector.is_read_only() {
            return Err(Error::refused(format!("the connector \"{name}\" is read-only"))
                .with_hint("name another in `export.connector`"));
        }
        if !connector.has_feature(Description::FILE_WRITES) {
            return Err(Error::adapter(format!("the adapter of \"{name}\" cannot write files"))
                .with_hint("install a newer version of the adapter"));
        }
        Ok(Self::Bucket {
            conn: task.invocation.pool.get(&name, &task.monitor)?.into(),
            root: bucket.root.to_owned(),
            prefix: bucket.pattern.split_terminator('/').map(|part| format!("{part}/")).collect(),
        })
    }

    pub(super) fn close(self, task: &Task<'_>) {
        if let Self::Bucket { conn, .. } = self {
            task.invocation.pool.give_back(*conn);
        }
    }

    /// The files at the top and in partitions' folders, each with a stamp that changes when it is replaced.
    pub(super) fn list(&mut self) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        match self {
            Self::Folder(folder) => list_folder(folder, &mut found).map_err(local(folder))?,
            Self::Bucket { conn, root, prefix } => {
                let listing = Listing {
                    root: root.clone(),
                    prefix: prefix.clone(),
                    recursive: true,
                    page: None,
                };
                conn.list_files(listing, |file| {
                    let path = file.path.strip_prefix(&**prefix);
                    let path = path.filter(|it| it.rsplit('/').skip(1).all(is_partition_folder));
                    found.extend(path.map(|path| (path.to_owned(), file.version.clone())));
                    Ok(())
                })?;
            }
        }
        Ok(found)
    }

    pub(super) fn read(&mut self, path: &str) -> Result<Option<String>> {
        match self {
            Self::Folder(folder) => {
                let bytes = fs::read(folder.join(path)).map_err(local(&folder.join(path)))?;
                Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
            }
            Self::Bucket { conn, root, prefix } => {
                conn.request(&Request::ReadFile(object(root, prefix, path)))
            }
        }
    }

    pub(super) fn write(
        &mut self,
        path: &str,
        mut content: impl Read + Seek + Send + 'static,
    ) -> Result<()> {
        let bytes = content.seek(io::SeekFrom::End(0)).map_err(no_room)?;
        content.rewind().map_err(no_room)?;
        let folder = match self {
            Self::Folder(folder) => folder,
            Self::Bucket { conn, root, prefix } => {
                return conn.write_file(object(root, prefix, path), bytes, content);
            }
        };
        let (draft, file) =
            (format!("{}{}{}", DRAFT.0, clock::token(), DRAFT.1), folder.join(path));
        let (draft, parent) = (folder.join(draft), file.parent().unwrap_or(folder));
        let mut write_draft = || {
            fs::create_dir_all(parent)?;
            let mut written = File::create_new(&draft)?;
            io::copy(&mut content, &mut written)?;
            written.sync_all()
        };
        write_draft()
            .map_err(local(&file))
            .and_then(|()| failpoint::pass("before_export_rename"))
            .and_then(|()| fs::rename(&draft, &file).map_err(local(&file)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Removes a file, and the folders that it leaves empty.
    pub(super) fn remove(&mut self, path: &str) -> Result<()> {
        match self {
            Self::Folder(folder) => {
                let file = folder.join(path);
                fs::remove_file(&file).map_err(local(&file))?;
                let mut above = file.ancestors().skip(1).take_while(|above| above != folder);
                // One that holds anything else cannot be removed.
                let _ = above.try_for_each(fs::remove_dir);
                Ok(())
            }
            Self::Bucket { conn, root, prefix } => {
                conn.request(&Request::DeleteFile(object(root, prefix, path)))
            }
        }
    }

    /// Removes what a killed run was writing, among the files that were `listed` before this one began.
    pub(super) fn remove_drafts(&mut self, listed: &BTreeMap<String, String>) -> Result<()> {
        let is_draft = |path: &&String| {
            let token = path.strip_prefix(DRAFT.0).and_then(|rest| rest.strip_suffix(DRAFT.1));
            token.is_some_and(|token| token.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        listed.keys().filter(is_draft).try_for_each(|path| self.remove(path))
    }
}

/// An export's folder or URI, in a form in which two can be compared.
fn place(project: &Project, export: &Export) -> PathBuf {
    if export.bucket().is_some() {
        return export.path.clone().into();
    }
    let path = match (export.path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => project.root().join(&export.path),
    };
    path.components().fold(PathBuf::new(), |mut place, part| {
        match part {
            Component::ParentDir if place.pop() => {}
            part => place.push(part),
        }
        place
    })
}

fn object(root: &str, prefix: &str, path: &str) -> FilePath {
    FilePath { root: root.to_owned(), path: format!("{prefix}{path}") }
}

fn list_folder(folder: &Path, found: &mut BTreeMap<String, String>) -> io::Result<()> {
    if !folder.try_exists()? {
        return Ok(());
    }
    let entries = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|entry| {
        !entry.file_type().is_dir() || is_partition_folder(&entry.file_name().to_string_lossy())
    });
    for entry in entries {
        let entry = entry?;
        let path = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
        if let Some(path) = path.filter(|_| entry.file_type().is_file()) {
            let file = entry.metadata()?;
            let stamp = format!("{} {}", file.len(), clock::instant(file.modified()?));
            found.insert(path.to_owned(), stamp);
        }
    }
    Ok(())
}

fn local(path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let path = path.display().to_string();
    move |error| {
        Error::project(format!("{path}: {error}"))
            .with_hint("`export` needs a folder that can be written, with room for the files")
    }
}
