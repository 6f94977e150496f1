//! Narrows a follower's query to some keys: each mapped input where the query names it, and the result too.
//!
//! Each column of the key is tested by itself, so every input is narrowed to the same set of keys, which may have more
//! combinations than have changed.

use std::collections::BTreeMap;

use alluvia_abi::{Column, Condition, Identifier, Query, Render, SqlType, Value};

use super::keys::ChangedKeys;
use crate::clock::{DAY, SECOND};
use crate::host::Connection;
use crate::plan::batch::{find, required};
use crate::plan::calendar::bound;
use crate::plan::cursor::{is_time, shape};
use crate::plan::sql::{filtered, slot, subquery};
use crate::project::{Follow, Model};
use crate::run::Target;
use crate::run::lineage::{Lineage, Mapping, Part};
use crate::template::{Mention, truncated_column, with_tables_replaced};
use crate::{Cause, Error, Result};

/// A mapped table or view, as it stands in its warehouse.
pub(super) struct Input {
    /// Its own name, by which its expressions may call it.
    pub name: Identifier,
    /// That name and its whole name, in SQL.
    pub alias: String,
    pub table: String,
    pub columns: Vec<Column>,
}

impl Input {
    pub(super) fn describe(target: &mut Target<'_>, model: &Model) -> Result<Self> {
        let (table, conn) =
            (target.task.project.address(model)?.table, target.staging.conns.get(&model.output)?);
        let missing = || {
            alluvia_abi::Error::new(Cause::Sql, format!("there is no table {table}"))
                .with_hint(format!("run {} first", model.name))
        };
        Ok(Self {
            columns: conn.table(&table)?.ok_or_else(missing)?.columns,
            alias: conn.render(Render::Identifier(table.name.clone()))?,
            name: table.name.clone(),
            table: conn.render(Render::Table(table))?,
        })
    }

    /// An expression that is just a column's name is quoted, so that any case and any reserved word works.
    pub(super) fn expression(
        &self,
        part: &Part,
        quote: &mut dyn FnMut(Identifier) -> Result<String>,
    ) -> Result<String> {
        match find(&self.columns, &part.sql.trim().into(), |column| &column.name) {
            Some(column) => quote(column.name.clone()),
            None => Ok(part.sql.clone()),
        }
    }
}

/// Writes tests of the keys in the SQL of the model's input.
struct Tests<'t> {
    conn: &'t mut Connection,
    keys: &'t ChangedKeys,
    /// What follows FROM to read the keys.
    from: String,
}

