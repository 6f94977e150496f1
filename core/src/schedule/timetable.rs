//! Works out which models are due at a given time. Nothing here reads a clock or does any I/O.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::project::{Graph, Model, Schedule};

/// The times from which a model's next normal run and next full refresh are counted. With no time, it is due at once.
#[derive(Clone, Copy, Default)]
pub(super) struct LastRuns {
    pub usual: Option<Timestamp>,
    pub full: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Timetable {
    pub last_runs: HashMap<String, LastRuns>,
    /// For each model, the parents whose runs it must still follow, because it was busy when they started.
    behind: HashMap<String, HashSet<String>>,
}

#[derive(Default)]
pub(super) struct Due {
    /// The models that are due and the dependants that follow them, in dependency order.
    pub models: Vec<usize>,
    pub rebuilt: Vec<String>,
}

fn next(schedule: Option<&Schedule>, last_run: Option<Timestamp>) -> Option<Timestamp> {
    let schedule = schedule?;
    last_run.map_or(Some(Timestamp::MIN), |last_run| schedule.after(last_run))
}

/// Whether a run is due, in which case `last_run` is moved forward. Any number of missed times make just one run.
fn take(schedule: Option<&Schedule>, last_run: &mut Option<Timestamp>, now: Timestamp) -> bool {
    let Some(due) = next(schedule, *last_run).filter(|due| *due <= now) else { return false };
    // We count from the time that was due, not from now, so that the times of `every` do not slip later and later.
    let on_time = last_run.is_some() && next(schedule, Some(due)).is_some_and(|after| after > now);
    *last_run = Some(if on_time { due } else { now });
    true
}

impl Timetable {
    /// The next time at which models that are not `busy` are due, and their names.
    pub(super) fn next(
        &self,
        models: &[Model],
        busy: &HashSet<String>,
    ) -> Option<(Timestamp, Vec<String>)> {
        let times = models.iter().filter(|model| !busy.contains(&model.name)).filter_map(|model| {
            let (last, refresh) = (self.last_runs.get(&model.name)?, &model.refresh);
            let usual = next(refresh.usual.as_ref(), last.usual);
            Some((usual.into_iter().chain(next(refresh.full.as_ref(), last.full)).min()?, model))
        });
        let times: Vec<_> = times.collect();
        let first = times.iter().map(|(time, _)| *time).min()?;
        let due = times.iter().filter(|(time, _)| *time == first);
        Some((first, due.map(|(_, model)| model.name.clone()).collect()))
    }

    /// Returns the run that is due `now`, and records it as started. A model that is `busy` in another run stays due.
    pub(super) fn take_due(
        &mut self,
        models: &[Model],
        graph: &Graph,
        now: Timestamp,
        busy: &HashSet<String>,
    ) -> Due {
        let (mut due, mut running) = (Due::default(), HashSet::new());
        for index in graph.order() {
            let (name, refresh) = (&models[*index].name, &models[*index].refresh);
            let parents = graph.parents(*index).iter().filter(|parent| running.contains(*parent));
            let behind = self.behind.entry(name.clone()).or_default();
            behind.extend(parents.map(|parent| models[*parent].name.clone()));
            if busy.contains(name) {
                continue;
            }
            let followed = behind.extract_if(|parent| !busy.contains(parent)).count();
            let mut runs = refresh.follows && followed > 0;
            if let Some(last_runs) = self.last_runs.get_mut(name) {
                runs |= take(refresh.usual.as_ref(), &mut last_runs.usual, now);
                if take(refresh.full.as_ref(), &mut last_runs.full, now) {
                    due.rebuilt.push(name.clone());
                    runs = true;
                }
            }
            if runs {
                running.insert(*index);
                due.models.push(*index);
            }
        }
        due
    }
}
