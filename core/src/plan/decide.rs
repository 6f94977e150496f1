//! Decides what kind of run a model needs: a first build, an incremental run, a full refresh or none.

use std::collections::BTreeMap;

use alluvia_abi::{TableKind, TableName};

use super::built::{Built, BuiltAs};
use super::commands::Commands;
use crate::project::{ChangeMode, Materialization, Model, OnSchemaChange, Removal};
use crate::report::VIEW_DEFINED_AGAIN;
use crate::{Error, Result, RunKind};

pub(crate) const DEFAULT_TARGET: &str = "dev";

/// What exists, and what the user asked for.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub table: &'a TableName,
    pub exists: Option<TableKind>,
    /// Whether the table has no rows. This is checked only for unpartitioned incremental models.
    pub empty: bool,
    pub built: Option<&'a Built>,
    /// The present epoch of each model that this one reads.
    pub upstream: &'a BTreeMap<String, String>,
    pub target: &'a str,
    /// The `--target` that a hint must repeat.
    pub target_flag: Option<&'a str>,
    /// The project's name, if its project file gives one.
    pub project: Option<&'a str>,
    pub full_refresh: bool,
    pub reset_history: bool,
    pub adopt: bool,
    /// Whether the user named the model in `alluvia refresh`.
    pub refreshed: bool,
}

