//! Reads `follow`, by which a model says how its rows relate to those of its inputs.

use alluvia_abi::Identifier;

use super::build::{Kind, check_alone};
use super::keys::check_all;
use super::model::{Incremental, Key, Model, OnSchemaChange, Strategy};
use super::node::Node;
use super::settings::Settings;
use crate::template::Template;
use crate::{Location, Result};

pub(super) const KEYS: &str = "key inputs static";

#[derive(Clone, Debug)]
pub(crate) struct Follow {
    /// With none, the model is rebuilt whenever an input changes.
    pub key: Option<Key>,
    pub inputs: Vec<FollowedInput>,
    /// The tables that the user says never change.
    pub fixed: Vec<String>,
    /// Whether it comes from the project's defaults, and not from the model's own file.
    pub is_default: bool,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct FollowedInput {
    pub name: String,
    /// One for each column of the key.
    pub expressions: Vec<Template>,
    pub location: Location,
}

impl Follow {
    pub(crate) fn key_columns(&self) -> &[Identifier] {
        self.key.as_ref().map_or(&[], Key::columns)
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Template> {
        self.inputs.iter().flat_map(|input| &input.expressions)
    }

    /// A follower replaces all the rows of a key, as `delete+insert` does.
    pub(super) fn incremental(&self) -> Incremental {
        let strategy = self
            .key
            .clone()
            .map_or(Strategy::Append, |key| Strategy::DeleteInsert { key, predicates: Vec::new() });
        Incremental {
            strategy,
            on_schema_change: OnSchemaChange::Rebuild,
            state: None,
            cursor: None,
            deletes: None,
        }
    }

    /// Its part of the model's fingerprint.
    pub(crate) fn normal_form(&self) -> String {
        let input = |input: &FollowedInput| {
            let expressions: Vec<_> = input.expressions.iter().map(Template::normal_form).collect();
            format!("{}: {}", input.name, expressions.join(", "))
        };
        let mut inputs: Vec<_> = self.inputs.iter().map(input).collect();
        inputs.sort();
        let key: Vec<_> =
            self.key_columns().iter().map(|name| name.as_str().to_lowercase()).collect();
        format!("by ({}) {}", key.join(", "), inputs.join("; "))
    }
}

pub(super) fn read(
    settings: &mut Settings<'_>,
    model: &Model,
    kind: Kind,
) -> Result<Option<Follow>> {
    let Some(block) = settings.take_written("follow") else { return Ok(None) };
    // A project's default is for the models that would otherwise be rebuilt by every run.
    let is_plain =
        kind == Kind::Table && model.partitions.is_none() && settings.peek("batches").is_none();
    let is_on = block.is_map()
        || settings
            .resolve(&block)?
            .flag()
            .map_err(|_| block.must_be("true, or a map with `key` and `inputs`"))?;
    if !is_on || !(is_plain || settings.is_own(&block)) {
        return Ok(None);
    }
    check_alone(settings, model, kind, &block)?;
    if block.is_map() {
        check_all(&block, KEYS, settings.warnings)?;
    }
    let key = settings.within(&block, "key", Node::unique_key)?;
    let entries = block.get("inputs").map_or(Ok(&[][..]), |inputs| {
        inputs.entries().map_err(|error| {
            error.with_hint("give each input its expression, as in `inputs: {orders: customer_id}`")
        })
    })?;
    let width = key.as_ref().map_or(0, |key| key.columns().len());
    if (width == 0) != entries.is_empty() {
        let hint = "write `follow: {key: customer_id, inputs: {orders: customer_id}}`, or `follow: true` to rebuild on any change";
        return Err(block
            .invalid("`follow` needs both `key` and `inputs`, or neither")
            .with_hint(hint));
    }
    let is_declared =
        |name: &&Identifier| model.columns.iter().any(|column| column.name.matches(name));
    if let Some(name) = key.iter().flat_map(Key::columns).find(is_declared) {
        let why = format!(
            "the key \"{name}\" is converted under `columns`, so it would not equal the inputs' values"
        );
        return Err(block.invalid(why).with_hint("cast it in the query instead"));
    }
    let input = |entry: &Node| {
        if entry.items().len() != width {
            let what = if width == 1 {
                "one SQL expression".to_owned()
            } else {
                format!("a list of {width} SQL expressions, one for each column of the key")
            };
            return Err(entry.must_be(&what));
        }
        let expressions =
            entry.items().iter().map(|item| item.name().and_then(|_| settings.template(item)));
        Ok(FollowedInput {
            name: entry.key.clone(),
            expressions: expressions.collect::<Result<_>>()?,
            location: entry.location.clone(),
        })
    };
    Ok(Some(Follow {
        key,
        inputs: entries.iter().map(input).collect::<Result<_>>()?,
        fixed: settings.within(&block, "static", super::build::names)?.unwrap_or_default(),
        is_default: !settings.is_own(&block),
        location: block.location,
    }))
}
