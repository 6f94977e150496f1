//! What a command tells a project while it is read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Map, Value as Json};

use super::yaml;
use crate::template::typed;
use crate::{Error, Location, OpenOptions, Result};

#[derive(Clone, Default)]
pub(crate) struct LoadOptions {
    pub target: Option<String>,
    /// The variables given with `--var`.
    pub vars: BTreeMap<String, String>,
    pub vars_yaml: Option<String>,
    pub profile: Option<String>,
    pub profiles_dir: Option<PathBuf>,
    pub flags: Map<String, Json>,
    pub adapter_paths: Vec<PathBuf>,
}

impl From<&OpenOptions> for LoadOptions {
    fn from(options: &OpenOptions) -> Self {
        let OpenOptions {
            target,
            vars,
            vars_yaml,
            profile,
            profiles_dir,
            flags,
            adapter_paths,
            ..
        } = options.clone();
        Self { target, vars, vars_yaml, profile, profiles_dir, flags, adapter_paths }
    }
}

impl LoadOptions {
    /// The variables of `--vars`, and over them those of `--var`.
    pub(super) fn typed_vars(&self) -> Result<Map<String, Json>> {
        let parsed = self
            .vars_yaml
            .as_ref()
            .map(|text| yaml::parse(text, &Location::nowhere()).map(|it| it.to_json()));
        let mut all = match parsed {
            None | Some(Ok(Json::Null)) => Map::new(),
            Some(Ok(Json::Object(entries))) => entries,
            // The parser's message could quote a secret.
            _ => {
                return Err(Error::usage("`--vars` must be a map in YAML")
                    .with_hint("write --vars '{region: eu, days: 3}'"));
            }
        };
        all.extend(self.vars.iter().map(|(name, text)| (name.clone(), typed(text))));
        Ok(all)
    }
}

/// The process's variables, but for any that is not text.
pub(crate) fn process_environment() -> BTreeMap<String, String> {
    let texts = std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
    texts.filter_map(|(name, value)| name.ok().zip(value.ok())).collect()
}
