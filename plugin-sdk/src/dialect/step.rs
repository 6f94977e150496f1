//! Writes steps in standard SQL.

use super::{Dialect, list, source, unsupported};
use crate::{
    Assignment, Column, ColumnChange, Condition, Error, Expr, Identifier, Layout, Merge,
    Projection, Query, Result, Select, Step, TableName, Value,
};

/// The statements of a step. Its `Replace` drops and renames, which is atomic only where a
/// transaction holds DDL.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let step = Step::DropView(TableName::new("s", "v"));
/// assert_eq!(dialect::step(&Sql, &step)?, [r#"DROP VIEW IF EXISTS "s"."v""#]);
/// # Ok::<(), Error>(())
/// ```
pub fn step<D: Dialect + ?Sized>(dialect: &D, step: &Step) -> Result<Vec<String>> {
    Ok(vec![match step {
        Step::CreateSchema(schema) => {
            format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.identifier(schema))
        }
        Step::CreateTable { table, columns, primary_key, layout, if_missing } => {
            let mut parts = column_definitions(dialect, columns)?;
            if !primary_key.is_empty() {
                parts.push(format!("PRIMARY KEY ({})", names(dialect, primary_key)));
            }
            let create = create_table(dialect, table, *if_missing);
            format!("{create} ({}){}", parts.join(", "), dialect.layout(layout)?)
        }
        Step::CreateAs { table, query, layout } => {
            let create = create_table(dialect, table, false);
            format!("{create}{} AS {}", dialect.layout(layout)?, dialect.query(query)?)
        }
        Step::CreateView { view, query } => {
            format!("CREATE OR REPLACE VIEW {} AS {}", dialect.table(view), dialect.query(query)?)
        }
        Step::AddColumns { table, columns } => {
            let add = |column| format!("ALTER TABLE {} ADD COLUMN {column}", dialect.table(table));
            return Ok(column_definitions(dialect, columns)?.into_iter().map(add).collect());
        }
        Step::AlterColumns { table, columns } => {
            let alter = |ColumnChange { column, to, value }: &ColumnChange| {
                Ok(format!(
                    "ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {} USING {}",
                    dialect.table(table),
                    dialect.identifier(&column.name),
                    dialect.column_type(to)?,
                    dialect.expr(value)?
                ))
            };
            return columns.iter().map(alter).collect();
        }
        Step::Insert { table, columns, query } => {
            format!("{} {}", insert_into(dialect, table, columns), dialect.query(query)?)
        }
        Step::InsertValues { table, columns, rows } => {
            let row =
                |row: &Vec<Value>| Ok(format!("({})", list(row, ", ", |v| dialect.literal(v))?));
            format!("{} VALUES {}", insert_into(dialect, table, columns), list(rows, ", ", row)?)
        }
        Step::Update { table, source: from, set, filter } => {
            let from = match from {
                Some(from) => format!(" FROM {}", source(dialect, from)?),
                None => String::new(),
            };
            let (set, filter) = (assignments(dialect, set)?, dialect.condition(filter)?);
            format!("UPDATE {} SET {set}{from} WHERE {filter}", target(dialect, table))
        }
        Step::Delete { table, source, filter } => {
            let filter = match source {
                None => dialect.condition(filter)?,
                Some(source) => dialect.condition(&Condition::Exists(Box::new(Select {
                    columns: vec![Projection {
                        expr: Expr::Literal(Value::Integer(1)),
                        name: None,
                    }],
                    from: Some(source.clone()),
                    filter: Some(filter.clone()),
                    ..Select::default()
                })))?,
            };
            format!("DELETE FROM {} WHERE {filter}", target(dialect, table))
        }
        Step::Merge(clauses) => merge(dialect, clauses)?,
        Step::Replace { table, stage, .. } => {
            let (stage, name) = (dialect.table(stage), dialect.identifier(&table.name));
            let mut statements = dialect.step(&Step::DropTable(table.clone()))?;
            statements.push(format!("ALTER TABLE {stage} RENAME TO {name}"));
            return Ok(statements);
        }
        Step::DropTable(table) => format!("DROP TABLE IF EXISTS {}", dialect.table(table)),
        Step::DropView(view) => format!("DROP VIEW IF EXISTS {}", dialect.table(view)),
        Step::Index { .. } | Step::Analyze(_) => return Ok(Vec::new()),
        Step::Sql(sql) => sql.clone(),
        other => return Err(unsupported(other)),
    }])
}