impl Tests<'_> {
    fn quote(&mut self, name: Identifier) -> Result<String> {
        self.conn.render(Render::Identifier(name))
    }

    fn between(&mut self, value: &str, bounds: [Value; 2]) -> Result<String> {
        let [least, greatest] = bounds.map(|bound| self.conn.render(Render::Literal(bound)));
        Ok(format!(" AND {value} >= {} AND {value} <= {}", least?, greatest?))
    }

    /// Tests that a value is among those of the key's column `at` that are not NULL. The bounds let the warehouse prune.
    fn among(&mut self, value: &str, at: usize) -> Result<String> {
        let (part, name) = (&self.keys.parts[at], self.quote(slot(at))?);
        if !part.has_values {
            return Ok("1 = 0".to_owned());
        }
        let bounds = part
            .bounds
            .clone()
            .map(|bounds| self.between(&format!("({value})"), bounds))
            .transpose()?;
        Ok(format!(
            "({value}) IN (SELECT _alluvia_keys.{name} FROM {} AS _alluvia_keys){}",
            self.from,
            bounds.unwrap_or_default()
        ))
    }

    fn among_or_null(&mut self, value: &str, at: usize) -> Result<String> {
        let test = self.among(value, at)?;
        Ok(if self.keys.parts[at].has_null {
            format!("({test} OR ({value}) IS NULL)")
        } else {
            test
        })
    }

    /// Bounds for the column itself where a key is its date, since few warehouses prune or use an index through that.
    fn of_untruncated(&mut self, input: &Input, part: &Part, at: usize) -> Result<String> {
        let found = truncated_column(&part.sql).and_then(|(name, days)| {
            let column = find(&input.columns, &name.into(), |column| &column.name)
                .filter(|column| is_time(&column.ty.sql))?;
            let [least, greatest] =
                self.keys.parts[at].bounds.clone()?.map(|value| value.as_instant());
            // A day more on each side leaves room for any time zone.
            let points = [least? - DAY, greatest? + i128::from(days + 1) * DAY]
                .map(|nanos| i64::try_from(nanos / SECOND).ok());
            let in_calendar = |point: Option<i64>| {
                point.filter(|point| (-62_135_596_800..253_402_214_400).contains(point))
            };
            Some((
                column,
                [in_calendar(points[0])?, in_calendar(points[1])?]
                    .map(|point| bound(point, &column.ty.sql)),
            ))
        });
        let Some((column, bounds)) = found else { return Ok(String::new()) };
        let name = self.quote(column.name.clone())?;
        self.between(&name, bounds)
    }

    /// A query of an input's rows of the keys. The rows of a NULL are read apart, since an OR would keep a warehouse from
    /// looking the others up.
    fn rows(&mut self, input: &Input, mapping: &Mapping) -> Result<String> {
        let (leading, mut others) = (mapping.leading(), String::new());
        for (at, part) in mapping.parts.iter().enumerate().filter(|(at, _)| *at != leading) {
            let value = input.expression(part, &mut |name| self.quote(name))?;
            others += &format!(" AND {}", self.among_or_null(&value, at)?);
        }
        let part = &mapping.parts[leading];
        let (found, null) = match part.lookup.as_ref().filter(|(lookup, _)| lookup.is_plain()) {
            Some((lookup, _)) => {
                let matches =
                    format!("EXISTS (SELECT 1 FROM {} WHERE ({})", lookup.tables, lookup.filter);
                (
                    format!("{matches} AND {})", self.among_or_null(&lookup.value, leading)?),
                    format!("NOT {matches})"),
                )
            }
            None => {
                let value = input.expression(part, &mut |name| self.quote(name))?;
                (
                    self.among(&value, leading)? + &self.of_untruncated(input, part, leading)?,
                    format!("({value}) IS NULL"),
                )
            }
        };
        let tests = [found].into_iter().chain(self.keys.parts[leading].has_null.then_some(null));
        let rows = tests.map(|test| {
            format!("SELECT * FROM {} AS {} WHERE {test}{others}", input.table, input.alias)
        });
        Ok(Vec::from_iter(rows).join(" UNION ALL "))
    }
}

/// The follower's query for some keys. `key` is spelt as the query has it.
pub(super) fn query(
    target: &mut Target<'_>,
    lineage: &Lineage,
    keys: &ChangedKeys,
    key: &[Identifier],
) -> Result<Query> {
    let (project, model) = (target.task.project, target.task.model);
    let inputs = lineage
        .mappings
        .iter()
        .map(|mapping| Input::describe(target, &project.files.models[mapping.route.input]));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let conn = target.staging.conns.get(&model.input)?;
    let from = if keys.has_crossed {
        format!("({})", keys.query)
    } else {
        conn.render(Render::Table(keys.staged.table.clone()))?
    };
    let mut tests = Tests { conn, keys, from };
    let rows = lineage
        .mappings
        .iter()
        .zip(&inputs)
        .map(|(mapping, input)| Ok((mapping.route.input, tests.rows(input, mapping)?)));
    let (rows, index) = (rows.collect::<Result<BTreeMap<_, _>>>()?, project.index_of(&model.name)?);
    // A lookup's bare name must not come to mean one of the query's CTEs.
    let qualified = |mention: &Mention| {
        let meant = project.model_meant(index, mention).filter(|_| mention.parts.len() == 1)?;
        let at = lineage.mappings.iter().position(|mapping| mapping.route.input == meant)?;
        Some(format!("SELECT * FROM {}", inputs[at].table))
    };
    let narrowed = |mention: &Mention| {
        Some(with_tables_replaced(rows.get(&project.model_meant(index, mention)?)?, qualified))
    };
    let sql = with_tables_replaced(&lineage.sql, narrowed);
    let of_result = key.iter().enumerate().map(|(at, name)| {
        let name = tests.quote(name.clone())?;
        tests.among_or_null(&name, at)
    });
    let filter = Condition::Sql(of_result.collect::<Result<Vec<_>>>()?.join(" AND "));
    Ok(filtered(subquery(Query::Sql(sql), "query"), [], filter).into())
}

