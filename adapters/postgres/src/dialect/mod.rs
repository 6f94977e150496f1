//! Writes Postgres's SQL, where it differs from the standard's.

mod literal;

use alluvia_plugin_sdk::{
    Comparison, Condition, Dialect, Error, ErrorKind, Expr, Identifier, Layout, Order, Result,
    Select, SqlType, Step, TableName, Value, dialect,
};

use crate::index::Index;
use crate::syntax::{check_names, tokens};
use crate::types;

pub(crate) struct PostgresSql;

/// A string constant that means the same whatever `standard_conforming_strings` is.
pub(crate) fn quote(text: &str) -> String {
    let escapes = if text.contains('\\') { "E" } else { "" };
    format!("{escapes}'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

impl Dialect for PostgresSql {
    fn type_name(&self, ty: &SqlType) -> Result<String> {
        types::name(ty)
    }

    fn stored_as(&self, ty: &SqlType) -> SqlType {
        types::stored_as(ty)
    }

    /// A bare name could reach a durable table on the search path.
    fn table(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().map_or("pg_temp".into(), |name| self.identifier(name));
        format!("{schema}.{}", self.identifier(&table.name))
    }

    fn string(&self, text: &str) -> Result<String> {
        if text.contains('\0') {
            return Err(Error::new(ErrorKind::Data, "Postgres has no text with a NUL character"));
        }
        Ok(quote(text))
    }

    fn literal(&self, value: &Value) -> Result<String> {
        literal::literal(value)
    }

    fn expr(&self, value: &Expr) -> Result<String> {
        let text = |value| Ok::<_, Error>(format!("CAST({} AS text)", self.expr(value)?));
        match value {
            Expr::Md5(value) => Ok(format!("md5(convert_to({}, 'UTF8'))", text(value)?)),
            Expr::Bytewise(value) => Ok(format!("({} COLLATE \"C\")", text(value)?)),
            _ => dialect::expr(self, value),
        }
    }

    fn condition(&self, test: &Condition) -> Result<String> {
        match test {
            Condition::Same(left, right) => self.same(left, right),
            Condition::Not(inner) if let Condition::Same(left, right) = &**inner => {
                Ok(format!("({} IS DISTINCT FROM {})", self.expr(left)?, self.expr(right)?))
            }
            Condition::Compare(left, comparison, right) => {
                dialect::condition(self, &in_microseconds(left, *comparison, right))
            }
            _ => dialect::condition(self, test),
        }
    }

    /// An index cannot give `DESC NULLS LAST`, so that is left out where the filter passes no NULL.
    fn select(&self, query: &Select) -> Result<String> {
        match (query.order_by.as_slice(), &query.filter) {
            ([Order { expr, descending: true }], Some(filter)) if rejects_null(filter, expr) => {
                let unordered = Select { order_by: Vec::new(), limit: None, ..query.clone() };
                let (rows, key) = (dialect::select(self, &unordered)?, self.expr(expr)?);
                let limit = query.limit.map(|rows| format!(" LIMIT {rows}")).unwrap_or_default();
                Ok(format!("{rows} ORDER BY {key} DESC{limit}"))
            }
            _ => dialect::select(self, query),
        }
    }

    fn layout(&self, layout: &Layout) -> Result<String> {
        Index::of_layout(layout).map(|_| String::new())
    }

    fn step(&self, change: &Step) -> Result<Vec<String>> {
        let statements = match change {
            Step::Sql(sql) => return Ok(vec![sql.clone()]),
            Step::Analyze(table) => vec![format!("ANALYZE {}", self.table(table))],
            // In one statement, the table is rewritten once.
            Step::AlterColumns { table, .. } => {
                let head = format!("ALTER TABLE {} ", self.table(table));
                let actions = dialect::step(self, change)?;
                let action = |sql: &String| Ok(sql.strip_prefix(&head).unwrap_or(sql).to_owned());
                vec![format!("{head}{}", dialect::list(&actions, ", ", action)?)]
            }
            Step::Index { table, columns } => vec![Index::on_key(columns).definition(table, None)],
            _ => dialect::step(self, change)?,
        };
        statements.iter().try_for_each(|sql| check_names(&tokens(sql)))?;
        Ok(statements)
    }
}

impl PostgresSql {
    pub(crate) fn name(name: &str) -> String {
        Self.identifier(&Identifier::from(name))
    }

    /// `IS NOT DISTINCT FROM` can use neither a hash nor an index, so a join on it is quadratic.
    fn same(&self, left: &Expr, right: &Expr) -> Result<String> {
        let (value, constant) = match (left, right) {
            (value, Expr::Literal(constant)) | (Expr::Literal(constant), value) => {
                (value, constant)
            }
            _ => return Ok(same_in_a_join(&self.expr(left)?, &self.expr(right)?)),
        };
        let value = self.expr(value)?;
        Ok(match constant {
            Value::Null => format!("{value} IS NULL"),
            _ if literal::floored(constant).is_some() => "FALSE".to_owned(),
            _ => format!("({value} = {} AND {value} IS NOT NULL)", self.literal(constant)?),
        })
    }
}

fn rejects_null(filter: &Condition, value: &Expr) -> bool {
    match filter {
        Condition::All(tests) => tests.iter().any(|test| rejects_null(test, value)),
        Condition::Not(test) => matches!(&**test, Condition::IsNull(tested) if tested == value),
        Condition::Compare(left, _, right) => left == value || right == value,
        _ => false,
    }
}

/// Arrays take their NULLs as equal and can be hashed; each `CASE` folds to one side, in the type
/// that the two share. The last part says the same again in a form that can use an index.
fn same_in_a_join(a: &str, b: &str) -> String {
    let side = |first| format!("ARRAY[CASE WHEN {first} THEN {a} ELSE {b} END]");
    format!(
        "({} = {} AND ({a} IS NULL) = ({b} IS NULL) AND ({a} = {b} OR {a} IS NULL AND {b} IS NULL))",
        side("TRUE"),
        side("FALSE")
    )
}

/// The same test with no constant finer than the server's times, which it would round.
fn in_microseconds(left: &Expr, comparison: Comparison, right: &Expr) -> Condition {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let floored = |side: &Expr| match side {
        Expr::Literal(value) => literal::floored(value).map(Expr::Literal),
        _ => None,
    };
    let (value, floor, value_is_less) = match (floored(left), floored(right)) {
        (None, Some(floor)) => (left.clone(), floor, matches!(comparison, Less | LessOrEqual)),
        (Some(floor), None) => {
            (right.clone(), floor, matches!(comparison, Greater | GreaterOrEqual))
        }
        _ => return Condition::Compare(left.clone(), comparison, right.clone()),
    };
    match comparison {
        // This is false for every value, but still unknown for NULL.
        Equal => Condition::Compare(value.clone(), Less, value),
        _ if value_is_less => Condition::Compare(value, LessOrEqual, floor),
        _ => Condition::Compare(value, Greater, floor),
    }
}
