//! Recording a run beside its commits: that it has begun, and the models that committed nothing.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Instant;

use alluvia_abi::Value;

use crate::connect::{Connections, Monitor, PooledConnection};
use crate::host::LONG_WAIT;
use crate::ledger::Ledger;
use crate::outbox::Outbox;
use crate::project::{Model, Part};
use crate::run::Invocation;
use crate::sync::locked;
use crate::{Cause, ModelReport, Result};

const ROWS_AT_ONCE: usize = 200;

/// What a run has yet to record, by connector.
#[derive(Default)]
pub(crate) struct Logs(Mutex<BTreeMap<String, Log>>);

#[derive(Default)]
struct Log {
    /// The targets that the run is to do there, each with its model.
    targets: Vec<(String, String)>,
    is_reached: bool,
    /// Whether the ledger may say that the run is going.
    is_begun: bool,
    unwritten: Vec<Vec<Value>>,
    details: Vec<Vec<Value>>,
    last_added: Option<Instant>,
}

impl Logs {
    fn change<T>(&self, connector: &str, change: impl FnOnce(&mut Log) -> T) -> T {
        change(locked(&self.0).entry(connector.to_owned()).or_default())
    }
}

impl Invocation<'_> {
    /// Does `work`, which runs `models`. Whenever a connector's models have been silent for long,
    /// their history is written, since a model that hangs may keep the run from ever ending.
    pub(crate) fn recording<T>(
        &self,
        models: &[&Model],
        monitor: &Monitor,
        work: impl FnOnce() -> T,
    ) -> T {
        for model in
            models.iter().filter(|model| !(self.options.is_watching && model.mirror.is_some()))
        {
            let target =
                self.project.address(model).map(|address| (address.key, model.name.clone()));
            self.logs.change(&model.output, |log| log.targets.extend(target));
        }
        let (working, ended) = channel::<()>();
        std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(LONG_WAIT) == Err(RecvTimeoutError::Timeout) {
                    self.write_early(monitor);
                }
            });
            let _working = working;
            work()
        })
    }

    /// Tells a ledger, when it is first reached, which of its models this run is to do.
    pub(crate) fn record_start(&self, model: &Model, ledger: &Ledger, conn: &mut PooledConnection) {
        let targets = self.logs.change(&model.output, |log| {
            (log.is_reached, log.is_begun) = (true, !log.targets.is_empty());
            std::mem::take(&mut log.targets)
        });
        for (at, targets) in targets.chunks(ROWS_AT_ONCE).enumerate() {
            match conn.execute(ledger.begin_run(&self.id, self.started, targets)) {
                Ok(_) => {}
                Err(error) if error.is(Cause::Sql) => {
                    self.logs.change(&model.output, |log| log.is_begun = at > 0);
                    conn.warn(format!("if this run is killed, history will not show it: {error}"));
                    return;
                }
                // The model's own next statement meets the same trouble, and reports it.
                Err(_) => return,
            }
        }
    }

    /// Keeps a model's history for [`write_history`](Self::write_history).
    pub(crate) fn defer_history(&self, model: &Model, started: i128, report: &ModelReport) {
        // When a whole mirror fails, each of its tables is out of date, and `status` must say so.
        if let Some(Part::Whole { tables, .. }) =
            model.mirror.as_ref().map(|mirrored| &mirrored.part)
            && !tables.is_empty()
        {
            let own = |table: &Model| ModelReport { model: table.name.clone(), ..report.clone() };
            return tables.iter().for_each(|table| self.defer_history(table, started, &own(table)));
        }
        // The history of a refused run would wait on this machine, and reach the ledger with a rightful one.
        let is_allowed = self.project.connector(&model.output).is_ok_and(|it| !it.refuses_target());
        if is_allowed && let Ok(address) = self.project.address(model) {
            self.logs.change(&model.output, |log| {
                log.unwritten.push(Ledger::history_row(&address.key, &self.id, started, report));
                log.last_added = Some(Instant::now());
            });
        }
        self.defer_details(model, &self.id, report);
    }

    /// Keeps a model's phases and its failed statement for the end of the run.
    pub(crate) fn defer_details(&self, model: &Model, run_id: &str, report: &ModelReport) {
        if let Ok(address) = self.project.address(model) {
            let row = Ledger::details_row(&address.key, run_id, report);
            self.logs.change(&model.output, |log| log.details.push(row));
        }
    }

    /// What fails here is tried again at the end.
    fn write_early(&self, monitor: &Monitor) {
        let is_due = |(_, log): &(&String, &mut Log)| {
            log.last_added.is_some_and(|added| added.elapsed() >= LONG_WAIT)
        };
        let take = |(name, log): (&String, &mut Log)| {
            log.last_added = None;
            (name.clone(), log.is_reached, std::mem::take(&mut log.unwritten))
        };
        let due: Vec<_> = locked(&self.logs.0).iter_mut().filter(is_due).map(take).collect();
        for (name, is_reached, rows) in due {
            let name = name.as_str();
            let send = || {
                let mut conns = Connections::spare(&self.pool, monitor, &[name].into()).ok()??;
                self.send(name, &rows, conns.get(name).ok()?).ok()?;
                conns.give_back();
                Some(())
            };
            let kept =
                if is_reached { send() } else { Outbox::of(self.project, name).keep(&rows).ok() };
            if kept.is_none() {
                self.logs.change(name, |log| log.unwritten.extend(rows));
            }
        }
    }

    /// Writes the history of the models that committed nothing, once for each connector, and notes
    /// that the run has ended. What no ledger takes is kept on this machine.
    pub(crate) fn write_history(&self, monitor: &Monitor) {
        let logs = std::mem::take(&mut *locked(&self.logs.0));
        for (name, mut log) in logs {
            let outbox = Outbox::of(self.project, &name);
            if log.is_reached
                && let Err(error) = self.finish_log(&name, &mut log, &outbox, monitor)
            {
                monitor.warn(format!("this run's history in \"{name}\" is incomplete: {error}"));
            }
            if !log.unwritten.is_empty()
                && let Err(error) = outbox.keep(&log.unwritten)
            {
                monitor.warn(format!("this run's history cannot be kept on this machine: {error}"));
            }
        }
    }

    fn finish_log(
        &self,
        name: &str,
        log: &mut Log,
        outbox: &Outbox,
        monitor: &Monitor,
    ) -> Result<()> {
        let mut conn = self.pool.get(name, monitor)?;
        self.send(name, &log.unwritten, &mut conn)?;
        log.unwritten.clear();
        let ledger = &self.project.connector(name)?.ledger;
        if log.is_begun {
            ledger.delete(&mut conn, ledger.end_run(&self.id))?;
        }
        let unsent = outbox.read();
        self.send(name, &unsent.rows, &mut conn)?;
        unsent.remove();
        for rows in log.details.chunks(ROWS_AT_ONCE) {
            match conn.execute(ledger.write_details(rows.to_vec())) {
                // A role may have been granted only the tables that an earlier version made.
                Err(error) if error.is(Cause::Sql) => break,
                written => written?,
            };
        }
        self.pool.give_back(conn);
        Ok(())
    }

    fn send(&self, name: &str, rows: &[Vec<Value>], conn: &mut PooledConnection) -> Result<()> {
        let ledger = &self.project.connector(name)?.ledger;
        let mut steps = rows.chunks(ROWS_AT_ONCE).map(|rows| ledger.write_history(rows.to_vec()));
        steps.try_for_each(|step| conn.execute(step).map(drop))
    }
}
