//! What goes wrong around a run: crashes, cut connections, signals, rivals, plugins, the machine.

pub(crate) mod bigquery;
mod connection_limits;
mod connections;
pub(crate) mod crashes;
mod hangs;
mod interruptions;
mod kills;
mod limits;
mod locks;
mod lost_ledger;
mod other_kinds;
mod outages;
pub(crate) mod plugins;
mod pooler;
mod races;
mod secrets;
mod surroundings;
mod unrecorded;
mod without_transactions;
mod workload;

use crate::harness::{Process, Project};

/// `copy` appends the rows of `source` whose id is above its state, so a repeated write shows.
fn append_by_state(project: &Project, keys: &str) {
    project.source("CREATE TABLE source (id int); INSERT INTO source VALUES (1)");
    let sql = "SELECT id FROM source {{ if incremental }} WHERE id > {{ .state.id }} {{ end }}";
    let state = "state: {sql: SELECT max(id) AS id}";
    project.model("copy", &format!("incremental: true\n{state}\nsql: {sql}\n{keys}"));
}

/// A run that holds `copy`, and stays before its write for as long as it lives.
fn stalled_run(project: &Project) -> Process {
    let mut command = project.command("run");
    let mut process = Process::start(command.env("FAILPOINTS", "before_write=return(stall)"));
    process.wait_for("stalled at before_write");
    process
}
