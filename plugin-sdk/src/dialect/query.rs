//! Writes queries, values and conditions in standard SQL.

use super::{Dialect, unsupported};
use crate::{Comparison, Condition, Expr, JoinKind, Relation, Result, Select, Source};

/// Writes each item and joins them.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// assert_eq!(dialect::list(&[1, 2], ", ", |n| Ok(n.to_string()))?, "1, 2");
/// # Ok::<(), Error>(())
/// ```
pub fn list<T>(items: &[T], between: &str, write: impl Fn(&T) -> Result<String>) -> Result<String> {
    Ok(items.iter().map(write).collect::<Result<Vec<_>>>()?.join(between))
}

/// A `SELECT`, with `LIMIT` last.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let columns = vec![Projection { expr: Expr::Literal(1.into()), name: None }];
/// assert_eq!(dialect::select(&Sql, &Select { columns, ..Select::default() })?, "SELECT 1");
/// # Ok::<(), Error>(())
/// ```
pub fn select<D: Dialect + ?Sized>(dialect: &D, query: &Select) -> Result<String> {
    let mut sql = String::from(if query.distinct { "SELECT DISTINCT " } else { "SELECT " });
    if query.columns.is_empty() {
        sql += "*";
    }
    sql += &list(&query.columns, ", ", |column| {
        let name = column.name.iter().map(|name| format!(" AS {}", dialect.identifier(name)));
        Ok(dialect.expr(&column.expr)? + &name.collect::<String>())
    })?;
    if let Some(from) = &query.from {
        sql += &format!(" FROM {}", source(dialect, from)?);
    }
    for join in &query.joins {
        let kind = if join.kind == JoinKind::Left { "LEFT JOIN" } else { "JOIN" };
        let (joined, on) = (source(dialect, &join.source)?, dialect.condition(&join.on)?);
        sql += &format!(" {kind} {joined} ON {on}");
    }
    if let Some(filter) = &query.filter {
        sql += &format!(" WHERE {}", dialect.condition(filter)?);
    }
    sql += &clause(" GROUP BY ", list(&query.group_by, ", ", |key| dialect.expr(key))?);
    if let Some(having) = &query.having {
        sql += &format!(" HAVING {}", dialect.condition(having)?);
    }
    sql += &clause(" ORDER BY ", list(&query.order_by, ", ", |key| dialect.order(key))?);
    if let Some(limit) = query.limit {
        sql += &format!(" LIMIT {limit}");
    }
    Ok(sql)
}

/// A table or subquery with its alias.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let source = Source { relation: Relation::Table(TableName::new("s", "t")), alias: "a".into() };
/// assert_eq!(dialect::source(&Sql, &source)?, r#""s"."t" AS "a""#);
/// # Ok::<(), Error>(())
/// ```
pub fn source<D: Dialect + ?Sized>(dialect: &D, source: &Source) -> Result<String> {
    let relation = match &source.relation {
        Relation::Table(table) => dialect.table(table),
        Relation::Query(query) => format!("({})", dialect.query(query)?),
        other => return Err(unsupported(other)),
    };
    Ok(format!("{relation} AS {}", dialect.identifier(&source.alias)))
}

/// Writes an expression.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// assert_eq!(dialect::expr(&Sql, &Expr::Column(None, "id".into()))?, r#""id""#);
/// # Ok::<(), Error>(())
/// ```
pub fn expr<D: Dialect + ?Sized>(dialect: &D, value: &Expr) -> Result<String> {
    let all = |values: &[Expr], between| list(values, between, |value| dialect.expr(value));
    let call = |function, argument| Ok(format!("{function}({})", dialect.expr(argument)?));
    Ok(match value {
        Expr::Column(None, name) => dialect.identifier(name),
        Expr::Column(Some(alias), name) => {
            format!("{}.{}", dialect.identifier(alias), dialect.identifier(name))
        }
        Expr::All(alias) => format!("{}.*", dialect.identifier(alias)),
        Expr::Literal(value) => dialect.literal(value)?,
        Expr::Sql(sql) => format!("({sql})"),
        Expr::Cast(value, ty) => {
            format!("CAST({} AS {})", dialect.expr(value)?, dialect.column_type(ty)?)
        }
        Expr::Convert(value, _, to) => dialect.expr(&Expr::Cast(value.clone(), to.clone()))?,
        Expr::If(test, then, otherwise) => format!(
            "CASE WHEN {} THEN {} ELSE {} END",
            dialect.condition(test)?,
            dialect.expr(then)?,
            dialect.expr(otherwise)?
        ),
        Expr::Coalesce(values) => format!("COALESCE({})", all(values, ", ")?),
        Expr::Concat(texts) => format!("({})", all(texts, " || ")?),
        Expr::Md5(text) => call("MD5", text)?,
        Expr::Bytewise(text) => dialect.expr(text)?,
        Expr::ToMultiple(value, of) => format!("({0} - {0} % {of})", dialect.expr(value)?),
        Expr::CountRows => "COUNT(*)".to_owned(),
        Expr::Count(value) => call("COUNT", value)?,
        Expr::Min(value) => call("MIN", value)?,
        Expr::Max(value) => call("MAX", value)?,
        Expr::RowNumber(groups, order) => format!(
            "ROW_NUMBER() OVER ({}{})",
            clause("PARTITION BY ", all(groups, ", ")?),
            clause(" ORDER BY ", list(order, ", ", |key| dialect.order(key))?)
        ),
        other => return Err(unsupported(other)),
    })
}

/// Writes a condition.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// # struct Sql;
/// # impl Dialect for Sql { fn type_name(&self, ty: &SqlType) -> Result<String> { Ok(ty.to_string()) } }
/// let test = Condition::IsNull(Expr::Column(None, "id".into()));
/// assert_eq!(dialect::condition(&Sql, &test)?, r#""id" IS NULL"#);
/// # Ok::<(), Error>(())
/// ```
pub fn condition<D: Dialect + ?Sized>(dialect: &D, test: &Condition) -> Result<String> {
    let joined = |tests: &[Condition], between, empty: &str| match tests {
        [] => Ok(empty.to_owned()),
        [only] => dialect.condition(only),
        _ => Ok(format!("({})", list(tests, between, |test| dialect.condition(test))?)),
    };
    Ok(match test {
        Condition::Sql(sql) => format!("({sql})"),
        Condition::Compare(left, comparison, right) => {
            let operator = match comparison {
                Comparison::Equal => "=",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
            };
            format!("{} {operator} {}", dialect.expr(left)?, dialect.expr(right)?)
        }
        Condition::Same(left, right) => {
            format!("({} IS NOT DISTINCT FROM {})", dialect.expr(left)?, dialect.expr(right)?)
        }
        Condition::IsNull(value) => format!("{} IS NULL", dialect.expr(value)?),
        Condition::In(value, candidates) => {
            let candidates = list(candidates, ", ", |candidate| dialect.expr(candidate))?;
            format!("{} IN ({candidates})", dialect.expr(value)?)
        }
        Condition::Exists(query) => format!("EXISTS ({})", dialect.select(query)?),
        Condition::Not(test) => format!("NOT ({})", dialect.condition(test)?),
        Condition::All(tests) => joined(tests, " AND ", "1 = 1")?,
        Condition::Any(tests) => joined(tests, " OR ", "1 = 0")?,
        other => return Err(unsupported(other)),
    })
}

fn clause(keyword: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("{keyword}{body}") }
}
