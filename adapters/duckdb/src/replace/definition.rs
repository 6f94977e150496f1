//! Replaces a table that has defaults, constraints or generated columns. DuckDB cannot add most of
//! those to an existing table, so the new one is created with them and then filled from the stage.

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Host, Result, TableName, tokenize};

use super::{Old, run};
use crate::catalog::GENERATED;
use crate::dialect::{quoted, syntax};
use crate::driver::Connection;

/// The words of a `CREATE TABLE` that gives more than names and types.
pub(crate) const NOT_PLAIN: [&str; 7] =
    ["DEFAULT", "NOT NULL", "PRIMARY KEY", "UNIQUE", "CHECK", "FOREIGN KEY", GENERATED];

/// Whether a `CREATE TABLE` from the catalog has nothing but names and types.
pub(super) fn is_plain(sql: &str) -> bool {
    !NOT_PLAIN.iter().any(|word| sql.contains(word))
}

struct Column {
    name: String,
    /// Its definition as `CREATE TABLE` has it.
    definition: String,
    /// Its default or the expression that generates it, if it has one.
    expression: String,
    required: bool,
}

impl Column {
    fn is_generated(&self) -> bool {
        let tokens = tokenize(syntax(), &self.definition);
        tokens.windows(2).any(|pair| pair[0].is("GENERATED") && pair[1].is("ALWAYS"))
    }

    fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// Replaces the table that `sql` defines.
pub(super) fn rebuild(
    connection: &Connection,
    old: &Old<'_>,
    sql: &str,
    stage: &TableName,
    host: &Host,
) -> Result<()> {
    let stage = Old { name: stage, exact: old.dialect.exact().table(stage), ..*old };
    let statements = statements(connection, old, sql, &stage, host);
    statements.and_then(|statements| run(connection, &statements)).map_err(|error| {
        let unfit =
            ["Constraint Error", "Binder Error"].iter().any(|c| error.message.starts_with(c));
        if !unfit {
            return error;
        }
        let (name, table) = (old.name, old.dialect.table(old.name));
        let message = format!("the definition of {name} does not fit its new rows: {error}");
        Error::new(ErrorKind::Sql, message).with_hint(format!(
            "change the model so that they fit, or take the table's constraints, defaults and \
             indexes away with `CREATE OR REPLACE TABLE {table} AS FROM {table}`"
        ))
    })
}

fn statements(
    connection: &Connection,
    old: &Old<'_>,
    sql: &str,
    stage: &Old<'_>,
    host: &Host,
) -> Result<Vec<String>> {
    let staged = stage.rows::<1>(connection, "tables", "sql")?.concat().concat();
    let (mut new, mut filled) = (columns(connection, stage, &staged)?, Vec::new());
    for (at, column) in columns(connection, old, sql)?.into_iter().enumerate() {
        let Some(given) = new.iter_mut().find(|new| new.is(&column.name)) else {
            if column.is_generated() {
                new.insert(at.min(new.len()), column);
            }
            continue;
        };
        if !column.is_generated() {
            if !column.expression.is_empty() {
                given.definition += &format!(" DEFAULT({})", column.expression);
            }
            given.definition += if column.required { " NOT NULL" } else { "" };
        } else if generates_the_same(connection, stage, &column)? {
            *given = column;
        } else {
            let (name, table) = (&column.name, old.name);
            host.warn(format!("\"{name}\" of {table} is no longer generated: the query fills it"));
        }
    }
    for column in new.iter().filter(|column| !column.is_generated()) {
        filled.push(old.dialect.identifier(&column.name.as_str().into()));
    }
    let mut parts: Vec<_> = new.iter().map(|column| column.definition.clone()).collect();
    let listed = "constraint_text, array_to_string(constraint_column_names, chr(0))";
    for [constraint, names] in old.rows(connection, "constraints", listed)? {
        let fits = names.split_terminator('\0').all(|name| new.iter().any(|new| new.is(name)));
        match constraint.as_str() {
            "NOT NULL" => {}
            _ if fits => parts.push(constraint),
            _ => host.warn(format!("{} loses {constraint} with a column that is gone", old.name)),
        }
    }
    let (table, stage, filled) = (&old.exact, &stage.exact, filled.join(", "));
    Ok(vec![
        format!("DROP TABLE {table}"),
        format!("CREATE TABLE {table} ({})", parts.join(", ")),
        format!("INSERT INTO {table} ({filled}) SELECT {filled} FROM {stage}"),
        format!("DROP TABLE {stage}"),
    ])
}

/// Whether the stage's values for a generated column are those that it would compute.
fn generates_the_same(connection: &Connection, stage: &Old<'_>, old: &Column) -> Result<bool> {
    let (name, stage) = (stage.dialect.identifier(&old.name.as_str().into()), &stage.exact);
    let differs =
        format!("CAST({name} AS VARCHAR) IS DISTINCT FROM CAST({} AS VARCHAR)", old.expression);
    Ok(connection
        .texts(&format!("SELECT 'differs' FROM {stage} WHERE {differs} LIMIT 1"))?
        .is_empty())
}

fn columns(connection: &Connection, table: &Old<'_>, sql: &str) -> Result<Vec<Column>> {
    let rows = connection.texts(&format!(
        "SELECT name, dflt_value, CAST(\"notnull\" AS VARCHAR) FROM pragma_table_info({}) ORDER BY cid",
        quoted(&table.exact)
    ))?;
    let rows = rows.into_iter().flat_map(<[String; 3]>::try_from);
    let column = |([name, expression, required], definition): ([String; 3], &str)| Column {
        name,
        definition: definition.to_owned(),
        expression,
        required: required == "true",
    };
    Ok(rows.zip(parts(body(sql))).map(column).collect())
}

/// Returns what follows the table's name in a `CREATE TABLE` or `CREATE INDEX`. The name itself is
/// left out because the catalog may spell it ambiguously.
pub(super) fn body(sql: &str) -> &str {
    let first = tokenize(syntax(), sql).into_iter().find(|token| token.is_any(&["USING", "("]));
    &sql[first.map_or(0, |token| token.range.start)..]
}

/// Splits a list in parentheses into its columns and constraints.
fn parts(list: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 1, 0);
    for token in tokenize(syntax(), list) {
        if depth == 1 && token.is_any(&[",", ")"]) {
            parts.push(list[start..token.range.start].trim());
            start = token.range.end;
        }
        depth += i32::from(token.is_any(&["(", "[", "{"]));
        depth -= i32::from(token.is_any(&[")", "]", "}"]));
    }
    parts
}
