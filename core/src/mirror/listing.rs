//! Matches a mirror's patterns with its source's tables and its ledger's.

use std::collections::BTreeMap;

use alluvia_abi::{Catalog, Description, Identifier, LogRequest, LogStatus, Request, TableName};

use super::{ListFrom, subscription};

use crate::connect::Connections;
use crate::ledger::{TableState, digest};
use crate::project::{Mirror, Model, Part, TablePattern};
use crate::{Error, Location, Project, Result, Warning};

pub(super) struct Listing<'a> {
    pub project: &'a Project,
    /// The model of the whole mirror.
    pub mirror: &'a Model,
    /// The models whose names and tables a mirrored table cannot have.
    pub taken: Vec<&'a Model>,
    pub notes: &'a mut Vec<Warning>,
}

/// The tables that the ledger has of the mirror, by their keys as targets.
pub(super) type Known = BTreeMap<String, TableState>;

impl Listing<'_> {
    /// The models that take the mirror's place. There is at least one.
    pub(super) fn tables(mut self, conns: &mut Connections<'_>, from: ListFrom) -> Vec<Model> {
        let whole = self.mirror;
        let Some(mirror) = whole.mirror() else { return Vec::new() };
        let known = self.read_ledger(mirror, conns);
        let mut stored = known.as_ref().map(|known| self.stored(mirror, known)).unwrap_or_default();
        if from == ListFrom::Ledger {
            stored.extend(self.never_loaded(conns, &stored).unwrap_or_default());
            return if stored.is_empty() { vec![whole.clone()] } else { stored };
        }
        known.and_then(|known| self.at_source(mirror, conns, &known, from)).unwrap_or_else(
            |error| {
                vec![whole.as_part(Part::Whole { problem: Some(error.settled()), tables: stored })]
            },
        )
    }

    fn note(&mut self, message: String) {
        let location = Some(self.mirror.location.clone()).filter(Location::is_in_a_file);
        self.notes.push(Warning::new(message, location));
    }

    fn read_ledger(&self, mirror: &Mirror, conns: &mut Connections<'_>) -> Result<Known> {
        let (output, conn) =
            (self.project.connector(&self.mirror.output)?, conns.get(&self.mirror.output)?);
        if !output.ledger.exists(conn)? {
            return Ok(Known::new());
        }
        let schema = output.in_key(output.schema_of(self.mirror));
        let heads = output.ledger.read_heads(conn, &schema)?;
        let states =
            heads.into_iter().filter_map(|(target, head)| Some((target, *head.built?.mirror?)));
        Ok(states.filter(|(_, state)| state.mirror == mirror.name).collect())
    }

    /// The tables of the ledger that the mirror would still write.
    fn stored(&self, mirror: &Mirror, known: &Known) -> Vec<Model> {
        let tables =
            self.owners(mirror, known).into_iter().map(|state| (state.source_table(), false));
        self.models(mirror, tables.collect(), known, &[]).unwrap_or_default()
    }

    fn never_loaded(&self, conns: &mut Connections<'_>, stored: &[Model]) -> Result<Vec<Model>> {
        let (whole, output) = (self.mirror, self.project.connector(&self.mirror.output)?);
        let mut failed = output.ledger.failed_tables(conns.get(&whole.output)?, &whole.name)?;
        failed.retain(|name| {
            !stored.iter().chain(self.taken.iter().copied()).any(|model| model.name == *name)
        });
        failed.sort();
        failed.dedup();
        let unloaded = |name: &String| {
            let problem = Error::refused("it has not been copied yet").with_hint("run the mirror");
            Some(whole.of_part(&whole.table_named(name)?.into(), Part::Refused(problem)))
        };
        Ok(failed.iter().filter_map(unloaded).collect())
    }

    /// The schema of a pattern that names none. An adapter that does not load is reported when it is needed.
    pub(super) fn usual_schema(&self) -> Identifier {
        self.project
            .connector(&self.mirror.input)
            .map_or("".into(), |input| input.profile.schema.clone())
    }

    fn matches(&self, mirror: &Mirror, table: &TableName, usual: &Identifier) -> bool {
        let usual = usual_for(table, usual);
        let any = |patterns: &[TablePattern]| {
            patterns.iter().any(|pattern| pattern.matches(table, usual))
        };
        any(&mirror.tables) && !any(&mirror.exclude)
    }

    pub(super) fn name_of(
        &self,
        mirror: &Mirror,
        table: &TableName,
        usual: &Identifier,
    ) -> Identifier {
        mirror
            .options_of(table, usual_for(table, usual))
            .table
            .unwrap_or_else(|| table.name.clone())
    }

    /// The ledger's tables that still match, and would get the names that they have.
    fn owners<'k>(&self, mirror: &Mirror, known: &'k Known) -> Vec<&'k TableState> {
        let usual = self.usual_schema();
        let is_owner = |(target, state): &(&String, &TableState)| {
            let model =
                Model { table: self.name_of(mirror, &state.source, &usual), ..self.mirror.clone() };
            self.matches(mirror, &state.source, &usual)
                && self.project.address(&model).is_ok_and(|it| it.key == **target)
        };
        known.iter().filter(is_owner).map(|(_, state)| state).collect()
    }

    fn at_source(
        &mut self,
        mirror: &Mirror,
        conns: &mut Connections<'_>,
        known: &Known,
        from: ListFrom,
    ) -> Result<Vec<Model>> {
        let (input, usual) = (self.project.connector(&self.mirror.input)?, self.usual_schema());
        if mirror.follows_log && !input.has_feature(Description::CHANGE_LOG) {
            let message = format!("the adapter of \"{}\" cannot read a log of changes", input.name);
            return Err(Error::project(message).with_hint("use `sync: scan`"));
        }
        let Catalog { tables: mut listed, database, .. } = self.catalog(mirror, &input, conns)?;
        let origin = [input.place()].into_iter().chain(database).map(|text| digest([text]));
        let owners = self.owners(mirror, known);
        let names = || {
            listed.iter().map(|table| &table.name).chain(owners.iter().map(|state| &state.source))
        };
        let is_unused =
            |pattern: &&TablePattern| !names().any(|name| pattern.matches(name, &usual));
        let options = mirror.options.iter().map(|(pattern, _)| pattern);
        if let Some(pattern) = mirror.tables.iter().chain(options).find(is_unused) {
            let names: Vec<_> = names().map(ToString::to_string).collect();
            let error =
                Error::project(format!("`{pattern}` matches no table of \"{}\"", input.name));
            let hint = format!(
                "write {}; a pattern with no schema means {usual}, and views never match",
                TablePattern::FORM
            );
            return Err(error
                .with_hint(hint)
                .suggest(&pattern.to_string(), names.iter().map(String::as_str)));
        }
        for pattern in Vec::from_iter(mirror.exclude.iter().filter(is_unused)) {
            self.note(format!("`{pattern}` under `exclude` matches none of the tables"));
        }

        for (pattern, options) in
            mirror.options.iter().filter(|(pattern, _)| pattern.has_wildcard())
        {
            let tables = || listed.iter().filter(|table| pattern.matches(&table.name, &usual));
            let is_unknown = |name: &&Identifier| {
                tables().all(|it| {
                    !it.columns.is_empty() && !it.columns.iter().any(|own| own.matches(name))
                })
            };
            if let Some(name) = options.named_columns().find(is_unknown) {
                let message = format!("no table that `{pattern}` matches has a column \"{name}\"");
                return Err(Error::project(message).with_hint("mend or remove the name"));
            }
        }
        listed.retain(|table| self.matches(mirror, &table.name, &usual));
        let is_gone = |state: &&&TableState| !listed.iter().any(|table| table.name == state.source);
        let gone: Vec<_> =
            owners.iter().filter(is_gone).map(|state| (state.source_table(), true)).collect();
        let mut tables: Vec<_> =
            listed.into_iter().map(|table| (table, false)).chain(gone).collect();
        // Of two tables that would get one name, the one that has it keeps it, or else that of the earlier pattern.
        tables.sort_by_cached_key(|(table, _)| {
            let is_newcomer = !owners.iter().any(|state| state.source == table.name);
            (
                is_newcomer,
                mirror.tables.iter().position(|pattern| pattern.matches(&table.name, &usual)),
            )
        });
        if tables.is_empty() {
            return Err(Error::project("`exclude` leaves the mirror no table"));
        }
        if mirror.follows_log && from == ListFrom::CheckedSource {
            input.check_target()?;
            let subscription = subscription(self.project, self.mirror, conns)?;
            let tables = tables.iter().map(|(table, _)| table.name.clone()).collect();
            let request = Request::ChangeLog(LogRequest::Status { subscription, tables });
            conns.get(&input.name)?.request::<LogStatus>(&request)?.problem.map_or(Ok(()), Err)?;
        }
        self.models(
            mirror,
            tables,
            known,
            &Vec::from_iter(origin.into_iter().filter(|_| mirror.is_copy)),
        )
    }
}

/// Without its connector, a pattern with no schema is taken to mean the table's own.
pub(super) fn usual_for<'a>(table: &'a TableName, usual: &'a Identifier) -> &'a Identifier {
    table.schema.as_ref().filter(|_| usual.as_str().is_empty()).unwrap_or(usual)
}
