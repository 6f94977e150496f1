//! What the followers of a table need it to record, and trimming the record once they have read it.

use std::collections::BTreeSet;

use alluvia_abi::Column;

use super::{Lineage, Mapping};
use crate::Result;
use crate::connect::{Connections, Monitor};
use crate::plan::record::trim;
use crate::project::Model;
use crate::run::{Invocation, Task};
use crate::sync::locked;
use crate::template::{Aliases, Wanted, references, truncated_column};

#[derive(Default)]
pub(crate) struct Demand {
    /// Whether any follower reads the table, mapped or not.
    pub is_followed: bool,
    /// The followers that map its rows to their keys.
    pub mapping: Vec<usize>,
    pub wanted: Wanted,
    /// The columns by which they look its rows up, in lower case.
    pub indexed: Vec<String>,
}

impl Demand {
    /// The columns to record. An expression may be a constant, so there is at least one.
    pub(crate) fn columns_among(&self, columns: &[Column]) -> Vec<Column> {
        let wanted: Vec<_> = columns
            .iter()
            .filter(|column| self.wanted.has(column.name.as_str()))
            .cloned()
            .collect();
        if wanted.is_empty() { columns.iter().take(1).cloned().collect() } else { wanted }
    }
}

impl Task<'_> {
    pub(crate) fn demand(&self) -> Demand {
        self.project
            .index_of(&self.model.name)
            .map(|index| self.invocation.demand(index))
            .unwrap_or_default()
    }

    pub(crate) fn has_readers(&self) -> bool {
        let readers = |index| self.project.graph.readers(&self.project.files.models, index);
        self.project.index_of(&self.model.name).is_ok_and(|index| !readers(index).is_empty())
    }

    /// Notes that a follower has moved on in these tables' records.
    pub(crate) fn note_consumed(&self, tables: impl IntoIterator<Item = usize>) {
        locked(&self.invocation.lineages.consumed).extend(tables);
    }
}

impl Invocation<'_> {
    fn demand(&self, table: usize) -> Demand {
        let (models, mut demand) = (&self.project.files.models, Demand::default());
        for reader in self.project.graph.readers(models, table) {
            let Some(follow) = &models[reader].follow else { continue };
            demand.is_followed = true;
            // A follower whose declaration is wrong says so in its own run, and one in doubt never reads a record.
            let Some(lineage) = self
                .lineage(reader, follow)
                .ok()
                .filter(|it| it.doubt.is_none() && !it.unmapped.contains(&table))
            else {
                continue;
            };
            if let Some(wanted) = lineage.wanted_of(table, models) {
                demand.wanted.add(wanted);
                demand.mapping.push(reader);
                let mappings =
                    lineage.mappings.iter().filter(|mapping| mapping.route.table == table);
                demand.indexed.extend(mappings.flat_map(|mapping| {
                    lookup_columns(&lineage, mapping, &models[mapping.route.input])
                }));
            }
        }
        demand
    }

    /// The followers that may still need a table's record. One whose lineage this command cannot trace, as when it reads a
    /// mirror that was not listed, is among them.
    fn awaited(&self, table: usize) -> Vec<usize> {
        let models = &self.project.files.models;
        let is_untraced = |at: &usize| {
            models[*at].follow.as_ref().is_some_and(|follow| self.lineage(*at, follow).is_err())
        };
        let untraced = self.project.graph.readers(models, table).into_iter().filter(is_untraced);
        untraced.chain(self.demand(table).mapping).collect()
    }

    /// Deletes what every follower has read from the records that this run has moved on in. If that cannot be done now,
    /// a later run does it, or the record's bound.
    pub(crate) fn trim_records(&self, in_run: &[&Model], monitor: &Monitor) {
        let reached: BTreeSet<_> = in_run.iter().flat_map(|model| model.connectors()).collect();
        for table in std::mem::take(&mut *locked(&self.lineages.consumed)) {
            let (model, followers) =
                (&self.project.files.models[table], self.project.models_at(&self.awaited(table)));
            let mut conns = Connections::new(&self.pool, monitor);
            if followers.iter().all(|it| reached.contains(it.output.as_str()))
                && self.trim(model, &followers, &mut conns).is_ok()
            {
                conns.give_back();
            }
        }
    }

    fn trim(&self, model: &Model, followers: &[&Model], conns: &mut Connections<'_>) -> Result<()> {
        let mut positions = Vec::new();
        for follower in followers {
            let record = self.head_of(follower, conns)?;
            positions.extend(record.head.built.as_ref().and_then(|built| {
                built.follow.as_ref()?.positions.as_ref()?.get(&model.name).copied()
            }));
        }
        let has_record = self.head_of(model, conns)?.version().record.is_some();
        let Some(least) = positions.into_iter().min().filter(|_| has_record) else { return Ok(()) };
        let address = self.project.address(model)?;
        address.ledger.delete(conns.get(&model.output)?, trim(&address.change_record(), least))
    }
}

/// The table's columns on which an index helps to find the rows of some keys.
fn lookup_columns(lineage: &Lineage, mapping: &Mapping, input: &Model) -> Vec<String> {
    let part = &mapping.parts[mapping.leading()];
    let names = match (&part.lookup, &references(&part.sql)[..]) {
        (Some((lookup, _)), _) => {
            let is_own = |qualifier: &String| input.table.matches(&qualifier.as_str().into());
            references(&lookup.filter)
                .into_iter()
                .filter(|it| it.qualifier.as_ref().is_none_or(is_own))
                .map(|it| it.name)
                .collect()
        }
        (None, [only]) if part.sql.trim_matches(['"', '`']).eq_ignore_ascii_case(&only.name) => {
            vec![only.name.clone()]
        }
        (None, _) => Vec::from_iter(truncated_column(&part.sql).map(|(name, _)| name)),
    };
    let in_table = |name: String| {
        let through = |name, view| Aliases::of(&lineage.views[view]).source_of(&name);
        Some(mapping.route.views.iter().try_fold(name.into(), through)?.as_str().to_lowercase())
    };
    names.into_iter().filter_map(in_table).collect()
}

impl Mapping {
    /// The part by which the input's rows are looked up: a plain lookup if there is one, and else the first.
    pub(crate) fn leading(&self) -> usize {
        self.parts
            .iter()
            .position(|part| part.lookup.as_ref().is_some_and(|(lookup, _)| lookup.is_plain()))
            .unwrap_or(0)
    }
}
