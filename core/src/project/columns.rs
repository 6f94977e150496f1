//! Reads `columns`, which declares the types that a model's table must have, and `on_bad_rows`.

use alluvia_abi::{Identifier, SqlType, TimeUnit};
use jiff::fmt::strtime;

use super::keys::check_all;
use super::model::Model;
use super::nearest;
use super::node::Node;
use super::settings::Settings;
use crate::Result;

const TYPES: &str = "text, boolean, tinyint, smallint, integer, bigint, real, double, decimal(P,S), \
                     numeric, date, time, timestamp, timestamptz, uuid, json, bytes";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeclaredColumn {
    pub name: Identifier,
    pub ty: SqlType,
    /// The `strftime` format in which a date or a time is written.
    pub format: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnBadRows {
    Fail,
    /// Bad rows are set aside. The model must be partitioned, and a partition with more than `most` of them fails.
    Quarantine {
        most: Option<u32>,
    },
}

pub(super) fn declared(settings: &mut Settings<'_>) -> Result<Vec<DeclaredColumn>> {
    let Some(block) = settings.take_written("columns") else { return Ok(Vec::new()) };
    // Other tools have a list under this key, which only describes the columns.
    if !block.is_map() {
        let why = "`columns` is ignored unless it gives each name a type, as in {zip: text}";
        settings.warn(&block.location, why);
        return Ok(Vec::new());
    }
    let mut columns: Vec<DeclaredColumn> = Vec::new();
    for entry in settings.resolve(&block)?.entries()?.iter().filter(|entry| !entry.is_null()) {
        let name = Identifier::from(entry.key.trim());
        if name.as_str().is_empty() || name.as_str().contains('\0') {
            return Err(entry.invalid("a column needs a name"));
        }
        if columns.iter().any(|column| column.name.matches(&name)) {
            return Err(entry.invalid(format!("`columns` lists \"{name}\" twice")));
        }
        if entry.is_map() {
            check_all(entry, "type format description", settings.warnings)?;
        }
        let Some(written) = entry.get("type").or((!entry.is_map()).then_some(entry)) else {
            if entry.get("format").is_some() {
                return Err(entry.invalid(format!("the column \"{name}\" needs a `type`")));
            }
            settings.warn(&entry.location, format!("the column \"{name}\" is given no `type`"));
            continue;
        };
        let ty = column_type(&name, written)?;
        let format = entry.get("format").map(|node| time_format(node, &ty)).transpose()?;
        columns.push(DeclaredColumn { name, ty, format });
    }
    Ok(columns)
}

fn column_type(column: &Identifier, node: &Node) -> Result<SqlType> {
    let written = node.name()?;
    parse_type(&written).ok_or_else(|| {
        let hint = if written.contains('(') && !written.contains(')') {
            "within braces, a type with a comma needs quotes, as in \"decimal(12,2)\"".to_owned()
        } else if let Some(near) =
            nearest(&written, TYPES.split(", ").filter(|name| !name.contains('(')))
        {
            format!("did you mean `{near}`?")
        } else {
            format!("the types are {TYPES}; a decimal has at most 38 digits, and text no length")
        };
        node.invalid(format!("the column \"{column}\" cannot have the type `{written}`"))
            .with_hint(hint)
    })
}

fn parse_type(written: &str) -> Option<SqlType> {
    use TimeUnit::{Micro, Nano};
    let written = written.to_lowercase();
    let (name, sizes) = match written.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').collect()),
        None => (written.as_str(), Vec::new()),
    };
    let sizes: Vec<u8> =
        sizes.iter().map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(match (name.as_str(), &sizes[..]) {
        ("text" | "varchar" | "string", []) => SqlType::Text,
        ("boolean" | "bool", []) => SqlType::Boolean,
        ("tinyint", []) => SqlType::Int8,
        ("smallint", []) => SqlType::Int16,
        ("integer" | "int", []) => SqlType::Int32,
        ("bigint" | "int64", []) => SqlType::Int64,
        ("real", []) => SqlType::Float32,
        ("double" | "double precision" | "float" | "float64", []) => SqlType::Float64,
        ("numeric", []) => SqlType::Numeric,
        ("decimal" | "numeric", &[precision @ 1..=38]) => SqlType::Decimal { precision, scale: 0 },
        ("decimal" | "numeric", &[precision @ 1..=38, scale]) if scale <= precision => {
            SqlType::Decimal { precision, scale }
        }
        ("date", []) => SqlType::Date,
        ("time", [] | [6]) => SqlType::Time(Micro),
        ("time", [9]) => SqlType::Time(Nano),
        ("timestamp" | "datetime" | "timestamp without time zone", [] | [6]) => {
            SqlType::Timestamp(Micro)
        }
        ("timestamp", [9]) => SqlType::Timestamp(Nano),
        ("timestamptz" | "timestamp with time zone", [] | [6]) => SqlType::TimestampTz(Micro),
        ("timestamptz", [9]) => SqlType::TimestampTz(Nano),
        ("uuid", []) => SqlType::Uuid,
        ("json" | "jsonb", []) => SqlType::Json,
        ("bytes" | "blob" | "bytea", []) => SqlType::Bytes,
        _ => return None,
    })
}

/// Reads a `format`, and checks with a sample value that it has all the fields that the type needs.
pub(super) fn time_format(node: &Node, ty: &SqlType) -> Result<String> {
    let format = node.text()?;
    let sample = jiff::Timestamp::constant(1_000_000_000, 123_456_000)
        .to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let read = strtime::format(&format, &sample).and_then(|text| strtime::parse(&format, text));
    let (whole, example) = match ty {
        SqlType::Time(_) => (read.and_then(|read| read.to_time().map(drop)), "%H.%M"),
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            let has_day = |read: strtime::BrokenDownTime| match read.timestamp() {
                Some(_) => Ok(()),
                None => read.to_date().map(drop),
            };
            (read.and_then(has_day), "%d.%m.%Y")
        }
        _ => return Err(node.invalid(format!("`format` is for dates and times, not for {ty}"))),
    };
    whole.map(|()| format.clone()).map_err(|why| {
        node.invalid(format!("the format {format:?} cannot read a {ty}: {why}"))
            .with_hint(format!("write it as for strftime, as in \"{example}\""))
    })
}

pub(super) fn on_bad_rows(settings: &mut Settings<'_>, model: &Model) -> Result<OnBadRows> {
    let (mode, limit) = (settings.take("on_bad_rows")?, settings.take("max_bad_rows")?);
    let choice = |node: &Node| node.choice(&[("fail", false), ("quarantine", true)]);
    let quarantines = mode.as_ref().map(choice).transpose()?.unwrap_or(false);
    let most = limit.as_ref().map(Node::count).transpose()?;
    let Some(mode) = mode.filter(|_| quarantines) else {
        if let Some(limit) = limit.filter(|node| settings.is_own(node)) {
            let why = "`max_bad_rows` has no effect without `on_bad_rows: quarantine`";
            settings.warn(&limit.location, why);
        }
        return Ok(OnBadRows::Fail);
    };
    if model.partitions.is_some() && model.validates_rows() {
        Ok(OnBadRows::Quarantine { most })
    } else if settings.is_own(&mode) {
        let why = "`on_bad_rows: quarantine` needs `files`, or both `partitions` and `columns`";
        Err(mode.invalid(why))
    } else {
        Ok(OnBadRows::Fail)
    }
}
