//! Running tests on the tables as they stand.

use alluvia_abi::Value;

use super::{Inspection, TestOutcome, TestResult};
use crate::context::Context;
use crate::ledger::Built;
use crate::mirror::ListFrom;
use crate::plan::batch::BATCH;
use crate::plan::sql::table;
use crate::project::{Model, ModelTest, TestCheck};
use crate::run::model_tests::offenders;
use crate::{Error, Project, Result, Row, Selection};

impl Project {
    /// Runs the tests of the selected models, an `assert` on every row of the table, and the
    /// files in `tests/` that read them. With everything selected, all those files run.
    pub fn test(&self, selection: &Selection) -> Result<Vec<TestResult>> {
        if let Some(project) = self.with_mirrored_tables(selection, ListFrom::Ledger)? {
            return project.test(selection);
        }
        let selected = self.select(selection)?;
        let (inspection, mut results) = (Inspection::new(self, []), Vec::new());
        for model in self.models_at(&selected) {
            for test in &model.tests {
                let found = self
                    .model_test(&inspection, model, test)
                    .map_err(|error| error.at(model.location.clone()));
                results.push(result(&test.name, Some(&model.name), test.warn, found));
            }
        }
        let everything = selection.select.is_empty() && selection.models.is_empty();
        for (index, test) in self.files.query_tests.iter().enumerate() {
            let reads = self.graph.test_parents(index);
            if !(reads.iter().any(|model| selected.contains(model))
                || (everything && reads.is_empty()))
            {
                continue;
            }
            let connector = reads
                .first()
                .map_or(self.default_connector(), |model| &self.files.models[*model].output);
            let found = inspection.with(|conns| {
                let check = TestCheck::Sql(test.sql.clone());
                let query = offenders(&check, None, Context::new(self, None), connector)?;
                let mut rows = conns.get(connector)?.fetch(query)?;
                // A count of the offending rows is a common way to write such a test.
                if matches!(&rows.values[..], [row] if matches!(&row[..], [only] if is_zero(only)))
                {
                    rows.values.clear();
                }
                Ok(rows.into_named())
            });
            let found = found.map_err(|error| error.at(test.location.clone()));
            results.push(result(&test.name, None, false, found));
        }
        let rows = results.iter_mut().flat_map(|result| &mut result.rows);
        rows.for_each(|row| self.secrets.hide_in_row(row));
        Ok(results)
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

fn is_zero(value: &Value) -> bool {
    value.compare(&Value::Integer(0)).is_some_and(|order| order.is_eq())
}

fn result(name: &str, model: Option<&str>, warn: bool, found: Result<Vec<Row>>) -> TestResult {
    let outcome = match &found {
        Ok(rows) if rows.is_empty() => TestOutcome::Passed,
        Ok(_) if warn => TestOutcome::Warned,
        _ => TestOutcome::Failed,
    };
    let (rows, error) = found.map_or_else(|error| (Vec::new(), Some(error)), |rows| (rows, None));
    TestResult { name: name.to_owned(), model: model.map(str::to_owned), outcome, rows, error }
}
