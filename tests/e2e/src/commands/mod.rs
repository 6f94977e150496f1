//! Each command: what it prints, its JSON and its exit codes. JSON keys are a promise, so each
//! list of them is spelt out here.

mod adapter;
mod agreement;
mod compile;
mod editors;
mod error_lines;
mod init;
mod inspect;
mod live;
mod log;
mod output;
mod overview;
mod plan;
mod prune;
mod query;
mod rename;
mod run;
mod schedule;
mod selectors;
mod targets;
mod verify;

const ERROR_KEYS: &str = "kind message location hint statement code";
