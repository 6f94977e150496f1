//! Reads `files`, which says which files a model loads and how to parse them.

use alluvia_abi::{SqlType, TimeUnit};
use serde_json::{Map, Value as Json};

use super::columns::time_format;
use super::keys::is_among;
use super::node::{Content, Node};
use super::settings::Settings;
use crate::Result;

/// These options say how to interpret a CSV file's lines and cells. The core applies them itself.
const CSV_MEANING: &str = "header names column_names skip null_padding nullstr null all_varchar";

/// These options say how values are written in a text file. The core applies them too.
const SPELLING: &str = "encoding decimal_separator thousands dateformat date_format \
                        timestampformat timestamp_format";

/// These options are passed to DuckDB's readers, which still return each record as it is written.
const CSV_DIALECT: &str = "delim sep separator delimiter quote escape comment compression \
    max_line_size maximum_line_size buffer_size filename hive_partitioning union_by_name sample_size";
const JSON_DIALECT: &str =
    "compression maximum_object_size filename hive_partitioning union_by_name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    Csv,
    Json,
    Parquet,
}

#[derive(Clone, Debug)]
pub(crate) struct FileReader {
    pub format: FileFormat,
    /// The options as the user gave them. Each name has been checked to be a plain word.
    pub options: Map<String, Json>,
    pub spelling: Spelling,
    /// Whether the model has a query of its own, which reads the rows as `.file`.
    pub has_query: bool,
    /// The format and the options before their templates were rendered, for the fingerprint.
    pub(super) written: String,
}

/// How numbers, times and NULLs are written in the files, where that differs from the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub decimal_separator: Option<char>,
    pub thousands: Option<char>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    /// The texts that stand for NULL.
    pub nulls: Vec<String>,
}

impl FileReader {
    /// Returns the option that has any of these space-separated names.
    pub(crate) fn option(&self, names: &str) -> Option<&Json> {
        names.split(' ').find_map(|name| self.options.get(name))
    }

    /// Returns the options that say how a text file is split into records.
    pub(crate) fn dialect(&self) -> Map<String, Json> {
        let known = if self.format == FileFormat::Csv { CSV_DIALECT } else { JSON_DIALECT };
        self.options.clone().into_iter().filter(|(name, _)| is_among(name, known)).collect()
    }

    /// Whether DuckDB decides names, types and errors itself: for Parquet, or if an option is unknown to the core.
    pub(crate) fn is_left_to_duckdb(&self) -> bool {
        let dialect = self.dialect();
        let is_known = |name: &String| {
            dialect.contains_key(name)
                || is_among(name, SPELLING)
                || (self.format == FileFormat::Csv && is_among(name, CSV_MEANING))
        };
        self.format == FileFormat::Parquet || !self.options.keys().all(is_known)
    }
}

/// Reads `files`, and leaves its glob in the settings as `partitions`.
pub(super) fn read(settings: &mut Settings<'_>, has_query: bool) -> Result<Option<FileReader>> {
    let Some(mut block) = settings.take_written("files") else { return Ok(None) };
    if settings.peek("partitions").is_some() {
        return Err(block.invalid("a model has `files` or `partitions`, not both"));
    }
    if !block.is_map() {
        block = map("files", &block, vec![Node { key: "glob".to_owned(), ..block.clone() }]);
    }
    let glob = block.remove("glob").filter(|glob| !glob.is_null());
    let glob = glob.ok_or_else(|| block.invalid("`files` needs a `glob`, such as data/*.csv"))?;
    if let Some(group) =
        glob.get("partition").filter(|node| node.name().ok().as_deref() != Some("file"))
    {
        return Err(group.invalid("under `files`, each file is a partition of its own"));
    }
    let pattern = settings.resolve(glob.get("path").unwrap_or(&glob))?.name().unwrap_or_default();
    let format = match block.remove("format").filter(|node| !node.is_null()) {
        Some(node) => settings.resolve(&node)?.choice(&FORMATS)?,
        None => format_of(&pattern)
            .ok_or_else(|| block.invalid("`files` needs a `format`: csv, json or parquet"))?,
    };
    let listing = [glob].into_iter().chain(block.remove("connector")).collect();
    settings.set("partitions", &map("partitions", &block, listing));

    let entries = block.entries()?.iter().filter(|entry| !entry.is_null());
    let mut written: Vec<_> =
        entries.map(|entry| format!("{}={}", entry.key.to_lowercase(), entry.to_json())).collect();
    written.sort();
    let written = format!("{} {}", format.name(), written.join(" ")).trim_end().to_owned();
    let mut reader = FileReader { has_query, written, ..FileReader::new(format) };
    for entry in settings.resolve(&block)?.entries()?.iter().filter(|entry| !entry.is_null()) {
        reader.add_option(entry)?;
    }
    let Spelling { decimal_separator, thousands, .. } = reader.spelling;
    if thousands == Some(decimal_separator.unwrap_or('.')) {
        return Err(block.invalid("`thousands` and `decimal_separator` must differ"));
    }
    Ok(Some(reader))
}

