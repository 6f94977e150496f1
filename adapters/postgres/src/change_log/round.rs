//! Reads one round of the log: the transactions between each table's position and the stop.

use std::collections::HashMap;

use alluvia_plugin_sdk::change_log::{LogRead, Part};
use alluvia_plugin_sdk::{BATCH_BYTES, Error, ErrorKind, Identifier, Result};
use alluvia_postgres_client::{Client, Replicated, Replication};

use super::pgoutput::{self, Message};
use super::position::Position;
use super::slot::{BINARY_FROM, Names};
use super::stop::Stop;
use super::table::{Places, Table, Wanted};
use crate::session::major_version;
use crate::types::Binary;

/// The most that all tables together gather before the largest batch is handed over.
const GATHERED_BYTES: usize = 4 * BATCH_BYTES;

/// Whether the server will never get past some change: one from before the publication was made, one with a value that
/// has no binary form, or one with a text that is not of the database's encoding.
fn is_undecodable(error: &Error) -> bool {
    error
        .code
        .as_deref()
        .is_some_and(|code| ["42704", "42883"].contains(&code) || code.starts_with("22"))
}

pub(super) struct Round {
    /// It is `None` once the round's end is known.
    stream: Option<Replication>,
    stop: Position,
    tables: Vec<Table>,
    /// For each OID that the log may use for a table, the table's place and where its columns are.
    relations: HashMap<u32, (usize, Option<Places>)>,
    /// The commit and the ID of the transaction that is being read, unless it lies after the stop.
    transaction: Option<(u64, u32)>,
    /// The first commit that is in the log before the stop, but that the stop's snapshot does not see.
    first_unseen: Option<u64>,
    gathered: usize,
    bytes_left: u64,
    /// Where the round ends, if that is before the stop.
    cut: Option<u64>,
    is_broken: bool,
}

impl Round {
    pub(super) fn begin(
        client: &mut Client,
        names: &Names,
        stop: &Stop,
        reads: &[LogRead],
        bytes: u64,
    ) -> Result<Self> {
        let misuse = || {
            Error::new(
                ErrorKind::Internal,
                "a round was asked for a table that does not follow the log",
            )
        };
        let (mut tables, mut relations) = (Vec::new(), HashMap::new());
        let log_is_binary = major_version(client) >= BINARY_FROM;
        for (at, read) in reads.iter().enumerate() {
            let definition = stop.definitions.get(&read.table).ok_or_else(misuse)?;
            let find =
                |name: &Identifier| definition.columns.iter().find(|column| column.name == *name);
            let columns: Vec<_> =
                read.columns.iter().map(find).collect::<Option<_>>().ok_or_else(misuse)?;
            let types: Vec<_> =
                columns.iter().map(|column| (column.type_oid, column.modifier)).collect();
            let wanted =
                columns.iter().zip(Binary::of_all(client, &types)?).map(|(column, binary)| {
                    Wanted::new(
                        column,
                        definition.key().contains(&column.name),
                        binary,
                        log_is_binary,
                    )
                });
            tables.push(Table::new(
                Position::parse(&read.since).ok_or_else(misuse)?,
                wanted.collect(),
            ));
            relations.extend(definition.parts.iter().map(|part| (part.oid, (at, None))));
        }
        let from = tables
            .iter()
            .map(|table| table.since.resume)
            .min()
            .filter(|from| *from < stop.position.end);
        Ok(Self {
            stream: from.map(|from| names.stream(client, from)).transpose()?,
            stop: stop.position.clone(),
            tables,
            relations,
            transaction: None,
            first_unseen: None,
            gathered: 0,
            bytes_left: bytes,
            cut: None,
            is_broken: false,
        })
    }

