//! Reads rows from the REST API's pages of JSON, in which every value is text.

use alluvia_plugin_sdk::http::Request;
use alluvia_plugin_sdk::{Error, Result, RowSink, SqlType, Value};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use crate::api::Api;
use crate::api::wire::{Field, Page};
use crate::types;

/// Asks for timestamps in microseconds. They are otherwise floats, which drop digits.
pub(super) fn exact(request: Request) -> Request {
    request.query("formatOptions.useInt64Timestamp", "true")
}

pub(super) fn next_token(page: &Page) -> Option<&str> {
    page.page_token.as_deref().filter(|token| !token.is_empty())
}

/// Sends `page` and all that follow it, of which some may be empty.
pub(super) fn send_all(
    api: &Api,
    mut page: Page,
    list: impl Fn() -> Request,
    out: &RowSink,
) -> Result<()> {
    let fields = std::mem::take(&mut page.schema.fields);
    loop {
        send(&fields, &std::mem::take(&mut page.rows), out)?;
        let Some(token) = next_token(&page) else { return Ok(()) };
        page = api.fetch(|_| exact(list()).query("pageToken", token))?;
    }
}

pub(super) fn send(fields: &[Field], rows: &[Json], out: &RowSink) -> Result<()> {
    out.send_rows(rows.iter().map(|row| {
        let cell = |(at, field): (usize, &Field)| {
            row["f"].get(at).and_then(|cell| value(field, &cell["v"])).ok_or_else(|| {
                let sent: String = row["f"][at]["v"].to_string().chars().take(80).collect();
                Error::data(&field.name, format!("the {} {sent} cannot be carried", field.kind))
            })
        };
        fields.iter().enumerate().map(cell).collect()
    }))
}

fn value(field: &Field, cell: &Json) -> Option<Value> {
    match cell {
        Json::Null if types::is_repeated(field) => Some(Value::List(Vec::new())),
        Json::Array(items) => items
            .iter()
            .map(|item| element(field, &item["v"]))
            .collect::<Option<_>>()
            .map(Value::List),
        _ => element(field, cell),
    }
}

fn element(field: &Field, cell: &Json) -> Option<Value> {
    match (cell, &field.range_element_type) {
        (Json::Null, _) => Some(Value::Null),
        (Json::String(text), None) => scalar(&types::element(field), text),
        (Json::String(text), Some(bound)) => {
            let (start, end) = text.strip_prefix('[')?.strip_suffix(')')?.split_once(", ")?;
            let bound = |text| match text {
                "UNBOUNDED" | "NULL" => Some(Value::Null),
                _ => scalar(&types::element(bound), text),
            };
            Some(Value::Struct(vec![("start".into(), bound(start)?), ("end".into(), bound(end)?)]))
        }
        _ => {
            let part = |(at, part): (usize, &Field)| {
                Some((part.name.as_str().into(), value(part, &cell["f"].get(at)?["v"])?))
            };
            field.fields.iter().enumerate().map(part).collect::<Option<_>>().map(Value::Struct)
        }
    }
}

fn scalar(ty: &SqlType, text: &str) -> Option<Value> {
    match ty {
        SqlType::Bytes => STANDARD.decode(text).ok().map(Value::Bytes),
        SqlType::TimestampTz(_) => {
            Some(Value::TimestampTz(i128::from(text.parse::<i64>().ok()?) * 1000))
        }
        SqlType::Interval => interval(text),
        _ => Value::parse(ty, text),
    }
}

/// Parses `[-]Y-M [-]D [-]H:M:S[.F]`, in which each sign applies to its whole part.
fn interval(text: &str) -> Option<Value> {
    fn signed(part: &str) -> (i32, &str) {
        part.strip_prefix('-').map_or((1, part), |rest| (-1, rest))
    }
    let mut parts = text.split(' ');
    let ((sign, months), days) = (signed(parts.next()?), parts.next()?.parse().ok()?);
    let (years, months) = months.split_once('-')?;
    let months = years.parse::<i32>().ok()?.checked_mul(12)?.checked_add(months.parse().ok()?)?;
    let (clock_sign, clock) = signed(parts.next()?);
    let (hours, rest) = clock.split_once(':')?;
    let Value::Time(rest) =
        Value::parse(&SqlType::Time(alluvia_plugin_sdk::TimeUnit::Nano), &format!("0:{rest}"))?
    else {
        return None;
    };
    let nanos = hours.parse::<i64>().ok()?.checked_mul(3_600_000_000_000)?.checked_add(rest)?;
    Some(Value::Interval(sign * months, days, i64::from(clock_sign) * nanos))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_an_interval_has_its_own_sign_and_too_many_hours_are_refused() {
        assert_eq!(interval("-1-2 3 -0:0:1.5"), Some(Value::Interval(-14, 3, -1_500_000_000)));
        assert_eq!(interval("0-0 -3 25:1:0"), Some(Value::Interval(0, -3, 90_060_000_000_000)));
        assert_eq!(interval("0-0 0 87840000:0:0"), None);
    }
}
