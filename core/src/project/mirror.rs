//! Reads a `mirror`, which stands for many tables of a source. Until they are listed, it is one model.

use std::sync::Arc;
use std::time::Duration;

use alluvia_abi::{Identifier, TableName};

use super::deletes::{self, MaxDeletes, Removal};
use super::mirrored::{Mirrored, Part};
use super::model::{Key, Materialization, Model};
use super::node::Node;
use super::settings::Settings;
use super::table_pattern::TablePattern;
use super::{blocks, export, keys, refresh, session};
use crate::template::Template;
use crate::{Location, Result};

pub(super) const KEYS: &str = "connector tables exclude sync options slot publication max_log_size";
pub(super) const TABLE_KEYS: &str =
    "table unique_key cursor include_columns exclude_columns text_columns hard_deletes max_deletes";

#[derive(Clone, Debug)]
pub(crate) struct Mirror {
    pub name: String,
    pub tables: Vec<TablePattern>,
    pub exclude: Vec<TablePattern>,
    pub follows_log: bool,
    pub options: Vec<(TablePattern, TableOptions)>,
    /// The options of every table, from `output`.
    pub defaults: TableOptions,
    pub slot: Option<String>,
    pub publication: Option<String>,
    pub max_log_bytes: u64,
    /// Whether `alluvia copy` defined it, so that hints must not speak of a project.
    pub is_copy: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub table: Option<Identifier>,
    pub unique_key: Option<Key>,
    pub cursor: Option<Identifier>,
    pub include_columns: Option<Vec<Identifier>>,
    pub exclude_columns: Vec<Identifier>,
    pub text_columns: Vec<Identifier>,
    /// The columns that were named for this very table, and not by a wildcard, so that it must have them.
    pub required_columns: Vec<Identifier>,
    /// The inner `None` is `ignore`.
    pub hard_deletes: Option<Option<Removal>>,
    pub max_deletes: Option<MaxDeletes>,
}

impl Mirror {
    pub(crate) fn new(name: &str) -> Self {
        let (exclude, options, defaults, slot, publication) = Default::default();
        let (name, tables, max_log_bytes) =
            (name.to_owned(), vec![TablePattern::everything()], 1 << 30);
        Self {
            name,
            tables,
            exclude,
            follows_log: false,
            options,
            defaults,
            slot,
            publication,
            max_log_bytes,
            is_copy: false,
        }
    }

    /// The options of a table. Where several patterns match it, the later ones win.
    pub(crate) fn options_of(&self, table: &TableName, usual: &Identifier) -> TableOptions {
        let matching = self.options.iter().filter(|(pattern, _)| pattern.matches(table, usual));
        matching.fold(self.defaults.clone(), |earlier, (pattern, later)| {
            let required =
                later.named_columns().filter(|_| !pattern.has_wildcard()).cloned().collect();
            let later = later.clone();
            TableOptions {
                table: later.table.or(earlier.table),
                unique_key: later.unique_key.or(earlier.unique_key),
                cursor: later.cursor.or(earlier.cursor),
                include_columns: later.include_columns.or(earlier.include_columns),
                exclude_columns: [earlier.exclude_columns, later.exclude_columns].concat(),
                text_columns: [earlier.text_columns, later.text_columns].concat(),
                required_columns: [earlier.required_columns, required].concat(),
                hard_deletes: later.hard_deletes.or(earlier.hard_deletes),
                max_deletes: later.max_deletes.or(earlier.max_deletes),
            }
        })
    }

    /// The model that stands for the whole mirror. It has no table, and its target holds the mirror's own head.
    pub(crate) fn into_model(self, input: &str, output: &str, location: Location) -> Model {
        let sql =
            Template::plain("-- The mirror's tables are listed when it first runs.", location);
        let mut model = Model::bare(&self.name, input, sql);
        (model.output, model.table) = (output.to_owned(), format!("{}.*", self.name).into());
        model.materialization = Materialization::Table;
        // What a mirror waits for is mostly a change of a table's definition, which is soon over.
        model.retry.delay = Duration::from_secs(1);
        model.mirror = Some(Mirrored {
            of: Arc::new(self),
            part: Part::Whole { problem: None, tables: Vec::new() },
        });
        model
    }
}

