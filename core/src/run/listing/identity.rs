//! Knowing a listed partition as one that has run, though its values are now spelt otherwise.
//!
//! A key is a hash of the values as they print, and marks the partition's rows in the table. So a
//! partition that is recognised goes on under its old key.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::path::PathBuf;

use alluvia_abi::{Identifier, SqlType, TimeUnit, Value};

use crate::ledger::{PartitionEntries, PartitionEntry};
use crate::plan::partitions::{Partition, PartitionList};
use crate::project::{Glob, Model};
use crate::run::glob::{PATH, URI};
use crate::{Project, Row};

type Values = [(Identifier, Value)];

/// Compares the partitions of one model by what their values mean.
pub(crate) struct Identity<'a> {
    project: &'a Project,
    glob: Option<&'a Glob>,
    /// The names that make up a key.
    columns: Vec<Identifier>,
}

/// The entries of partitions that have left the list, newest first.
pub(crate) fn unlisted<'e>(
    list: &PartitionList,
    entries: &'e PartitionEntries,
) -> Vec<(&'e String, &'e PartitionEntry)> {
    let listed: HashSet<_> = list.partitions.iter().map(|partition| &partition.key).collect();
    let mut left: Vec<_> = entries.latest.iter().filter(|(key, _)| !listed.contains(key)).collect();
    left.sort_by_key(|(_, entry)| -entry.sequence);
    left
}

impl<'a> Identity<'a> {
    pub(crate) fn new(project: &'a Project, model: &'a Model, list: &PartitionList) -> Self {
        let (glob, mut columns) = (model.glob(), list.columns.clone());
        // A local file's `uri` holds the project's folder, which may have moved.
        if glob.is_some_and(|glob| glob.bucket().is_none())
            && columns.iter().any(|name| name == PATH)
        {
            columns.retain(|name| name != URI);
        }
        Self { project, glob, columns: columns.into_iter().map(Into::into).collect() }
    }

    /// Gives each partition that the ledger knows in another spelling its old key.
    pub(crate) fn recognise(&self, list: &mut PartitionList, entries: &PartitionEntries) {
        let is_new = |partition: &Partition| !entries.latest.contains_key(&partition.key);
        if !list.partitions.iter().any(is_new) {
            return;
        }
        let mut left = HashMap::<_, Vec<_>>::new();
        for (key, entry) in unlisted(list, entries) {
            left.entry(self.meaning(&entry.values)).or_default().push((key, entry));
        }
        if left.is_empty() {
            return;
        }
        for partition in list.partitions.iter_mut().filter(|partition| is_new(partition)) {
            let Some(alike) = left.get_mut(&self.meaning(&partition.values.0)) else { continue };
            let is_same = |(_, entry): &(_, &PartitionEntry)| {
                self.pairs(&entry.values, &partition.values.0)
                    .all(|(old, new)| !are_two_texts(old, new))
            };
            if let Some(at) = alike.iter().position(is_same) {
                partition.key.clone_from(alike.remove(at).0);
            }
        }
    }

    /// Whether a partition has a value of another type than an entry has.
    pub(crate) fn is_retyped(&self, entry: &PartitionEntry, partition: &Partition) -> bool {
        let is_exact = |value: &Value| matches!(value, Value::Integer(_) | Value::Decimal(_));
        self.pairs(&entry.values, &partition.values.0).any(|(old, new)| {
            let is_alike =
                discriminant(old) == discriminant(new) || (is_exact(old) && is_exact(new));
            !(is_alike || old.is_null() || new.is_null())
        })
    }

    /// The file or folder of a glob's partition, in one spelling.
    pub(crate) fn path(&self, values: &Values) -> Option<PathBuf> {
        let path =
            [PATH, URI].into_iter().find_map(|name| value(values, &name.into()))?.to_string();
        Some(match self.glob?.bucket() {
            Some(_) => path.into(),
            None => self.resolved(&path).unwrap_or_else(|| self.project.root().join(path)),
        })
    }

    /// Whether an entry is of a local file or folder that is still there.
    pub(crate) fn exists(&self, entry: &PartitionEntry) -> bool {
        self.glob.is_some_and(|glob| glob.bucket().is_none())
            && self.path(&entry.values).is_some_and(|path| path.exists())
    }

    /// A partition as messages name it.
    pub(crate) fn name(&self, values: &Values) -> String {
        match value(values, &PATH.into()).filter(|_| self.glob.is_some()) {
            Some(path) => path.to_string(),
            None => {
                let of_key = values
                    .iter()
                    .filter(|(name, _)| self.columns.iter().any(|it| it.matches(name)));
                of_key.cloned().collect::<Row>().to_string()
            }
        }
    }

    fn pairs<'v>(
        &self,
        a: &'v Values,
        b: &'v Values,
    ) -> impl Iterator<Item = (&'v Value, &'v Value)> {
        self.columns.iter().filter_map(|name| value(a, name).zip(value(b, name)))
    }

    fn meaning(&self, values: &Values) -> Vec<Option<String>> {
        let meaning = |name| match (value(values, name)?, self.glob) {
            (Value::Null, _) => None,
            (Value::Text(text), Some(glob)) => {
                Some(self.file(glob, text).unwrap_or_else(|| text.clone()))
            }
            (value, _) => Some(plain(value)),
        };
        self.columns.iter().map(meaning).collect()
    }

    /// The one name of the file that a text names, if it names one.
    fn file(&self, glob: &Glob, text: &str) -> Option<String> {
        if glob.bucket().is_none() {
            return Some(self.resolved(text)?.to_string_lossy().into_owned());
        }
        // A store has several schemes, and Azure's may name the account after the container.
        let (_, rest) = text.split_once("://")?;
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(format!("{}/{path}", bucket.split('@').next()?))
    }

    fn resolved(&self, path: &str) -> Option<PathBuf> {
        self.project.root().join(path).canonicalize().ok()
    }
}

fn value<'v>(values: &'v Values, name: &Identifier) -> Option<&'v Value> {
    values.iter().find(|(own, _)| own.matches(name)).map(|(_, value)| value)
}

/// A text that is the same for one number, time or UUID, whatever its type.
pub(crate) fn plain(value: &Value) -> String {
    let printed = value.to_string();
    let text = printed.trim_end_matches(' ');
    let time = [SqlType::Date, SqlType::TimestampTz(TimeUnit::Nano)]
        .iter()
        .find_map(|ty| Value::parse(ty, text));
    if let Some(nanos) = time.and_then(|time| time.as_instant()) {
        return Value::TimestampTz(nanos).to_string();
    }
    if Value::parse(&SqlType::Numeric, text).is_some() {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        return format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    }
    Value::parse(&SqlType::Uuid, text).map_or(text.to_owned(), |uuid| uuid.to_string())
}

/// Texts such as the versions `1.1` and `1.10` are two values, though they read as one number.
fn are_two_texts(a: &Value, b: &Value) -> bool {
    let (Value::Text(a), Value::Text(b)) = (a, b) else { return false };
    a.trim_end() != b.trim_end() && Value::parse(&SqlType::Numeric, a.trim_end()).is_some()
}