/// Refuses a key that the query does not give, and an expression that its input cannot compute or compare with the key.
/// Gives the key as the query spells it.
pub(super) fn check_declaration(
    target: &mut Target<'_>,
    lineage: &Lineage,
    follow: &Follow,
) -> Result<Vec<Identifier>> {
    let (project, model) = (target.task.project, target.task.model);
    if lineage.mappings.is_empty() {
        return Ok(Vec::new());
    }
    let whole = Query::Sql(lineage.sql.clone());
    let columns = target.staging.conns.get(&model.input)?.fetch(shape(whole.clone()))?.columns;
    let key = follow.key_columns().iter().map(|name| required(&columns, name, "follow.key"));
    let key = key.collect::<Result<Vec<_>>>().map_err(|error| error.at(follow.location.clone()))?;
    for (mapping, written) in lineage.mappings.iter().zip(&follow.inputs) {
        let input = Input::describe(target, &project.files.models[mapping.route.input])?;
        let conn = target.staging.conns.get(&model.input)?;
        let mut quote = |name| conn.render(Render::Identifier(name));
        let (from, mut probes) = (format!("{} AS {}", input.table, input.alias), Vec::new());
        for (at, (part, column)) in mapping.parts.iter().zip(&key).enumerate() {
            // Such a lookup is only ever sent as a join, which works where a warehouse refuses the subquery itself.
            if let Some((lookup, _)) = part
                .lookup
                .as_ref()
                .filter(|(lookup, _)| at == mapping.leading() && lookup.is_plain())
            {
                let found = format!(
                    "SELECT {} AS _alluvia_key FROM {} WHERE {}",
                    lookup.value, lookup.tables, lookup.filter
                );
                probes.push(Query::Sql(format!(
                    "SELECT 1 AS one FROM {from} WHERE EXISTS ({found})"
                )));
                continue;
            }
            let plain = find(&input.columns, &part.sql.trim().into(), |own| &own.name);
            if plain.is_some_and(|own| is_time(&own.ty.sql) && own.ty.sql != SqlType::Date)
                && column.ty.sql == SqlType::Date
            {
                let message = format!(
                    "the key \"{}\" is a date, but \"{}\" of {} is a timestamp",
                    column.name, part.sql, written.name
                );
                let hint =
                    format!("compute it as the query does, as in `CAST({} AS DATE)`", part.sql);
                return Err(Error::project(message).with_hint(hint).at(written.location.clone()));
            }
            // The expression is tried alone first, where no name can mean a column of the result.
            let values = format!(
                "SELECT ({}) AS _alluvia_key FROM {from}",
                input.expression(part, &mut quote)?
            );
            let test = format!(
                "{} IN (SELECT _alluvia_key FROM ({values}) AS _alluvia_keys)",
                quote(column.name.clone())?
            );
            probes.extend([
                Query::Sql(values),
                filtered(subquery(whole.clone(), "query"), [], Condition::Sql(test)).into(),
            ]);
        }
        for probe in probes {
            conn.fetch(shape(probe)).map_err(|error| match error.cause() {
                Some(Cause::Sql | Cause::Data) => error
                    .context(format_args!("the expression of \"{}\" under `follow`", written.name))
                    .with_hint(format!(
                        "write SQL over the columns of {} that gives a value of the key's type",
                        written.name
                    ))
                    .at(written.location.clone()),
                _ => error,
            })?;
        }
    }
    Ok(key.into_iter().map(|column| column.name.clone()).collect())
}
