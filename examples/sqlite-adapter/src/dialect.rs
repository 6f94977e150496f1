//! Writes the SQL in which SQLite differs from the standard.

use alluvia_plugin_sdk::*;
use rusqlite::types::Value as Cell;

use crate::types::{self, DECLARED};

pub struct Sql;

/// A file has no schemas, so any schema but `main` becomes part of the table's name.
pub fn flat(table: &TableName) -> String {
    let schema = table.schema.as_ref().filter(|schema| schema.as_str() != "main");
    schema.map_or_else(|| table.name.to_string(), |schema| format!("{schema}.{}", table.name))
}

impl Dialect for Sql {
    fn stored_as(&self, ty: &SqlType) -> SqlType {
        dialect::nearest_type(ty, |ty| self.type_name(ty).is_ok())
    }

    fn type_name(&self, ty: &SqlType) -> Result<String> {
        let found = DECLARED.iter().find(|(_, own)| own == ty);
        let (name, _) = found.ok_or_else(|| dialect::unsupported(ty))?;
        Ok(format!("{name}{}", if *ty == SqlType::Numeric { " COLLATE decimal" } else { "" }))
    }

    fn table(&self, table: &TableName) -> String {
        self.identifier(&flat(table).into())
    }

    fn literal(&self, value: &Value) -> Result<String> {
        match types::write(value).map_err(|why| Error::new(ErrorKind::Data, why))? {
            // A statement cannot hold a NUL, and SQLite's parser may round a float.
            Cell::Text(text) if text.contains('\0') => {
                Ok(format!("CAST({} AS TEXT)", self.literal(&Value::Bytes(text.into()))?))
            }
            Cell::Real(number) => Ok(format!("strict_cast('{number:e}', 'REAL')")),
            Cell::Text(text) => self.string(&text),
            _ => dialect::literal(self, value),
        }
    }

    fn expr(&self, value: &Expr) -> Result<String> {
        let Expr::Cast(value, ty) = value else { return dialect::expr(self, value) };
        // SQLite's own CAST never fails: it makes 0 of 'abc'.
        let name = self.column_type(ty)?;
        let (name, collation) = name.split_at(name.find(' ').unwrap_or(name.len()));
        Ok(format!("(strict_cast({}, '{name}'){collation})", self.expr(value)?))
    }

    fn step(&self, step: &Step) -> Result<Vec<String>> {
        Ok(match step {
            Step::CreateSchema(_) => Vec::new(),
            Step::CreateView { view, query } => {
                let (view, query) = (self.table(view), self.query(query)?);
                // SQLite checks a view's query only when it is read.
                let check = format!("SELECT * FROM ({query}) LIMIT 0");
                let drop = format!("DROP VIEW IF EXISTS {view}");
                vec![check, drop, format!("CREATE VIEW {view} AS {query}")]
            }
            Step::Replace { table, stage, layout } => {
                let table = TableName::new("main", flat(table));
                dialect::step(
                    self,
                    &Step::Replace { table, stage: stage.clone(), layout: layout.clone() },
                )?
            }
            _ => dialect::step(self, step)?,
        })
    }
}
