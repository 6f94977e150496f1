//! Finding the rows in which a table and its rebuild differ.

use alluvia_abi::{Condition, Identifier, Step, TableKind, TableName, Value};

use super::{DifferentRow, Drift, Verdict, Verification, rebuild, repair};
use crate::plan::batch::{Batch, MatchedColumn, Placement};
use crate::plan::deletes::is_live;
use crate::plan::drift::{self, DriftPlan, Kind};
use crate::plan::keys::BoundKey;
use crate::plan::sql::{filtered, subquery, table};
use crate::plan::{merge, snapshot};
use crate::project::{Model, Removal, Strategy};
use crate::run::checks::if_comparable;
use crate::run::{Existing, Target, Task};
use crate::{Error, Result, Row, VerifyOptions};

pub(super) fn verify(
    target: &mut Target<'_>,
    options: &VerifyOptions,
    found: &mut Verification,
) -> Result<()> {
    let (model, address) = (target.task.model, target.address.clone());
    let existing = Existing::read(target)?;
    let Some(stored) = existing.table.clone().filter(|table| table.kind == TableKind::Table) else {
        return Err(Error::refused(format!("there is no table {}", address.table))
            .with_hint("run the model first"));
    };
    let repairs = options.repair && !model.is_snapshot();
    if repairs {
        repair::check_repairable(target, &existing)?;
    }
    let rebuild = rebuild::build(target, options, stored)?;
    let batch = &rebuild.batch;
    let key = model.strategy().key().map(|key| BoundKey::new(key, batch)).transpose()?;
    let fixed = fixed_columns(model, batch, key.as_ref())?;
    let others = compared_columns(target.task, batch, key.as_ref(), &fixed, options, found)?;
    let mut rows = table(&address.table, Step::TARGET);
    if model.is_snapshot() {
        rows = subquery(filtered(rows, [], snapshot::is_current(Step::TARGET)), Step::TARGET);
    }
    if model.marks_deletes() {
        rows = subquery(
            filtered(rows, [], is_live(Some(Removal::Mark), &rebuild.stored.columns)),
            Step::TARGET,
        );
    }
    let slice = options.slice.clone().map(Condition::Sql);
    let mut plan = DriftPlan::new(batch, rows, key.as_ref().map(BoundKey::columns), others, slice);

    let drift = match surely_agrees(target, &plan)? {
        true => None,
        false => Some(target.staging.derive(plan.drift(), false)?).filter(|drift| drift.rows > 0),
    };
    found.verdict = if drift.is_none() { Verdict::Equal } else { Verdict::Drifted };
    if rebuild.left_out > 0 {
        let count = rebuild.left_out;
        target.task.warn(format!("{count} of its partitions have yet to run, and were left out"));
    }
    let Some(drift) = drift else { return Ok(()) };
    let output = target.output()?;
    output.execute(Step::Analyze(drift.table.clone()))?;
    plan.note_counts(&output.fetch_row(plan.count_values(&drift.table))?);
    found.missing = drifted(target, &plan, &drift.table, Kind::Missing)?;
    found.extra = drifted(target, &plan, &drift.table, Kind::Extra)?;
    found.different = different(target, &plan, &drift.table)?;
    if repairs {
        repair::repair(target, &plan, &drift.table, &rebuild, &fixed, options, found)?;
    } else if options.repair {
        target.task.warn("a snapshot's history is never rewritten, so it was not repaired");
    }
    Ok(())
}

/// Whether a quick comparison finds no difference. A remote warehouse charges for each query, so it gets only the full one.
fn surely_agrees(target: &mut Target<'_>, plan: &DriftPlan<'_>) -> Result<bool> {
    let model = target.task.model;
    let has_unique_keys = model.batches.is_none()
        && matches!(model.strategy(), Strategy::Merge(merge) if !merge.key.is_loose);
    let output = target.output()?;
    let Some(query) = plan.agreement().filter(|_| has_unique_keys && !output.is_remote()) else {
        return Ok(false);
    };
    let counts = if_comparable(output.fetch(query))?.map(|rows| rows.values.concat());
    Ok(counts.is_some_and(|counts| counts.windows(2).all(|pair| pair[0] == pair[1])))
}

