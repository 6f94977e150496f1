//! Writes Delta's `MERGE`, with `UPDATE SET *` and `INSERT *` where they equal the column lists.

use alluvia_plugin_sdk::{
    Assignment, Column, Comparison, Condition, Dialect, Error, Expr, Identifier, Merge, Result,
    Step, dialect,
};

use super::DatabricksSql;

/// A star stands for every column of the table, so there is none unless its `columns` are known.
pub(crate) fn statement(merge: &Merge, columns: Option<&[Column]>) -> Result<String> {
    let copies = |set: &[Assignment], column: &Column| {
        let copy = |one: &Assignment| is_column(&one.value, &merge.source.alias, column);
        set.iter().any(|one| one.column.matches(&column.name) && copy(one))
    };
    let all = |test: &dyn Fn(&Column) -> bool| columns.is_some_and(|all| all.iter().all(test));
    let update = merge.update.as_ref().filter(|update| {
        all(&|column| {
            let set = update.set.iter().any(|one| one.column.matches(&column.name));
            copies(&update.set, column) || (!set && is_key(&merge.on, &merge.source.alias, column))
        })
    });
    let insert =
        merge.insert.as_ref().filter(|insert| all(&|column| copies(&insert.values, column)));
    // The clauses come in order, so an update has a star only if the insert after it has one.
    let update = update.filter(|_| insert.is_some() || merge.insert.is_none());

    let mut listed = merge.clone();
    listed.update.take_if(|_| update.is_some());
    listed.insert.take_if(|_| insert.is_some());
    let mut sql = dialect::step(&DatabricksSql, &Step::Merge(Box::new(listed)))?.concat();
    let and = |when: &Option<Condition>| match when {
        Some(when) => Ok::<_, Error>(format!(" AND {}", DatabricksSql.condition(when)?)),
        None => Ok(String::new()),
    };
    if let Some(update) = update {
        sql += &format!(" WHEN MATCHED{} THEN UPDATE SET *", and(&update.when)?);
    }
    if let Some(insert) = insert {
        sql += &format!(" WHEN NOT MATCHED{} THEN INSERT *", and(&insert.when)?);
    }
    Ok(sql)
}

fn is_column(value: &Expr, alias: &Identifier, column: &Column) -> bool {
    matches!(value, Expr::Column(Some(of), name) if of == alias && name.matches(&column.name))
}

/// Whether the join condition already makes this column equal in the source and the target.
fn is_key(on: &Condition, source: &Identifier, column: &Column) -> bool {
    let target = Identifier::from(Step::TARGET);
    let pair = |a, b| is_column(a, &target, column) && is_column(b, source, column);
    // Under a collation, equal texts may be spelt differently.
    let collated = column.ty.native.as_ref().is_some_and(|name| name.contains("COLLATE"));
    match on {
        Condition::All(parts) => parts.iter().any(|part| is_key(part, source, column)),
        Condition::Same(a, b) | Condition::Compare(a, Comparison::Equal, b) => {
            !collated && (pair(a, b) || pair(b, a))
        }
        _ => false,
    }
}
