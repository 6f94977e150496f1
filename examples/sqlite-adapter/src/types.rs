//! SQLite has five kinds of value. Other types are stored as their exact text, and recognized by
//! the name that their column is declared with.

use alluvia_plugin_sdk::{Column, Result, SqlType, TimeUnit, Value, infer_columns};
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, Statement, functions::FunctionFlags};

use crate::failed;

/// A declared name that contains one of these has that type. The `TEXT` in a name keeps SQLite from
/// turning the values into numbers.
pub const DECLARED: [(&str, SqlType); 8] = [
    ("DECIMAL_TEXT", SqlType::Numeric),
    ("DATE_TEXT", SqlType::Date),
    ("TIMESTAMP_TEXT", SqlType::Timestamp(TimeUnit::Micro)),
    ("BOOLEAN", SqlType::Boolean),
    ("INTEGER", SqlType::Int64),
    ("REAL", SqlType::Float64),
    ("BLOB", SqlType::Bytes),
    ("TEXT", SqlType::Text),
];

fn declared(name: &str) -> Option<SqlType> {
    DECLARED.into_iter().find(|(own, _)| name.to_uppercase().contains(own)).map(|(_, ty)| ty)
}

/// A query's columns. One with no declared type, such as `MAX(day)`, takes the type of its first
/// value, even under `LIMIT 0`. A statement that writes is not run to find out.
pub fn columns_of(db: &Connection, sql: &str) -> Result<Vec<Column>> {
    // Only a read makes SQLite notice that another connection has changed a table.
    db.execute_batch("SELECT 1 FROM sqlite_schema WHERE 0").map_err(failed)?;
    let mut query = db.prepare(sql.strip_suffix(" LIMIT 0").unwrap_or(sql)).map_err(failed)?;
    let column = |c: rusqlite::Column| (c.name().to_owned(), c.decl_type().and_then(declared));
    let columns = query.columns().map(column).collect();
    infer_columns(columns, query.readonly().then(|| rows(&mut query)).into_iter().flatten())
}

pub fn rows(query: &mut Statement) -> impl Iterator<Item = Result<Vec<Value>>> {
    let width = query.column_count();
    let rows =
        query.raw_query().mapped(move |row| (0..width).map(|at| read(row.get_ref(at)?)).collect());
    rows.map(|row| row.map_err(failed))
}

/// The SDK converts the value to its column's type.
fn read(cell: ValueRef) -> rusqlite::Result<Value> {
    Ok(match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Double(number),
        ValueRef::Text(_) => cell.as_str()?.into(),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    })
}

pub fn write(value: &Value) -> Result<Cell, String> {
    Ok(match value {
        Value::Null => Cell::Null,
        Value::Boolean(flag) => Cell::Integer((*flag).into()),
        Value::Integer(number) => Cell::Integer(*number),
        Value::Real(number) => return write(&Value::Double((*number).into())),
        Value::Double(number) if number.is_nan() => Err("SQLite would store NaN as NULL")?,
        Value::Double(number) => Cell::Real(*number),
        Value::Bytes(bytes) => Cell::Blob(bytes.clone()),
        Value::TimestampTz(nanos) => Cell::Text(Value::Timestamp(*nanos).to_string()),
        other => Cell::Text(other.to_string()),
    })
}

/// Adds the functions and the collation that the dialect's SQL uses.
pub fn register(db: &Connection) -> rusqlite::Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    db.create_collation("decimal", |a, b| {
        Value::Decimal(a.into()).compare(&Value::Decimal(b.into())).unwrap_or(a.cmp(b))
    })?;
    db.create_scalar_function("md5", 1, pure, |call| {
        Ok(call.get::<Option<String>>(0)?.map(|text| format!("{:x}", md5::compute(text))))
    })?;
    db.create_scalar_function("strict_cast", 2, pure, |call| {
        let ty = declared(&call.get::<String>(1)?).unwrap_or(SqlType::Text);
        let cast = read(call.get_raw(0))?.cast(&ty).ok_or(format!("a value is not exactly a {ty}"));
        cast.and_then(|value| write(&value))
            .map_err(|why| rusqlite::Error::UserFunctionError(why.into()))
    })
}
