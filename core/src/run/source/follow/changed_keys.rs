//! Writes the query of the keys that a follower must recompute, from its inputs' change records.
//!
//! A key that is looked up depends on two rows, and the record does not say which of their values stood together. So every
//! value that a looked-up row has had counts, and so does having no such row.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use alluvia_abi::{Column, Identifier, Render};

use super::inputs::Inputs;
use super::narrow::Input;
use crate::plan::record::since;
use crate::plan::sql::slot;
use crate::run::Target;
use crate::run::lineage::{Mapping, Part, Route};
use crate::template::{Lookup, Mention, references, with_tables_replaced};
use crate::{Cause, Error, Result};

/// An input's rows, as SQL that can follow FROM.
struct Rows {
    input: Input,
    /// Those that it has had or has gained since the follower's last commit, if it has a record.
    recorded: Option<String>,
    has_changed: bool,
}

impl Rows {
    fn changed(&self) -> Option<&String> {
        self.recorded.as_ref().filter(|_| self.has_changed)
    }

    /// A query of every row that it has had since then.
    fn ever(&self) -> String {
        let recorded = self
            .recorded
            .iter()
            .map(|rows| format!(" UNION ALL SELECT * FROM ({rows}) AS _alluvia_rows"));
        format!("SELECT * FROM {}{}", self.input.table, String::from_iter(recorded))
    }
}

impl Inputs<'_> {
    /// Gives each key once, in columns named by [`slot`].
    pub(super) fn changed_keys(&self, target: &mut Target<'_>) -> Result<String> {
        let (mut rows, mut affected) = (BTreeMap::new(), Vec::new());
        for mapping in &self.lineage.mappings {
            let looked_into = mapping.parts.iter().flat_map(Part::looked_into);
            let routes = Vec::from_iter([&mapping.route].into_iter().chain(looked_into));
            if routes.iter().any(|route| self.tables[&route.table].has_changed()) {
                affected.push(mapping);
                for route in routes {
                    if let Entry::Vacant(entry) = rows.entry(route.input) {
                        entry.insert(self.rows(target, route)?);
                    }
                }
            }
        }
        let conn = target.staging.conns.get(&target.task.model.input)?;
        let mut quote = |name: Identifier| conn.render(Render::Identifier(name));
        let keys = affected
            .into_iter()
            .map(|mapping| keys_of(mapping, &rows, &mut quote))
            .collect::<Result<Vec<_>>>()?;
        Ok(format!("SELECT DISTINCT * FROM ({}) AS _alluvia_keys", keys.join(" UNION ALL ")))
    }

    fn rows(&self, target: &mut Target<'_>, route: &Route) -> Result<Rows> {
        let (model, standing) = (&self.models[route.table], &self.tables[&route.table]);
        let input = Input::describe(target, &self.models[route.input])?;
        let has_changed = standing.has_changed();
        let Some((record, position)) = standing.version.record.as_ref().zip(standing.position)
        else {
            return Ok(Rows { input, recorded: None, has_changed });
        };
        let columns = if route.views.is_empty() {
            input.columns.clone()
        } else {
            Input::describe(target, model)?.columns
        };
        let wanted = self.lineage.wanted_of(route.table, self.models).unwrap_or_default();
        let is_lacking =
            |own: &&Column| wanted.has(own.name.as_str()) && !record.columns.contains(&own.name);
        if let Some(own) = columns.iter().find(is_lacking) {
            if !has_changed {
                return Ok(Rows { input, recorded: None, has_changed });
            }
            let message = format!("the change record of {} lacks \"{}\"", model.name, own.name);
            return Err(Error::from(alluvia_abi::Error::new(Cause::Data, message)));
        }
        let name = target.task.project.address(model)?.change_record();
        let query = since(&name, &record.columns, &columns, position).into();
        let mut sql = target.staging.conns.get(&model.output)?.render(Render::Query(query))?;
        for view in route.views.iter().rev() {
            sql = with_tables_replaced(&self.lineage.views[view], |_| Some(sql.clone()));
        }
        Ok(Rows { input, recorded: Some(sql), has_changed })
    }
}

