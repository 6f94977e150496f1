//! Names what a source keeps for a mirror that follows its log, and finds what has been left behind.

use std::collections::BTreeSet;

use alluvia_abi::{Catalog, Description, Request, Subscription};

use crate::connect::{Connections, Connector};
use crate::ledger::digest;
use crate::plan::commands::Commands;
use crate::project::{Mirror, Model};
use crate::{Error, Location, Project, Result, Warning};

/// The subscription of a whole mirror. It is named after where the tables go, and not by something that the ledger
/// stores. A copy of the destination then never reads the original's slot, and a lost one can still be dropped.
pub(crate) fn subscription(
    project: &Project,
    whole: &Model,
    conns: &mut Connections<'_>,
) -> Result<Subscription> {
    let mirror = whole
        .mirror()
        .ok_or_else(|| Error::usage(format!("\"{}\" is not a mirror", whole.name)))?;
    let output = project.connector(&whole.output)?;
    let schema = output.in_key(output.schema_of(whole));
    let id = digest([
        &mirror.name,
        &schema,
        &output.place(),
        &database(&output, conns)?.unwrap_or_default(),
    ]);
    let (name, slot, publication) =
        (mirror.name.clone(), mirror.slot.clone(), mirror.publication.clone());
    Ok(Subscription { name, id, slot, publication })
}

/// What a connector's server calls its database, if it can say.
pub(super) fn database(
    connector: &Connector,
    conns: &mut Connections<'_>,
) -> Result<Option<String>> {
    if connector.profile.exclusive.is_some() || !connector.has_feature(Description::CATALOG) {
        return Ok(None);
    }
    let request = Request::Catalog { schemas: Some(Vec::new()) };
    Ok(conns.get(&connector.name)?.request::<Catalog>(&request)?.database)
}

/// Says whose mirror a log is of. Other projects, other targets and copies may share its ledger.
pub(crate) fn owner(project: &Project, is_copy: bool) -> String {
    if is_copy {
        String::new()
    } else {
        format!(
            "{} {}",
            project.files.declared_name.as_deref().unwrap_or_default(),
            project.target()
        )
    }
}

/// The mirrors whose logs a ledger knows of, each as it was then and with its slot. It asks the ledgers of the project's
/// mirrors, and `also` those of some connectors. One that cannot be read gives none.
pub(crate) fn stored_logs(
    project: &Project,
    also: &[&str],
    conns: &mut Connections<'_>,
) -> Vec<(Model, String)> {
    let copy = project.files.mirrors.first().filter(|whole| whole.is_copy());

    let outputs = project.files.mirrors.iter().map(|model| model.output.as_str());
    let mut found = Vec::new();
    for name in BTreeSet::from_iter(outputs.chain(also.iter().copied())) {
        let Ok(output) = project.connector(name) else { continue };
        if output.lacks_its_file() {
            continue;
        }
        let logs =
            conns.get(name).and_then(|conn| output.ledger.read_logs(conn)).unwrap_or_default();
        for log in logs.into_iter().filter(|log| log.owner == owner(project, copy.is_some())) {
            let Subscription { name: own, slot, publication, .. } = log.subscription;
            let mirror = Mirror {
                slot,
                publication,
                follows_log: true,
                is_copy: copy.is_some(),
                ..Mirror::new(&own)
            };
            let whole = mirror.into_model(
                copy.map_or(&log.connector, |it| &it.input),
                name,
                Location::nowhere(),
            );
            found.push((Model { schema: log.schema, ..whole }, log.slot));
        }
    }
    found
}

/// A warning for each slot that the ledger knows of, and that no mirror of the project reads any more.
pub(crate) fn forgotten_logs(
    project: &Project,
    also: &[&str],
    conns: &mut Connections<'_>,
) -> Vec<Warning> {
    let warning = |(old, slot): (Model, String)| {
        let (mirror, now) =
            (old.mirror()?, project.files.mirrors.iter().find(|it| it.shares_log_with(&old)));
        let is_read =
            now.map_or(mirror.is_copy, |now| now.mirror().is_some_and(|it| it.follows_log));
        let drop = drop_command(project, mirror);
        let message = format!(
            "no mirror reads the slot {slot} any more, but it still holds its source's log; `{drop}` removes it"
        );
        (!is_read).then(|| Warning::new(message, None))
    };
    stored_logs(project, also, conns).into_iter().filter_map(warning).collect()
}

pub(crate) fn drop_command(project: &Project, mirror: &Mirror) -> String {
    Commands { is_copy: mirror.is_copy, ..project.commands(&mirror.name) }.drop()
}

/// An amount of log, in the units of `max_log_size`.
pub(crate) fn log_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} kB", bytes >> 10),
        0x10_0000..0x4000_0000 => format!("{} MB", bytes >> 20),
        _ => format!("{:.1} GB", bytes as f64 / f64::from(1 << 30)),
    }
}