    pub(super) fn next(&mut self) -> Result<Part> {
        while let Some(stream) = &mut self.stream {
            match stream.receive() {
                Ok(Replicated::Reached(at)) if at >= self.stop.end => self.stream = None,
                Ok(Replicated::Reached(_)) => {}
                Ok(Replicated::Data(bytes)) => {
                    if let Some(part) = self.take_in(&bytes)? {
                        return Ok(part);
                    }
                }
                Err(error) if is_undecodable(&error) => {
                    (self.stream, self.is_broken) = (None, true)
                }
                Err(error) => return Err(error),
            }
        }
        for (at, table) in
            self.tables.iter_mut().enumerate().filter(|(_, table)| !table.is_unreadable)
        {
            if self.is_broken {
                return Ok(table.give_up(at, &"its changes could not be decoded".into()));
            } else if table.bytes > 0 {
                return Ok(table.take(at));
            }
        }
        let last = self.stop.resuming_at(self.first_unseen.unwrap_or(self.stop.end));
        let position = |table: &Table| match self.cut {
            // No later run could follow this, so each table joins again.
            _ if self.is_broken => None,
            None => Some(last.to_string()),
            Some(cut) if cut >= table.since.end => Some(Position::at(cut).to_string()),
            Some(_) => Some(table.since.to_string()),
        };
        Ok(Part::End {
            positions: self.tables.iter().map(position).collect(),
            is_last: self.cut.is_none(),
        })
    }

    #[inline]
    fn take_in(&mut self, bytes: &[u8]) -> Result<Option<Part>> {
        let garbled =
            || Error::new(ErrorKind::Internal, "the server sent a change that is cut short");
        let mut cells = Vec::new();
        match pgoutput::parse(bytes, &mut cells).ok_or_else(garbled)? {
            Message::Begin { commit, .. } if commit >= self.stop.end => self.stream = None,
            Message::Begin { commit, id } => {
                self.transaction = self.stop.sees(id).then_some((commit, id));
                self.first_unseen =
                    self.first_unseen.or(self.transaction.is_none().then_some(commit));
            }
            Message::Commit { end } if end >= self.stop.end => self.stream = None,
            Message::Commit { end } if self.bytes_left == 0 && self.may_cut(end) => {
                (self.stream, self.cut) = (None, Some(end))
            }
            Message::Relation { table, columns } => {
                if let Some((at, places)) = self.relations.get_mut(&table) {
                    *places = self.tables[*at].places(&columns);
                }
            }
            Message::Change { table, is_insert, old, new } => {
                let Some((at, places)) =
                    self.relations.get(&table).filter(|(at, _)| self.wants(*at))
                else {
                    return Ok(None);
                };
                let (at, table) = (*at, &mut self.tables[*at]);
                let added = match places {
                    Some(places) => table.add(places, is_insert, old, new),
                    None => Err("its definition changed and changed back".into()),
                };
                if let Err(why) = added {
                    return Ok(Some(table.give_up(at, &why)));
                }
                return Ok(self.count(at, bytes.len()));
            }
            Message::Truncate(tables) => {
                // A truncation gives a table a new file, so one that follows the log has had none since its position.
                let places = tables.iter().filter_map(|table| self.relations.get(table));
                self.is_broken |= places.into_iter().any(|(at, _)| self.wants(*at));
                self.stream.take_if(|_| self.is_broken);
            }
            Message::Commit { .. } | Message::Other => {}
        }
        Ok(None)
    }

    /// Whether the table at this place lacks the transaction that is being read.
    #[inline]
    fn wants(&self, at: usize) -> bool {
        let table = &self.tables[at];
        !table.is_unreadable
            && self.transaction.is_some_and(|(commit, id)| !table.since.includes(commit, id))
    }

    /// Whether one LSN can say of every table which transactions it has.
    fn may_cut(&self, at: u64) -> bool {
        let is_clear = |table: &Table| at >= table.since.end || at <= table.since.resume;
        self.first_unseen.is_none() && at <= self.stop.resume && self.tables.iter().all(is_clear)
    }

    /// Notes the size of a change, and hands over a batch if enough is gathered.
    #[inline]
    fn count(&mut self, mut at: usize, bytes: usize) -> Option<Part> {
        self.tables[at].bytes += bytes;
        (self.gathered, self.bytes_left) =
            (self.gathered + bytes, self.bytes_left.saturating_sub(bytes as u64));
        if self.gathered >= GATHERED_BYTES {
            at = (0..self.tables.len()).max_by_key(|at| self.tables[*at].bytes)?;
        } else if !self.tables[at].is_full() {
            return None;
        }
        let part = self.tables[at].take(at);
        self.gathered = self.tables.iter().map(|table| table.bytes).sum();
        Some(part)
    }
}
