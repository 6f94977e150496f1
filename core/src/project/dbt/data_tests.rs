//! Makes a resource of each generic test in a description, with the name and the id that dbt gives it.

use serde_json::{Map, Value as Json, json};

use super::descriptions::Description;
use super::nodes::{Unread, in_file};
use super::{entries, flag, items, object, text, texts};
use crate::Result;
use crate::project::invalid;
use crate::template::dbt::{Dialect, Kind, TEST_ARGUMENTS, md5_of, python_repr, quoted};

/// The settings that may stand among a test's arguments.
const SETTINGS: &str = "severity tags enabled where limit warn_if error_if fail_calc store_failures store_failures_as meta database schema alias";

/// What some tests are about.
pub(super) struct Subject<'a> {
    pub description: &'a Description,
    /// The entry that has the tests and the columns.
    pub entry: &'a Json,
    /// The call that names it.
    pub call: String,
    /// Its part of a test's name.
    pub name: String,
    pub is_source: bool,
    pub tags: Vec<String>,
}

pub(super) fn of_model(description: &Description, dialect: &Dialect) -> Result<Vec<Unread>> {
    let (call, name) = match (&description.name, text(&description.entry["version"])) {
        (name, Some(version)) => {
            (format!("ref('{name}', version='{version}')"), format!("{name}_v{version}"))
        }
        (name, None) => (format!("ref('{name}')"), name.clone()),
    };
    Subject {
        description,
        entry: &description.entry,
        call,
        name,
        is_source: false,
        tags: Vec::new(),
    }
    .tests(dialect)
}

impl Subject<'_> {
    pub(super) fn tests(&self, dialect: &Dialect) -> Result<Vec<Unread>> {
        let mut tests = Vec::new();
        for column in items(&self.entry["columns"]).iter().map(Some).chain([None]) {
            let owner = column.unwrap_or(self.entry);
            for written in items(&owner["data_tests"]).iter().chain(items(&owner["tests"])) {
                tests.push(self.test(written, column, dialect)?);
            }
        }
        Ok(tests)
    }

    fn test(&self, written: &Json, column: Option<&Json>, dialect: &Dialect) -> Result<Unread> {
        let Description { package, file, location, .. } = self.description;
        let (called, mut arguments) = self.split(written)?;
        let column_name = column.and_then(|column| {
            let (name, is_quoted) = (
                text(&column["name"])?,
                flag(&column["quote"]).or(flag(&self.entry["quoting"]["column"])),
            );
            Some(if is_quoted == Some(true) {
                quoted(&name, &dialect.conventions.quotes)
            } else {
                name
            })
        });
        arguments.extend(column_name.clone().map(|name| ("column_name".to_owned(), name.into())));
        let nested = arguments.shift_remove("arguments");
        arguments.extend(nested.as_ref().map(object).unwrap_or_default());
        let mut after = arguments.shift_remove("config").as_ref().map(object).unwrap_or_default();
        after.extend(SETTINGS.split(' ').filter_map(|key| arguments.shift_remove_entry(key)));
        after.retain(|_, value| !value.is_null());
        for value in after.values_mut() {
            if let Json::String(text) = value {
                *value = dialect.setting(text, location, Some(package))?;
            }
        }
        let description = arguments.shift_remove("description");

        let (namespace, kind) = called
            .split_once('.')
            .map_or((None, &*called), |(namespace, kind)| (Some(namespace), kind));
        let name = match arguments.shift_remove("name").as_ref().and_then(text) {
            Some(name) => name,
            None => {
                let (start, name) = self.name(namespace, kind, &arguments);
                if name.len() >= 64 {
                    let short: String = start.chars().take(30).collect();
                    after.entry("alias").or_insert(format!("{short}_{}", md5_of(&name)).into());
                }
                name
            }
        };
        arguments.insert(
            "model".to_owned(),
            format!("{{{{ get_where_subquery({}) }}}}", self.call).into(),
        );
        let metadata = json!({"name": kind, "kwargs": arguments, "namespace": namespace});

        let mut resource = in_file(Kind::Test, package, &name, file, location.clone());
        resource.id = format!(
            "{}.{}",
            resource.id,
            &md5_of(&(name + &python_repr(&as_texts(&metadata))))[22..]
        );
        resource.code = format!(
            "{{{{ {}test_{kind}(**{TEST_ARGUMENTS}) }}}}",
            namespace.map(|it| format!("{it}.")).unwrap_or_default()
        );
        let of_column = column
            .iter()
            .flat_map(|column| [&column["tags"], &column["config"]["tags"]])
            .flat_map(texts);
        resource.properties.extend(object(&json!({
            "test_metadata": metadata,
            "column_name": column_name,
            "description": description.unwrap_or_else(|| "".into()),
            "tags": self.tags.iter().cloned().chain(of_column).collect::<Vec<_>>(),
            "file_key_name": format!("{}.{}", self.description.section, self.description.name),
        })));
        Ok(Unread { after, ..resource.into() })
    }

    /// The name of the generic test, and its arguments.
    fn split(&self, written: &Json) -> Result<(String, Map<String, Json>)> {
        let mut all = object(written);
        let found = match (written, all.shift_remove("test_name")) {
            (Json::String(name), _) => Some((name.clone(), all)),
            (_, Some(name)) => text(&name).map(|name| (name, all)),
            _ if all.len() == 1 => entries(written)
                .find(|(_, it)| it.is_object() || it.is_null())
                .map(|(name, it)| (name.clone(), object(it))),
            _ => None,
        };
        let is_name =
            |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        found.filter(|(name, _)| is_name(name)).ok_or_else(|| {
            invalid(
                &self.description.location,
                format!(
                    "a test of `{}` is neither a name nor one name with its arguments: {written}",
                    self.name
                ),
            )
            .with_hint("indent the arguments further than the test's name")
        })
    }

    /// The start of a test's name, and the whole, which goes on with its arguments.
    fn name(
        &self,
        namespace: Option<&str>,
        kind: &str,
        arguments: &Map<String, Json>,
    ) -> (String, String) {
        let parts = [namespace, self.is_source.then_some("source"), Some(kind), Some(&self.name)];
        let start = Vec::from_iter(parts.into_iter().flatten()).join("_");
        let mut sorted = Vec::from_iter(arguments);
        sorted.sort_by_key(|(name, _)| *name);
        let values = sorted.into_iter().flat_map(|(_, value)| match value {
            Json::Object(entries) => entries.values().collect(),
            Json::Array(items) => items.iter().collect(),
            other => vec![other],
        });
        let words = values.map(|value| as_word(&python_text(value)));
        let whole = format!("{start}_{}", Vec::from_iter(words).join("__"));
        (start, whole)
    }
}

/// Puts one `_` in the place of each run of other characters than ASCII's letters, its digits and `_`.
fn as_word(text: &str) -> String {
    let pieces = Vec::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let kept = pieces
        .iter()
        .enumerate()
        .filter(|(at, piece)| !piece.is_empty() || [0, pieces.len() - 1].contains(at));
    Vec::from_iter(kept.map(|(_, piece)| *piece)).join("_")
}

fn python_text(value: &Json) -> String {
    value.as_str().map_or_else(|| python_repr(value), str::to_owned)
}

/// The value with its keys sorted and a text for each scalar, which is what a test's id is a hash of.
fn as_texts(value: &Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(as_texts).collect(),
        Json::Object(entries) => {
            let sorted: std::collections::BTreeMap<_, _> = entries.iter().collect();
            sorted.into_iter().map(|(key, value)| (key, as_texts(value))).collect()
        }
        scalar => python_text(scalar).into(),
    }
}
