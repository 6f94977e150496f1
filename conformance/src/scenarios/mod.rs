//! Lists the scenarios. Each group of rules has a module.

mod append;
mod batches;
mod change_log;
mod change_modes;
mod cursors;
mod deletes;
mod drift;
mod evolve;
mod follow;
mod follow_doubts;
mod follow_inputs;
mod hooks;
mod locks;
mod merge;
mod merge_options;
mod mirrors;
mod model_tests;
mod names;
mod overwrite;
mod partition_identity;
mod partition_refresh;
mod partitions;
mod plans;
mod pruning;
mod renames;
mod restores;
mod runs;
mod schema_changes;
mod snapshots;
mod state;
mod targets;
mod types;
mod unchanged;

use alluvia_core::ModelReport;

use crate::Scenario;
use crate::failure::{Result, equal};

/// Every scenario, group by group.
pub fn scenarios() -> impl Iterator<Item = Scenario> {
    let groups = [
        runs::SCENARIOS,
        append::SCENARIOS,
        merge::SCENARIOS,
        merge_options::SCENARIOS,
        overwrite::SCENARIOS,
        schema_changes::SCENARIOS,
        evolve::SCENARIOS,
        unchanged::SCENARIOS,
        state::SCENARIOS,
        cursors::SCENARIOS,
        deletes::SCENARIOS,
        mirrors::SCENARIOS,
        change_log::SCENARIOS,
        change_modes::SCENARIOS,
        partitions::SCENARIOS,
        partition_refresh::SCENARIOS,
        partition_identity::SCENARIOS,
        batches::SCENARIOS,
        follow::SCENARIOS,
        follow_inputs::SCENARIOS,
        follow_doubts::SCENARIOS,
        restores::SCENARIOS,
        snapshots::SCENARIOS,
        model_tests::SCENARIOS,
        hooks::SCENARIOS,
        locks::SCENARIOS,
        plans::SCENARIOS,
        drift::SCENARIOS,
        renames::SCENARIOS,
        pruning::SCENARIOS,
        targets::SCENARIOS,
        types::SCENARIOS,
        names::SCENARIOS,
        crate::random::SCENARIOS,
    ];
    groups.into_iter().flatten().copied()
}

/// Expects a run to report these rows as inserted, updated and deleted.
fn counted(report: &ModelReport, expected: [u64; 3]) -> Result {
    let found = [report.rows.inserted, report.rows.updated, report.rows.deleted];
    equal("the rows inserted, updated and deleted", found, expected)
}

/// The imports that every group of scenarios uses.
mod prelude {
    pub(super) use alluvia_core::RunKind::{First, Full, Incremental};
    pub(super) use alluvia_core::{ErrorKind, Event, Outcome, RunOptions, Selection};

    pub(super) use crate::failure::{Result, ensure, equal, mentions};
    pub(super) use crate::fixture::{Fixture, SUBJECT, full_refresh, named, options, report_of};
    pub(super) use crate::scenario::listed;

    pub(super) const BY_ID: &str = "output.unique_key: id";
    /// Together with [`AFTER_TOP`], this makes a model read only ids that it has not seen.
    pub(super) const TOP_ID: &str = "state.sql: SELECT MAX(id) AS top_id FROM {{ this }}";
    pub(super) const AFTER_TOP: &str =
        "sql: SELECT * FROM $source {{ if incremental }} WHERE id > {{ .state.top_id }} {{ end }}";
    /// A test that a row breaks by having the value `bad`.
    pub(super) const NOTHING_BAD: &str = "tests: [{name: nothing_bad, assert: val <> 'bad'}]";
    /// The same test, run on the table once it is written.
    pub(super) const NOTHING_BAD_WRITTEN: &str =
        r#"tests: [{name: nothing_bad, sql: "SELECT * FROM {{ this }} WHERE val = 'bad'"}]"#;

    /// Picks the one of those two tests that stops a run as late as it can still be undone.
    pub(super) fn latest_stopping_test(fixture: &Fixture) -> &'static str {
        if fixture.rolls_back_rows() { NOTHING_BAD_WRITTEN } else { NOTHING_BAD }
    }
}
