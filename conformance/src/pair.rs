//! The connectors that a scenario runs against.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use alluvia_core::Project;
use serde_json::{Map, Value};

use crate::Refusals;

/// A driver and its keys, as under `connectors` in `alluvia.yaml`.
///
/// A relative path starts in the scenario's temporary folder. It has no `Debug`, since its keys
/// may be secret.
#[derive(Clone)]
pub struct Connector(pub(crate) Map<String, Value>);

impl Connector {
    /// Makes a connector that has no keys yet.
    pub fn new(driver: &str) -> Self {
        Self(Map::new()).with("driver", driver)
    }

    /// Sets a key.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    pub(crate) fn driver(&self) -> &str {
        self.0.get("driver").and_then(Value::as_str).unwrap_or_default()
    }
}

/// Where models read and where they write. Scenarios make tables on both.
#[derive(Clone)]
pub struct Pair {
    pub(crate) source: Option<Connector>,
    pub(crate) destination: Connector,
    /// Folders to search for adapters before the usual ones.
    pub adapter_paths: Vec<PathBuf>,
    /// The seeds that each scenario of the group `random` tries.
    pub seeds: Range<u64>,
    /// What the drivers declare that they refuse.
    pub refusals: Refusals,
    /// Whether the source's adapter has a change log and its server is set up for that, so that the group `change_log` applies.
    pub change_log: bool,
    /// For a user's connectors, the variables in their keys and the folder where paths start.
    pub(crate) project_values: Option<(BTreeMap<String, String>, PathBuf)>,
}

impl Pair {
    /// Models read and write on one connector.
    pub fn within(connector: Connector) -> Self {
        Self {
            source: None,
            destination: connector,
            adapter_paths: Vec::new(),
            seeds: 0..3,
            refusals: Refusals::default(),
            change_log: false,
            project_values: None,
        }
    }

    /// Models read on one connector and write on another.
    pub fn across(source: Connector, destination: Connector) -> Self {
        Self { source: Some(source), ..Self::within(destination) }
    }

    /// Takes connectors from a user's project. Their keys reach each scenario as variables, so that no
    /// secret is written to disk and none is taken for a template.
    pub fn of_project(
        project: &Project,
        source: Option<&str>,
        destination: &str,
    ) -> alluvia_core::Result<Self> {
        let mut variables = BTreeMap::new();
        let mut connector = |name: &str| {
            let mut keys = project.connector_keys(name)?;
            for (key, value) in keys.iter_mut().filter(|(key, _)| *key != "driver") {
                let Value::String(text) = value else { continue };
                let variable = format!("connector_{}_{key}", variables.len());
                variables
                    .insert(variable.clone(), std::mem::replace(text, format!("${{{variable}}}")));
            }
            Ok::<_, alluvia_core::Error>(Connector(keys))
        };
        let (source, pair) =
            (source.map(&mut connector).transpose()?, Self::within(connector(destination)?));
        Ok(Self { source, project_values: Some((variables, project.root().to_owned())), ..pair })
    }
}
