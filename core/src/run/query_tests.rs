//! Running a test that stands apart from any model's run.

use std::time::Instant;

use alluvia_abi::{Condition, Expr, Layout, Query, Source, Step, TableKind, Value};

use super::Invocation;
use crate::connect::{Connections, Monitor, PooledConnection};
use crate::plan::SAMPLE;
use crate::plan::sql::{aggregate, choose, limited, literal, select, subquery, table};
use crate::project::{FailureStore, Measure, QueryTest};
use crate::{Error, Result, TestOutcome, TestResult};

/// The alias of a test's rows, which a measure may use.
const ROWS: &str = "dbt_internal_test";

impl<'p> Invocation<'p> {
    /// A test runs where the first model that it reads has its table.
    pub(super) fn connector_of_test(&self, index: usize) -> &'p str {
        let project = self.project;
        project
            .graph
            .test_parents(index)
            .first()
            .map_or(project.default_connector(), |at| &project.files.models[*at].output)
    }

    pub(super) fn test_result(&self, index: usize, outcome: TestOutcome) -> TestResult {
        let test = &self.project.files.query_tests[index];
        TestResult {
            id: test.id.clone(),
            ..TestResult::new(&test.name, test.model.as_deref(), outcome)
        }
    }

    pub(super) fn run_query_test(&self, index: usize, monitor: &Monitor) -> TestResult {
        let (test, secrets, started) =
            (&self.project.files.query_tests[index], &self.project.secrets, Instant::now());
        let (mut result, connector) =
            (self.test_result(index, TestOutcome::Failed), self.connector_of_test(index));
        let mut run = || {
            let query = Query::Sql(self.context(None, Some(monitor)).query(&test.sql, connector)?);
            let mut conns = Connections::new(&self.pool, monitor);
            let conn = conns.get(connector)?;
            let rows = match &test.store {
                Some(store) => self.store(store, query, connector, conn)?,
                None => subquery(query, ROWS),
            };
            judge(test, rows, conn, &mut result)?;
            conns.give_back();
            Result::Ok(())
        };
        if let Err(error) = run() {
            (result.outcome, result.error) = (
                if test.is_audit { TestOutcome::Warned } else { TestOutcome::Failed },
                Some(secrets.hide_in(monitor.explain(error)).at(test.location.clone())),
            );
        }
        result.rows.iter_mut().for_each(|row| secrets.hide_in_row(row));
        TestResult { seconds: started.elapsed().as_secs_f64(), ..result }
    }

    fn store(
        &self,
        store: &FailureStore,
        query: Query,
        connector: &str,
        conn: &mut PooledConnection,
    ) -> Result<Source> {
        let name = || store.table.clone();
        store
            .table
            .schema
            .iter()
            .try_for_each(|schema| self.ensure_schema(connector, schema, conn))?;
        let drop = conn.table(&store.table)?.map(|old| {
            if old.kind == TableKind::View {
                Step::DropView(name())
            } else {
                Step::DropTable(name())
            }
        });
        let create = match store.is_view {
            true => Step::CreateView { view: name(), query },
            false => Step::CreateAs { table: name(), query, layout: Layout::new() },
        };
        for step in drop.into_iter().chain([create]) {
            conn.execute(step)?;
        }
        Ok(table(&store.table, ROWS))
    }
}

fn judge(
    test: &QueryTest,
    rows: Source,
    conn: &mut PooledConnection,
    result: &mut TestResult,
) -> Result<()> {
    let sample = limited(select(rows.clone(), []), SAMPLE);
    let (warns, fails) = match &test.measure {
        Some(Measure { value, warn_if, error_if }) => {
            let holds = |condition| {
                choose(Condition::Sql(format!("{value} {condition}")), literal(1), literal(0))
            };
            // The usual conditions need no SQL, and planning is most of what a small test costs.
            let conditions =
                [warn_if, error_if].into_iter().filter(|_| warn_if != "!= 0" || error_if != "!= 0");
            let found = conn.fetch_row(aggregate(
                rows,
                [Expr::Sql(value.clone())].into_iter().chain(conditions.map(holds)),
            ))?;
            let number = |at: usize| match found.get(at).or(found.first())? {
                Value::Boolean(flag) => Some(f64::from(*flag)),
                other => other.to_string().parse::<f64>().ok(),
            };
            if number(0).is_none() && found.first().is_some_and(|it| !it.is_null()) {
                return Err(Error::data(format!(
                    "`{value}` is no number, so it cannot count the test's failures"
                )));
            }
            result.failures = number(0).map(|count| count as i64);
            let [warns, fails] = [1, 2].map(|at| number(at).is_some_and(|it| it != 0.0));
            if warns || fails {
                // The verdict stands even if the rows have a type that cannot be fetched.
                result.rows = conn.fetch(sample).map(|rows| rows.into_named()).unwrap_or_default();
            }
            (warns, fails)
        }
        None => {
            let mut found = conn.fetch(sample)?;
            // A count of the offending rows is a common way to write such a test.
            let is_zero = |value: &Value| {
                value.compare(&Value::Integer(0)).is_some_and(|order| order.is_eq())
            };
            let place =
                |name: &&str| found.columns.iter().position(|it| it.name.matches(&(*name).into()));
            if let Some(at) = test.counts.iter().find_map(place) {
                found.values.retain(|row| !row[at].is_null() && !is_zero(&row[at]));
            }
            if !matches!(&found.values[..], [row] if matches!(&row[..], [only] if is_zero(only))) {
                result.rows = found.into_named();
            }
            (!result.rows.is_empty(), !result.rows.is_empty())
        }
    };
    result.outcome = match (fails && !test.warn, warns) {
        (true, _) => TestOutcome::Failed,
        (false, true) => TestOutcome::Warned,
        (false, false) => TestOutcome::Passed,
    };
    Ok(())
}
