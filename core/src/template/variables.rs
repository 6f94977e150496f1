//! Looks up variables, which come from `--var`, the environment, `.env` and the project's `vars`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::spelling::nearest;

/// This type has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    /// The values of `--var`.
    pub given: BTreeMap<String, String>,
    /// The values of `.env` and of the real environment, which takes precedence.
    pub environment: BTreeMap<String, String>,
    /// The project's `vars`. One that could not be worked out fails only where it is used.
    pub declared: BTreeMap<String, Result<Value, String>>,
}

impl Variables {
    /// A variable from `--var` or the project.
    pub(super) fn var(&self, name: &str) -> Option<Result<Value, String>> {
        let given = self.given.get(name).map(|text| Ok(typed(text)));
        given.or_else(|| self.declared.get(name).cloned())
    }

    /// A variable from anywhere, with exactly this name or else with this name in another case.
    pub(crate) fn any(&self, name: &str) -> Result<Value, String> {
        let exact = |name: &str| match self.environment.get(name) {
            Some(text) if !self.given.contains_key(name) => Some(Ok(text.as_str().into())),
            _ => self.var(name),
        };
        exact(name)
            .or_else(|| exact(self.names().find(|own| own.eq_ignore_ascii_case(name))?))
            .unwrap_or_else(|| Err(self.unset(name)))
    }

    /// Whether some variable's name starts with `prefix`.
    pub(super) fn has_prefix(&self, prefix: &str) -> bool {
        self.names().any(|name| {
            name.get(..prefix.len()).is_some_and(|own| own.eq_ignore_ascii_case(prefix))
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.given.keys().chain(self.declared.keys()).chain(self.environment.keys());
        names.map(String::as_str)
    }

    pub(super) fn unset(&self, name: &str) -> String {
        match nearest(name, self.names().filter(|own| *own != name)) {
            Some(near) => format!("the variable `{name}` is not set; did you mean `{near}`?"),
            None => format!("the variable `{name}` is not set"),
        }
    }

    /// The values of the variables that look secret and that `wanted` picks by name.
    pub(crate) fn secrets(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let texts = self.given.iter().chain(&self.environment);
        let texts = texts.map(|(name, text)| (name, text.as_str()));
        let declared = self.declared.iter();
        let declared =
            declared.filter_map(|(name, value)| Some((name, value.as_ref().ok()?.as_str()?)));
        let mut secrets: Vec<_> = texts
            .chain(declared)
            .filter(|(name, text)| looks_secret(name) && wanted(name) && !text.is_empty())
            .filter(|(_, text)| !matches!(*text, "true" | "false" | "0" | "1"))
            .map(|(_, text)| text.to_owned())
            .collect();
        secrets.sort();
        secrets.dedup();
        secrets
    }
}

/// Makes `--var full=false` false and `--var days=3` a number. Both still print as they were given.
pub(crate) fn typed(text: &str) -> Value {
    match (text.parse::<bool>(), text.parse::<i64>()) {
        (Ok(flag), _) => flag.into(),
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}

/// Whether a variable of this name is likely to hold a credential.
pub(crate) fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['.', '-'], "_");
    let anywhere = ["password", "passwd", "passphrase", "secret", "token", "credential", "dsn"];
    let endings = ["key", "key_id", "_pass", "_pwd", "database_url", "db_url", "connection_string"];
    let columns = ["unique_key", "primary_key", "partition_key", "sort_key", "foreign_key"];
    anywhere.iter().any(|part| name.contains(part))
        || name.contains("private_key")
        || (endings.iter().any(|end| name.ends_with(end))
            && !columns.iter().any(|end| name.ends_with(end)))
}