/// The columns of a merge's table that keep the value which a row first had.
fn fixed_columns(model: &Model, batch: &Batch, key: Option<&BoundKey>) -> Result<Vec<Identifier>> {
    let (Strategy::Merge(options), Some(key)) = (model.strategy(), key) else {
        return Ok(Vec::new());
    };
    let (updated, key) = (merge::updates(batch, key, &options.update)?, key.stored_names());
    let is_fixed = |name: &Identifier| {
        batch.missing.iter().any(|column| column.name == *name)
            || !(key.contains(name) || updated.iter().any(|set| set.column == *name))
    };
    Ok(batch.assignments().into_iter().map(|set| set.column).filter(is_fixed).collect())
}

/// The columns to compare beside the key.
fn compared_columns(
    task: &Task<'_>,
    batch: &Batch,
    key: Option<&BoundKey>,
    fixed: &[Identifier],
    options: &VerifyOptions,
    found: &mut Verification,
) -> Result<Vec<MatchedColumn>> {
    for name in &task.model.verify_ignore {
        batch.incoming(name, "verify_ignore")?;
    }
    let asked = options.ignored_columns.iter().map(|name| Identifier::from(name.as_str()));
    let ignored: Vec<_> = asked.chain(task.model.verify_ignore.iter().cloned()).collect();
    let key = key.map(BoundKey::stored_names).unwrap_or_default();
    let (mut compared, mut unmatched) = (Vec::new(), Vec::new());
    for column in &batch.columns {
        match &column.placement {
            Placement::Existing(stored) if key.contains(&stored.name) => {}
            Placement::Existing(stored)
                if fixed.contains(&stored.name)
                    || ignored.iter().any(|name| name.matches(&stored.name)) =>
            {
                found.ignored_columns.push(stored.name.to_string());
            }
            Placement::Existing(stored) => compared.push(MatchedColumn {
                incoming: column.incoming.name.clone(),
                stored: stored.clone(),
            }),
            Placement::Added | Placement::Discarded => {
                unmatched.push(column.incoming.name.to_string())
            }
        }
    }
    unmatched.extend(batch.missing.iter().map(|column| column.name.to_string()));
    if !unmatched.is_empty() {
        let names = unmatched.join(", ");
        task.warn(format!("only the table or only the query has: {names}"));
    }
    found.ignored_columns.extend(unmatched);
    if compared.is_empty() && key.is_empty() {
        return Err(Error::usage("no column is left to compare"));
    }
    Ok(compared)
}

pub(super) fn count_drift(
    target: &mut Target<'_>,
    plan: &DriftPlan<'_>,
    drift: &TableName,
    kind: Kind,
) -> Result<u64> {
    Ok(drift::total(&target.output()?.fetch(plan.count(drift, kind))?.values))
}

fn drifted(
    target: &mut Target<'_>,
    plan: &DriftPlan<'_>,
    drift: &TableName,
    kind: Kind,
) -> Result<Drift<Row>> {
    Ok(match count_drift(target, plan, drift, kind)? {
        0 => Drift::default(),
        count => {
            Drift { count, samples: target.output()?.fetch(plan.sample(drift, kind))?.into_named() }
        }
    })
}

fn different(
    target: &mut Target<'_>,
    plan: &DriftPlan<'_>,
    drift: &TableName,
) -> Result<Drift<DifferentRow>> {
    let count = count_drift(target, plan, drift, Kind::Different)?;
    if count == 0 {
        return Ok(Drift::default());
    }
    let (columns, key_length) = plan.compared();
    let pair = |values: Vec<Value>| {
        let mut row = DifferentRow::default();
        let sides = values.iter().zip(values.iter().skip(columns.len()));
        for (at, (column, (rebuilt, stored))) in columns.iter().zip(sides).enumerate() {
            let name = &column.stored.name;
            if at < key_length {
                row.key.0.push((name.clone(), stored.clone()));
            } else if rebuilt.to_json() != stored.to_json() {
                row.table.0.push((name.clone(), stored.clone()));
                row.rebuild.0.push((name.clone(), rebuilt.clone()));
            }
        }
        row
    };
    let pairs = target.output()?.fetch(plan.sample_pairs(drift))?.values;
    Ok(Drift { count, samples: pairs.into_iter().map(pair).collect() })
}
