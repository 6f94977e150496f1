//! Renders DuckDB's SQL where it differs from the standard.

use std::sync::{Arc, OnceLock};

use alluvia_plugin_sdk::dialect::{self as standard, list};
use alluvia_plugin_sdk::{
    Dialect, Error, ErrorKind, Expr, Identifier, Query, Result, Select, SqlType, Step, Syntax,
    TableName, Value,
};

use crate::types;

#[derive(Clone)]
pub(crate) struct DuckDialect {
    /// The database's name, once a connection has found it out.
    catalog: Arc<OnceLock<Identifier>>,
    likely_catalog: Option<Identifier>,
    /// Whether every table's name has three parts.
    exact: bool,
}

impl DuckDialect {
    pub(crate) fn new(likely_catalog: Option<Identifier>) -> Self {
        Self { catalog: Arc::default(), likely_catalog, exact: false }
    }

    pub(crate) fn connected_to(&self, catalog: &Identifier) {
        self.catalog.get_or_init(|| catalog.clone());
    }

    /// The dialect for the adapter's own statements, which name tables in three parts. Two parts
    /// could mean another database's table or a temporary one. Users' SQL still gets two, because
    /// a view would otherwise record the name of the file.
    pub(crate) fn exact(&self) -> Self {
        Self { exact: true, ..self.clone() }
    }

    fn catalog(&self) -> Option<&Identifier> {
        self.catalog.get().or(self.likely_catalog.as_ref())
    }

    /// Whether `sql` reads from a schema that has the database's own name.
    fn needs_catalog(&self, sql: &str) -> bool {
        let bare = |text: &str| text.replace('"', "").to_ascii_lowercase();
        self.catalog().is_some_and(|name| bare(sql).contains(&bare(&format!("{name}.{name}."))))
    }
}

impl Dialect for DuckDialect {
    fn type_name(&self, ty: &SqlType) -> Result<String> {
        types::name(self, ty)
    }

    fn stored_as(&self, ty: &SqlType) -> SqlType {
        types::stored_as(ty)
    }

    fn table(&self, table: &TableName) -> String {
        let name = self.identifier(&table.name);
        let Some(schema) = &table.schema else { return format!("temp.main.{name}") };
        let catalog = self.catalog().filter(|catalog| {
            let others = [catalog.as_str(), "temp", "system"];
            self.exact || others.iter().any(|other| other.eq_ignore_ascii_case(schema.as_str()))
        });
        let catalog = catalog.map(|catalog| self.identifier(catalog) + ".").unwrap_or_default();
        format!("{catalog}{}.{name}", self.identifier(schema))
    }

    fn string(&self, text: &str) -> Result<String> {
        // SQL reaches DuckDB as a C string, which cannot hold a NUL.
        Ok(if text.contains('\0') {
            format!("decode({})", blob(text.as_bytes()))
        } else {
            quoted(text)
        })
    }

    fn literal(&self, value: &Value) -> Result<String> {
        match value {
            Value::Bytes(bytes) => Ok(blob(bytes)),
            Value::Decimal(digits) if !value.is_finite() => {
                Ok(format!("CAST({} AS DOUBLE)", self.string(digits)?))
            }
            Value::Decimal(digits) if digits.len() > 38 => long_decimal(digits),
            Value::Interval(.., nanos) if nanos % 1000 != 0 => {
                Err(inexact(value, "its intervals count microseconds"))
            }
            Value::Interval(months, days, nanos) => {
                let time = format!("to_microseconds({})", nanos / 1000);
                Ok(format!("(to_months({months}) + to_days({days}) + {time})"))
            }
            Value::List(items) => Ok(format!("[{}]", list(items, ", ", |v| self.literal(v))?)),
            Value::Struct(fields) if !fields.is_empty() => {
                let fields = list(fields, ", ", |(name, value)| {
                    Ok(format!("{}: {}", self.identifier(name), self.literal(value)?))
                })?;
                Ok(format!("{{{fields}}}"))
            }
            _ => standard::literal(self, value),
        }
    }

    fn expr(&self, value: &Expr) -> Result<String> {
        match value {
            // The cast is for enums, which sort by position and take no collation.
            Expr::Bytewise(text) => {
                Ok(format!("(CAST({} AS VARCHAR) COLLATE \"binary\")", self.expr(text)?))
            }
            Expr::Convert(value, from, to) => standard::convert(self, value, from, to),
            _ => standard::expr(self, value),
        }
    }

    fn select(&self, query: &Select) -> Result<String> {
        standard::select(&self.exact(), query)
    }

    fn step(&self, step: &Step) -> Result<Vec<String>> {
        let exact = self.exact();
        Ok(vec![match (step, self.catalog.get()) {
            (Step::Delete { table, source: Some(source), filter }, _) => format!(
                "DELETE FROM {} AS {} USING {} WHERE {}",
                exact.table(table),
                exact.identifier(&Step::TARGET.into()),
                standard::source(&exact, source)?,
                exact.condition(filter)?
            ),
            (Step::CreateSchema(schema), Some(catalog)) => {
                let (catalog, schema) = (self.identifier(catalog), self.identifier(schema));
                format!("CREATE SCHEMA IF NOT EXISTS {catalog}.{schema}")
            }
            // DuckDB would drop the database's name from the view's tables, which would make them
            // ambiguous. It leaves SQL in a string alone.
            (Step::CreateView { view, query: Query::Sql(sql) }, _) if self.needs_catalog(sql) => {
                let (view, sql) = (exact.table(view), self.string(sql)?);
                format!("CREATE OR REPLACE VIEW {view} AS SELECT * FROM query({sql})")
            }
            _ => return standard::step(&exact, step),
        }])
    }
}

impl standard::Nested for DuckDialect {
    fn pack(&self, fields: &[(&Identifier, String)]) -> Result<String> {
        let field =
            |(name, value): &(&Identifier, _)| Ok(format!("{}: {value}", self.identifier(name)));
        Ok(format!("{{{}}}", list(fields, ", ", field)?))
    }

    fn transform(&self, list: &str, item: &str, body: &str) -> String {
        format!("list_transform({list}, lambda {item}: {body})")
    }
}

pub(crate) fn syntax() -> Syntax {
    let mut syntax = Syntax::default();
    syntax.escape_strings = true;
    syntax.dollar_quotes = true;
    syntax.nested_comments = true;
    syntax
}

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn blob(bytes: &[u8]) -> String {
    format!("from_hex('{}')", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// DuckDB would read a long decimal without a cast as a double.
fn long_decimal(digits: &str) -> Result<String> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = fraction.trim_end_matches('0').len();
    match whole.trim_start_matches(['-', '+', '0']).len() + scale {
        ..=38 => Ok(format!("CAST({} AS DECIMAL(38,{scale}))", quoted(digits))),
        _ if scale == 0 => Ok(format!("CAST({} AS BIGNUM)", quoted(whole))),
        _ => Err(inexact(&digits, "its decimals have at most 38 digits")),
    }
}

fn inexact(value: &dyn std::fmt::Display, reason: &str) -> Error {
    Error::new(ErrorKind::Data, format!("DuckDB cannot hold {value} exactly: {reason}"))
}
