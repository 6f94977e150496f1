//! A test that stands apart from any model's run: a query of the rows that offend.

use alluvia_abi::TableName;

use crate::Location;
use crate::template::Template;

#[derive(Clone, Debug)]
pub(crate) struct QueryTest {
    pub name: String,
    /// What tells it from another test of the same name.
    pub id: Option<String>,
    pub sql: Template,
    pub location: Location,
    /// The model that it is about.
    pub model: Option<String>,
    /// Whether it reads that model's inputs only, and so goes before it.
    pub goes_first: bool,
    /// For each table that it reads and no model writes, the models that read that too.
    pub source_readers: Vec<Vec<String>>,
    pub warn: bool,
    /// With none, it passes if it gives no row, or only a count of 0.
    pub measure: Option<Measure>,
    /// For a test with no measure, the names of the columns in which a row may count its failures.
    pub counts: &'static [&'static str],
    /// Whether `run` does it too, after its model. It then only warns, even if it cannot run.
    pub is_audit: bool,
    pub store: Option<FailureStore>,
}

impl QueryTest {
    pub(super) fn new(name: &str, sql: Template) -> Self {
        let (id, model, goes_first, source_readers, warn, measure, counts, is_audit, store) =
            Default::default();
        let (name, location) = (name.to_owned(), sql.location().clone());
        Self {
            name,
            id,
            sql,
            location,
            model,
            goes_first,
            source_readers,
            warn,
            measure,
            counts,
            is_audit,
            store,
        }
    }

    /// What `ls` and `--resource-type` call it.
    pub(crate) fn resource_type(&self) -> &'static str {
        if self.id.as_ref().is_some_and(|id| id.starts_with("unit_test.")) {
            "unit_test"
        } else {
            "test"
        }
    }
}

/// How a test's rows are judged.
#[derive(Clone, Debug)]
pub(crate) struct Measure {
    /// An aggregate of the rows, in SQL.
    pub value: String,
    /// What follows that value in a condition, such as `> 10`.
    pub warn_if: String,
    pub error_if: String,
}

impl Measure {
    /// Fails a test that gives a row.
    pub(super) fn any_row() -> Self {
        Self {
            value: "COUNT(*)".to_owned(),
            warn_if: "<> 0".to_owned(),
            error_if: "<> 0".to_owned(),
        }
    }
}

/// Where a test's rows are kept.
#[derive(Clone, Debug)]
pub(crate) struct FailureStore {
    pub table: TableName,
    pub is_view: bool,
}
