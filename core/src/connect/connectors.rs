//! Loads a project's connectors, and picks the storage connector for each glob.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Connector, Secrets};
use crate::project::{Files, Glob, Model};
use crate::sync::locked;
use crate::{Error, OpenOptions, Result, host};

pub(crate) struct Connectors {
    pub(super) files: Arc<Files>,
    pub(super) options: OpenOptions,
    pub(super) secrets: Secrets,
    loaded: Mutex<HashMap<String, Result<Arc<Connector>>>>,
    stores: OnceLock<Vec<Store>>,
}

/// A storage connector that the project declares or that one of its globs implies.
pub(crate) struct Store {
    pub name: String,
    /// The globs that it lists, each as its root and the fixed start of its path.
    pub globs: Vec<(String, String)>,
}

impl Connectors {
    pub(crate) fn new(files: Arc<Files>, options: OpenOptions, secrets: Secrets) -> Self {
        Self { files, options, secrets, loaded: Mutex::default(), stores: OnceLock::new() }
    }

    /// The connector with this name, which is loaded when it is first needed.
    pub(crate) fn get(&self, name: &str) -> Result<Arc<Connector>> {
        let load = || Connector::load(name, self).map(Arc::new).map_err(|it| it.of_connector(name));
        locked(&self.loaded).entry(name.to_owned()).or_insert_with(load).clone()
    }

    /// The connector that lists a glob over a bucket: the one that it names, or else the one whose
    /// driver has its scheme.
    pub(crate) fn store_of(&self, glob: &Glob, scheme: &str) -> Result<String> {
        self.store_named(glob.connector.as_deref(), scheme, "partitions.glob.connector")
    }

    /// The storage connector that is `named` under this `key` of a model, or else the one whose driver has the scheme.
    pub(crate) fn store_named(
        &self,
        named: Option<&str>,
        scheme: &str,
        key: &str,
    ) -> Result<String> {
        let invalid = |message: String| Error::project(message);
        if let Some(name) = named {
            if self.get(name)?.schemes().iter().any(|own| own == scheme) {
                return Ok(name.to_owned());
            }
            return Err(invalid(format!("the connector \"{name}\" cannot list {scheme}:// URIs"))
                .with_hint(format!("name a storage connector in `{key}`")));
        }
        let driver = host::driver_of_scheme(scheme, &self.options.adapter_paths)?;
        let mut names = self.files.connector_names();
        names.retain(|name| self.files.driver(name).is_some_and(|own| own == driver));
        match &names[..] {
            [only] => Ok(only.clone()),
            [] if self.files.driver(driver).is_some_and(|own| own == driver) => Ok(driver.into()),
            _ if names.iter().any(|name| name == driver) => Ok(driver.into()),
            [] => Err(invalid(format!("no connector has the driver {driver}"))
                .with_hint("declare one, to list these files")),
            _ => Err(invalid(format!("the connectors {} could each list it", names.join(" and ")))
                .with_hint(format!("name one in `{key}`"))),
        }
    }

    /// The storage connectors, sorted by name. Those that are named after their driver come first.
    pub(crate) fn stores(&self) -> &[Store] {
        self.stores.get_or_init(|| {
            let is_storage = |name: &String| {
                let find = |driver: String| host::find(&driver, &self.options.adapter_paths).ok();
                self.files
                    .driver(name)
                    .and_then(find)
                    .is_some_and(|it| !it.driver.schemes.is_empty())
            };
            let declared = self.files.connector_names().into_iter().filter(is_storage);
            let mut found: BTreeMap<_, _> = declared.map(|name| (name, Vec::new())).collect();
            for glob in self.files.models.iter().filter_map(Model::glob) {
                // A glob that no connector can list fails its own model.
                if let Some(bucket) = glob.bucket()
                    && let Ok(name) = self.store_of(glob, bucket.scheme)
                {
                    let start = (bucket.root.to_owned(), Glob::fixed(bucket.pattern).to_owned());
                    found.entry(name).or_default().push(start);
                }
            }
            let mut stores: Vec<_> =
                found.into_iter().map(|(name, globs)| Store { name, globs }).collect();
            stores
                .sort_by_key(|store| self.files.driver(&store.name).as_ref() != Some(&store.name));
            stores
        })
    }
}
