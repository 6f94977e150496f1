//! Defines where a model's list of partitions comes from.

use alluvia_abi::Identifier;

use crate::template::Template;

#[derive(Clone, Debug)]
pub(crate) struct Partitions {
    pub source: PartitionSource,
    /// The list's column that shows when a partition has changed. For a glob it defaults to `updated_on`.
    pub watermark: Option<Identifier>,
    /// How many partitions are read at once, which is at least 1.
    pub concurrency: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum PartitionSource {
    Sql { sql: Template, connector: String },
    Glob(Glob),
}

#[derive(Clone, Debug)]
pub(crate) struct Glob {
    /// The pattern, with its templates rendered.
    pub path: String,
    pub connector: Option<String>,
    pub group: GlobGroup,
    pub start: Option<String>,
    pub end: Option<String>,
    pub last: Option<usize>,
    /// SQL over `{{ .table }}`, run on the model's input connector.
    pub transform_sql: Option<Template>,
}

/// The parts of a path or a glob that is a URI.
#[derive(Clone, Copy)]
pub(crate) struct Bucket<'a> {
    pub scheme: &'a str,
    /// `scheme://bucket`.
    pub root: &'a str,
    /// The part after the root and its slash.
    pub pattern: &'a str,
}

impl<'a> Bucket<'a> {
    /// Splits a URI into its parts, or returns `None` if the path is a local one.
    pub(in crate::project) fn of(path: &'a str) -> Option<Self> {
        let (scheme, rest) = path.split_once("://").filter(|(scheme, _)| *scheme != "file")?;
        let (name, pattern) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { scheme, root: &path[..scheme.len() + "://".len() + name.len()], pattern })
    }
}

impl Glob {
    pub(crate) fn bucket(&self) -> Option<Bucket<'_>> {
        Bucket::of(&self.path)
    }

    /// Returns the literal prefix of a pattern, up to its first wildcard.
    pub(crate) fn fixed(pattern: &str) -> &str {
        &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())]
    }
}

/// How the files that a glob matches are grouped into partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GlobGroup {
    File,
    Directory,
    Hive,
}