impl FileReader {
    pub(super) fn new(format: FileFormat) -> Self {
        let (options, spelling, written) = Default::default();
        Self { format, options, spelling, has_query: false, written }
    }

    pub(super) fn add_option(&mut self, entry: &Node) -> Result<()> {
        let name = entry.key.to_lowercase();
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word {
            return Err(entry.invalid(format!("`{name}` is not the name of a reader's option")));
        }
        if is_among(&name, "on_bad_rows max_bad_rows") {
            let why = format!("`{name}` belongs at the top of the model, not under `files`");
            return Err(entry.invalid(why));
        }
        let one_of = |marks: &str| {
            let mark = entry.text()?.parse().ok().filter(|mark: &char| marks.contains(*mark));
            mark.ok_or_else(|| entry.must_be(&format!("one of the characters {marks:?}")))
        };
        let (spelling, mut value) = (&mut self.spelling, entry.to_json());
        match name.as_str() {
            "decimal_separator" => spelling.decimal_separator = Some(one_of(".,")?),
            "thousands" => spelling.thousands = Some(one_of(".,' _")?),
            "dateformat" | "date_format" => {
                spelling.date_format = Some(time_format(entry, &SqlType::Date)?);
            }
            "timestampformat" | "timestamp_format" => {
                let ty = SqlType::Timestamp(TimeUnit::Micro);
                spelling.timestamp_format = Some(time_format(entry, &ty)?);
            }
            "header" | "null_padding" | "all_varchar" => value = entry.flag()?.into(),
            "skip" => value = entry.count()?.into(),
            "nullstr" | "null" => {
                spelling.nulls = entry.items().iter().map(Node::text).collect::<Result<_>>()?;
                value = spelling.nulls.clone().into();
            }
            "names" | "column_names" => {
                value = entry.items().iter().map(Node::text).collect::<Result<Vec<_>>>()?.into();
            }
            "delim" | "sep" | "separator" | "delimiter" | "quote" | "escape" | "comment"
            | "encoding" => value = entry.text()?.replace("\\t", "\t").into(),
            _ => {}
        }
        self.options.insert(name, value);
        Ok(())
    }
}

pub(super) const FORMATS: [(&str, FileFormat); 6] = [
    ("csv", FileFormat::Csv),
    ("json", FileFormat::Json),
    ("parquet", FileFormat::Parquet),
    ("tsv", FileFormat::Csv),
    ("jsonl", FileFormat::Json),
    ("ndjson", FileFormat::Json),
];

impl FileFormat {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Parquet => "parquet",
        }
    }
}

pub(super) fn format_of(pattern: &str) -> Option<FileFormat> {
    let pattern = pattern.to_lowercase();
    let (_, extension) =
        pattern.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.')?;
    FORMATS.iter().find(|(name, _)| *name == extension).map(|(_, format)| *format)
}

pub(super) fn map(key: &str, at: &Node, entries: Vec<Node>) -> Node {
    let (key, location) = (key.to_owned(), at.location.clone());
    Node { key, content: Content::Map(entries), location, block: false }
}
