//! One run through a mirror's log: its rounds, and the position of each table between them.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use alluvia_abi::{Changes, LogRead, LogRequest, OpenedLog, Request, Subscriber};

use super::backlog::Store;
use super::table::{Table, key_of};
use super::{Backlog, Done};
use crate::connect::PooledConnection;
use crate::ledger::{Head, LogState};
use crate::mirror::{drop_command, log_size, owner, subscription};
use crate::project::Mirror;
use crate::run::{Target, failpoint};
use crate::sync::locked;
use crate::{Error, Event, ModelReport, Outcome, Result, RowCounts, RunKind};

/// How much of the log one round reads. Each round makes the source decode some of its log again, so they are large.
const ROUND_BYTES: u64 = 512 << 20;

pub(super) struct Follower<'f, 'a> {
    /// The target of the whole mirror, whose lock keeps other runs away from the log.
    target: &'f mut Target<'a>,
    mirror: &'a Mirror,
    /// It is never given back, since closing it ends the snapshot.
    source: PooledConnection,
    opened: OpenedLog,
    state: LogState,
    /// What the mirror's next head says of the mirror itself.
    described: LogState,
    tables: Vec<Table<'a>>,
}

impl<'f, 'a> Follower<'f, 'a> {
    pub(super) fn open(
        target: &'f mut Target<'a>,
        indices: &[usize],
        selected: &[usize],
    ) -> Result<Self> {
        let task = target.task;
        let (project, whole, output) =
            (task.project, task.model, task.project.connector(&task.model.output)?);
        let mirror = whole.mirror().ok_or_else(|| Error::usage("only a mirror has a log"))?;
        let subscription = subscription(project, whole, &mut target.staging.conns)?;
        let schema = output.in_key(output.schema_of(whole));
        let mut heads = output.ledger.read_heads(target.output()?, &schema)?;
        let state = target.head().log.clone().unwrap_or_default();
        let described = LogState {
            subscription: subscription.clone(),
            connector: whole.input.clone(),
            schema: whole.schema.clone(),
            owner: owner(project, mirror.is_copy),
            ..LogState::default()
        };
        let rebuilds = task.options.full_refresh || task.options.rebuilt.contains(&mirror.name);

        let (mut tables, mut subscribers) = (Vec::new(), Vec::new());
        for (&index, model) in indices.iter().zip(project.models_at(indices)) {
            // A table whose name the destination refuses fails by itself.
            let (Some(mirrored), Ok(address)) = (model.mirrored_table(), project.address(model))
            else {
                continue;
            };
            let own = heads.remove(&address.key).and_then(|head| head.built?.mirror?.log);
            let is_selected = selected.contains(&index);
            let stored = own.as_ref().and_then(|own| state.position_of(&address.key, own));
            let stored = stored.filter(|_| !(rebuilds && is_selected));
            if mirrored.options.text_columns.is_empty() {
                let fingerprint = own.as_ref().map(|own| own.fingerprint.clone());
                subscribers.push(Subscriber {
                    table: mirrored.source.name.clone(),
                    key: key_of(model),
                    position: stored.clone(),
                    fingerprint,
                });
            }
            let (target, own_round, (logged, read, compare, earlier)) =
                (address.key, own.map(|own| own.round), Default::default());
            tables.push(Table {
                index,
                model,
                mirrored,
                target,
                is_selected,
                stored,
                own_round,
                logged,
                read,
                compare,
                earlier,
            });
        }
        let mut source = task.invocation.pool.get(&whole.input, &task.monitor)?;
        // The tables must not wait for these two, which are held until they are done.
        source.keep();
        target.output()?.keep();
        let opened = source
            .request(&Request::ChangeLog(LogRequest::Open { subscription, tables: subscribers }))?;
        let mut follower = Self { target, mirror, source, opened, state, described, tables };
        follower.take_standings();
        Ok(follower)
    }

