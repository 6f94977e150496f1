//! A model's tests, which run before its rows are committed.

use alluvia_abi::{Condition, Query, Select, Source, TableName};

use super::Task;
use crate::context::Context;
use crate::host::Connection;
use crate::plan::SAMPLE;
use crate::plan::sql::{limited, not, select, subquery};
use crate::project::{ModelTest, TestCheck};
use crate::{Error, Result, Row};

/// A query of some rows that break `test`. An `assert` is asked of `rows`.
pub(crate) fn offenders(
    test: &TestCheck,
    rows: Option<Source>,
    context: Context<'_>,
    connector: &str,
) -> Result<Select> {
    let offenders = match test {
        TestCheck::Assert(rule) => Select {
            from: rows,
            filter: Some(not(Condition::Sql(context.query(rule, connector)?))),
            ..Select::default()
        },
        TestCheck::Sql(sql) => {
            select(subquery(Query::Sql(context.query(sql, connector)?), "offenders"), [])
        }
    };
    Ok(limited(offenders, SAMPLE))
}

impl<'a> Task<'a> {
    pub(super) fn sql_tests(&self) -> Vec<&'a ModelTest> {
        self.model.tests.iter().filter(|test| matches!(test.check, TestCheck::Sql(_))).collect()
    }

    pub(super) fn run_asserts(
        &self,
        output: &mut Connection,
        rows: &Source,
        context: Context<'_>,
    ) -> Result<()> {
        let mut asserts =
            self.model.tests.iter().filter(|test| matches!(test.check, TestCheck::Assert(_)));
        asserts.try_for_each(|test| self.run_test(output, test, Some(rows.clone()), context))
    }

    pub(super) fn run_sql_tests(
        &self,
        output: &mut Connection,
        tests: &[&ModelTest],
        context: Context<'_>,
    ) -> Result<()> {
        tests.iter().try_for_each(|test| self.run_test(output, test, None, context))
    }

    /// Runs the tests that reach the table only through `this` on the stage that is to replace it,
    /// and gives the others back.
    pub(super) fn run_sql_tests_on_stage(
        &self,
        output: &mut Connection,
        stage: &TableName,
        context: Context<'_>,
    ) -> Result<Vec<&'a ModelTest>> {
        let (context, mut later) = (Context { this: Some(stage), ..context }, Vec::new());
        for test in self.sql_tests() {
            let sql = test.check.sql();
            if self.reads_target(&context.query(sql, &self.model.output)?)? {
                later.push(test);
            } else {
                self.run_test(output, test, None, context)?;
            }
        }
        Ok(later)
    }

    fn run_test(
        &self,
        output: &mut Connection,
        test: &ModelTest,
        rows: Option<Source>,
        context: Context<'_>,
    ) -> Result<()> {
        let sql = test.check.sql();
        let query = offenders(&test.check, rows, context, &self.model.output)?;
        let found = output.fetch(query).map_err(|error| {
            error
                .context(format_args!("the test \"{}\" could not run", test.name))
                .at(sql.location().clone())
        })?;
        if found.values.is_empty() {
            return Ok(());
        }
        let rows: Vec<_> = found.into_named().iter().map(brief).collect();
        let message =
            format!("the test \"{}\" failed on rows such as: {}", test.name, rows.join("; "));
        if test.warn {
            self.warn(message);
            return Ok(());
        }
        Err(Error::data(message)
            .with_hint("mend the rows or the test, or give it `severity: warn`")
            .at(sql.location().clone()))
    }
}

fn brief(row: &Row) -> String {
    const LONGEST: usize = 300;
    let text = row.to_string();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
