//! Defines the messages of storage drivers, which list and write files, and pass credentials to the drivers that run SQL.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What [`Request::Files`](crate::Request::Files) asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// A URI up to its path, with no closing slash: `scheme://bucket`.
    pub root: String,
    /// What the paths below `root` begin with. It may be empty, or end within a name.
    pub prefix: String,
    /// If false, only the paths with no slash after `prefix` are wanted.
    pub recursive: bool,
    /// The [`FilePage::next`] of the previous reply on this connection, or `None` for the first page.
    pub page: Option<String>,
}

/// Names one file of a storage connector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilePath {
    /// A URI up to its path, with no closing slash: `scheme://bucket`.
    pub root: String,
    /// The rest of its URI after a slash, with nothing encoded.
    pub path: String,
}

/// Some of the files of a [`Listing`], in any order. Each file is on one page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FilePage {
    /// The files, which never include folders. The list may be empty even though more pages follow.
    pub files: Vec<FileInfo>,
    /// The token that requests the next page, or `None` if this is the last.
    pub next: Option<String>,
}

impl FilePage {
    /// A page of these files.
    pub fn new(files: Vec<FileInfo>, next: Option<String>) -> Self {
        Self { files, next }
    }
}

/// A file that exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileInfo {
    /// Its URI after the root and a slash, with nothing encoded.
    pub path: String,
    /// When it last changed, in microseconds since 1970.
    pub modified: i64,
    /// A text that changes whenever its content does, such as an entity tag.
    pub version: String,
}

impl FileInfo {
    /// A file with this path, time and version.
    pub fn new(path: String, modified: i64, version: String) -> Self {
        Self { path, modified, version }
    }
}

/// How another adapter may read a storage connector's files.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// The prefixes of the URIs that these credentials are for.
    pub prefixes: Vec<String>,
    /// The service and how to log in to it, in the form of the SDK's `Credentials`. The host passes this on without
    /// reading it.
    pub credentials: serde_json::Value,
    /// The texts in `credentials` that the host must hide from all output.
    pub secrets: Vec<String>,
}

impl Access {
    /// These credentials, for URIs with these prefixes.
    pub fn new(
        prefixes: Vec<String>,
        credentials: serde_json::Value,
        secrets: Vec<String>,
    ) -> Self {
        Self { prefixes, credentials, secrets }
    }
}

/// An [`Access`] as the host passes it to a warehouse. No two connectors' grants have the same prefix. If several
/// grants match a URI, the one with the longest prefix is used.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The storage connector's name.
    pub connector: String,
    /// The prefixes of the URIs that this grant is for. There is at least one.
    pub prefixes: Vec<String>,
    /// The [`Access::credentials`].
    pub credentials: serde_json::Value,
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grant").field("connector", &self.connector).finish_non_exhaustive()
    }
}
