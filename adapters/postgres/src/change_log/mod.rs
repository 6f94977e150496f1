//! Offers logical replication, with the output plugin `pgoutput`, as a change log.
//!
//! Changes are streamed. The SQL functions that peek at a slot would build the whole backlog on the server's disk.

#[cfg(test)]
mod fuzz;
mod pgoutput;
mod position;
mod publication;
mod requirements;
mod round;
mod slot;
mod stop;
mod table;

use alluvia_plugin_sdk::change_log::{
    ChangeLog, LogRead, LogStatus, OpenedLog, Part, Subscriber, Subscription,
};
use alluvia_plugin_sdk::{Error, ErrorKind, Result, TableName};

use self::position::Position;
use self::publication::Publication;
use self::requirements::Situation;
use self::round::Round;
pub(crate) use self::slot::BINARY_FROM;
use self::slot::Names;
use self::stop::{Before, Stop};
pub(crate) use self::table::is_decodable;
use crate::session::Session;
use crate::source_tables::{self, Definition};

/// A log that a run has opened.
pub(crate) struct Open {
    names: Names,
    stop: Stop,
    round: Option<Round>,
}

/// What the source has of a subscription and its tables.
struct Survey {
    names: Names,
    database: String,
    tables: Vec<Option<Definition>>,
    publication: Option<Publication>,
}

impl Survey {
    fn take<'a>(
        session: &mut Session,
        subscription: &Subscription,
        tables: impl Iterator<Item = &'a TableName> + Clone,
    ) -> Result<Self> {
        let (database, client) = (source_tables::database(session)?, &mut session.client);
        let names = Names::of(client, subscription)?;
        let tables = client.atomically(|client| source_tables::named(client, &database, tables))?;
        let publication = Publication::read(client, &names.publication)?;
        Ok(Self { names, database, tables, publication })
    }

    fn loggable(&self) -> Vec<&Definition> {
        self.tables.iter().flatten().filter(|table| table.not_logged().is_none()).collect()
    }

    fn status(&self, session: &mut Session) -> Result<LogStatus> {
        let (names, slot) = (&self.names, self.names.find_slot(&mut session.client)?);
        let (publication, is_read_only) = (self.publication.as_ref(), session.config.read_only);
        let situation = Situation {
            names,
            slot: slot.as_ref(),
            publication,
            tables: &self.loggable(),
            is_read_only,
        };
        let mut status = LogStatus::default();
        status.problem = situation.problem(&mut session.client)?;
        (status.slot, status.held_bytes) =
            (names.slot.clone(), slot.and_then(|slot| slot.held_bytes));
        Ok(status)
    }
}

fn not_open() -> Error {
    Error::new(ErrorKind::Internal, "the log is not open")
}

impl ChangeLog for Session {
    fn status(&mut self, subscription: &Subscription, tables: &[TableName]) -> Result<LogStatus> {
        Survey::take(self, subscription, tables.iter())?.status(self)
    }

    fn open(
        &mut self,
        subscription: &Subscription,
        subscribers: &[Subscriber],
    ) -> Result<OpenedLog> {
        let survey = Survey::take(self, subscription, subscribers.iter().map(|it| &it.table))?;
        let (Survey { names, database, tables, publication }, mut wanted) =
            (&survey, survey.loggable());
        let edits = names.owns_publication && !self.config.read_only;
        wanted.retain(|table| table.leaves().all(|leaf| leaf.is_owned));
        let rekeyed = tables
            .iter()
            .zip(subscribers)
            .filter_map(|(table, its)| table.as_ref().filter(|it| !it.has_key(&its.key)));
        rekeyed.for_each(|rekeyed| wanted.retain(|table| table.oid != rekeyed.oid));
        // This comes first, because a table that has lost its identity refuses the application's updates.
        if let Some(publication) = publication.as_ref().filter(|_| edits) {
            names.unpublish_others(&mut self.client, publication, &wanted)?;
        }
        let mut opened = OpenedLog::default();
        opened.status = survey.status(self)?;
        opened.status.problem.take().map_or(Ok(()), Err)?;

        let client = &mut self.client;
        if edits && publication.is_none() {
            // A slot cannot decode changes that are older than its publication.
            names.drop_slot(client)?;
            client.execute(&names.publication_sql("CREATE"))?;
        }
        if edits {
            names.publish(client, publication.as_ref(), &wanted)?;
        }
        opened.is_new = names.ensure_slot(client)?;
        let confirmed =
            names.find_slot(client)?.and_then(|slot| slot.confirmed).unwrap_or(u64::MAX);
        let stop;
        (stop, opened.tables) =
            Before { names, database, confirmed, subscribers, tables }.fix_stop(client)?;
        opened.snapshot = Some(stop.snapshot.clone());
        self.log = Some(Open { names: names.clone(), stop, round: None });
        Ok(opened)
    }

    fn read(&mut self, tables: Vec<LogRead>, bytes: u64) -> Result<()> {
        let Open { names, stop, round } = self.log.as_mut().ok_or_else(not_open)?;
        *round = Some(Round::begin(&mut self.client, names, stop, &tables, bytes)?);
        Ok(())
    }

    fn next(&mut self) -> Result<Part> {
        self.log.as_mut().and_then(|log| log.round.as_mut()).ok_or_else(not_open)?.next()
    }

    fn release(&mut self, positions: &[(TableName, String)]) -> Result<()> {
        let Open { names, stop, round } = self.log.as_mut().ok_or_else(not_open)?;
        *round = None;
        let confirmed = names.find_slot(&mut self.client)?.and_then(|slot| slot.confirmed);
        let positions = positions.iter().filter_map(|(_, position)| Position::parse(position));
        let followed =
            positions.filter(|it| Some(it.resume) >= confirmed && it.end <= stop.position.end);
        let until = followed.map(|position| position.resume).min().unwrap_or(stop.position.resume);
        names.confirm(&mut self.client, until)
    }

    fn remove(&mut self, subscription: &Subscription) -> Result<Vec<String>> {
        let (client, mut removed) = (&mut self.client, Vec::new());
        let names = Names::of(client, subscription)?;
        if self.config.read_only
            && (names.owns_slot || names.owns_publication)
            && names.find_slot(client)?.is_some()
        {
            let error = Error::new(ErrorKind::Unsupported, "a read-only connector removes nothing");
            return Err(error.with_hint(format!(
                "run `{}; {};`",
                names.slot_removal(),
                names.publication_sql("DROP")
            )));
        }
        if names.drop_slot(client)? {
            removed.push(format!("the replication slot {}", names.slot));
        } else if names.find_slot(client)?.is_some() {
            client.host().warn(format!(
                "the slot {} is an administrator's, and goes on holding the log until `{}`",
                names.slot,
                names.slot_removal()
            ));
        }
        if names.owns_publication && Publication::read(client, &names.publication)?.is_some() {
            client.execute(&names.publication_sql("DROP"))?;
            removed.push(format!("the publication {}", names.publication));
        }
        Ok(removed)
    }
}
