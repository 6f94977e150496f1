//! Running tests on the tables as they stand.

use super::Inspection;
use crate::context::Context;
use crate::ledger::Built;
use crate::mirror::ListFrom;
use crate::plan::batch::BATCH;
use crate::plan::sql::table;
use crate::project::{Model, ModelTest, Picked};
use crate::run::model_tests::offenders;
use crate::{
    Error, Event, Project, Result, Row, RunOptions, Selection, TestOutcome, TestResult, clock,
};

impl Project {
    /// Runs the tests of the selected models, an `assert` on every row of the table, and the
    /// files in `tests/` that read them. With everything selected, all those files run.
    pub fn test(&self, selection: &Selection) -> Result<Vec<TestResult>> {
        self.test_with(
            &RunOptions { selection: selection.clone(), ..RunOptions::default() },
            |_| {},
        )
    }

    /// As [`test`](Self::test), with the `threads` and `fail_fast` of a run, and telling `observer` how it goes.
    /// For the command line; no part of the stable API.
    #[doc(hidden)]
    pub fn test_with(
        &self,
        options: &RunOptions,
        observer: impl FnMut(&Event),
    ) -> Result<Vec<TestResult>> {
        if let Some(project) = self.with_mirrored_tables(&options.selection, ListFrom::Ledger)? {
            return project.test_with(options, observer);
        }
        let (picked, mut results) = (self.pick(&options.selection)?, Vec::new());
        let (inspection, run_id) = (Inspection::new(self, []), clock::token());
        for model in self.models_at(&picked.models) {
            inspection.monitor.work_for(model, &run_id);
            for test in &model.tests {
                let found = self
                    .model_test(&inspection, model, test)
                    .map_err(|error| error.at(model.location.clone()));
                results.push(result(&test.name, &model.name, test.warn, found));
            }
        }
        drop(inspection);
        let rows = results.iter_mut().flat_map(|result| &mut result.rows);
        rows.for_each(|row| self.secrets.hide_in_row(row));
        let report =
            self.run_picked(&Picked { models: Vec::new(), ..picked }, options, observer)?;
        results.extend(report.tests);
        report.hooks.into_iter().find_map(|hook| hook.error).map_or(Ok(results), Err)
    }

    fn model_test(
        &self,
        inspection: &Inspection<'_>,
        model: &Model,
        test: &ModelTest,
    ) -> Result<Vec<Row>> {
        inspection.with(|conns| {
            let (address, conn) = (self.address(model)?, conns.get(&model.output)?);
            if conn.table(&address.table)?.is_none() {
                return Err(Error::refused(format!("{} does not exist yet", address.table))
                    .with_hint("run the model first"));
            }
            let state = address.find_head(conn)?.head.built.as_ref().and_then(Built::state);
            let context = Context { state: state.as_ref(), ..Context::new(self, Some(model)) };
            let query =
                offenders(&test.check, Some(table(&address.table, BATCH)), context, &model.output)?;
            Ok(conn.fetch(query)?.into_named())
        })
    }
}

fn result(name: &str, model: &str, warn: bool, found: Result<Vec<Row>>) -> TestResult {
    let outcome = match &found {
        Ok(rows) if rows.is_empty() => TestOutcome::Passed,
        Ok(_) if warn => TestOutcome::Warned,
        _ => TestOutcome::Failed,
    };
    let (rows, error) = found.map_or_else(|error| (Vec::new(), Some(error)), |rows| (rows, None));
    TestResult { rows, error, ..TestResult::new(name, Some(model), outcome) }
}
