//! Reading at once what all of a run's models need to know of a remote warehouse, so that one with nothing to do asks little
//! and takes no lease. What is read here may be out of date, so a model's first write checks that its head is still the newest.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use alluvia_abi::{Query, Request, Select, TableInfo, TableKind, TableName};

use super::Invocation;
use crate::failpoint::is_past;
use crate::host::Connection;
use crate::ledger::{Address, Built, Contents, Record};
use crate::plan::questions::Together;
use crate::plan::sql::{any_row, count_rows};
use crate::plan::witness;
use crate::project::Model;
use crate::sync::locked;
use crate::{Result, Rows};

const MODELS_AT_ONCE: usize = 200;
/// Each is a join, and warehouses limit those.
const QUESTIONS_AT_ONCE: usize = 25;
/// A model whose turn comes later than this looks for itself. A few more requests are nothing to a run of that length.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Survey(Mutex<Surveyed>);

#[derive(Default)]
struct Surveyed {
    /// The run's models, by their indices.
    models: Vec<usize>,
    by_model: HashMap<String, Sighting>,
}

/// How a model's target stood when the run began.
pub(crate) struct Sighting {
    pub record: Record,
    pub seen: Seen,
    at: Instant,
    /// The pool's count of them, from before anything was read.
    side_effects: u64,
}

/// What need not be asked of a target's table.
#[derive(Default)]
pub(crate) struct Seen {
    pub view: Option<TableInfo>,
    /// The queries that tell whether it is as the ledger says, with their rows.
    pub answers: Vec<(Query, Rows)>,
}

impl Survey {
    pub(super) fn cover(&self, models: &[usize]) {
        locked(&self.0).models = models.to_vec();
    }
}

impl Invocation<'_> {
    /// Each sighting serves one attempt, so any other takes the lock first and looks for itself.
    pub(super) fn take_sighting(&self, model: &Model) -> Option<Sighting> {
        let mut sighting = locked(&self.survey.0).by_model.remove(&model.name)?;
        if sighting.side_effects != self.pool.side_effects() {
            sighting.seen = Seen::default();
        }
        (!is_past(sighting.at, LIFETIME)).then_some(sighting)
    }

    /// Looks at the targets of the run's models on one connector. A model that this misses looks for itself.
    pub(super) fn survey(&self, connector: &str, ledger: &Contents, conn: &mut Connection) {
        let models = self.project.models_at(&locked(&self.survey.0).models);
        // A hook must run under the lock, since it may write anywhere.
        let is_surveyed = |model: &&Model| {
            model.output == connector && model.pre_hooks.is_empty() && model.post_hooks.is_empty()
        };
        let address = |model| Some((model, self.project.address(model).ok()?));
        let targets = models.into_iter().filter(is_surveyed).filter_map(address);
        let targets = Vec::from_iter(targets.filter(|(_, address)| address.has_lease(ledger)));
        for targets in targets.chunks(MODELS_AT_ONCE) {
            match sightings(targets, self.pool.side_effects(), conn) {
                Ok(found) => locked(&self.survey.0).by_model.extend(found),
                Err(error) => {
                    return tracing::debug!(
                        "the survey failed: {}",
                        self.project.secrets.hide(error.message())
                    );
                }
            }
        }
    }
}

fn sightings(
    targets: &[(&Model, Address)],
    side_effects: u64,
    conn: &mut Connection,
) -> Result<Vec<(String, Sighting)>> {
    let (at, keys) =
        (Instant::now(), Vec::from_iter(targets.iter().map(|(_, it)| it.key.as_str())));
    let Some((_, Address { ledger, .. })) = targets.first() else { return Ok(Vec::new()) };
    let mut records = ledger.heads_of(conn, &keys)?;
    let names = targets.iter().map(|(_, address)| address.table.clone()).collect();
    let tables: Vec<Option<TableInfo>> = conn.request(&Request::Describe(names))?;

    let mut found = Vec::new();
    for ((model, address), table) in targets.iter().zip(tables) {
        let Some((Ok(record), table)) = records.remove(&address.key).zip(table) else { continue };
        let is_open = record.head.version.as_ref().is_some_and(|version| version.is_open);
        let Some(built) =
            record.head.built.as_ref().filter(|_| !record.head.is_unsettled() && !is_open)
        else {
            continue;
        };
        let is_view = table.kind == TableKind::View;
        let questions = if is_view { Vec::new() } else { questions(model, &address.table, built) };
        let seen = Seen { view: is_view.then_some(table), answers: Vec::new() };
        found.push((model.name.clone(), Sighting { record, seen, at, side_effects }, questions));
    }
    let all = Vec::from_iter(found.iter().flat_map(|(.., questions)| questions.clone()));
    all.chunks(QUESTIONS_AT_ONCE).try_for_each(|some| conn.ask(&Together(some.to_vec())))?;
    let answer = |query: Select| {
        let query = Query::from(query);
        conn.recall(&query).cloned().map(|rows| (query, rows))
    };
    let found = found.into_iter().map(|(name, mut sighting, questions)| {
        sighting.seen.answers = questions.into_iter().filter_map(answer).collect();
        (name, sighting)
    });
    let found = found.collect();
    conn.clear_pipeline();
    Ok(found)
}

/// What a run asks of a table to learn that it was neither emptied nor put back from a backup.
fn questions(model: &Model, table: &TableName, built: &Built) -> Vec<Select> {
    match model.incremental() {
        None => Vec::new(),
        Some(_) if !built.witness.is_empty() => vec![witness::probe(table, &built.witness)],
        Some(_) => {
            [any_row(table)].into_iter().chain(built.rows.map(|_| count_rows(table))).collect()
        }
    }
}
