//! Reads how recently a source's table must have been loaded, and how old a model may get.

use std::time::Duration;

use alluvia_abi::Identifier;
use serde_json::Value as Json;

use super::keys;
use super::node::Node;
use super::settings::Settings;
use crate::duration::parse_duration;
use crate::template::Template;
use crate::{Location, Result};

pub(super) const KEYS: &str = "max_age column";

/// A model's `freshness`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AgeLimit {
    pub max_age: Duration,
    /// The column whose latest value tells the age. With none, the latest successful run does.
    pub column: Option<Identifier>,
}

impl AgeLimit {
    /// Reads `2h`, or `{max_age: 2h, column: updated_at}`.
    pub(super) fn read(settings: &mut Settings<'_>) -> Result<Option<Self>> {
        let Some(node) = settings.take("freshness")? else { return Ok(None) };
        let (mut age, mut column) = (&node, None);
        if node.is_map() {
            keys::check_all(&node, KEYS, settings.warnings)?;
            // Other tools have a `freshness` of their own, and projects that hold one must still run.
            let Some(max_age) = node.get("max_age") else {
                settings.warn(&node.location, "`freshness` is ignored, since it has no `max_age`");
                return Ok(None);
            };
            (age, column) = (max_age, node.read("column", Node::identifier)?);
        }
        let max_age = Some(age.duration()?).filter(|age| age.as_secs() > 0);
        Ok(Some(Self { max_age: max_age.ok_or_else(|| age.must_be("a second or more"))?, column }))
    }
}

/// Whether a dbt model's `freshness` is meant for Alluvia. dbt's own says when to build, and `meta` may hold anything.
pub(super) fn is_age_limit(value: &Json) -> bool {
    value.get("max_age").unwrap_or(value).as_str().and_then(parse_duration).is_some()
}

#[derive(Clone, Debug)]
pub(crate) struct Freshness {
    /// The source's name and the table's.
    pub name: String,
    pub id: Option<String>,
    /// A mistake in it fails only this check.
    pub rule: Result<FreshnessRule>,
}

#[derive(Clone, Debug)]
pub(crate) struct FreshnessRule {
    /// A query of the time of the latest load.
    pub sql: Template,
    pub warn_after: Option<Duration>,
    pub error_after: Option<Duration>,
}

/// A table's `freshness`, over that of its source and the project's. Null switches what came before off.
pub(super) fn merged(of_project: Option<&Json>, source: &Json, table: &Json) -> Json {
    let layers = [source, &source["config"], table, &table["config"]]
        .into_iter()
        .filter_map(|it| it.get("freshness"));
    of_project.into_iter().chain(layers).fold(Json::Null, |mut all, layer| {
        match layer.as_object() {
            Some(entries) => {
                all = if all.is_null() { serde_json::Map::new().into() } else { all };
                entries.iter().for_each(|(key, value)| all[key] = value.clone());
                all
            }
            None => Json::Null,
        }
    })
}

impl Freshness {
    /// Reads the `freshness` and the `loaded_at_field` of an `entry`, if it sets a limit. `table` is a template for its name.
    pub(super) fn read(
        name: &str,
        entry: &Json,
        table: &str,
        location: &Location,
        template: impl Fn(&str) -> Result<Template>,
    ) -> Option<Self> {
        let entry = Node::from_json(name, entry.clone(), location);
        let limits = ["warn_after", "error_after"].map(|key| {
            entry
                .get("freshness")?
                .get(key)
                .filter(|it| !it.is_map() || it.get("count").or(it.get("period")).is_some())
        });
        let rule = || {
            let sql = match (entry.get("loaded_at_query"), entry.get("loaded_at_field")) {
                (Some(query), _) => query.text()?,
                (_, Some(field)) => {
                    let filter = entry
                        .get("freshness")
                        .map_or(Ok(None), |it| it.read("filter", Node::text))?;
                    format!(
                        "select max({}) as loaded_at from {table}{}",
                        field.text()?,
                        filter.map(|it| format!(" where {it}")).unwrap_or_default()
                    )
                }
                _ => return Err(entry.invalid(
                    "`freshness` with no `loaded_at_field` or `loaded_at_query` is not supported",
                )),
            };
            let [warn_after, error_after] = limits.map(|limit| limit.map(length).transpose());
            Ok(FreshnessRule {
                sql: template(&sql)?,
                warn_after: warn_after?,
                error_after: error_after?,
            })
        };
        limits.iter().any(Option::is_some).then(|| Self {
            name: name.to_owned(),
            id: None,
            rule: rule(),
        })
    }
}

/// Reads `{count: 12, period: hour}`, or a duration such as `12h`.
fn length(node: &Node) -> Result<Duration> {
    if !node.is_map() {
        return node.duration();
    }
    let seconds =
        node.read("period", |it| it.choice(&[("minute", 60), ("hour", 3600), ("day", 86_400)]))?;
    let length = node
        .read("count", Node::count)?
        .zip(seconds)
        .map(|(count, seconds)| Duration::from_secs(seconds) * count);
    length.ok_or_else(|| node.must_be("a map of `count` and `period`"))
}
