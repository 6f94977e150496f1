//! The module `alluvia._native`, through which the Python package calls `alluvia-core`.
//!
//! Arguments arrive in a dictionary, and results leave as the JSON that the command line prints. The package gives both
//! their types.

mod arguments;
mod background;
mod decimals;
mod query;
mod snapshot;

use std::path::PathBuf;

use alluvia_core::{Event, Project, Result, installation};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::background::Call;
use crate::query::QueryResult;

pyo3::create_exception!(_native, Failed, PyException, "An error of the core, as JSON.");

type Observer<'a> = &'a dyn Fn(&Event);
type Work = Box<dyn FnOnce(&Project, Observer<'_>) -> Result<Value> + Send>;

/// Does what the command of this name does, and gives its result as JSON.
#[pyfunction]
fn execute(
    command: &str,
    arguments: Arguments<'_>,
    on_event: Bound<'_, PyAny>,
) -> PyResult<String> {
    let mut call = Call::new(&arguments, command)?;
    let work: Work = match command {
        "open" => Box::new(|project, _| {
            Ok(json!({"root": project.root().to_string_lossy(), "name": project.name()}))
        }),
        "run" | "build" | "copy" => {
            let (options, builds) = (arguments.run_options()?, command == "build");
            call.copy = (command == "copy").then(|| arguments.copy_options()).transpose()?;
            Box::new(move |project, observer| {
                let report = match builds {
                    true => project.build(&options, observer)?,
                    false => project.run(&options, observer)?,
                };
                Ok(json!({"succeeded": report.succeeded(), "report": report}))
            })
        }
        "plan" => {
            let options = arguments.plan_options()?;
            Box::new(move |project, observer| Ok(json!(project.plan(&options, observer)?)))
        }
        "verify" => {
            let options = arguments.verify_options()?;
            Box::new(move |project, observer| Ok(json!(project.verify(&options, observer)?)))
        }
        "status" => {
            let selection = arguments.selection()?;
            Box::new(move |project, _| Ok(json!(project.status(&selection)?)))
        }
        "models" => {
            let selection = arguments.selection()?;
            Box::new(move |project, _| Ok(json!(project.models(&selection)?)))
        }
        "snapshot" => {
            let request = snapshot::Request::new(&arguments)?;
            Box::new(move |project, _| request.execute(project))
        }
        _ => return Err(PyException::new_err(format!("there is no command {command}"))),
    };
    Ok(call.carry_out(&on_event, work)?.to_string())
}

/// Runs a script, and gives the last statement's rows.
#[pyfunction]
#[pyo3(name = "query")]
fn run_query(arguments: Arguments<'_>, on_event: Bound<'_, PyAny>) -> PyResult<QueryResult> {
    let (sql, connector): (String, Option<String>) =
        (arguments.get("sql")?, arguments.get("connector")?);
    Call::new(&arguments, "run")?.carry_out(&on_event, move |project, _| {
        let connector = connector.as_deref().unwrap_or(project.default_connector());
        project.connect(connector)?.query_batches(&sql).map(QueryResult::new)
    })
}

/// Makes this process find the adapters that the `alluvia` at this path would.
#[pyfunction]
fn search_as(command: PathBuf) {
    installation::search_as(command);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Failed", module.py().get_type::<Failed>())?;
    module.add_class::<QueryResult>()?;
    module.add_function(wrap_pyfunction!(execute, module)?)?;
    module.add_function(wrap_pyfunction!(run_query, module)?)?;
    module.add_function(wrap_pyfunction!(search_as, module)?)
}
