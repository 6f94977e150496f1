//! Renders templates against a fixed project.

mod data;
mod dbt;
mod fuzz;
mod go;
mod jinja;
mod lineage;
mod sql;

use alluvia_abi::{Identifier, SqlType, Syntax, TimeUnit, Value};
use serde_json::json;

use super::*;
use crate::Location;

/// Notes each name that it is asked for.
#[derive(Default)]
struct Tables(std::cell::RefCell<Vec<String>>);

impl Names for Tables {
    fn this(&self) -> Result<String> {
        self.model("own")
    }

    fn model(&self, name: &str) -> Result<String> {
        self.0.borrow_mut().push(name.to_owned());
        match name {
            "elsewhere" => Err(Error::project("it is on another connector")),
            _ => Ok(format!("main.{name}")),
        }
    }

    fn identifier(&self, name: &Identifier) -> Result<String> {
        Ok(format!("\"{name}\""))
    }
}

/// A run to render in. It is incremental if it has state.
struct Given {
    renderer: Renderer,
    state: Option<Row>,
    partition: Option<Row>,
    syntax: Syntax,
}

fn first_run() -> Given {
    let declared = [("region", json!("eu")), ("days", json!(3)), ("ids", json!(["a", "b'c"]))];
    let variables = Variables {
        given: [("full".into(), "false".into())].into(),
        environment: [("WHO".into(), "it's me".into()), ("app.host".into(), "db".into())].into(),
        declared: declared.into_iter().map(|(name, value)| (name.into(), Ok(value))).collect(),
    };
    let renderer =
        Renderer { target: "dev".into(), variables: variables.into(), ..Renderer::default() };
    Given { renderer, state: None, partition: None, syntax: Syntax::default() }
}

/// An incremental run whose state has the one key `x`.
fn state(value: impl Into<Value>) -> Given {
    Given { state: Some(Row::from_iter([("x".into(), value.into())])), ..first_run() }
}

fn timestamp(text: &str) -> Value {
    Value::parse(&SqlType::Timestamp(TimeUnit::Micro), text).unwrap()
}

fn parse(text: &str, language: Language) -> Result<Template> {
    Template::parse(text, Location::new("models/m.sql", Some(1)), language)
}

impl Given {
    fn with_macros(mut self, text: &str) -> Self {
        let mut macros = Macros::default();
        macros.add_file(text, &Location::new("macros/all.sql", None)).unwrap();
        self.renderer.macros = macros.into();
        self
    }

    fn render(&self, text: &str, language: Language) -> Result<String> {
        let tables = Tables::default();
        let scope = Scope {
            runtime: None,
            run: None,
            incremental: self.state.is_some(),
            state: self.state.as_ref(),
            partition: self.partition.as_ref(),
            syntax: self.syntax,
            ..Scope::bare(&tables)
        };
        self.renderer.render(&parse(text, language)?, &scope)
    }

    /// The SQL, or the error with its place and hint.
    fn go(&self, text: &str) -> String {
        self.render(text, Language::Go).unwrap_or_else(|error| format!("error {error:#}"))
    }

    fn jinja(&self, text: &str) -> String {
        self.render(text, Language::Jinja).unwrap_or_else(|error| format!("error {error:#}"))
    }
}

#[track_caller]
fn fails(outcome: String, part: &str) {
    assert!(outcome.starts_with("error ") && outcome.contains(part), "{part:?} in {outcome:?}");
}
