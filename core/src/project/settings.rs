//! Collects a model's settings under one internal name each, whichever file and spelling they came from.

use std::collections::BTreeMap;

use super::keys::{self, is_among};
use super::node::Node;
use crate::template::{Language, Renderer, Template};
use crate::{Location, Result, Warning};

pub(super) const TOP: &str = "type name sql connector materialize materialized incremental change_mode state \
    timeout tests pre_exec post_exec refs partitions splits partitions_watermark \
    partitions_concurrency output retry refresh cursor snapshot tags enabled description \
    display_name version defined_as_source verify_ignore files columns on_bad_rows max_bad_rows mirror \
    follow batches session freshness export";

pub(super) const OUTPUT: &str = "connector table schema materialize incremental_strategy unique_key \
    partition_by on_schema_change layout pre_exec post_exec latest_by delete_when \
    merge_update_columns merge_exclude_columns incremental_predicates hard_deletes max_deletes session";

pub(super) const SNAPSHOT: &str =
    "unique_key strategy updated_at updated_at_col check_cols hard_deletes max_deletes";

pub(super) const HEADER: &str = "materialized incremental_strategy unique_key on_schema_change \
    change_mode partition_by connector output_connector alias schema target_schema tags enabled \
    pre_hook post_hook latest_by delete_when merge_update_columns merge_exclude_columns \
    incremental_predicates cursor lookback strategy snapshot_strategy updated_at updated_at_col \
    snapshot_updated_at check_cols hard_deletes max_deletes invalidate_hard_deletes layout state timeout retry \
    refresh tests description meta docs verify_ignore columns on_bad_rows max_bad_rows follow batches event_time \
    batch_size begin session output_session freshness export";

/// Keys that are accepted and have no meaning for a run.
const IGNORED: &str = "type description display_name version defined_as_source meta docs";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Yaml,
    Header,
}

pub(super) struct Settings<'a> {
    pub format: Format,
    pub name: String,
    pub location: Location,
    pub renderer: &'a Renderer,
    pub warnings: &'a mut Vec<Warning>,
    /// The settings that have not been read yet.
    entries: BTreeMap<String, Node>,
    /// The project file, whose settings are defaults for every model.
    defaults_file: &'a Location,
}

impl<'a> Settings<'a> {
    pub(super) fn new(
        name: String,
        location: Location,
        renderer: &'a Renderer,
        defaults_file: &'a Location,
        warnings: &'a mut Vec<Warning>,
    ) -> Self {
        let entries = BTreeMap::new();
        Self { format: Format::Yaml, name, location, renderer, warnings, entries, defaults_file }
    }