impl<'a> Facts<'a> {
    fn commands(&self, model: &'a Model) -> Commands<'a> {
        let is_copy = model.is_copy();
        Commands { model: &model.name, target: self.target_flag, adopt: self.adopt, is_copy }
    }

    /// Returns the command that repeats the requested run for this model alone, with `--adopt` added.
    fn adoption(&self, model: &'a Model) -> String {
        let full = self.full_refresh.then_some("--full-refresh");
        let flags = full.into_iter().chain(self.reset_history.then_some("--reset-history"));
        self.commands(model).adopting().run(&Vec::from_iter(flags))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Build the table from scratch, since it is missing or empty.
    First,
    /// Give a first load to an empty table that someone else made, keeping its columns.
    Fill,
    Incremental,
    /// Build a new table in a stage, and swap it for the old one.
    Full,
    View,
    Pause,
}

impl Action {
    pub(crate) fn kind(self) -> RunKind {
        match self {
            Self::View => RunKind::View,
            Self::Full => RunKind::Full,
            Self::Incremental => RunKind::Incremental,
            Self::First | Self::Fill | Self::Pause => RunKind::First,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decision {
    pub action: Action,
    pub reason: String,
}

fn because(action: Action, reason: impl Into<String>) -> Result<Decision> {
    Ok(Decision { action, reason: reason.into() })
}

fn refused(message: String, hint: String) -> Result<Decision> {
    Err(Error::refused(message).with_hint(hint))
}

pub(crate) fn decide(model: &Model, facts: &Facts<'_>) -> Result<Decision> {
    let is_view = matches!(model.materialization, Materialization::View);
    let rebuild = if is_view { Action::View } else { Action::Full };
    match (facts.exists, facts.built) {
        (None, _) if is_view => because(Action::View, "the view does not exist"),
        (None, _) => because(Action::First, "the table does not exist"),
        (Some(kind), None) => unknown_table(model, facts, kind, rebuild),
        (Some(kind), Some(built)) => known_table(model, facts, kind, built, rebuild),
    }
}

/// Decides what to do with an existing table that the ledger has no record of.
fn unknown_table(
    model: &Model,
    facts: &Facts<'_>,
    kind: TableKind,
    rebuild: Action,
) -> Result<Decision> {
    let keeps = match BuiltAs::of(model) {
        BuiltAs::Snapshot => !facts.reset_history,
        BuiltAs::Incremental => {
            !facts.full_refresh && model.partitions.is_none() && model.follow.is_none()
        }
        BuiltAs::View | BuiltAs::Table => false,
    };
    // A state query on another connector does not tell us what this table already holds.
    let state = model.state_query();
    let state_is_known = state.is_none_or(|state| state.connector == model.output);
    match (keeps && kind == TableKind::Table, facts.empty) {
        (true, true) => because(Action::Fill, "the table is empty"),
        // A mirror would delete every row that its source lacks.
        (true, false) if state_is_known && model.mirror.is_none() => {
            because(Action::Incremental, "adopting the existing table")
        }
        _ if facts.adopt => because(rebuild, "replacing a table that Alluvia did not make"),
        _ => refused(
            format!("{} exists and Alluvia did not make it, so it is not replaced", facts.table),
            format!("replace it with `{}`, or give the model another table", facts.adoption(model)),
        ),
    }
}

fn known_table(
    model: &Model,
    facts: &Facts<'_>,
    kind: TableKind,
    built: &Built,
    rebuild: Action,
) -> Result<Decision> {
    let (commands, table, now) = (facts.commands(model), facts.table, BuiltAs::of(model));
    if let Some(theirs) = built.project.as_deref().filter(|theirs| Some(*theirs) != facts.project)
        && !facts.adopt
    {
        let ours =
            facts.project.map_or("one has no name".to_owned(), |ours| format!("is \"{ours}\""));
        return refused(
            format!("{table} belongs to the project \"{theirs}\", and this {ours}"),
            format!(
                "give the model another table or schema, or take this one over with `{}`",
                facts.adoption(model)
            ),
        );
    }
    if let Some(theirs) = other_origin(model, built).filter(|_| !facts.adopt) {
        return refused(
            format!("{table} is {theirs}, so it is not replaced"),
            format!(
                "give this table another name or schema, or replace that one with `{}`",
                facts.adoption(model)
            ),
        );
    }
    let changes = built.changes(model);
    let changed = format!("its {} changed", changes.join(", "));
    if !changes.is_empty()
        && !facts.adopt
        && built.target != DEFAULT_TARGET
        && built.target != facts.target
    {
        let (theirs, ours) = (&built.target, facts.target);
        return refused(
            format!(
                "{table} was built under the target \"{theirs}\", and under \"{ours}\" {changed}"
            ),
            format!("pass `--target {theirs}`, or `--adopt` to hand the table over to \"{ours}\""),
        );
    }

    let has_history = built.kind == BuiltAs::Snapshot && kind == TableKind::Table;
    let rekeyed = built.is_rekeyed(model);
    if has_history && facts.reset_history {
        return because(rebuild, "its history is being reset");
    }
    if has_history && !facts.empty && (rekeyed || now != BuiltAs::Snapshot) {
        return refused(
            format!("{table} holds a snapshot's history, which cannot be rebuilt, and {changed}"),
            format!(
                "undo the change, or discard the history with `{}`",
                commands.run(&["--reset-history"])
            ),
        );
    }
    if facts.full_refresh && !has_history {
        return because(rebuild, "a full refresh was asked for");
    }
    let can_go_on = !rekeyed && now == built.kind;
    let asked = facts.refreshed || facts.full_refresh;
    if model.change_mode == ChangeMode::Manual && !changes.is_empty() && !asked {
        let how = match (has_history, can_go_on) {
            (true, _) => format!("`{}` goes on", commands.refresh(&[])),
            (_, true) => format!("`{}` goes on, and with `--full` rebuilds", commands.refresh(&[])),
            (_, false) => format!("`{}` rebuilds it", commands.refresh(&["--full"])),
        };
        return because(Action::Pause, format!("{changed}; {how}"));
    }

    // Another tool may have gone on with a shared table since, so the ledger cannot say that it is out of step.
    let goes_by_table =
        model.is_shared && model.change_mode == ChangeMode::Patch && model.batches.is_none();
    match now {
        BuiltAs::Incremental | BuiltAs::Snapshot if goes_by_table && kind == TableKind::Table => {
            return because(Action::Incremental, "the table exists");
        }
        BuiltAs::View if !changes.is_empty() => return because(rebuild, changed),
        BuiltAs::View => return because(rebuild, VIEW_DEFINED_AGAIN),
        BuiltAs::Table => return because(rebuild, "a table is rebuilt by every run"),
        _ if matches!(built.kind, BuiltAs::View | BuiltAs::Table) || kind == TableKind::View => {
            return because(rebuild, "it was not incremental before");
        }
        _ if facts.empty => return because(Action::First, "the table is empty"),
        _ => {}
    }
    // A follower that may go on at all must equal its query.
    if (model.change_mode == ChangeMode::Reset || model.follow.is_some())
        && now != BuiltAs::Snapshot
    {
        let keeps_rows = model.mirror.is_some()
            && model.deletes().is_none_or(|it| it.removal != Removal::Delete);
        if !changes.is_empty() && keeps_rows && !facts.adopt {
            return refused(
                format!(
                    "{changed}, and rebuilding {table} would lose the rows that its source has deleted"
                ),
                format!(
                    "undo the change, or save those rows and run `{}`",
                    commands.refresh(&["--full"])
                ),
            );
        } else if !changes.is_empty() {
            return because(rebuild, changed);
        } else if let Some(parent) = built.moved(facts.upstream).filter(|_| model.mirror.is_none())
        {
            return because(rebuild, format!("{parent}, which it reads, was changed and rebuilt"));
        }
    }
    if !can_go_on {
        return refused(
            format!("{changed}, so the rows in {table} cannot be matched with new ones"),
            format!("run a full refresh: `{}`", commands.refresh(&["--full"])),
        );
    }
    match (changes.is_empty(), facts.full_refresh) {
        (_, true) => because(Action::Incremental, "a snapshot keeps its history in a full refresh"),
        (true, _) => because(Action::Incremental, "the table exists"),
        (false, _) => because(Action::Incremental, format!("going on though {changed}")),
    }
}

/// Says what a table holds, if a mirror would put another table's rows in their place.
fn other_origin(model: &Model, built: &Built) -> Option<String> {
    let (mirror, table) = model.mirror().zip(model.mirrored_table())?;
    match &built.mirror {
        None => Some("a model's table".to_owned()),
        Some(state) if state.mirror == mirror.name && state.source == table.source.name => {
            let is_same = [&state.origin, &table.origin].iter().any(|it| it.is_empty())
                || state.origin.iter().any(|it| table.origin.contains(it));
            (!is_same).then(|| format!("a copy from another database named \"{}\"", state.mirror))
        }
        Some(state) => Some(format!("a copy of {} from \"{}\"", state.source, state.mirror)),
    }
}

/// Whether a full refresh starts when the batch's columns differ from the table's.
pub(crate) fn rebuilds_on_schema_change(model: &Model) -> bool {
    let asks = model.on_schema_change() == OnSchemaChange::Rebuild;
    asks && BuiltAs::of(model) != BuiltAs::Snapshot
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;
    use crate::project::{Incremental, Strategy};
    use crate::template::Template;

    fn model(sql: &str, change_mode: ChangeMode) -> Model {
        let incremental = Incremental {
            deletes: None,
            strategy: Strategy::Append,
            on_schema_change: OnSchemaChange::Fail,
            state: None,
            cursor: None,
        };
        let sql = Template::plain(sql, Location::new("m.yaml", None));
        let materialization = Materialization::Incremental(Box::new(incremental));
        Model { change_mode, ..Model::new("m", "db", sql, materialization) }
    }

    /// Plans `model` on a table built from `select 1` under `target`, whose parent's epoch went from `a` to `epoch`.
    fn action(model: &Model, target: &str, epoch: &str) -> Result<Action> {
        let parent = |epoch: &str| BTreeMap::from([("parent".to_owned(), epoch.to_owned())]);
        let built = Built::new(&self::model("select 1", ChangeMode::Reset), target, parent("a"));
        let facts = Facts {
            table: &TableName::new("main", "m"),
            exists: Some(TableKind::Table),
            empty: false,
            built: Some(&built),
            upstream: &parent(epoch),
            target: DEFAULT_TARGET,
            target_flag: None,
            project: None,
            full_refresh: false,
            reset_history: false,
            adopt: false,
            refreshed: false,
        };
        decide(model, &facts).map(|decision| decision.action)
    }

    #[test]
    fn each_change_mode_answers_an_edit_and_a_rebuilt_parent() {
        use Action::{Full, Incremental, Pause};
        for (mode, edited, parent_rebuilt) in [
            (ChangeMode::Reset, Full, Full),
            (ChangeMode::Manual, Pause, Incremental),
            (ChangeMode::Patch, Incremental, Incremental),
        ] {
            assert_eq!(action(&model("select 1 -- same", mode), "dev", "a"), Ok(Incremental));
            assert_eq!(action(&model("select 2", mode), "dev", "a"), Ok(edited));
            assert_eq!(action(&model("select 1", mode), "dev", "b"), Ok(parent_rebuilt));
        }
    }

    #[test]
    fn a_forgotten_target_is_refused_only_where_the_definition_differs() {
        let under_prod = |sql| action(&model(sql, ChangeMode::Reset), "prod", "a");
        assert_eq!(under_prod("select 1"), Ok(Action::Incremental));
        assert_eq!(under_prod("select 2").unwrap_err().kind(), crate::ErrorKind::Refused);
    }
}
