//! Notices that a model has gone stale while no run ends, as when a run hangs or a model has no schedule.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::health::{Ages, Findings};
use crate::inspect::Inspection;
use crate::mirror::ListFrom;
use crate::project::AgeLimit;
use crate::{Event, Project, Reading, Result, Selection};

const TICK: Duration = Duration::from_millis(250);
/// How often the messages that a receiver did not take are sent again.
const RESEND: Duration = Duration::from_secs(60);

/// Keeps watch over the selected models of the `current` project, until the sender of `stop` is dropped. It asks the
/// ledgers only when a model can have gone stale, so that a warehouse may suspend meanwhile.
pub(super) fn keep_watch<P: Deref<Target = Project>>(
    current: impl Fn() -> Option<P>,
    selection: &Selection,
    stop: &Receiver<()>,
    warnings: &Sender<Event>,
) {
    let (mut watched, mut next_look, mut next_resend) = (None, None, Instant::now() + RESEND);
    let mut said = HashSet::new();
    while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let Some(project) = current().filter(|project| project.is_monitored()) else { continue };
        let (mut findings, now) = (Findings::default(), Instant::now());
        let models = project.files.models.iter();
        let limits: Vec<(String, AgeLimit)> =
            models.filter_map(|it| Some((it.name.clone(), it.freshness.clone()?))).collect();
        if watched.as_ref() != Some(&limits) || next_look.is_some_and(|at| at <= now) {
            let shortest = limits.iter().map(|(_, limit)| limit.max_age).min();
            let pause = look(&project, selection, watched.is_none(), &mut findings);
            next_look = pause.ok().flatten().or(shortest.map(in_doubt)).map(|pause| now + pause);
            watched = Some(limits);
        } else if now < next_resend {
            continue;
        }
        next_resend = now + RESEND;
        for warning in project.raise_alerts(&findings, Duration::ZERO) {
            if said.insert(warning.to_string()) {
                let _ = warnings.send(Event::Warning { model: None, warning });
            }
        }
    }
}

/// How long to wait before another look at a model that is stale, or whose age could not be read.
fn in_doubt(max_age: Duration) -> Duration {
    max_age / 4
}

/// Reads the models' ages, and says how long it is until one can have changed its standing.
fn look(
    project: &Project,
    selection: &Selection,
    is_first: bool,
    findings: &mut Findings,
) -> Result<Option<Duration>> {
    // Metrics start from the ledger, so that a model which runs once a day has its last success at once.
    let meter = project.options.meter.as_ref().filter(|_| is_first);
    if meter.is_none() && project.files.models.iter().all(|model| model.freshness.is_none()) {
        return Ok(None);
    }
    let listed = project.with_mirrored_tables(selection, ListFrom::Ledger)?;
    let project = listed.as_ref().unwrap_or(project);
    let mut selected = project.select(selection)?;
    selected.retain(|at| meter.is_some() || project.files.models[*at].freshness.is_some());
    let (inspection, mut ages) = (Inspection::at(project, &selected), Ages::new(project));
    let mut pauses = Vec::new();
    for model in project.models_at(&selected) {
        if let Some(meter) = meter
            && let Ok(Some(time)) = inspection.with(|conns| ages.last_success(model, conns))
        {
            let unix_seconds = time.as_duration().as_secs_f64();
            meter.take(Reading::LastSuccess { model: &model.name, unix_seconds });
        }
        let Some(limit) = &model.freshness else { continue };
        let freshness = inspection.with(|conns| ages.freshness(model, conns)).ok().flatten();
        // A model that has no age yet may be in its first run, which will tell of it.
        let freshness = freshness.filter(|it| it.age_seconds.is_some() || !is_first);
        freshness.iter().for_each(|freshness| findings.note_age(&model.name, freshness));
        let left = freshness.and_then(|it| Some(it.max_age_seconds - it.age_seconds?));
        pauses.push(match left.map(Duration::try_from_secs_f64) {
            Some(Ok(left)) => left.min(limit.max_age),
            Some(Err(_)) => in_doubt(limit.max_age),
            None => limit.max_age,
        });
    }
    Ok(pauses.into_iter().min())
}