    /// Adds the settings of a YAML model and its overrides for the current target. They override earlier settings.
    pub(super) fn add_yaml(&mut self, mut model: Node) -> Result<()> {
        super::mirror::check_strays(&model)?;
        let overrides = model.take_overrides(&self.renderer.target)?;
        for entry in
            model.entries()?.iter().chain(overrides.iter().flat_map(|o| o.entries().unwrap_or(&[])))
        {
            match entry.key.as_str() {
                "output" if entry.is_map() => self.add_block(entry, OUTPUT)?,
                "output" => self.set("output_connector", entry),
                "cursor" if entry.is_map() => self.add_block(entry, "column lookback")?,
                "snapshot" => {
                    self.set("snapshot", entry);
                    self.add_block(entry, SNAPSHOT)?;
                }
                key @ ("hard_deletes" | "max_deletes") => {
                    self.warn(
                        &entry.location,
                        format!("`{key}` is ignored here; it belongs under `output`"),
                    );
                }
                key if !is_among(key, TOP) && is_among(key, OUTPUT) => {
                    return Err(entry.invalid(format!("`{key}` belongs under `output`")));
                }
                "stage" => {
                    self.warn(&entry.location, "`stage` is ignored: rows need no staging area")
                }
                "lookback" => return Err(entry.invalid("`lookback` belongs under `cursor`")),
                _ if keys::check(entry, &format!("{TOP} dev prod targets"), self.warnings)? => {
                    self.set(if entry.key == "splits" { "partitions" } else { &entry.key }, entry);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_block(&mut self, block: &Node, known: &str) -> Result<()> {
        for entry in block.entries()? {
            let key = entry.key.as_str();
            if !is_among(key, known) && is_among(key, TOP) && !is_among(key, IGNORED) {
                // Rill has its own `columns` under `output`, so finding it there is only a warning.
                if is_among(key, keys::ADDED_LATER) {
                    let why = format!(
                        "`{key}` is ignored under `{}`; it belongs at the top of the model",
                        block.key
                    );
                    self.warn(&entry.location, why);
                    continue;
                }
                let why =
                    format!("`{key}` belongs at the top of the model, not under `{}`", block.key);
                return Err(entry.invalid(why));
            }
            if keys::check(entry, known, self.warnings)? {
                let name = match key {
                    "connector" => "output_connector",
                    "session" => "output_session",
                    "pre_exec" => "pre_hook",
                    "post_exec" => "post_hook",
                    "column" => "cursor",
                    "updated_at_col" => "updated_at",
                    _ => key,
                };
                self.set(name, entry);
            }
        }
        Ok(())
    }

    /// Adds one setting from a SQL header. It overrides an earlier one of the same name.
    pub(super) fn add_header(&mut self, entry: &Node) -> Result<()> {
        if keys::check(entry, HEADER, self.warnings)? {
            let name = match entry.key.as_str() {
                "alias" => "table",
                "target_schema" => "schema",
                "snapshot_strategy" => "strategy",
                "updated_at_col" | "snapshot_updated_at" => "updated_at",
                key => key,
            };
            self.set(name, entry);
        }
        Ok(())
    }

    /// Sets or merges a setting. Null removes it, so that a target can unset one.
    pub(super) fn set(&mut self, name: &str, value: &Node) {
        if value.is_null() || is_among(name, IGNORED) {
            self.entries.remove(name);
        } else if let Some(earlier) = self.entries.get_mut(name) {
            earlier.merge(value.clone());
            earlier.location = value.location.clone();
        } else {
            self.entries.insert(name.to_owned(), value.clone());
        }
    }

    pub(super) fn peek(&self, name: &str) -> Option<&Node> {
        self.entries.get(name)
    }

    pub(super) fn take_written(&mut self, name: &str) -> Option<Node> {
        self.entries.remove(name)
    }

    /// Takes a setting and renders its templates.
    pub(super) fn take(&mut self, name: &str) -> Result<Option<Node>> {
        self.take_written(name).map(|node| self.resolve(&node)).transpose()
    }

    pub(super) fn read<T>(
        &mut self,
        name: &str,
        read: fn(&Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.take(name)?.as_ref().map(read).transpose()
    }

    pub(super) fn resolve(&self, node: &Node) -> Result<Node> {
        node.map_texts(&|node, _| self.renderer.setting(&self.template(node)?, Some(&self.name)))
    }

    /// Reads the value under `key` in a block, after rendering its templates.
    pub(super) fn within<T>(
        &self,
        block: &Node,
        key: &str,
        read: fn(&Node) -> Result<T>,
    ) -> Result<Option<T>> {
        block.get(key).map(|node| read(&self.resolve(node)?)).transpose()
    }

    pub(super) fn template(&self, node: &Node) -> Result<Template> {
        node.template(if self.format == Format::Yaml { Language::Go } else { Language::Jinja })
    }

    /// Whether the setting is from the model's own file. A project default that does not fit a model is not an error.
    pub(super) fn is_own(&self, node: &Node) -> bool {
        node.location.path != self.defaults_file.path
    }

    pub(super) fn warn(&mut self, location: &Location, message: impl Into<String>) {
        self.warnings.push(Warning::new(message, Some(location.clone())));
    }

    /// Warns of each setting that nothing has read.
    pub(super) fn finish(mut self, kind_of_model: &str) {
        for node in std::mem::take(&mut self.entries).into_values() {
            if self.is_own(&node) {
                self.warn(
                    &node.location,
                    format!("`{}` has no effect on {kind_of_model}", node.key),
                );
            }
        }
    }
}