pub(super) fn model(
    mut settings: Settings<'_>,
    block: &Node,
    default_connector: &str,
) -> Result<Model> {
    let block = settings.resolve(block)?;
    // A key that was ignored could copy a table or a column that must not be copied.
    keys::check_strictly(&block, KEYS)?;
    let mut mirror = Mirror::new(&settings.name);
    mirror.tables = block.read("tables", patterns)?.unwrap_or(mirror.tables);
    mirror.exclude = block.read("exclude", patterns)?.unwrap_or_default();
    mirror.follows_log =
        block.read("sync", |it| it.choice(&[("scan", false), ("log", true)]))? == Some(true);
    (mirror.slot, mirror.publication) =
        (block.read("slot", Node::name)?, block.read("publication", Node::name)?);
    mirror.max_log_bytes = block.read("max_log_size", size)?.unwrap_or(mirror.max_log_bytes);
    for entry in block.entries_of("options")? {
        let pattern = TablePattern::parse(&entry.key);
        let invalid = || entry.invalid(format!("`{}` must be {}", entry.key, TablePattern::FORM));
        mirror.options.push((pattern.ok_or_else(invalid)?, table_options(entry)?));
    }
    if let Some(empty) = block.get("tables").filter(|_| mirror.tables.is_empty()) {
        return Err(empty.must_be("one or more tables, such as public.*"));
    }
    deletes::skip_default(&mut settings, &deletes::OF_SNAPSHOTS);
    mirror.defaults.hard_deletes = settings.read("hard_deletes", deletes::removal)?;
    mirror.defaults.max_deletes = settings.read("max_deletes", MaxDeletes::read)?;

    let input = block.read("connector", Node::name)?.or(settings.read("connector", Node::name)?);
    let unnamed = || block.invalid("a mirror needs the `connector` whose tables it copies");
    let output = settings.read("output_connector", Node::name)?;
    let output = output.as_deref().unwrap_or(default_connector);
    let mut model =
        mirror.into_model(&input.ok_or_else(unnamed)?, output, settings.location.clone());
    model.schema =
        settings.read("schema", Node::identifier)?.or(Some(settings.name.as_str().into()));
    if settings.peek("retry").is_some() {
        model.retry = blocks::retry(&mut settings)?;
    }
    model.refresh = refresh::read(&mut settings)?;
    model.freshness = super::AgeLimit::read(&mut settings)?;
    model.timeout = settings.read("timeout", Node::duration)?.filter(|limit| !limit.is_zero());
    model.tags = settings.read("tags", super::build::names)?.unwrap_or_default();
    model.refs = settings.read("refs", super::build::names)?.unwrap_or_default();
    model.sessions = session::read(&mut settings, &model)?;
    model.export = export::read(&mut settings)?;
    if model.export.as_ref().is_some_and(|export| export.partition_by.is_some()) {
        return Err(block
            .invalid("a mirror's `export` takes no `partition_by`, since its tables differ")
            .with_hint("export such a table from a model that reads it"));
    }
    settings.finish("a mirror");
    Ok(model)
}

/// Refuses a key of a mirror that stands outside its block, where ignoring it could copy what must not be copied.
pub(super) fn check_strays(file: &Node) -> Result<()> {
    let is_mirror = file.get("mirror").is_some() && file.get("sql").is_none();
    let output = file.get("output").and_then(|output| output.entries().ok()).unwrap_or_default();
    let is_stray = |entry: &&Node| {
        let is_own = keys::is_among(&entry.key, KEYS) || keys::is_among(&entry.key, TABLE_KEYS);
        is_mirror && is_own && !keys::is_among(&entry.key, "connector hard_deletes max_deletes")
    };
    file.entries()?.iter().chain(output).find(is_stray).map_or(Ok(()), |entry| {
        let place = if keys::is_among(&entry.key, KEYS) {
            "`mirror`"
        } else {
            "a table in `mirror.options`"
        };
        Err(entry.invalid(format!("`{}` belongs under {place}", entry.key)))
    })
}

fn patterns(node: &Node) -> Result<Vec<TablePattern>> {
    let pattern = |item: &Node| {
        TablePattern::parse(&item.name()?).ok_or_else(|| item.must_be(TablePattern::FORM))
    };
    node.names()?.iter().map(pattern).collect()
}

fn table_options(node: &Node) -> Result<TableOptions> {
    keys::check_strictly(node, TABLE_KEYS)?;
    Ok(TableOptions {
        table: node.read("table", Node::identifier)?,
        unique_key: node.read("unique_key", Node::unique_key)?,
        cursor: node.read("cursor", Node::identifier)?,
        include_columns: node.read("include_columns", Node::identifiers)?,
        exclude_columns: node.read("exclude_columns", Node::identifiers)?.unwrap_or_default(),
        text_columns: node.read("text_columns", Node::identifiers)?.unwrap_or_default(),
        required_columns: Vec::new(),
        hard_deletes: node.read("hard_deletes", deletes::removal)?,
        max_deletes: node.read("max_deletes", MaxDeletes::read)?,
    })
}

/// Reads a size as Postgres writes one, with units of 1,024.
fn size(node: &Node) -> Result<u64> {
    let text = node.text()?.trim().to_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["b", "kb", "mb", "gb", "tb"].iter().position(|known| *known == unit.trim());
    let bytes = number
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| node.must_be("a size, such as 500MB or 20GB"))
}

/// Whether two names differ at most in letter case.
pub(crate) fn is_same_table(a: &TableName, b: &TableName) -> bool {
    a.name.matches(&b.name)
        && a.schema.as_ref().zip(b.schema.as_ref()).is_some_and(|(a, b)| a.matches(b))
}
