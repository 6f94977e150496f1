//! The keys that a follower recomputes, staged beside its table.

use std::sync::Arc;

use alluvia_abi::{
    Column, Comparison, Condition, Expr, Identifier, Layout, Query, Select, SqlType, Step,
    TableName, Value,
};

use crate::plan::batch::{BATCH, Batch, required};
use crate::plan::cursor::is_time;
use crate::plan::overwrite::Replacement;
use crate::plan::sql::{
    aggregate, all, column, column_of, count_of, exists, filtered, limited, literal, matching,
    named, select, slot, subquery, table,
};
use crate::run::{Staged, Target};
use crate::{Cause, Error, Result};

pub(super) struct ChangedKeys {
    /// The query that gave them, on the model's input. Asked again it may give more, but never fewer.
    pub query: String,
    pub staged: Staged,
    pub parts: Vec<Part>,
    /// Whether the stage is on another connector than the query.
    pub has_crossed: bool,
}

/// What is known of one column of the keys.
pub(super) struct Part {
    pub has_null: bool,
    pub has_values: bool,
    /// The least and the greatest value, if every warehouse orders them alike.
    pub bounds: Option<[Value; 2]>,
}

/// Counts the keys that a table has.
pub(super) fn count_stored(
    name: &TableName,
    key: &[Identifier],
    columns: &[Column],
) -> Result<Select> {
    let key = key
        .iter()
        .map(|name| Ok(named(column(&required(columns, name, "follow")?.name), name)))
        .collect::<Result<Vec<_>>>()?;
    Ok(aggregate(
        subquery(Select { distinct: true, ..select(table(name, "t"), key) }, "stored"),
        [Expr::CountRows],
    ))
}

fn other_collation() -> Error {
    alluvia_abi::Error::new(
        Cause::Unsupported,
        "its two connectors do not compare its key's texts alike",
    )
    .into()
}

impl ChangedKeys {
    pub(super) fn stage(target: &mut Target<'_>, query: String) -> Result<Self> {
        let (task, stage) = (target.task, target.staging.new_stage(true)?);
        let staged = task.extract_as_given(
            &mut target.staging.conns,
            Query::Sql(query.clone()),
            (stage, Layout::new()),
            Arc::default(),
        )?;
        let mut keys = Self {
            query,
            staged,
            parts: Vec::new(),
            has_crossed: task.model.input != task.model.output,
        };
        if keys.count() == 0 {
            return Ok(keys);
        }
        target.output()?.execute(Step::Analyze(keys.staged.table.clone()))?;
        let facts = keys.staged.columns.iter().enumerate().flat_map(|(at, own)| {
            // A type that changes on its way, such as a timestamp that loses its zone, gives no bound for both sides.
            let is_same =
                keys.staged.at_source.get(at).is_none_or(|other| other.ty.sql == own.ty.sql);
            let is_ordered = is_same && (own.ty.sql.is_exact_number() || is_time(&own.ty.sql));
            let value = || Box::new(column(&own.name));
            let [least, greatest] = [Expr::Min(value()), Expr::Max(value())]
                .map(|it| if is_ordered { it } else { Expr::CountRows });
            [(count_of(*value()), true), (least, is_ordered), (greatest, is_ordered)]
        });
        let (facts, counts): (Vec<_>, Vec<_>) = facts.unzip();
        let row =
            target.output()?.fetch_row(aggregate(table(&keys.staged.table, "changed"), facts))?;
        for (facts, counts) in row.chunks_exact(3).zip(counts.chunks_exact(3)) {
            let present = facts[0].as_integer().unwrap_or(0).unsigned_abs();
            let bounds = Some([facts[1].clone(), facts[2].clone()])
                .filter(|both| counts[1] && present > 0 && both.iter().all(Value::is_finite));
            keys.parts.push(Part {
                has_null: present < keys.count(),
                has_values: present > 0,
                bounds,
            });
        }
        Ok(keys)
    }

    pub(super) fn count(&self) -> u64 {
        self.staged.rows
    }

