//! Writes the hints that suggest a setting with which a bad value would load.

use alluvia_abi::{SqlType, TimeUnit, Value};

use super::rule::{Mismatch, Rule};
use super::{number, time};
use crate::plan::cursor::is_time;
use crate::project::Spelling;

/// The decimal separators and thousands separators that countries use together.
const SEPARATORS: [(char, Option<char>); 6] = [
    (',', None),
    ('.', Some(',')),
    (',', Some('.')),
    (',', Some(' ')),
    ('.', Some(' ')),
    ('.', Some('\'')),
];

/// What people and spreadsheets write for a value that is missing.
const MISSING: [&str; 9] = ["n/a", "na", "null", "none", "nil", "-", "?", "\\n", "#n/a"];

pub(crate) fn stands_for_null(text: &str) -> bool {
    MISSING.contains(&text.to_lowercase().as_str())
}

/// Suggests a setting that would load `value`. Options under `files` are suggested only if `in_file` is set.
pub(crate) fn advice(rule: &Rule, value: &Value, in_file: bool) -> String {
    let text = value.to_string();
    let in_file = in_file && matches!(value, Value::Text(_));
    if in_file && stands_for_null(&text) {
        let nulls = match &rule.spelling.nulls[..] {
            [] => format!("{text:?}"),
            others => format!("{:?}", [others, &[text]].concat()),
        };
        return format!("if it stands for no value, set `nullstr: {nulls}` under `files`");
    }
    let spelling = match () {
        () if number::is_number(&rule.ty) && in_file => separators(&text, &rule.spelling),
        () if is_time(&rule.ty) && time::datetime(text.trim(), None).is_none() => {
            formats(rule, text.trim())
        }
        () => None,
    };
    spelling.unwrap_or_else(|| match wider(rule, value) {
        SqlType::Text => format!("mend it, or keep it as it is with {}", entry(rule, "text")),
        SqlType::Boolean => {
            format!("such spellings are read once you set {}", entry(rule, "boolean"))
        }
        ty => format!(
            "give the column a type that holds it, as in {}",
            entry(rule, &format!("\"{ty}\""))
        ),
    })
}

/// Suggests the separators or the date format with which the text would parse, if there are any.
pub(crate) fn spelling_advice(rule: &Rule, text: &str) -> Option<String> {
    separators(text, &rule.spelling).or_else(|| formats(rule, text))
}

fn entry(rule: &Rule, ty: &str) -> String {
    let name = rule.name.as_str();
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let name = if is_word { name.to_owned() } else { serde_json::Value::from(name).to_string() };
    format!("`columns: {{{name}: {ty}}}`")
}

/// Finds a type of the same kind that holds the value, and falls back to text.
fn wider(rule: &Rule, value: &Value) -> SqlType {
    use SqlType::{Date, Decimal, Float64, Int64, Text, Timestamp, TimestampTz};
    let digits = number::plain(value.to_string().trim(), &rule.spelling).unwrap_or_default();
    let needed = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(38) as u8);
    let types = match rule.ty {
        _ if number::is_code(&value.to_string()) && !rule.declared => Vec::new(),
        Decimal { scale, .. } => vec![Decimal { precision: 38, scale: scale.max(needed) }, Float64],
        Date | Timestamp(_) | TimestampTz(_) => {
            vec![
                Timestamp(TimeUnit::Micro),
                TimestampTz(TimeUnit::Micro),
                Timestamp(TimeUnit::Nano),
            ]
        }
        SqlType::Boolean => vec![SqlType::Boolean],
        _ if digits.is_empty() => Vec::new(),
        SqlType::Float32 | Float64 => {
            vec![Float64, Decimal { precision: 38, scale: needed.max(9) }]
        }
        _ => vec![Int64, Float64, Decimal { precision: 38, scale: needed.max(9) }],
    };
    let holds = |ty: &SqlType| {
        // Treating the float as undeclared means that it must hold the value exactly.
        Rule { ty: ty.clone(), declared: *ty != Float64, ..rule.clone() }.apply(value).is_ok()
    };
    types.into_iter().find(holds).unwrap_or(Text)
}

/// Suggests separators with which the text is a number, unless it is already an unambiguous one.
fn separators(text: &str, own: &Spelling) -> Option<String> {
    let in_doubt = number::is_ambiguous(text) && own.decimal_separator.is_none();
    if number::plain(text, own).is_some() && !in_doubt {
        return None;
    }
    let mut readings: Vec<(String, String)> = Vec::new();
    for (point, thousands) in in_doubt.then_some(('.', None)).into_iter().chain(SEPARATORS) {
        // We never contradict a separator that the model sets, since its other files may need it.
        let keeps = |given: Option<char>, new| given.is_none() || given == new;
        if !keeps(own.decimal_separator, Some(point)) || !keeps(own.thousands, thousands) {
            continue;
        }
        let spelling =
            Spelling { decimal_separator: Some(point), thousands, ..Spelling::default() };
        let Some(digits) = number::plain(text, &spelling) else { continue };
        if !readings.iter().any(|(known, _)| *known == digits) {
            let thousands = thousands.map(|mark| format!(" and `thousands: \"{mark}\"`"));
            let options =
                format!("`decimal_separator: \"{point}\"`{}", thousands.unwrap_or_default());
            readings.push((digits, options));
        }
    }
    Some(choices(readings)? + " under `files`, but only if all the files spell numbers so")
}

/// Suggests the formats with which the text is a date or a timestamp.
fn formats(rule: &Rule, text: &str) -> Option<String> {
    let mut readings: Vec<(String, String)> = Vec::new();
    for (order, mark) in
        ["%d_%m_", "%m_%d_"].iter().flat_map(|order| ["/", ".", "-"].map(|mark| (order, mark)))
    {
        for year in ["%Y", "%y"] {
            for clock in ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"] {
                let format = format!("{}{year}{clock}", order.replace('_', mark));
                let Some(read) = time::formatted(text, &format) else { continue };
                let ty = if clock.is_empty() { "date" } else { "timestamp" };
                let day = read.to_string().replace("T00:00:00", "");
                readings.push((day, entry(rule, &format!("{{type: {ty}, format: \"{format}\"}}"))));
            }
        }
    }
    choices(readings)
}

fn choices(readings: Vec<(String, String)>) -> Option<String> {
    let each =
        readings.iter().map(|(meaning, setting)| format!("if it means {meaning}, set {setting}"));
    (!readings.is_empty()).then(|| each.collect::<Vec<_>>().join("; "))
}

/// Explains why a value is bad, for an error message and for the table of rejects.
pub(crate) fn cause(rule: &Rule, value: &Value, mismatch: Mismatch) -> String {
    let (shown, ty) = (excerpt(&value.to_string()), &rule.ty);
    let origin = if rule.declared { "" } else { ", the column's type in the table" };
    match mismatch {
        Mismatch::Unreadable => format!("{shown} cannot be read as {ty}{origin}"),
        Mismatch::WouldChange => format!("{shown} would be changed by {ty}{origin}"),
        Mismatch::Ambiguous => format!("the point in {shown} may mark decimals or thousands"),
    }
}

pub(crate) fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