/// A query of the keys that one input's changes touch.
fn keys_of(
    mapping: &Mapping,
    rows: &BTreeMap<usize, Rows>,
    quote: &mut dyn FnMut(Identifier) -> Result<String>,
) -> Result<String> {
    let own = &rows[&mapping.route.input];
    let (alias, lookups) =
        (&own.input.alias, Vec::from_iter(mapping.parts.iter().flat_map(|part| &part.lookup)));
    // The tables of a lookup with every row that they have had, but for one that has only its changed rows.
    let tables = |lookup: &Lookup, inputs: &[(Mention, Route)], changed: Option<usize>| {
        let mut places = 0..;
        let from = with_tables_replaced(&format!("FROM {}", lookup.tables), |mention| {
            let (_, route) = inputs.iter().find(|(own, _)| own.parts == mention.parts)?;
            let rows = &rows[&route.input];
            if places.next() == changed { rows.changed().cloned() } else { Some(rows.ever()) }
        });
        from["FROM ".len()..].to_owned()
    };

    // The columns that are not needed are left out, since their names may be those of a lookup's columns too.
    let needed = own.input.columns.iter().filter(|column| {
        mapping.parts.iter().any(|part| reads(part, &own.input, &column.name, rows))
    });
    let needed = needed.map(|column| quote(column.name.clone())).collect::<Result<Vec<_>>>()?;
    let needed =
        if needed.is_empty() || lookups.is_empty() { "*".to_owned() } else { needed.join(", ") };
    let mut affected = Vec::from_iter(
        own.changed().map(|changed| format!("SELECT {needed} FROM ({changed}) AS {alias}")),
    );
    for (lookup, inputs) in &lookups {
        for at in (0..inputs.len()).filter(|at| rows[&inputs[*at].1.input].changed().is_some()) {
            let (ever, tables) = (own.ever(), tables(lookup, inputs, Some(at)));
            affected.push(format!("SELECT {needed} FROM ({ever}) AS {alias} WHERE EXISTS (SELECT 1 FROM {tables} WHERE {})", lookup.filter));
        }
    }
    let (mut from, mut key) = (affected.join(" UNION ALL "), Vec::new());
    for (at, part) in mapping.parts.iter().enumerate() {
        let mut value = own.input.expression(part, quote)?;
        if let Some((lookup, inputs)) = &part.lookup {
            let (found, tables) = (format!("_alluvia_found_{at}"), tables(lookup, inputs, None));
            from = format!(
                "SELECT {alias}.*, {} AS {found} FROM ({from}) AS {alias}, {tables} WHERE {} \
                 UNION ALL SELECT {alias}.*, NULL FROM ({from}) AS {alias}",
                lookup.value, lookup.filter
            );
            value = format!("{} {found} {}", lookup.before, lookup.after);
        }
        key.push(format!("({value}) AS {}", quote(slot(at))?));
    }
    Ok(format!("SELECT {} FROM ({from}) AS {alias}", key.join(", ")))
}

/// Whether an expression reads this column of its own input. Within a lookup, a bare name is first that of a looked-up column.
fn reads(part: &Part, own: &Input, column: &Identifier, rows: &BTreeMap<usize, Rows>) -> bool {
    let is_named = |name: &String| column.matches(&name.as_str().into());
    let names = |sql: &str, is_hidden: bool| {
        let is_own = |qualifier: &Option<String>| {
            qualifier.as_ref().map_or(!is_hidden, |name| own.name.matches(&name.as_str().into()))
        };
        references(sql).iter().any(|it| is_named(&it.name) && is_own(&it.qualifier))
    };
    let Some((lookup, inputs)) = &part.lookup else { return names(&part.sql, false) };
    let is_hidden = inputs
        .iter()
        .flat_map(|(_, route)| &rows[&route.input].input.columns)
        .any(|other| other.name.matches(column));
    [&lookup.before, &lookup.after].iter().any(|sql| names(sql, false))
        || [&lookup.value, &lookup.tables, &lookup.filter].iter().any(|sql| names(sql, is_hidden))
}