/// Writes a [`Step::CreateAs`] as a `CREATE TABLE` and an `INSERT`, for a warehouse whose own
/// `CREATE TABLE AS` is missing or loses types. Run both in one transaction.
///
/// `columns` are those of the query. Where the query casts a column, the cast's type is used.
pub fn create_then_insert<D: Dialect + ?Sized>(
    dialect: &D,
    table: &TableName,
    query: &Query,
    layout: &Layout,
    mut columns: Vec<Column>,
) -> Result<Vec<String>> {
    let selected = if let Query::Select(select) = query { &select.columns[..] } else { &[] };
    // A `*` stands for any number of columns, so those after it are counted from the end.
    let last_star = selected.iter().rposition(|item| matches!(item.expr, Expr::All(_)));
    let first = selected.iter().take_while(|item| !matches!(item.expr, Expr::All(_)));
    let last = selected[last_star.map_or(selected.len(), |at| at + 1)..].iter().rev();
    let places = first.zip(0..columns.len()).chain(last.zip((0..columns.len()).rev()));
    for (item, at) in places {
        if let Expr::Cast(_, ty) = &item.expr {
            columns[at].ty = ty.clone();
        }
    }
    let insert = format!("INSERT INTO {} {}", dialect.table(table), dialect.query(query)?);
    let (table, layout, primary_key) = (table.clone(), layout.clone(), Vec::new());
    let create = Step::CreateTable { table, columns, primary_key, layout, if_missing: false };
    Ok([dialect.step(&create)?, vec![insert]].concat())
}

/// Quoted names, with commas between.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// assert_eq!(dialect::names(&Sql, &["a".into(), "b".into()]), r#""a", "b""#);
/// ```
pub fn names<D: Dialect + ?Sized>(dialect: &D, names: &[Identifier]) -> String {
    names.iter().map(|name| dialect.identifier(name)).collect::<Vec<_>>().join(", ")
}

/// The name and type of each column.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let columns = [Column::new("id", SqlType::Int64)];
/// assert_eq!(dialect::column_definitions(&Sql, &columns)?, [r#""id" bigint"#]);
/// # Ok::<(), Error>(())
/// ```
pub fn column_definitions<D: Dialect + ?Sized>(
    dialect: &D,
    columns: &[Column],
) -> Result<Vec<String>> {
    let define = |column: &Column| {
        let ty = dialect.column_type(&column.ty).map_err(|why| Error::data(&column.name, why))?;
        Ok(format!("{} {ty}", dialect.identifier(&column.name)))
    };
    columns.iter().map(define).collect()
}

/// Writes the assignments that follow `SET`.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let set = [Assignment { column: "n".into(), value: Expr::Literal(1.into()) }];
/// assert_eq!(dialect::assignments(&Sql, &set)?, r#""n" = 1"#);
/// # Ok::<(), Error>(())
/// ```
pub fn assignments<D: Dialect + ?Sized>(dialect: &D, set: &[Assignment]) -> Result<String> {
    list(set, ", ", |Assignment { column, value }| {
        Ok(format!("{} = {}", dialect.identifier(column), dialect.expr(value)?))
    })
}

fn create_table<D: Dialect + ?Sized>(dialect: &D, table: &TableName, if_missing: bool) -> String {
    let temporary = if table.is_temporary() { "TEMPORARY " } else { "" };
    let if_missing = if if_missing { "IF NOT EXISTS " } else { "" };
    format!("CREATE {temporary}TABLE {if_missing}{}", dialect.table(table))
}

fn insert_into<D: Dialect + ?Sized>(
    dialect: &D,
    table: &TableName,
    columns: &[Identifier],
) -> String {
    format!("INSERT INTO {} ({})", dialect.table(table), names(dialect, columns))
}

fn target<D: Dialect + ?Sized>(dialect: &D, table: &TableName) -> String {
    format!("{} AS {}", dialect.table(table), dialect.identifier(&Step::TARGET.into()))
}

fn merge<D: Dialect + ?Sized>(dialect: &D, merge: &Merge) -> Result<String> {
    let and = |when: Option<&Condition>| match when {
        Some(when) => Ok::<_, Error>(format!(" AND {}", dialect.condition(when)?)),
        None => Ok(String::new()),
    };
    let mut sql = format!(
        "MERGE INTO {} USING {} ON {}",
        target(dialect, &merge.table),
        source(dialect, &merge.source)?,
        dialect.condition(&merge.on)?
    );
    if let Some(when) = &merge.delete {
        sql += &format!(" WHEN MATCHED{} THEN DELETE", and(Some(when))?);
    }
    if let Some(update) = &merge.update {
        let set = assignments(dialect, &update.set)?;
        sql += &format!(" WHEN MATCHED{} THEN UPDATE SET {set}", and(update.when.as_ref())?);
    }
    if let Some(insert) = &merge.insert {
        let columns = list(&insert.values, ", ", |set| Ok(dialect.identifier(&set.column)))?;
        let values = list(&insert.values, ", ", |set| dialect.expr(&set.value))?;
        let when = and(insert.when.as_ref())?;
        sql += &format!(" WHEN NOT MATCHED{when} THEN INSERT ({columns}) VALUES ({values})");
    }
    Ok(sql)
}
