//! Compares a project with an earlier run's artifacts, for the selectors `state:` and `result:`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{Dbt, config, entries, items, text, texts};
use crate::project::Moment;
use crate::template::dbt::{Kind, Resource};
use crate::{Error, Result};

pub(super) type Test<'a> = Box<dyn Fn(&Resource) -> bool + 'a>;

impl Dbt {
    pub(super) fn compared_with<'a>(
        &'a self,
        root: &'a Path,
        folder: &Path,
        method: &str,
        value: &str,
    ) -> Result<Test<'a>> {
        let path = root.join(folder).join(if method == "state" {
            "manifest.json"
        } else {
            "run_results.json"
        });
        let unreadable =
            |why: String| Error::usage(format!("cannot read {}: {why}", path.display()));
        let bytes = std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?;
        let earlier: Json =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))?;
        if method == "result" {
            let results = items(&earlier["results"]).iter().filter(|it| it["status"] == value);
            let ids: HashSet<_> = results.filter_map(|it| text(&it["unique_id"])).collect();
            return Ok(Box::new(move |it| ids.contains(&it.id)));
        }
        let macros = self.changed_macros(&earlier);
        let (is_inverse, aspects): (_, &[_]) = match value {
            "new" | "old" => (value == "old", &[]),
            "modified" | "unmodified" => {
                (value == "unmodified", &["body", "configs", "contract", "macros"])
            }
            "modified.body" => (false, &["body"]),
            "modified.configs" => (false, &["configs"]),
            "modified.contract" => (false, &["contract"]),
            "modified.macros" => (false, &["macros"]),
            _ => {
                return Err(Error::usage(format!("the selector `state:{value}` is not supported")));
            }
        };
        Ok(Box::new(move |it| {
            let old = &earlier[it.kind.section()][&it.id];
            let differs = |aspect: &&str| match *aspect {
                "body" => !has_same_body(it, old, root),
                "configs" => !has_same_config(it, old),
                "contract" => !has_same_contract(it, old),
                _ => config::all_hooks(it)
                    .chain([it.code.as_str()])
                    .any(|text| mentions(text, &macros)),
            };
            is_inverse != (old.is_null() || aspects.iter().any(differs))
        }))
    }

    /// The names of the macros that have changed, and of those that mention one. A spelling counts as the macro itself.
    fn changed_macros(&self, earlier: &Json) -> HashSet<&str> {
        let mut unchanged =
            Vec::from_iter(self.dialect.macros.definitions().iter().filter(|it| !it.is_built_in()));
        let mut changed = HashSet::new();
        loop {
            let found = Vec::from_iter(unchanged.extract_if(.., |it| {
                let old = earlier["macros"][it.id()]["macro_sql"].as_str();
                old.map(str::trim) != Some(&it.text) || mentions(&it.text, &changed)
            }));
            if found.is_empty() {
                return changed;
            }
            changed.extend(found.iter().flat_map(|it| {
                [it.name.as_str(), it.name.split_once("__").map_or(&it.name, |(_, plain)| plain)]
            }));
        }
    }
}

fn mentions(text: &str, names: &HashSet<&str>) -> bool {
    !names.is_empty()
        && text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| names.contains(word))
}

pub(super) fn checksum(seed: &Resource, root: &Path) -> String {
    let bytes = std::fs::read(root.join(&seed.location.path)).unwrap_or_default();
    Sha256::digest(bytes.trim_ascii()).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn has_same_body(new: &Resource, old: &Json, root: &Path) -> bool {
    match new.kind {
        Kind::Seed => old["checksum"]["checksum"] == checksum(new, root),
        Kind::Source => [&old["schema"], &old["identifier"]].map(text) == new.place.parts[1..],
        Kind::UnitTest => {
            let rows = |given: &Json, expect: &Json| {
                Vec::from_iter(items(given).iter().chain([expect]).map(|it| it["rows"].clone()))
            };
            rows(&old["given"], &old["expect"])
                == rows(new.property("given"), new.property("expect"))
        }
        // A generic test's arguments are part of its id.
        _ if !new.property("test_metadata").is_null() || new.kind.section() != "nodes" => true,
        _ => old["raw_code"]
            .as_str()
            .is_some_and(|code| code.replace("\r\n", "\n").trim() == new.code.trim()),
    }
}

/// What a model promises its readers: the version that a `ref` means, and the columns and constraints of a contract.
fn has_same_contract(new: &Resource, old: &Json) -> bool {
    let listed = |constraints: &Json| {
        let keys = |it: &Json| (text(&it["type"]), text(&it["expression"]), texts(&it["columns"]));
        Vec::from_iter(items(constraints).iter().map(keys))
    };
    let promised = |columns: &Json, constraints: &Json| {
        let column = |(name, it): (&String, &Json)| {
            (name.clone(), (text(&it["data_type"]), listed(&it["constraints"])))
        };
        (BTreeMap::from_iter(entries(columns).map(column)), listed(constraints))
    };

    text(new.property("latest_version")) == text(&old["latest_version"])
        && (!new.has_contract()
            || promised(new.property("columns"), new.property("constraints"))
                == promised(&old["columns"], &old["constraints"]))
}

/// Compares the settings that either side has written. Of a map, only the keys that are written here or there count.
fn has_same_config(new: &Resource, old: &Json) -> bool {
    let written =
        entries(new.property("unrendered_config")).chain(entries(&old["unrendered_config"]));
    written.filter(|(key, _)| !["tags", "group", "docs"].contains(&key.as_str())).all(
        |(key, value)| {
            let key = config::usual_key(key);
            let (ours, theirs) =
                (new.config.get(&key).unwrap_or(&Json::Null), &old["config"][&key]);
            match key.as_str() {
                "pre-hook" | "post-hook" => config::hooks(new, &key)
                    .eq(items(theirs).iter().filter_map(|it| it["sql"].as_str())),
                // dbt writes a date as its midnight.
                "begin" => {
                    let [ours, theirs] = [ours, theirs].map(|it| text(it)?.parse::<Moment>().ok());
                    ours == theirs
                }
                _ if value.is_object() => {
                    entries(value).all(|(name, _)| ours[name] == theirs[name])
                }
                _ => ours == theirs,
            }
        },
    )
}
