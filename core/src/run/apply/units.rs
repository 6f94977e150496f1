//! Committing a model's units one by one in order, while the next ones are read on other connections.

use std::collections::{BTreeSet, VecDeque};

use crate::connect::Connections;
use crate::run::files::settled_columns;
use crate::run::queue::STACK_BYTES;
use crate::run::{Staged, Target, Work};
use crate::{Error, Phase, Result};

/// Says whether the units fit the table. It stops at the first whose columns call for a rebuild.
pub(super) fn run(target: &mut Target<'_>, work: &mut Work<'_>) -> Result<bool> {
    let Work { script, source, concurrency, .. } = work;
    let (task, script, mut unread) = (target.task, &*script, script.units());
    let hooked = script.pre.each.iter().map(|hook| hook.connector.as_str());
    let connectors =
        &hooked.chain([task.model.input.as_str(), &task.model.output]).collect::<BTreeSet<_>>();

    std::thread::scope(|scope| {
        let (mut reading, mut mark, mut units, mut again) =
            (VecDeque::new(), None, script.units(), None);
        while let Some(unit) = again.take().or_else(|| units.find(|unit| !source.has_read(*unit))) {
            // The last unit's stages are left for the end, when nothing can cancel their dropping.
            if let Some(mark) = mark {
                target.staging.drop_since(mark);
            }
            task.phases.enter(Phase::Read);
            // The first file with rows is read alone, since it gives the types for the others.
            let is_alone = *concurrency == 1
                || script.due.len() == 1
                || (reading.is_empty()
                    && task.model.files.is_some()
                    && settled_columns(target.output()?, &script.table)?.is_empty());
            if is_alone {
                unread.next();
            }
            let room = if is_alone { 0 } else { *concurrency - reading.len() };
            for next in unread.by_ref().take(room) {
                // The first of a table's batches may become the table.
                let stage = match task.model.partitions {
                    Some(_) => target.staging.new_scratch(),
                    None => target.staging.new_stage(false)?,
                };
                let into = stage.clone();
                let read = move || {
                    let _span = task.span.enter();
                    // This must not wait for a connection, since the models that wait for their
                    // partitions may hold all that a server grants.
                    let spare =
                        Connections::spare(&task.invocation.pool, &task.monitor, connectors);
                    Some(spare.transpose()?.and_then(|mut conns| {
                        next.run_pre_hooks(&mut conns)?;
                        let staged = next.extract(&mut conns, next.query()?, into)?;
                        conns.give_back();
                        Ok(staged)
                    }))
                };
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                reading.push_back((stage, thread.spawn_scoped(scope, read).map_err(no_thread)?));
            }
            let read_ahead = reading.pop_front();
            read_ahead.iter().for_each(|(stage, _)| target.staging.keep(stage));
            mark = Some(target.staging.mark());
            let read_ahead = read_ahead.and_then(|(stage, thread)| {
                target.staging.release(stage);
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            // An adapter may need to have described a table on a connection to spell its columns there.
            let describe = |staged: Staged| target.output()?.table(&staged.table).map(|_| staged);
            let staged = read_ahead.map(|staged| staged.and_then(describe)).unwrap_or_else(|| {
                task.hooking(|| unit.run_pre_hooks(&mut target.staging.conns))?;
                let query = source.query(target, unit)?;
                source.stage(target, unit, query)
            });
            let checked = staged.and_then(|staged| {
                task.phases.enter(Phase::Check);
                source.check(target, unit, staged)
            });
            let committed = match checked {
                Ok(None) => return Ok(false),
                Ok(Some(write)) => {
                    task.phases.enter(Phase::Write);
                    source.commit(target, unit, write)
                }
                Err(error) => Err(error),
            };
            let is_written = committed.is_ok();
            again = committed
                .map(|()| false)
                .or_else(|error| source.fail(target, unit, error))?
                .then_some(unit);
            target.progress.failures = 0;
            if is_written {
                task.hooking(|| unit.run_post_hooks(&mut target.staging.conns))?;
            }
        }
        Ok(true)
    })
}

fn no_thread(error: std::io::Error) -> Error {
    Error::project(format!("cannot start a thread for a partition: {error}"))
        .with_hint("lower `partitions_concurrency`")
}