    fn take_standings(&mut self) {
        let (task, slot) = (self.target.task, &self.opened.status.slot);
        let (mut logged, mut has_gap) =
            (std::mem::take(&mut self.opened.tables).into_iter(), false);
        for table in &mut self.tables {
            let is_subscribed = table.mirrored.options.text_columns.is_empty();
            has_gap |=
                table.take_standing(is_subscribed.then(|| logged.next()).flatten().flatten());
        }
        let drop = drop_command(task.project, self.mirror);
        if !self.state.slot.is_empty() && self.state.slot != *slot {
            task.warn(format!(
                "the mirror used the slot {} before, which still holds the source's log; unless another destination \
                 reads it, drop it at the source, with the publication of that name",
                self.state.slot
            ));
        } else if has_gap {
            task.warn(format!(
                "the slot {slot} lacks the log since the last run: it was lost or made again, someone else read it, or \
                 one side was restored; the tables are brought back by comparing all their rows"
            ));
        }
        if self.opened.is_new {
            task.warn(format!(
                "the source now keeps its log for the slot {slot}, which fills its disk unless the mirror goes on \
                 running; `{drop}` removes the slot"
            ));
        }
    }

    pub(super) fn run(mut self, done: &mut Done, events: &Sender<Event>) -> Result<()> {
        let rounds = self.tables.iter().filter_map(|table| table.own_round);
        let first = rounds.fold(self.state.round, i64::max) + 1;
        for round in first.. {
            let (backlogs, is_last) = self.read()?;
            failpoint::pass("after_log_read")?;
            self.apply(round, backlogs, is_last, done, events);
            self.commit(round, is_last)?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Reads a round. Gives each table's changes, and whether they reach the stop.
    fn read(&mut self) -> Result<(Vec<Backlog>, bool)> {
        let (mut places, mut reads) = (Vec::new(), Vec::new());
        for (at, table) in self.tables.iter().enumerate() {
            if let Some((since, logged)) = table.read.clone().zip(table.logged.as_ref()) {
                let columns = table.mirrored.options.columns(&logged.table);
                reads.push(LogRead {
                    table: logged.table.name.clone(),
                    columns,
                    key: key_of(table.model),
                    since,
                });
                places.push(at);
            }
        }
        let (mut store, mut backlogs) =
            (Store::default(), Vec::from_iter(self.tables.iter().map(|_| Backlog::default())));
        if reads.is_empty() {
            return Ok((backlogs, true));
        }
        self.source.request::<()>(&Request::ChangeLog(LogRequest::Read {
            tables: reads,
            bytes: round_bytes(),
        }))?;
        let stray = || Error::adapter("the adapter's log speaks of a table that was not asked for");
        loop {
            match self.source.next_changes()? {
                (Changes::Rows { table, columns, .. }, batches) => {
                    let at = *places.get(table).ok_or_else(stray)?;
                    for batch in batches.into_iter().filter(|_| self.tables[at].compare.is_none()) {
                        backlogs[at].push(&mut store, &columns, batch)?;
                    }
                    if self.tables[at].model.strategy().key().is_none()
                        && !backlogs[at].has_only_inserts()
                    {
                        self.tables[at].compare =
                            Some("it has no key, and rows were updated or deleted".to_owned());
                    }
                }
                (Changes::Unreadable { table, reason }, _) => {
                    self.tables[*places.get(table).ok_or_else(stray)?].compare = Some(reason);
                }
                (Changes::End { positions, is_last }, _) if positions.len() == places.len() => {
                    places
                        .into_iter()
                        .zip(positions)
                        .for_each(|(at, position)| self.tables[at].read = position);
                    return Ok((backlogs, is_last));
                }
                _ => return Err(stray()),
            }
        }
    }

    /// Runs the tables that have work in this round, and moves the positions of those that reach its end.
    fn apply(
        &mut self,
        round: i64,
        backlogs: Vec<Backlog>,
        is_last: bool,
        done: &mut Done,
        events: &Sender<Event>,
    ) {
        let invocation = self.target.task.invocation;
        let (mut due, mut turns) = (Vec::new(), Vec::new());
        for (table, backlog) in
            self.tables.iter_mut().zip(backlogs).filter(|(table, _)| table.is_selected)
        {
            let is_idle = table.compare.is_none() && backlog.rows == 0;
            if !is_last && table.compare.is_some() {
                // It would keep the log for nothing.
                table.stored = None;
            } else if is_idle
                && (!is_last
                    || (invocation.options.is_watching
                        && !(table.model.export.is_some()
                            && invocation.options.owed.contains(&table.model.name))
                        && table.earlier.rows == RowCounts::default()))
            {
                table.stored.clone_from(&table.read);
                let idle = ModelReport {
                    kind: Some(RunKind::Incremental),
                    ..ModelReport::new(&table.model.name, Outcome::Succeeded)
                };
                done.extend(is_last.then_some((table.index, idle)));
            } else {
                let turn =
                    Arc::new(table.turn(round, is_last, backlog, self.opened.snapshot.clone()));
                turns.push((table.model.name.clone(), turn.clone()));
                due.push((table, turn));
            }
        }
        *locked(&invocation.turns) = turns.into_iter().collect();
        let place = |index| invocation.project.graph.order().iter().position(|at| *at == index);
        due.sort_by_cached_key(|(table, ..)| place(table.index));
        let order: Vec<_> = due.iter().map(|(table, ..)| table.index).collect();
        let reports = match is_last {
            true => invocation.schedule(&order, done, events),
            false => without_reports(events, |events| invocation.schedule(&order, done, events)),
        };
        for ((table, turn), report) in due.into_iter().zip(reports) {
            table.end_turn(&turn, &report);
            done.extend(is_last.then_some((table.index, report)));
        }
        locked(&invocation.turns).clear();
    }

    /// Commits the tables' positions, and only then lets the source forget the log before them.
    fn commit(&mut self, round: i64, is_last: bool) -> Result<()> {
        let (task, held) = (self.target.task, self.opened.status.held_bytes.unwrap_or(0));
        let is_behind = |table: &&mut Table<'_>| {
            table.stored.is_some()
                && table.stored != table.read
                && (table.read.is_some() || !table.is_selected)
        };
        let lets_go = held > self.mirror.max_log_bytes && task.monitor.check().is_ok();
        for table in self.tables.iter_mut().filter(is_behind).filter(|_| lets_go) {
            table.stored = None;
            task.warn(format!(
                "{} has fallen behind while the source holds {} of log, which is over `max_log_size`; it is let go, \
                 and its next run compares all its rows",
                table.model.name,
                log_size(held)
            ));
        }
        let stored = || {
            self.tables
                .iter()
                .filter_map(|table| Some((table, table.own_round?, table.stored.as_deref()?)))
        };
        let mut state = LogState {
            slot: self.opened.status.slot.clone(),
            round: self.state.round,
            ..self.described.clone()
        };
        state.set_positions(
            stored()
                .map(|(table, own_round, position)| (table.target.as_str(), own_round, position)),
        );
        if state != self.state
            || self.tables.iter().any(|table| table.own_round > Some(state.round))
        {
            state.round = round;
        }
        failpoint::pass("before_log_position")?;
        self.target.commit_head(Head { log: Some(state.clone()), ..Head::default() })?;
        failpoint::pass("before_log_release")?;

        // A table that waits to be compared still reads the log, to learn its position.
        let reading = self
            .tables
            .iter()
            .filter_map(|table| Some((table, table.read.as_deref()?)))
            .filter(|_| !is_last);
        let needed = stored().map(|(table, _, position)| (table, position)).chain(reading);
        let needed = needed
            .map(|(table, position)| (table.mirrored.source.name.clone(), position.to_owned()))
            .collect();
        self.state = state;
        self.source.request(&Request::ChangeLog(LogRequest::Release(needed)))
    }
}

fn round_bytes() -> u64 {
    let asked = cfg!(feature = "failpoints")
        .then(|| std::env::var("ALLUVIA_LOG_ROUND_BYTES").ok()?.parse().ok());
    asked.flatten().unwrap_or(ROUND_BYTES)
}

/// Does `work`, and passes on only its waits and warnings, since its models will start and finish again.
fn without_reports<T>(events: &Sender<Event>, work: impl FnOnce(&Sender<Event>) -> T) -> T {
    let (own, heard) = channel();
    std::thread::scope(|scope| {
        let is_news = |event: &Event| {
            matches!(event, Event::Waiting { .. } | Event::Warning { .. } | Event::Retrying { .. })
        };
        scope.spawn(move || {
            heard.into_iter().filter(is_news).for_each(|event| drop(events.send(event)))
        });
        let own = own;
        work(&own)
    })
}
