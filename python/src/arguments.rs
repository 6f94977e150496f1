//! Reads a call's arguments into the core's options.

use std::time::Duration;

use alluvia_core::{CopyOptions, OpenOptions, PlanOptions, RunOptions, Selection, VerifyOptions};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A call's arguments, by their names in Python.
#[derive(FromPyObject)]
pub(crate) struct Arguments<'py>(Bound<'py, PyDict>);

impl<'py> Arguments<'py> {
    /// An argument that is absent or `None` has its type's default. An error names the argument.
    pub(crate) fn get<T: FromPyObjectOwned<'py> + Default>(&self, name: &str) -> PyResult<T> {
        let Some(value) = self.0.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(T::default());
        };
        value.extract::<T>().map_err(|error| {
            let (error, py): (PyErr, _) = (error.into(), value.py());
            let message = format!("`{name}`: {}", error.value(py));
            match error.is_instance_of::<PyTypeError>(py) {
                true => PyTypeError::new_err(message),
                false => PyValueError::new_err(message),
            }
        })
    }

    pub(crate) fn open_options(&self, command: &str) -> PyResult<OpenOptions> {
        let mut options = OpenOptions::default();
        (options.target, options.vars_yaml) = (self.get("target")?, self.get("vars")?);
        (options.profile, options.profiles_dir) = (self.get("profile")?, self.get("profiles_dir")?);
        // A script may end right after its run, and a thread that delivered a webhook would end with it.
        options.courier = self.get("courier")?;
        if let Some(seconds) = self.get("lock_timeout")? {
            options.lock_timeout = Duration::try_from_secs_f64(seconds).map_err(|_| {
                PyValueError::new_err("`lock_timeout` must be a number of seconds, from 0")
            })?;
        }
        // As on the command line, the templates of a dbt project see any other command as `run`.
        let which = if command == "build" { command } else { "run" };
        let refreshes = command == which && self.get("full_refresh")?;
        options.flags.insert("which".into(), which.into());
        options.flags.insert("full_refresh".into(), refreshes.into());
        options.flags.insert("store_failures".into(), false.into());
        Ok(options)
    }

    pub(crate) fn selection(&self) -> PyResult<Selection> {
        let mut selection = Selection::default();
        (selection.select, selection.exclude) = (self.get("select")?, self.get("exclude")?);
        Ok(selection)
    }

    pub(crate) fn run_options(&self) -> PyResult<RunOptions> {
        let mut options = RunOptions::default();
        (options.selection, options.full_refresh) = (self.selection()?, self.get("full_refresh")?);
        (options.start, options.end) = (self.get("start")?, self.get("end")?);
        (options.threads, options.fail_fast) = (self.get("threads")?, self.get("fail_fast")?);
        (options.adopt, options.allow_deletes) = (self.get("adopt")?, self.get("allow_deletes")?);
        Ok(options)
    }

    pub(crate) fn plan_options(&self) -> PyResult<PlanOptions> {
        let mut options = PlanOptions::default();
        (options.selection, options.full_refresh) = (self.selection()?, self.get("full_refresh")?);
        (options.rows, options.statements) = (self.get("rows")?, self.get("statements")?);
        Ok(options)
    }

    pub(crate) fn verify_options(&self) -> PyResult<VerifyOptions> {
        let mut options = VerifyOptions::default();
        (options.selection, options.slice) = (self.selection()?, self.get("where")?);
        options.ignored_columns = self.get("ignore_columns")?;
        (options.repair, options.delete_extra) = (self.get("repair")?, self.get("delete_extra")?);
        Ok(options)
    }

    pub(crate) fn copy_options(&self) -> PyResult<CopyOptions> {
        let mut copy = CopyOptions::default();
        (copy.source, copy.destination) = (self.get("source")?, self.get("destination")?);
        (copy.tables, copy.exclude) = (self.get("tables")?, self.get("exclude_tables")?);
        copy.exclude_columns = self.get("exclude_columns")?;
        copy.text_columns = self.get("text_columns")?;
        (copy.schema, copy.follows_log) = (self.get("schema")?, self.get("follows_log")?);
        Ok(copy)
    }
}
