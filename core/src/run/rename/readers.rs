//! Brings the heads of a renamed model and of its readers in line with the new name, so that none takes it for an edit.
//!
//! A head has only digests of a definition. So the present text is written with the old name again, and a digest is
//! replaced only if that gives the very text that the table was built from. Any other edit still counts as one.

use std::collections::BTreeMap;

use alluvia_abi::{Render, TableName};

use crate::Result;
use crate::connect::Connections;
use crate::ledger::{Built, FormerName, Head, digest};
use crate::project::{Model, PartitionSource};
use crate::run::Invocation;
use crate::template::Respelling;

/// A model may read several that were renamed, and its head may be behind on any of those. Each choice of so many is tried.
const MOST_RENAMES: usize = 8;

/// A model that has had another name.
#[derive(Clone)]
pub(super) struct Rename {
    names: Respelling,
    connector: String,
    epoch: String,
}

impl Invocation<'_> {
    pub(super) fn rename_of(&self, model: &Model, built: &Built) -> Result<Option<Rename>> {
        let Some(FormerName { model: name, table }) = built.former.clone() else { return Ok(None) };
        let connector = self.project.connector(&model.output)?;
        let now = connector.address(model)?.table;
        let then = TableName { name: table, ..now.clone() };
        let [new, old] = [&now, &then].map(|it| connector.render(Render::Table(it.clone())));
        let names = Respelling {
            model: [model.name.clone(), name],
            spelt: [new?, old?],
            bare_is_own: connector.is_in_default_schema(&now),
            table: [now, then],
        };
        Ok(Some(Rename { names, connector: model.output.clone(), epoch: built.epoch.clone() }))
    }

    /// The `latest` rename, and the earlier ones of the models that this one reads, as far as their ledgers can be reached.
    pub(super) fn renames_above(
        &self,
        index: usize,
        latest: &Rename,
        conns: &mut Connections<'_>,
    ) -> Vec<Rename> {
        let (graph, models) = (&self.project.graph, &self.project.files.models);
        let is_earlier = |model: &&Model| model.name != latest.names.model[0];
        let above = graph.upstream([index]).into_iter().map(|at| &models[at]).filter(is_earlier);
        let rename = |model| {
            self.rename_of(model, self.head_of(model, conns).ok()?.head.built.as_ref()?).ok()?
        };
        [latest.clone()].into_iter().chain(above.filter_map(rename)).take(MOST_RENAMES).collect()
    }

    /// A model's head as it would be if the models had always had their present names.
    pub(super) fn with_new_names(&self, index: usize, head: &Head, renames: &[Rename]) -> Head {
        let (model, mut head) = (&self.project.files.models[index], head.clone());
        let Some(built) = &mut head.built else { return head };
        // The old name may since have been given to another model, and that may be the one that was read.
        let was_read = |it: &&Rename| {
            built.upstream.get(&it.names.model[1]).is_none_or(|epoch| *epoch == it.epoch)
        };
        let renames = Vec::from_iter(renames.iter().filter(was_read));
        for part in built.changes(model) {
            let (Some(text), Some(stored)) =
                (model.fingerprint.get(&part), built.definition.get_mut(&part))
            else {
                continue;
            };
            if Undoing::any(&renames, |it| digest([it.part(model, &part, text)]) == *stored) {
                *stored = digest([text]);
            }
        }
        if let Some(lineage) = model.follow.as_ref().and_then(|it| self.lineage(index, it).ok()) {
            let was_rendered = |undoing: Undoing<'_>| {
                let name = |at: &usize| undoing.name(&self.project.files.models[*at].name);
                let views =
                    BTreeMap::from_iter(lineage.views.iter().map(|(at, sql)| (name(at), sql)));
                let texts = lineage.texts(views.into_values());
                Some(digest(texts.map(|sql| undoing.sql(sql, &model.input)))) == built.rendered
            };
            if Undoing::any(&renames, was_rendered) {
                built.rendered = Some(lineage.rendered());
            }
        }
        for Rename { names: Respelling { model: [new, old], .. }, .. } in renames {
            move_entry(&mut built.upstream, old, new);
            let refreshed = head.rebuild.iter_mut().flat_map(|it| &mut it.batches);
            (built.follow.iter_mut().flat_map(|it| &mut it.positions))
                .chain(built.batches.iter_mut().chain(refreshed).map(|it| &mut it.seen))
                .chain(head.version.iter_mut().map(|it| &mut it.relayed))
                .chain([&mut built.verified])
                .for_each(|positions| move_entry(positions, old, new));
        }
        head
    }
}

fn move_entry<T>(by_model: &mut BTreeMap<String, T>, old: &str, new: &str) {
    if !by_model.contains_key(new)
        && let Some(entry) = by_model.remove(old)
    {
        by_model.insert(new.to_owned(), entry);
    }
}

/// One guess at how a model was written before.
#[derive(Clone, Copy)]
struct Undoing<'a> {
    renames: &'a [&'a Rename],
    /// Whether the user also changed the aliases that had the model's name.
    aliases: bool,
}

impl Undoing<'_> {
    fn any(renames: &[&Rename], is_right: impl Fn(Undoing<'_>) -> bool) -> bool {
        (1..1_usize << renames.len()).any(|bits| {
            let is_chosen = |(at, _): &(usize, &&Rename)| bits >> at & 1 == 1;
            let chosen = renames.iter().enumerate().filter(is_chosen).map(|(_, it)| *it);
            let renames = &Vec::from_iter(chosen);
            [false, true].into_iter().any(|aliases| is_right(Undoing { renames, aliases }))
        })
    }

    /// What a model was called, or a table where `inputs` names one.
    fn name(self, name: &str) -> String {
        let former = |Rename { names, .. }: &&Rename| match name {
            _ if names.model[0] == name => Some(names.model[1].clone()),
            _ if names.table[0].name.as_str() == name => Some(names.table[1].name.to_string()),
            _ => None,
        };
        self.renames.iter().find_map(former).unwrap_or(name.to_owned())
    }

    fn sql(self, sql: &str, connector: &str) -> String {
        let undo = |sql: String, it: &&Rename| {
            it.names.undo(&sql, it.connector == connector, self.aliases)
        };
        self.renames.iter().fold(sql.to_owned(), undo)
    }

    /// What a part of a model's fingerprint was.
    fn part(self, model: &Model, part: &str, text: &str) -> String {
        let list = model.partitions.as_ref().map(|it| &it.source);
        match part {
            "table" => {
                let own = self.renames.iter().find(|it| it.names.model[0] == model.name);
                let table = own.map_or(&model.table, |it| &it.names.table[1].name);
                model.schema.as_ref().map_or(table.to_string(), |it| format!("{it}.{table}"))
            }
            "follow" if let Some(mut follow) = model.follow.clone() => {
                follow.inputs.iter_mut().for_each(|input| input.name = self.name(&input.name));
                self.sql(&follow.normal_form(), &model.input)
            }
            "state" if let Some(state) = model.state_query() => self.sql(text, &state.connector),
            "partitions" if let Some(PartitionSource::Sql { connector, .. }) = list => {
                self.sql(text, connector)
            }
            "sql" | "macros" | "partitions" => self.sql(text, &model.input),
            _ => text.to_owned(),
        }
    }
}
