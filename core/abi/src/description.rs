//! Defines what a plugin says of itself: its drivers, their keys and its features.

use serde::{Deserialize, Serialize};

use crate::PROTOCOL_REVISION;
#[cfg(doc)]
use crate::{Request, Settings, Step};

/// A plugin's description of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// The name that the plugin is installed under. Unless it has `drivers`, connectors give this as their `driver`.
    pub name: String,
    /// The plugin's own version.
    pub version: String,
    /// The [`PROTOCOL_REVISION`] that it speaks.
    pub protocol: u32,
    /// The keys that a connector may have.
    #[serde(default)]
    pub keys: Vec<ConfigKey>,
    /// The optional additions to the protocol that the plugin supports. Each is one of this type's constants.
    #[serde(default)]
    pub features: Vec<String>,
    /// The drivers that the plugin provides, which replace `name` and `keys`. The [`Settings`] of such a plugin have
    /// the key `driver`, whose value is the name of one of them.
    #[serde(default)]
    pub drivers: Vec<Driver>,
    /// The schemes of the URLs that name a database of this warehouse, in lower case. `alluvia copy` passes such a URL as
    /// the key `dsn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub url_schemes: Vec<String>,
    /// Jinja macros that spell dbt's built-in ones for this warehouse, each named `DRIVER__MACRO`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub macros: String,
}

impl Description {
    /// The feature of a plugin that answers [`Request::Files`] and [`Request::Access`].
    pub const STORAGE: &str = "storage";
    /// The feature of a plugin that answers [`Request::Grant`].
    pub const GRANTS: &str = "grants";
    /// The feature of a plugin that answers [`Request::CanAlter`] and runs [`Step::AlterColumns`].
    pub const ALTER_COLUMNS: &str = "alter_columns";
    /// The feature of a plugin that renders [`Expr::Convert`](crate::Expr::Convert).
    pub const CONVERT: &str = "convert";
    /// The feature of a plugin that answers [`Request::Log`].
    pub const LOG: &str = "log";
    /// The feature of a plugin that answers [`Request::Catalog`].
    pub const CATALOG: &str = "catalog";
    /// The feature of a plugin that answers [`Request::BeginSnapshot`] and [`Request::EndSnapshot`].
    pub const SNAPSHOTS: &str = "snapshots";
    /// The feature of a plugin that answers [`Request::ChangeLog`]. It needs the two features before it too.
    pub const CHANGE_LOG: &str = "change_log";
    /// The feature of a plugin that answers [`Request::Script`] and [`Request::Describe`]. It tells the host that round
    /// trips are what a run costs.
    pub const SCRIPTS: &str = "scripts";
    /// The feature of a plugin that answers [`Request::Model`].
    pub const MODEL_SETTINGS: &str = "model_settings";
    /// The feature of a plugin that answers [`Request::Assumptions`] and [`Request::Try`].
    pub const ASSUMPTIONS: &str = "assumptions";
    /// The feature of a plugin that answers [`Request::Publish`].
    pub const PUBLISH: &str = "publish";
    /// The feature of a storage plugin that answers [`Request::ReadFile`], [`Request::WriteFile`] and
    /// [`Request::DeleteFile`].
    pub const FILE_WRITES: &str = "file_writes";

    /// A plugin that speaks this crate's revision.
    pub fn new(name: &str, version: &str, keys: Vec<ConfigKey>) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            protocol: PROTOCOL_REVISION,
            keys,
            features: Vec::new(),
            drivers: Vec::new(),
            url_schemes: Vec::new(),
            macros: String::new(),
        }
    }

    /// Adds a feature.
    #[must_use]
    pub fn with_feature(mut self, feature: &str) -> Self {
        self.features.push(feature.to_owned());
        self
    }

    /// Adds a scheme of URLs.
    #[must_use]
    pub fn with_url_scheme(mut self, scheme: &str) -> Self {
        self.url_schemes.push(scheme.to_owned());
        self
    }

    /// Adds macros.
    #[must_use]
    pub fn with_macros(mut self, macros: &str) -> Self {
        self.macros.push_str(macros);
        self
    }

    /// Adds a driver.
    #[must_use]
    pub fn with_driver(mut self, driver: Driver) -> Self {
        self.drivers.push(driver);
        self
    }
}

/// One of the drivers of a plugin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Driver {
    /// The name that connectors give as their `driver`.
    pub name: String,
    /// The keys that a connector may have.
    #[serde(default)]
    pub keys: Vec<ConfigKey>,
    /// For storage, the schemes of the URIs that it lists, in lower case. A warehouse has none.
    #[serde(default)]
    pub schemes: Vec<String>,
}

impl Driver {
    /// A driver with these keys and schemes.
    pub fn new(name: &str, keys: Vec<ConfigKey>, schemes: &[&str]) -> Self {
        let schemes = schemes.iter().map(|scheme| (*scheme).to_owned()).collect();
        Self { name: name.to_owned(), keys, schemes }
    }
}

/// A key of a connector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConfigKey {
    /// Its name.
    pub name: String,
    /// What it is for, in a line.
    #[serde(default)]
    pub help: String,
    /// Whether the host hides its value, and any password inside it, from all output.
    #[serde(default)]
    pub secret: bool,
}

impl ConfigKey {
    /// A key whose value may be shown.
    pub fn new(name: &str, help: &str) -> Self {
        Self { name: name.to_owned(), help: help.to_owned(), secret: false }
    }

    /// A key whose value is never shown.
    pub fn secret(name: &str, help: &str) -> Self {
        Self { secret: true, ..Self::new(name, help) }
    }
}
