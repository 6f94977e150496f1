//! Parses dbt's selectors, from the command line and from `selectors.yml`.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value as Json;

use super::profile::read_yaml;
use super::{Loader, entries, flag, items, rendered, text};
use crate::template::MAX_NESTING;
use crate::{Error, Result};

const FILE: &str = "selectors.yml";

pub(super) enum Selector {
    All,
    Criterion(Criterion),
    Union(Vec<Self>),
    Intersection(Vec<Self>),
    Difference(Box<Self>, Box<Self>),
}

#[derive(Default)]
pub(super) struct Criterion {
    pub written: String,
    pub method: String,
    pub value: String,
    /// How many generations of parents and of children go with what it matches.
    pub parents: usize,
    pub children: usize,
    /// Whether all that its descendants need goes with it, as `@` asks.
    pub childrens_parents: bool,
    pub indirect_selection: Option<String>,
}

impl Loader<'_, '_> {
    pub(super) fn read_selectors(&mut self) -> Result<Vec<Json>> {
        let file = self
            .folder
            .root
            .join(FILE)
            .is_file()
            .then(|| read_yaml(self.folder, FILE))
            .transpose()?;
        let list = file.as_ref().and_then(|file| file.get("selectors"));
        Ok(list
            .map(|list| rendered(list, &self.dialect, None, &[]))
            .transpose()?
            .map(|it| items(&it).to_vec())
            .unwrap_or_default())
    }
}

impl Selector {
    /// A space means either, and a comma both.
    pub(super) fn of_words(texts: &[String]) -> Self {
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        Self::Union(
            words
                .map(|word| {
                    Self::Intersection(
                        word.split(',').map(|it| Self::Criterion(Criterion::parse(it))).collect(),
                    )
                })
                .collect(),
        )
    }

    pub(super) fn without(self, excluded: Self) -> Self {
        Self::Difference(self.into(), excluded.into())
    }

    /// The selector of this name in `selectors.yml`, which is `depth` deep in others.
    pub(super) fn named(name: &str, all: &[Json], depth: usize) -> Result<Self> {
        let names = || all.iter().filter_map(|it| it["name"].as_str());
        let missing =
            || Error::usage(format!("{FILE} has no selector `{name}`")).suggest(name, names());
        Self::defined(
            &all.iter().find(|it| it["name"] == name).ok_or_else(missing)?["definition"],
            all,
            depth,
        )
    }

    fn defined(definition: &Json, all: &[Json], depth: usize) -> Result<Self> {
        let wrong = |why: &str| Error::project(why).at(crate::Location::new(FILE, None));
        if depth > MAX_NESTING {
            return Err(wrong("a selector is defined by itself"));
        }
        let each = |list: Vec<&Json>| {
            list.into_iter().map(|it| Self::defined(it, all, depth + 1)).collect::<Result<Vec<_>>>()
        };
        let mut excluded = Vec::from_iter(items(&definition["exclude"]));
        let mut members = |key| {
            let is_exclusion = |it: &&Json| entries(it).map(|(key, _)| key).eq(["exclude"]);
            let (exclusions, members): (Vec<_>, Vec<_>) =
                items(&definition[key]).iter().partition(is_exclusion);
            excluded.extend(exclusions.into_iter().flat_map(|it| items(&it["exclude"])));
            each(members)
        };
        let chosen = match definition {
            Json::String(words) => Self::of_words(std::slice::from_ref(words)),
            _ if definition.get("union").is_some() => Self::Union(members("union")?),
            _ if definition.get("intersection").is_some() => {
                Self::Intersection(members("intersection")?)
            }
            _ => {
                let by_keys = text(&definition["method"]).zip(text(&definition["value"]));
                let found = by_keys.or_else(|| {
                    entries(definition)
                        .find_map(|(method, value)| Some((method.clone(), text(value)?)))
                });
                let (method, value) = found.ok_or_else(|| {
                    wrong("a definition needs `method` and `value`, `union` or `intersection`")
                })?;
                let generations = |key: &str| match flag(&definition[key]) {
                    Some(true) => text(&definition[format!("{key}_depth")])
                        .and_then(|it| it.parse().ok())
                        .unwrap_or(usize::MAX),
                    _ => 0,
                };
                match method.as_str() {
                    "selector" => Self::named(&value, all, depth + 1)?,
                    _ => Self::Criterion(Criterion {
                        written: format!("{method}:{value}"),
                        method,
                        value,
                        parents: generations("parents"),
                        children: generations("children"),
                        childrens_parents: flag(&definition["childrens_parents"]) == Some(true),
                        indirect_selection: text(&definition["indirect_selection"]),
                    }),
                }
            }
        };
        Ok(chosen.without(Self::Union(each(excluded)?)))
    }
}

impl Criterion {
    fn parse(written: &str) -> Self {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^(@)?(?:(\d*)\+)?(?:([\w.]+):)?(.*?)(?:\+(\d*))?$")
                .expect("the pattern is valid")
        });
        let found = FORM.captures(written);
        let part = |at| found.as_ref().and_then(|found| found.get(at)).map(|it| it.as_str());
        let generations = |at| part(at).map_or(0, |digits| digits.parse().unwrap_or(usize::MAX));
        let value = part(4).unwrap_or_default();
        let is_file = [".sql", ".py", ".csv"].iter().any(|end| value.to_lowercase().ends_with(end));
        let usual = if value.contains('/') {
            "path"
        } else if is_file {
            "file"
        } else {
            "fqn"
        };
        Self {
            written: written.to_owned(),
            method: part(3).unwrap_or(usual).to_owned(),
            value: value.to_owned(),
            parents: generations(2),
            children: generations(5),
            childrens_parents: part(1).is_some(),
            indirect_selection: None,
        }
    }
}
