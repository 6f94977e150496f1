//! What a caller can choose when it opens or runs a project.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use crate::host::OpenConnections;
use crate::{Event, Meter};

/// How a project is opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The target whose overrides apply. With none it is that of the variable `ALLUVIA_TARGET`, in the environment or in
    /// `.env`, and failing that `dev`, unless the project says otherwise.
    pub target: Option<String>,
    /// Variables, over the project's own.
    pub vars: BTreeMap<String, String>,
    /// More variables, as one map in YAML, whose values may be lists and maps.
    pub vars_yaml: Option<String>,
    /// The profile of a dbt project, if not the one that it names.
    pub profile: Option<String>,
    /// The folder of its `profiles.yml`, if not the project's or `~/.dbt`.
    pub profiles_dir: Option<PathBuf>,
    /// What its templates see as `flags`, in lower case. For the command line; no part of the stable API.
    #[doc(hidden)]
    pub flags: serde_json::Map<String, serde_json::Value>,
    /// Folders to search for adapters before the usual ones.
    pub adapter_paths: Vec<PathBuf>,
    /// How long to wait for a model or a database file that another run holds.
    pub lock_timeout: Duration,
    /// Stops whatever the project is doing, from another thread.
    pub interrupt: Interrupt,
    /// Hears an [`Event::Waiting`] when a call that takes no observer, such as
    /// [`status`](crate::Project::status), waits for a database or has waited long for a server. For the command line
    /// and the Python package; no part of the stable API.
    #[doc(hidden)]
    pub waits: Option<Sender<Event>>,
    /// Where connectors' relative paths start, if not in the project's folder. For the conformance
    /// suite; no part of the stable API.
    #[doc(hidden)]
    pub connector_dir: Option<PathBuf>,
    /// A program that delivers webhooks' messages, so that they do not end with this process. For the command line; no
    /// part of the stable API.
    #[doc(hidden)]
    pub courier: Option<PathBuf>,
    /// For the command line; no part of the stable API.
    #[doc(hidden)]
    pub meter: Option<Arc<dyn Meter>>,
    pub(crate) census: Arc<OpenConnections>,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            target: None,
            vars: BTreeMap::new(),
            vars_yaml: None,
            profile: None,
            profiles_dir: None,
            flags: serde_json::Map::new(),
            adapter_paths: Vec::new(),
            lock_timeout: Duration::from_secs(60),
            interrupt: Interrupt::default(),
            waits: None,
            connector_dir: None,
            courier: None,
            meter: None,
            census: Arc::default(),
        }
    }
}

/// A flag that cancels running queries on their servers and rolls back. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Raises the flag, for good.
    pub fn raise(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Whether the flag is raised.
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// Some of a project's models. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Selectors: `m`, `+m`, `m+`, `tag:x`, a folder, `stg_*`. Each must match something.
    pub select: Vec<String>,
    /// Selectors of models to leave out.
    pub exclude: Vec<String>,
    /// Models by their exact names. Naming a model also lets it go on when its `change_mode` is
    /// `manual` and it has changed.
    pub models: Vec<String>,
    /// The only types to take, such as `model`, `seed`, `snapshot` or `test`. With none, the command has its usual ones.
    pub resource_types: Vec<String>,
    /// In a dbt project, a selector of `selectors.yml`, in place of `select`.
    pub selector: Option<String>,
    /// In a dbt project, the folder of the earlier run with which `state:` and `result:` compare.
    pub state: Option<PathBuf>,
    /// In a dbt project, which tests go with the models: `eager`, `cautious`, `buildable` or `empty`.
    pub indirect_selection: Option<String>,
}

impl Selection {
    pub(crate) fn takes(&self, resource_type: &str) -> bool {
        self.resource_types.is_empty()
            || self.resource_types.iter().any(|own| own == resource_type || own == "all")
    }

    /// What these selectors match.
    pub fn matching(selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { select: selectors.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The model with this name.
    pub fn model(name: impl Into<String>) -> Self {
        Self { models: vec![name.into()], ..Self::default() }
    }
}

/// What a run does. The default runs every model as its ledger calls for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The models to run.
    pub selection: Selection,
    /// Rebuild the tables. A snapshot keeps its history all the same.
    pub full_refresh: bool,
    /// Discard the history of the snapshots that the selection names outright.
    pub reset_history: bool,
    /// Take over a table that Alluvia did not make, or made for another project or target, or that
    /// differs from its ledger.
    pub adopt: bool,
    /// Delete rows beyond the bound that `max_deletes` sets.
    pub allow_deletes: bool,
    /// Start no further model once one has failed.
    pub fail_fast: bool,
    /// How many models run at once; by default 4, or the `threads` of a dbt project's profile.
    pub threads: Option<usize>,
    /// Run only these partitions, due or not. Each entry is a key, or values that must all match, as in
    /// `day=2024-01-30,region=eu`.
    pub partitions: Vec<String>,
    /// Run only the partitions that failed last time, and those of `partitions`.
    pub errored_partitions: bool,
    /// Do a range again: the batches that it overlaps, or that range of a keyed model's cursor. It begins at this date,
    /// time or other value.
    pub start: Option<String>,
    /// The range ends just before this.
    pub end: Option<String>,
    /// Models that are rebuilt though the others are not.
    pub(crate) rebuilt: Vec<String>,
    /// Whether a model may start beyond `threads` when no running one has the same connectors, so
    /// that a source that hangs cannot take every thread.
    pub(crate) spreads: bool,
    /// Whether a mirrored table in which nothing changed leaves no history, because it is looked at every few seconds.
    pub(crate) is_watching: bool,
    /// Whether the process goes on after the run, so that the run need not wait for its alerts to be delivered.
    pub(crate) is_one_of_many: bool,
    /// Whether the run is only a part of a watch's round, which publishes once it is over, and whose history is trimmed.
    pub(crate) is_round: bool,
    /// The models that a watch has yet to run with success. Their exports may be behind, though their tables have nothing new.
    pub(crate) owed: Vec<String>,
}

impl RunOptions {
    pub(crate) fn has_range(&self) -> bool {
        self.start.is_some() || self.end.is_some()
    }

    /// Whether only certain partitions are to run.
    pub(crate) fn picks_partitions(&self) -> bool {
        self.errored_partitions || !self.partitions.is_empty()
    }
}

/// What a plan looks into. The default asks only the ledger, and lists partitions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The models to plan.
    pub selection: Selection,
    /// Plan a full refresh.
    pub full_refresh: bool,
    /// Run each query into a scratch table, to count the rows that would change.
    pub rows: bool,
    /// Give the statements that would be sent.
    pub statements: bool,
}

/// What a verification compares, and what it may mend. The default only reports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The models to verify.
    pub selection: Selection,
    /// A SQL condition on the table's columns: only rows that pass it count.
    pub slice: Option<String>,
    /// Columns that are not compared, beside each model's `verify_ignore`.
    pub ignored_columns: Vec<String>,
    /// Mend the missing and different rows.
    pub repair: bool,
    /// With `repair`, also delete the extra rows.
    pub delete_extra: bool,
}
