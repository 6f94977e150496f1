//! Turns the files that match a glob into partitions. The core groups them, so a glob means the same in every store.

mod bucket;
mod local;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use alluvia_abi::{Column, SqlType, TimeUnit, Value};
use globset::{GlobBuilder, GlobMatcher};

use super::listing::{MOST_PARTITIONS, too_many};
use crate::connect::Connections;
use crate::ledger::digest;
use crate::project::{Glob, GlobGroup};
use crate::{Error, Project, Result, Rows};

pub(super) const URI: &str = "uri";
pub(super) const PATH: &str = "path";
pub(super) const UPDATED_ON: &str = "updated_on";

pub(super) struct Matches {
    /// A row for each file or directory, in the order of their paths: `uri`, `path` as the pattern
    /// spells it (below the bucket, if any), `updated_on`, and any hive keys.
    pub rows: Rows,
    /// For a bucket, a hash of the names and versions of each `uri`'s files. A bucket's times are too coarse to show
    /// every change, and do not show that a file was removed.
    pub versions: HashMap<String, String>,
    /// A hash of each `uri`'s files that leaves out their names, so that a renamed file can be recognized.
    pub stamps: HashMap<String, String>,
}

pub(super) fn list(
    project: &Project,
    conns: &mut Connections<'_>,
    glob: &Glob,
    skips_sidecars: bool,
) -> Result<Matches> {
    let mut found = Found { glob, skips_sidecars, partitions: BTreeMap::new() };
    match glob.bucket() {
        Some(bucket) => {
            bucket::search(project, conns, bucket, &mut found)?;
            Ok(found.into_matches(|path| match (path, glob.group) {
                (".", GlobGroup::Directory | GlobGroup::Hive) => bucket.root.to_owned(),
                _ => format!("{}/{path}", bucket.root),
            }))
        }
        None => {
            local::search(project.root(), &mut found)?;
            Ok(found.into_matches(|path| {
                let uri: PathBuf = project.root().join(path).components().collect();
                uri.to_string_lossy().into_owned()
            }))
        }
    }
}

/// The folder or the bucket's prefix in which a glob's files are looked for.
pub(super) fn folder(project: &Project, glob: &Glob) -> String {
    match glob.bucket() {
        Some(bucket) => format!("{}/{}", bucket.root, Glob::fixed(bucket.pattern)),
        None => project.root().join(local::split(glob).1).display().to_string(),
    }
}

/// The partitions found so far, except those that the glob's `start`, `end` and `last` exclude.
struct Found<'a> {
    glob: &'a Glob,
    /// Whether to skip the `._` and `~$` files that macOS and Office create next to a real file.
    skips_sidecars: bool,
    partitions: BTreeMap<String, Group>,
}

/// Summarizes the files of one partition. Their hashes are added up, so that the order of listing does not matter.
struct Group {
    updated: i128,
    version: Option<u64>,
    stamp: u64,
}

impl Found<'_> {
    /// Adds a file to its partition. `stamp` is a local file's size and time, or a bucket file's version.
    fn add(&mut self, file: &str, updated: i128, stamp: &str) -> Result<()> {
        let Glob { group, start, end, last, .. } = self.glob;
        let path = match group {
            GlobGroup::File => file,
            GlobGroup::Directory | GlobGroup::Hive => {
                file.rsplit_once('/').map_or(".", |(folder, _)| folder)
            }
        };
        let name = file.rsplit('/').next().unwrap_or(file);
        if (self.skips_sidecars && (name.starts_with("._") || name.starts_with("~$")))
            || start.as_deref().is_some_and(|start| path < start)
            || end.as_deref().is_some_and(|end| path >= end)
        {
            return Ok(());
        }
        let first = Group { updated, version: None, stamp: 0 };
        let group = self.partitions.entry(path.to_owned()).or_insert(first);
        let hash = |parts: &[&str]| u64::from_str_radix(&digest(parts), 16).unwrap_or(0);
        group.updated = updated.max(group.updated);
        group.stamp = group.stamp.wrapping_add(hash(&[stamp]));
        if self.glob.bucket().is_some() {
            group.version = Some(hash(&[file, stamp]).wrapping_add(group.version.unwrap_or(0)));
        }
        if last.is_some_and(|last| self.partitions.len() > last) {
            self.partitions.pop_first();
        }
        if self.partitions.len() > MOST_PARTITIONS { Err(too_many()) } else { Ok(()) }
    }

    fn into_matches(self, uri_of: impl Fn(&str) -> String) -> Matches {
        let mut columns = vec![
            Column::new(URI, SqlType::Text),
            Column::new(PATH, SqlType::Text),
            Column::new(UPDATED_ON, SqlType::TimestampTz(TimeUnit::Micro)),
        ];
        let own = columns.len();
        if self.glob.group == GlobGroup::Hive {
            for (key, _) in self.partitions.keys().flat_map(|path| hive_keys(path)) {
                if !columns.iter().any(|column| column.name.as_str() == key) {
                    columns.push(Column::new(key, SqlType::Text));
                }
            }
        }
        let (mut values, mut versions, mut stamps) = (Vec::new(), HashMap::new(), HashMap::new());
        for (path, Group { updated, version, stamp }) in self.partitions {
            let uri = uri_of(&path);
            let mut row =
                vec![uri.as_str().into(), path.as_str().into(), Value::TimestampTz(updated)];
            row.extend(columns[own..].iter().map(|column| {
                hive_keys(&path)
                    .find(|(key, _)| *key == column.name.as_str())
                    .map_or(Value::Null, |(_, value)| value)
            }));
            values.push(row);
            versions.extend(version.map(|version| (uri.clone(), format!("{version:016x}"))));
            stamps.insert(uri, format!("{stamp:016x}"));
        }
        Matches { rows: Rows { columns, values }, versions, stamps }
    }
}

fn matcher(glob: &Glob, pattern: &str) -> Result<GlobMatcher> {
    let built = GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(built.map_err(|error| invalid(glob, error))?.compile_matcher())
}

fn invalid(glob: &Glob, why: impl std::fmt::Display) -> Error {
    Error::project(format!("the glob {}: {why}", glob.path))
}

pub(super) fn hive_keys(path: &str) -> impl Iterator<Item = (&str, Value)> {
    path.split('/').filter_map(|part| part.split_once('=')).map(|(key, value)| match value {
        "__HIVE_DEFAULT_PARTITION__" => (key, Value::Null),
        _ => (key, percent_encoding::percent_decode_str(value).decode_utf8_lossy().as_ref().into()),
    })
}
