//! What tests, freshness checks and listings find. All of it serialises to the JSON that the command line prints.

use std::fmt;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::Serialize;

use crate::error::serialize_path;
use crate::{Error, Row};

/// How a test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TestOutcome {
    /// No row offends.
    Passed,
    /// Rows offend, and its severity is `warn`.
    Warned,
    /// Rows offend, or it could not run.
    Failed,
    /// It did not run, since something that it reads was not built.
    Skipped,
}

/// One test, run on the tables as they stand.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// The test's name.
    pub name: String,
    /// Its model; none for a file in `tests/`.
    pub model: Option<String>,
    /// How it ended.
    pub outcome: TestOutcome,
    /// Some offending rows.
    pub rows: Vec<Row>,
    /// Why it could not run.
    pub error: Option<Error>,
    /// dbt's `unique_id` for it, in a dbt project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// How many rows offend, if they were counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<i64>,
    /// How long it took.
    #[serde(skip)]
    pub seconds: f64,
}

impl TestResult {
    pub(crate) fn new(name: &str, model: Option<&str>, outcome: TestOutcome) -> Self {
        let (name, model) = (name.to_owned(), model.map(str::to_owned));
        Self {
            name,
            model,
            outcome,
            rows: Vec::new(),
            error: None,
            id: None,
            failures: None,
            seconds: 0.0,
        }
    }

    /// Whether it stops what lies below it.
    pub(crate) fn stops(&self) -> bool {
        matches!(self.outcome, TestOutcome::Failed | TestOutcome::Skipped)
    }
}

/// How a source's table stands against its `freshness`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FreshnessOutcome {
    /// It was loaded recently enough.
    Passed,
    /// It is older than `warn_after`.
    Warned,
    /// It is older than `error_after`, or could not be checked.
    Failed,
}

/// One table of a source, checked for its latest load.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceFreshness {
    /// The source's name and the table's.
    pub source: String,
    /// dbt's `unique_id` for it, in a dbt project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// How it stands.
    pub outcome: FreshnessOutcome,
    /// The time of its latest load. An empty table has none, and is past every limit.
    pub loaded_at: Option<String>,
    /// How long ago that was.
    pub age_seconds: Option<f64>,
    /// Why it could not be checked.
    pub error: Option<Error>,
}

/// A model, a test or another resource that a selection means.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// `model`, `seed`, `snapshot`, `test`, or in a dbt project any of dbt's.
    pub resource_type: String,
    /// Its type, its project and its name.
    pub unique_id: String,
    /// A selector that means it.
    pub selector: String,
    /// Its file.
    #[serde(rename = "original_file_path", serialize_with = "serialize_path")]
    pub path: PathBuf,
    /// Its tags.
    pub tags: Vec<String>,
    /// The `unique_id` of all that it reads.
    pub depends_on: Vec<String>,
}

/// How a model stands against its `freshness`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelFreshness {
    /// Whether it is older than it may be. A model that has no age yet is stale.
    pub stale: bool,
    /// How old it may be.
    pub max_age_seconds: f64,
    /// The column whose latest value tells its age. With none, the start of its latest successful run does.
    pub column: Option<String>,
    /// That time.
    pub as_of: Option<String>,
    /// How long ago that was.
    pub age_seconds: Option<f64>,
}

/// Says how old the model is and may be, as in `it last succeeded 3h 5m ago, and may be 2h old`.
impl fmt::Display for ModelFreshness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |seconds: f64| {
            let step = if seconds < 3600.0 { 1 } else { 60 };
            format!("{:#}", SignedDuration::from_secs(seconds.max(0.0) as i64 / step * step))
        };
        match (&self.column, self.age_seconds.map(length)) {
            (None, None) => write!(f, "it has never succeeded"),
            (None, Some(age)) => write!(f, "it last succeeded {age} ago"),
            (Some(column), None) => write!(f, "it has no {column} yet"),
            (Some(column), Some(age)) => write!(f, "its latest {column} is {age} old"),
        }?;
        write!(f, ", and the limit is {}", length(self.max_age_seconds))
    }
}
