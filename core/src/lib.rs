//! Alluvia keeps warehouse tables up to date by processing only what changed.
//!
//! Open a [`Project`] and run it:
//!
//! ```no_run
//! use alluvia_core::{OpenOptions, Project, RunOptions, Selection};
//!
//! let project = Project::open("analytics", OpenOptions::default())?;
//! let mut options = RunOptions::default();
//! options.selection = Selection::matching(["+orders"]);
//! let report = project.run(&options, |event| eprintln!("{event:?}"))?;
//! assert!(report.succeeded());
//! # Ok::<(), alluvia_core::Error>(())
//! ```
//!
//! Warehouses are reached through adapters that are found at run time, as the command line finds
//! them; [`OpenOptions::adapter_paths`] adds folders to search.

#![warn(missing_docs)]

mod clock;
mod connect;
mod context;
mod data_folder;
mod duration;
mod error;
mod failpoint;
mod feed;
mod findings;
mod health;
mod host;
mod inspect;
mod ledger;
mod meter;
mod mirror;
mod open;
mod options;
mod outbox;
mod plan;
mod project;
mod report;
mod row;
mod run;
mod runtime;
mod schedule;
mod session;
mod spelling;
mod sync;
mod template;

/// What an adapter calls one of its errors.
use alluvia_abi::ErrorKind as Cause;
pub use alluvia_abi::{Column, ColumnType, Identifier, SqlType, TimeUnit, Value};
#[doc(hidden)]
pub use duration::parse_duration;
pub use error::{Error, ErrorKind, Location, Result, Warning};
#[doc(hidden)]
pub use feed::RunFeeds;
pub use findings::{
    FreshnessOutcome, Listed, ModelFreshness, SourceFreshness, TestOutcome, TestResult,
};
#[doc(hidden)]
pub use health::{COURIER_COMMAND, act_as_courier};
pub use host::{AdapterInfo, list_adapters};
#[doc(hidden)]
pub use host::{Connection, installation};
pub use inspect::{
    BatchRange, BatchStanding, BatchStatus, ConnectorCheck, LiveCheck, LiveOptions, LiveOutcome,
    LiveReport, LogUse, MirrorStatus, ModelInfo, ModelStatus, PartitionList, PartitionState,
    PartitionStatus,
};
#[doc(hidden)]
pub use meter::{Meter, Problem, Reading};
pub use mirror::CopyOptions;
pub use open::Project;
pub use options::{Interrupt, OpenOptions, PlanOptions, RunOptions, Selection, VerifyOptions};
#[doc(hidden)]
pub use project::{Dependencies, Dependency};
pub use report::{
    BatchCounts, Event, ExportCounts, HistoryEntry, HookReport, ModelReport, Outcome,
    PartitionCounts, Phase, Publication, RowCounts, RunKind, RunReport,
};
pub use row::{Row, Rows};
pub use run::{
    Compiled, DifferentRow, Drift, DueBatches, DuePartitions, ModelPlan, SchemaChange, Snapshot,
    SnapshotStrategy, Statement, Verdict, Verification,
};
pub use run::{Orphan, PruneOptions, PruneOutcome, Renamed};
pub use schedule::{ScheduleEvent, run_on_schedule};
pub use session::Session;

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
