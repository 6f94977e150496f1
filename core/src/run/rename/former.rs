//! Finds the table that a user means by a model's old name, and makes sure that it may be moved.

use crate::connect::Connector;
use crate::ledger::{Built, FormerName};
use crate::plan::decide::DEFAULT_TARGET;
use crate::project::Model;
use crate::run::Target;
use crate::run::orphans::reader_of;
use crate::{Error, Project, Result};

/// `old` is the name of the model that was, or of its table, with or without the schema.
pub(super) fn find(target: &mut Target<'_>, old: &str) -> Result<FormerName> {
    let (project, model, own) = (target.task.project, target.task.model, target.address.clone());
    let key_of = |table| project.address(&Model { table, ..model.clone() }).map(|it| it.key).ok();
    let is_meant = |former: &&FormerName| {
        let key = key_of(former.table.clone());
        former.model == old || key == key_of(old.into()) || key.as_deref() == Some(old)
    };
    if let Some(renaming) = &target.head().renaming {
        if renaming.to != model.name || !is_meant(&&renaming.from) {
            target.check_not_renaming()?;
        }
        return Ok(renaming.from.clone());
    }
    if let Some(done) = target.head().built.iter().flat_map(|it| &it.former).find(is_meant) {
        return Ok(done.clone());
    }
    let conn = target.output()?;
    let pasts = own.ledger.read_pasts(conn)?;
    let written = pasts.iter().filter(|(_, past)| past.models.iter().any(|name| name == old));
    let (same, others): (Vec<_>, Vec<_>) =
        written.map(|(key, _)| key.clone()).partition(|key| *key == own.key);
    let keys = same.into_iter().filter(|_| old != model.name);
    let named = key_of(old.into()).into_iter().chain([old.to_owned()]).chain(others);
    let mut elsewhere = None;
    for key in keys.chain(named.filter(|key| *key != own.key)) {
        let (Some(built), Some(table)) =
            (own.ledger.read_head(conn, &key)?.head.built, Connector::table_of_key(&key))
        else {
            continue;
        };
        if key_of(table.name.clone()).as_ref() != Some(&key) {
            elsewhere.get_or_insert(key);
            continue;
        }
        let latest = pasts.get(&key).and_then(|past| past.models.last());
        let name = if key == own.key { old } else { latest.map_or(table.name.as_str(), |it| it) };
        // A key may be in lower case, and a digest is of the name as it was written.
        let is_spelling = |name: &&str| key_of((*name).into()).as_ref() == Some(&key);
        let spelling = [model.table.as_str(), name, old].into_iter().find(is_spelling);
        let table = spelling.map_or(table.name.clone(), Into::into);
        let former = FormerName { model: name.to_owned(), table };
        check_owner(project, &key, &built)?;
        if key != own.key {
            check_unused(project, model, &former)?;
        }
        return Ok(former);
    }
    Err(match elsewhere {
        Some(key) => Error::refused(format!("{key} is not in the schema of {}", own.table))
            .with_hint("a table is renamed only within its schema; give the model that schema"),
        None => Error::usage(format!(
            "the ledger of \"{}\" has no table of a model named \"{old}\"",
            model.output
        ))
        .with_hint("`alluvia prune` lists the tables whose model is gone"),
    })
}

/// As for a run, any target may take over a table of the default one.
pub(super) fn check_owner(project: &Project, table: &str, built: &Built) -> Result<()> {
    let (message, hint) = if let Some(theirs) =
        built.project.as_ref().filter(|_| built.project != project.files.declared_name)
    {
        (format!("{table} belongs to the project \"{theirs}\""), "rename it there".to_owned())
    } else if ![DEFAULT_TARGET, project.target()].contains(&built.target.as_str()) {
        let theirs = &built.target;
        (
            format!("{table} was built under the target \"{theirs}\""),
            format!("pass `--target {theirs}`"),
        )
    } else if let Some(state) = &built.mirror {
        let hint = "run the model, which builds a table of its own".to_owned();
        (format!("{table} is a table of the mirror \"{}\"", state.mirror), hint)
    } else {
        return Ok(());
    };
    Err(Error::refused(message).with_hint(hint))
}

fn check_unused(project: &Project, model: &Model, former: &FormerName) -> Result<()> {
    let connector = project.connector(&model.output)?;
    let old = connector.address(&Model { table: former.table.clone(), ..model.clone() })?;
    let writes_it = |other: &&Model| {
        project.connector(&other.output).is_ok_and(|it| it.is_in_same_database(&connector))
            && project.address(other).is_ok_and(|it| it.key == old.key)
    };
    if let Some(other) = project.files.models.iter().find(writes_it) {
        let message = format!("{} is still the table of the model {}", old.table, other.name);
        return Err(Error::refused(message)
            .with_hint("delete that model's file, if the new one has taken its place")
            .at(other.location.clone()));
    }
    reader_of(project, &connector, &old.table).map_or(Ok(()), |reader| {
        Err(Error::refused(format!("the model {} still reads {}", reader.name, old.table))
            .with_hint(format!("have it read {} first", model.table))
            .at(reader.location.clone()))
    })
}
