//! Writes calls of DuckDB's readers, in which a file's name and each option stay constants.

use serde_json::{Map, Value as Json};

use super::{FileFormat, FileReader};
use crate::template::exact_pattern;

/// `function('uri', name = value, …)`. The options' names must be plain words.
pub(crate) fn reader_call(function: &str, uri: &str, options: &Map<String, Json>) -> String {
    pattern_call(function, &exact_pattern(uri), options)
}

/// As [`reader_call`], with the address as it is.
pub(super) fn pattern_call(function: &str, pattern: &str, options: &Map<String, Json>) -> String {
    let options = options.iter().map(|(name, value)| match name.as_str() {
        "null" | "array" => format!(", \"{name}\" = {}", constant(value)),
        _ => format!(", {name} = {}", constant(value)),
    });
    format!("{function}({}{})", string(pattern), options.collect::<String>())
}

/// The call that reads a file with the model's options, and with none of DuckDB's guesses that
/// would drop a line or change a value. `path` is the part of `uri` that the glob spells.
pub(crate) fn file_call(reader: &FileReader, uri: &str, path: &str) -> String {
    let mut options = reader.options.clone();
    let mut unless_set = |name: &str, value: Json| {
        options.entry(name).or_insert(value);
    };
    // A folder above the project, such as `user=me`, says nothing of the rows.
    if uri.contains('=') && !path.contains('=') {
        unless_set("hive_partitioning", false.into());
    }
    match reader.format {
        FileFormat::Csv if reader.option("columns auto_type_candidates").is_some() => {}
        FileFormat::Csv => {
            unless_set("header", true.into());
            unless_set("comment", "".into());
            unless_set("all_varchar", true.into());
        }
        FileFormat::Json | FileFormat::Parquet => unless_set("hive_types_autocast", false.into()),
    }
    reader_call(&format!("read_{}", reader.format.name()), uri, &options)
}

fn constant(value: &Json) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Json::Null | Json::Bool(_) | Json::Number(_) => value.to_string(),
        Json::String(text) => string(text),
        Json::Array(items) => format!("[{}]", joined(items.iter().map(constant).collect())),
        Json::Object(fields) => {
            let field =
                |(name, value): (&String, _)| format!("{}: {}", string(name), constant(value));
            format!("{{{}}}", joined(fields.iter().map(field).collect()))
        }
    }
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''").replace('\0', "' || chr(0) || '"))
}
