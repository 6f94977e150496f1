//! Loads rows with large `INSERT … VALUES` statements, where there is no bulk route.

use crate::dialect::list;
use crate::{Affected, Dialect, Error, Incoming, Result, SqlType, TableName, Value};

type Literal<'a> = &'a dyn Fn(&Value, &SqlType) -> Result<String>;

/// Writes the rows of a load as `INSERT` statements of bounded size.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn load(to: &mut impl Connection, sql: &dyn Dialect, t: &TableName, rows: Incoming) -> Result<u64> {
///     Inserts::new(sql, 1 << 20).with_max_rows(1000).load(t, rows, |insert| to.execute(insert))
/// }
/// ```
#[must_use]
pub struct Inserts<'a> {
    dialect: &'a dyn Dialect,
    bytes: usize,
    max_rows: usize,
    literal: Option<Literal<'a>>,
}

impl<'a> Inserts<'a> {
    /// Statements that each end with the row that takes their values to this many `bytes`.
    pub fn new(dialect: &'a dyn Dialect, bytes: usize) -> Self {
        Self { dialect, bytes, max_rows: usize::MAX, literal: None }
    }

    /// Also ends a statement at this many rows.
    pub fn with_max_rows(self, max_rows: usize) -> Self {
        Self { max_rows, ..self }
    }

    /// Writes each value, given its column's type, with this in place of [`Dialect::literal`].
    pub fn with_literal(self, literal: Literal<'a>) -> Self {
        Self { literal: Some(literal), ..self }
    }

    /// Hands each statement to `execute`, in order, and returns the sum of their counts of rows.
    ///
    /// No rows make no statement, and no transaction is opened. The error for a value that cannot
    /// be written names its column. A failed statement is reported without its values.
    pub fn load(
        self,
        table: &TableName,
        mut rows: Incoming,
        mut execute: impl FnMut(&str) -> Result<Affected>,
    ) -> Result<u64> {
        let (dialect, columns) = (self.dialect, rows.columns().to_vec());
        let names = list(&columns, ", ", |column| Ok(dialect.identifier(&column.name)))?;
        let head = format!("INSERT INTO {} ({names}) VALUES", dialect.table(table));
        let mut send =
            |tuples: Vec<String>| match execute(&format!("{head} ({})", tuples.join("), ("))) {
                Ok(affected) => Ok(affected.rows.unwrap_or(0)),
                Err(mut error) => {
                    error.statement = Some(format!("{head} …"));
                    Err(error)
                }
            };
        let (mut tuples, mut bytes, mut loaded) = (Vec::new(), 0, 0);
        while let Some(batch) = rows.next_values()? {
            for row in batch {
                let literals = row.iter().zip(&columns).map(|(value, column)| {
                    self.literal
                        .map_or_else(
                            || dialect.literal(value),
                            |write| write(value, &column.ty.sql),
                        )
                        .map_err(|why| Error::data(&column.name, why))
                });
                let tuple = literals.collect::<Result<Vec<_>>>()?.join(", ");
                bytes += tuple.len() + "(), ".len();
                tuples.push(tuple);
                if tuples.len() >= self.max_rows || bytes >= self.bytes {
                    loaded += send(std::mem::take(&mut tuples))?;
                    bytes = 0;
                }
            }
        }
        Ok(loaded + if tuples.is_empty() { 0 } else { send(tuples)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::tests::Standard;
    use crate::{Column, ErrorKind, testing};

    fn load(texts: &[&str], execute: impl FnMut(&str) -> Result<Affected>) -> Result<u64> {
        let columns = vec![Column::new("c", SqlType::Text)];
        let rows: Vec<_> = texts.iter().map(|text| vec![Value::from(*text)]).collect();
        let batch = testing::batch(&columns, &rows);
        let rows = Incoming::new(columns, [batch].into_iter(), &Standard)?;
        Inserts::new(&Standard, 16).with_max_rows(2).load(&TableName::temporary("t"), rows, execute)
    }

    #[test]
    fn a_statement_ends_at_either_limit_and_no_row_is_lost() {
        let mut sent = Vec::new();
        let loaded = load(&["a", "b", "it's a long one", "c"], |sql| {
            sent.push(sql.replace(r#"INSERT INTO "t" ("c") VALUES "#, ""));
            Ok(Affected::rows(sql.matches("('").count() as u64))
        });
        assert_eq!(sent, ["('a'), ('b')", "('it''s a long one')", "('c')"]);
        assert_eq!(loaded, Ok(4));
    }

    #[test]
    fn no_rows_make_no_statement_and_an_error_shows_no_values() {
        let refuse = |sql: &str| Err(Error::new(ErrorKind::Sql, "refused").with_statement(sql));
        assert_eq!(load(&[], refuse), Ok(0));
        let shown = load(&["private"], refuse).unwrap_err().statement;
        assert_eq!(shown.unwrap(), r#"INSERT INTO "t" ("c") VALUES …"#);
    }
}
