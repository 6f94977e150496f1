//! Works out a resource's `config` from its layers: the trees of `dbt_project.yml`, its YAML description, and its own calls.

use serde_json::{Map, Value as Json, json};

use super::package::Package;
use super::{entries, flag, items, object, text, texts};
use crate::project::keys::is_among;
use crate::template::dbt::{Kind, Resource};

pub(super) type Config = Map<String, Json>;

pub(super) const HOOKS: [&str; 4] = ["pre-hook", "post-hook", "pre_hook", "post_hook"];

/// The settings whose maps are merged key by key. Any other is replaced.
const MERGED: &str = "meta column_types quoting docs contract snapshot_meta_column_names";

/// The columns that a snapshot adds.
const SNAPSHOT_COLUMNS: [&str; 5] =
    ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"];

/// Gives a resource its config. `own` are the layers from its description and its template, the weakest first.
pub(super) fn apply(resource: &mut Resource, packages: &[Package], own: &[Config]) {
    let package = packages.iter().find(|it| it.name == resource.package).unwrap_or(&packages[0]);
    let mut layers = in_tree(package, resource);
    layers.extend_from_slice(own);
    // The root project has the last word on a package's resources.
    if package.name != packages[0].name {
        layers.extend(in_tree(&packages[0], resource));
    }
    resource.config = defaults(resource.kind);
    let mut written = Map::new();
    for (key, value) in layers.iter().flatten() {
        let key = usual_key(key);
        merge(resource.config.entry(&key).or_insert(Json::Null), &key, value);
        written.insert(key, value.clone());
    }
    resource.properties.insert("unrendered_config".to_owned(), written.into());
}

/// A hook's key has two spellings, and a config has the one with a hyphen.
pub(super) fn usual_key(key: &str) -> String {
    if HOOKS.contains(&key) { key.replace('_', "-") } else { key.to_owned() }
}

pub(super) fn is_enabled(resource: &Resource) -> bool {
    resource.config.get("enabled").is_none_or(|it| flag(it) != Some(false) && *it != 0)
}

/// The layers that a project's file has for a resource, from its top down along the resource's path.
fn in_tree(package: &Package, resource: &Resource) -> Vec<Config> {
    let keys: &[_] = match resource.kind {
        Kind::Test => &["data_tests", "tests"],
        Kind::Model => &["models"],
        Kind::Seed => &["seeds"],
        Kind::Snapshot => &["snapshots"],
        Kind::Analysis => &["analyses"],
        Kind::SemanticModel => &["semantic-models"],
        Kind::SavedQuery => &["saved-queries"],
        Kind::Operation => &[],
        other => &[other.section()],
    };
    let (mut level, mut path) =
        (keys.iter().find_map(|key| package.settings.get(key)), resource.fqn.iter());
    let mut layers = Vec::new();
    while let Some(here) = level {
        // A map with no `+` before its key is a folder.
        let settings =
            entries(here).filter(|(key, value)| key.starts_with('+') || !value.is_object());
        layers.push(
            settings
                .map(|(key, value)| (key.trim_start_matches('+').trim().to_owned(), value.clone()))
                .collect(),
        );
        level = path.next().and_then(|name| here.get(name)).filter(|next| next.is_object());
    }
    layers
}

fn merge(old: &mut Json, key: &str, new: &Json) {
    let mut append = |more: Vec<Json>| *old = [items(old), &more].concat().into();
    match key {
        "tags" => append(items(new).to_vec()),
        "pre-hook" | "post-hook" => append(items(new).iter().map(hook).collect()),
        "grants" => {
            for (privilege, grantees) in entries(new) {
                let name = privilege.trim_start_matches('+');
                let earlier = if name == privilege { Vec::new() } else { texts(&old[name]) };
                old[name] = [earlier, texts(grantees)].concat().into();
            }
        }
        _ if is_among(key, MERGED) && (old.is_object() || old.is_null()) && !new.is_array() => {
            entries(new)
                .filter(|(_, value)| key == "meta" || !value.is_null())
                .for_each(|(name, value)| old[name] = value.clone());
        }
        _ => *old = new.clone(),
    }
}

/// A hook is its SQL, or a map with `sql`, which may be written as JSON.
fn hook(written: &Json) -> Json {
    let parsed = written
        .as_str()
        .and_then(|text| serde_json::from_str::<Config>(text).ok())
        .map(Json::Object);
    let written = parsed.as_ref().unwrap_or(written);
    json!({"sql": text(written.get("sql").unwrap_or(written)).unwrap_or_default(), "transaction": written["transaction"] != false})
}

pub(super) fn hooks<'a>(resource: &'a Resource, key: &str) -> impl Iterator<Item = &'a str> {
    resource.config.get(key).map_or(&[][..], items).iter().filter_map(|hook| hook["sql"].as_str())
}

pub(super) fn all_hooks(resource: &Resource) -> impl Iterator<Item = &str> {
    hooks(resource, "pre-hook").chain(hooks(resource, "post-hook"))
}

fn defaults(kind: Kind) -> Config {
    let mut config = object(&json!({"enabled": true, "tags": [], "meta": {}}));
    if kind.section() == "nodes" {
        config.extend(
            ["alias", "schema", "database", "group"].map(|key| (key.to_owned(), Json::Null)),
        );
    }
    if kind == Kind::Test {
        config.extend(object(&json!({
            "schema": "dbt_test__audit", "materialized": "test", "severity": "ERROR", "where": null, "limit": null,
            "fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0", "store_failures": null,
        })));
    } else if kind.section() == "nodes" {
        config.extend(object(&json!({
            "materialized": if kind.is_referable() && kind != Kind::Model { kind.name() } else { "view" },
            "incremental_strategy": null, "unique_key": null, "on_schema_change": "ignore", "full_refresh": null,
            "pre-hook": [], "post-hook": [], "quoting": {}, "column_types": {}, "persist_docs": {}, "grants": {},
            "docs": {"show": true}, "contract": {"enforced": false},
        })));
    }
    if kind == Kind::Snapshot {
        config.insert(
            "snapshot_meta_column_names".to_owned(),
            SNAPSHOT_COLUMNS.into_iter().map(|name| (name, name)).collect(),
        );
    }
    config
}
