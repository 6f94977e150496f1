//! A query's result as templates see it, in the shape of Python's `agate`.

use std::sync::Arc;

use alluvia_abi::Value as Sql;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple};
use minijinja::{State, Value};

use super::globals::tell;
use super::python::{Arguments, List, Moment, Outcome, dict, dumps, list, unknown_method};
use crate::Rows;

/// The most digits that a float holds exactly.
const FLOAT_DIGITS: usize = 15;

/// The value of `load_result`.
pub(super) fn result(rows: Rows) -> Value {
    let names: Arc<[String]> = rows.columns.iter().map(|column| column.name.to_string()).collect();
    let cells: Vec<Vec<_>> = rows.values.iter().map(|row| row.iter().map(cell).collect()).collect();
    let column = |(at, name): (usize, &String)| {
        let values = cells.iter().map(|row| row[at].clone()).collect();
        Keyed::value(Arc::new([]), values, vec![("name", name.into())])
    };
    let columns =
        Keyed::value(names.clone(), names.iter().enumerate().map(column).collect(), Vec::new());
    let each: Vec<_> =
        cells.iter().map(|row| Keyed::value(names.clone(), row.clone(), Vec::new())).collect();
    let fields = vec![
        ("columns", columns),
        ("column_names", tuple(names.iter().map(Value::from))),
        ("rows", Keyed::value(Arc::new([]), each.clone(), Vec::new())),
    ];
    let response = dict([("code", "OK".into()), ("rows_affected", cells.len().into())]);
    let table = Keyed::value(Arc::new([]), each, fields);
    dict([("response", response), ("data", list(cells.into_iter().map(tuple))), ("table", table)])
}

fn tuple(values: impl IntoIterator<Item = Value>) -> Value {
    Tuple::from(Vec::from_iter(values)).into()
}

pub(super) fn time_of(value: &Sql) -> Option<civil::DateTime> {
    let nanos = match value {
        Sql::Date(days) => i128::from(*days) * 86_400_000_000_000,
        Sql::Timestamp(nanos) | Sql::TimestampTz(nanos) => *nanos,
        _ => return None,
    };
    Some(TimeZone::UTC.to_datetime(Timestamp::from_nanosecond(nanos).ok()?))
}

fn cell(value: &Sql) -> Value {
    match (value, time_of(value)) {
        (Sql::Date(_), Some(time)) => Moment::date(time.date()).into(),
        (Sql::Timestamp(_), Some(time)) => Moment::naive(time).into(),
        (_, Some(time)) => Moment::utc(time).into(),
        (Sql::Null, _) => ().into(),
        (Sql::Boolean(flag), _) => (*flag).into(),
        (Sql::Integer(number), _) => (*number).into(),
        (Sql::Double(number), _) => (*number).into(),
        (Sql::Real(number), _) => f64::from(*number).into(),
        (Sql::Decimal(text), _) if let Ok(whole) = text.parse::<i128>() => {
            i64::try_from(whole).map_or(whole.into(), Value::from)
        }
        // A decimal that a float would round stays a text, which prints exactly.
        (Sql::Decimal(text), _) if text.trim_matches(['0', '-', '.']).len() <= FLOAT_DIGITS => {
            text.parse::<f64>().ok().into()
        }
        (Sql::List(_) | Sql::Struct(_), _)
            if let Ok(json) = serde_json::from_str(&value.to_json()) =>
        {
            dumps(&json, false).into()
        }
        _ => value.to_string().into(),
    }
}

/// A sequence whose items may also have names: a table, its rows, its columns, or one of either.
#[derive(Debug)]
struct Keyed {
    keys: Arc<[String]>,
    values: Vec<Value>,
    fields: Vec<(&'static str, Value)>,
}

impl Keyed {
    fn value(keys: Arc<[String]>, values: Vec<Value>, fields: Vec<(&'static str, Value)>) -> Value {
        Value::from_object(Self { keys, values, fields })
    }

    fn pairs(&self) -> impl Iterator<Item = (Value, Value)> {
        self.keys.iter().map(Value::from).zip(self.values.iter().cloned())
    }
}

impl Object for Keyed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Some(name) = key.as_str() else { return self.values.get(key.as_usize()?).cloned() };
        let field = self.fields.iter().find(|(own, _)| *own == name).map(|(_, value)| value);
        field.or_else(|| self.values.get(self.keys.iter().position(|own| own == name)?)).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.values.len())
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let (arguments, values) = (Arguments::new(given), self.values.iter().cloned());
        Ok(match name {
            "values" => tuple(values),
            "values_distinct" => List::distinct(values),
            "values_without_nulls" => tuple(values.filter(|value| !value.is_none())),
            "keys" => tuple(self.pairs().map(|(key, _)| key)),
            "items" => tuple(self.pairs().map(|(key, value)| tuple([key, value]))),
            "dict" => dict(self.pairs()),
            "get" => self
                .get_value(arguments.value(0, "key")?)
                .unwrap_or(arguments.or_none(1, "default")),
            "print_table" | "print_csv" => {
                let header = self.get_value(&"column_names".into());
                let line = |row: Value| {
                    Ok(Vec::from_iter(row.try_iter()?.map(|it| it.to_string())).join(" | "))
                };
                tell(
                    &header
                        .into_iter()
                        .chain(values)
                        .map(line)
                        .collect::<Outcome<Vec<_>>>()?
                        .join("\n"),
                    false,
                )?
            }
            _ => return Err(unknown_method()),
        })
    }
}
