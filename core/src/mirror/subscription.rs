//! Names what a source keeps for a mirror that follows its log.

use alluvia_abi::{Catalog, Description, Request, Subscription};

use crate::connect::{Connections, Connector};
use crate::ledger::digest;
use crate::plan::commands::Commands;
use crate::project::{Mirror, Model};
use crate::{Error, Project, Result};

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
    let schema = output.in_key(whole.schema.as_ref().unwrap_or(&output.profile.schema));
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

pub(crate) fn drop_command(project: &Project, mirror: &Mirror) -> String {
    Commands {
        model: &mirror.name,
        target: project.target(),
        adopt: false,
        is_copy: mirror.is_copy,
    }
    .drop()
}

/// An amount of log, in the units of `max_log_size`.
pub(crate) fn log_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} kB", bytes >> 10),
        0x10_0000..0x4000_0000 => format!("{} MB", bytes >> 20),
        _ => format!("{:.1} GB", bytes as f64 / f64::from(1 << 30)),
    }
}
