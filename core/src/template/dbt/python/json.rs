//! Converts between templates' values and JSON.

use minijinja::Value;
use minijinja::value::ValueKind;
use serde_json::Value as Json;

use super::{dict, list};
use crate::template::MAX_NESTING;

pub(crate) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or(number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(entries) => dict(entries.iter().map(|(key, value)| (key, from_json(value)))),
    }
}

/// What JSON cannot hold, such as a relation, becomes its text.
pub(crate) fn to_json(value: &Value) -> Json {
    fn convert(value: &Value, depth: usize) -> Json {
        let (items, inner) =
            (|| value.try_iter().into_iter().flatten(), |it| convert(&it, depth + 1));
        match value.kind() {
            ValueKind::Undefined | ValueKind::None => Json::Null,
            _ if depth > 2 * MAX_NESTING => Json::Null,
            ValueKind::Bool => value.is_true().into(),
            ValueKind::Number if let Ok(number) = value.to_string().parse() => Json::Number(number),
            ValueKind::Seq | ValueKind::Iterable => items().map(inner).collect(),
            ValueKind::Map if value.len().is_some() => items()
                .map(|key| (key.to_string(), inner(value.get_item(&key).unwrap_or_default())))
                .collect(),
            _ => value.to_string().into(),
        }
    }
    convert(value, 0)
}

/// Prints JSON as Python does: with a space after each comma and colon, and in ASCII.
pub(crate) fn dumps(json: &Json, sort_keys: bool) -> String {
    let quoted = |text: &str| {
        let escaped = |unit: u16| match char::from_u32(unit.into()) {
            Some(c) if c.is_ascii() => c.to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        Json::from(text).to_string().encode_utf16().map(escaped).collect::<String>()
    };
    match json {
        Json::String(text) => quoted(text),
        Json::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| dumps(it, sort_keys))).join(", "))
        }
        Json::Object(entries) => {
            let mut entries = Vec::from_iter(entries);
            if sort_keys {
                entries.sort_by_key(|(key, _)| *key);
            }
            let entry = |(key, value): (&String, _)| {
                format!("{}: {}", quoted(key), dumps(value, sort_keys))
            };
            format!("{{{}}}", Vec::from_iter(entries.into_iter().map(entry)).join(", "))
        }
        _ => json.to_string(),
    }
}