    /// Tests that a row, whose key is in these columns under an alias, has the key of the staged row under `own`.
    fn matches(&self, own: &str, alias: &str, columns: &[&Column]) -> Condition {
        all(columns.iter().zip(&self.parts).enumerate().flat_map(|(at, (other, part))| {
            let (value, key) = (column_of(alias, &other.name), column_of(own, slot(at)));
            // The output may take texts for equal that the input tells apart, and then recomputes only one of them.
            let bytes = |value: &Expr| Expr::Bytewise(Box::new(value.clone()));
            let exactly = (self.has_crossed && other.ty.sql == SqlType::Text)
                .then(|| Condition::Same(bytes(&value), bytes(&key)));
            let bounds =
                part.bounds.iter().filter(|_| !part.has_null).flat_map(|[least, greatest]| {
                    [(Comparison::GreaterOrEqual, least), (Comparison::LessOrEqual, greatest)].map(
                        |(comparison, bound)| {
                            Condition::Compare(value.clone(), comparison, literal(bound.clone()))
                        },
                    )
                });
            Vec::from_iter(
                [matching(value.clone(), key.clone(), part.has_null)]
                    .into_iter()
                    .chain(exactly)
                    .chain(bounds),
            )
        }))
    }

    /// Fails if the table's keys cannot be matched with these in the way that the query matches them, as with some collations.
    pub(super) fn check_texts(
        &self,
        target: &mut Target<'_>,
        stored: &[Column],
        key: &[Identifier],
    ) -> Result<()> {
        let ignores_case = |own: &Column| {
            own.ty.native.as_ref().is_some_and(|name| name.to_lowercase().contains("citext"))
        };
        if self.staged.at_source.iter().any(ignores_case) {
            return Err(other_collation());
        }
        let columns =
            key.iter().map(|name| required(stored, name, "follow")).collect::<Result<Vec<_>>>()?;
        if columns.iter().any(|own| own.ty.sql == SqlType::Text) {
            let is_changed = exists(
                table(&self.staged.table, "changed"),
                self.matches("changed", Step::TARGET, &columns),
            );
            let probe = filtered(
                table(&target.address.table, Step::TARGET),
                [named(literal(1), "one")],
                is_changed,
            );
            target.output()?.fetch(limited(probe, 0))?;
        }
        Ok(())
    }

    /// Leaves out the rows of other keys. The query filters each column of the key by itself, and across connectors it
    /// looks for the keys again, so it may give some.
    pub(super) fn only_theirs(
        &self,
        target: &mut Target<'_>,
        staged: Staged,
        key: &[Identifier],
    ) -> Result<Staged> {
        if staged.rows == 0 || (key.len() == 1 && !self.has_crossed) {
            return Ok(staged);
        }
        let columns = key
            .iter()
            .map(|name| required(&staged.columns, name, "follow"))
            .collect::<Result<Vec<_>>>()?;
        let is_changed =
            exists(table(&self.staged.table, "changed"), self.matches("changed", BATCH, &columns));
        target.output()?.execute(Step::Analyze(staged.table.clone()))?;
        let theirs =
            target.staging.derive(filtered(table(&staged.table, BATCH), [], is_changed), false)?;
        // With one column, a row of another key is a sign that the input takes two spellings for one.
        if matches!(columns[..], [only] if only.ty.sql == SqlType::Text)
            && theirs.rows < staged.rows
        {
            return Err(other_collation());
        }
        Ok(theirs)
    }

    /// Replaces all the table's rows of these keys.
    pub(super) fn replacement(&self, batch: &Batch, key: &[Identifier]) -> Result<Replacement> {
        let key =
            key.iter().map(|name| batch.matched(name, "follow")).collect::<Result<Vec<_>>>()?;
        let filter = self.matches(
            BATCH,
            Step::TARGET,
            &Vec::from_iter(key.iter().map(|column| &column.stored)),
        );
        let values = select(
            table(&self.staged.table, "changed"),
            (0..key.len()).map(|at| named(column(slot(at)), slot(at))),
        );
        Ok(Replacement { values: Some(values), key, ..Replacement::of_rows(filter) })
    }
}
