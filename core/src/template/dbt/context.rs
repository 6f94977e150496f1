//! One evaluation of a template, with the macros that it calls.
//!
//! The objects of `minijinja` cannot borrow. So the evaluation is lent to the thread, and they ask it for what they need.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, Rest, ValueOrKwargs};
use minijinja::{ErrorKind, Value};

use super::macros::{self, Macro, Package};
use super::python::{Outcome, fail, from_json, own};
use super::{Dialect, Parsed, Resource, globals, rewrite};
use crate::template::text::{error_at, line_in};
use crate::template::{MAX_OUTPUT, RUNAWAY, Runtime, Scope, invalid};
use crate::{Error, Location, Result};

const DEEPEST_CALL: usize = 100;
const MOST_CALLS: usize = 2_000_000;

scoped_tls_hkt::scoped_thread_local!(static CURRENT: for<'a> &'a Evaluation<'a>);

#[derive(Clone, Copy)]
pub(super) enum Phase<'a> {
    /// A value of a YAML file, which sees no macros.
    Setting,
    Reading,
    Rendering(&'a Scope<'a>),
}

pub(super) struct Evaluation<'a> {
    pub dialect: &'a Dialect,
    pub resource: &'a Resource,
    pub phase: Phase<'a>,
    /// The unit test for which the resource is rendered.
    pub unit_test: Option<&'a Resource>,
    pub effects: RefCell<Effects>,
}

/// What an evaluation keeps, besides its text.
#[derive(Default)]
pub(super) struct Effects {
    pub parsed: Parsed,
    /// The queries that must go before the text, by their names.
    pub ctes: IndexMap<String, String>,
    /// The results of `statement` blocks, and values that must stay the same, such as `model`.
    pub stored: HashMap<String, Value>,
    pub returned: Option<Value>,
    pub depth: usize,
    calls: usize,
    /// What a typed template has printed so far.
    printed: Option<Vec<Value>>,
    /// The first error, which would lose its kind and its hint as one of `minijinja`.
    failure: Option<Error>,
}

pub(super) fn current<T>(read: impl FnOnce(&Evaluation<'_>) -> T) -> T {
    CURRENT.with(read)
}

/// Changes the effects of the current evaluation. `change` must not evaluate anything.
pub(super) fn effects<T>(change: impl FnOnce(&mut Effects) -> T) -> T {
    current(|it| change(&mut it.effects.borrow_mut()))
}

/// Ends the evaluation with one of our errors.
pub(super) fn raise(error: Error) -> minijinja::Error {
    fail(effects(|it| it.failure.get_or_insert(error).message().to_owned()))
}

pub(super) fn has_tags(text: &str) -> bool {
    text.match_indices('{').any(|(at, _)| text[at + 1..].starts_with(['{', '%', '#']))
}

/// Whether the template stands for a value, and not for SQL.
pub(super) fn is_typed() -> bool {
    effects(|it| it.printed.is_some())
}

pub(super) fn printed(value: Value) -> Value {
    effects(|it| it.printed.iter_mut().for_each(|printed| printed.push(value.clone())));
    value
}

/// A function that gives this value, whatever its arguments are.
pub(super) fn constant(value: Value) -> Value {
    Value::from_function(move |_: Rest<ValueOrKwargs>| value.clone())
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(dialect: &'a Dialect, resource: &'a Resource, phase: Phase<'a>) -> Self {
        Self { dialect, resource, phase, unit_test: None, effects: RefCell::default() }
    }

    /// Does some work as the current evaluation.
    pub(super) fn run<T>(&self, work: impl FnOnce(&Self) -> Outcome<T>) -> Result<T> {
        CURRENT.set(self, || work(self)).map_err(|error| {
            let failure = self.effects.borrow_mut().failure.take();
            failure.unwrap_or_else(|| explain(&error)).at(self.resource.location.clone())
        })
    }

    pub(super) fn scope(&self) -> Option<&'a Scope<'a>> {
        if let Phase::Rendering(scope) = self.phase { Some(scope) } else { None }
    }

    /// Asks the warehouse something. Nothing is asked while the project is read.
    pub(super) fn ask<T>(
        &self,
        question: impl FnOnce(&dyn Runtime) -> Result<T>,
    ) -> Outcome<Option<T>> {
        let Some(scope) = self.scope() else { return Ok(None) };
        let runtime =
            scope.runtime.ok_or_else(|| fail("a template cannot ask the warehouse here"))?;
        question(runtime).map(Some).map_err(raise)
    }

    /// The value that the unit test gives one of the `macros`, `vars` or `env_vars`.
    pub(super) fn overridden(&self, group: &str, name: &str) -> Option<Value> {
        self.unit_test?.property("overrides").get(group)?.get(name).map(from_json)
    }

    pub(super) fn text(&self, text: &str, location: &Location) -> Outcome<String> {
        self.text_with(text, location, Frame::default(), false)
    }

    /// A template that prints one value and nothing else stands for that value, and any other for its text.
    pub(super) fn typed(&self, text: &str, location: &Location) -> Outcome {
        let outer = self.effects.borrow_mut().printed.replace(Vec::new());
        let rendered = self.text_with(text, location, Frame::default(), true);
        let printed = std::mem::replace(&mut self.effects.borrow_mut().printed, outer);
        match (rendered?, &printed.unwrap_or_default()[..]) {
            (text, [only]) if !only.is_undefined() && only.to_string() == text => own(only),
            (text, _) => Ok(text.into()),
        }
    }

    pub(super) fn text_with(
        &self,
        text: &str,
        location: &Location,
        frame: Frame,
        is_typed: bool,
    ) -> Outcome<String> {
        if !has_tags(text) {
            return Ok(text.to_owned());
        }
        let source = rewrite::for_python(text, is_typed)
            .map_err(|error| raise(error_at(text, location, error)))?;
        let rendered = self.nested(Some(location), || {
            self.environment().render_str(&source, Value::from_object(frame))
        });
        match self.effects.borrow_mut().returned.take() {
            Some(_) => Err(fail("`return` works only in a macro")),
            None => rendered,
        }
    }

    /// Evaluates a macro. It gives what the macro returns, or else its text.
    pub(super) fn call(&self, index: usize, frame: Frame) -> Outcome {
        let definition = &self.dialect.macros.definitions[index];
        let outer = {
            let mut effects = self.effects.borrow_mut();
            effects.parsed.macros.insert(index);
            effects.printed.take()
        };
        // An error in a built-in macro is blamed on its caller.
        let location = Some(&definition.location).filter(|_| !definition.is_built_in());
        let rendered = self.nested(location, || {
            self.environment().get_template(&index.to_string())?.render(Value::from_object(frame))
        });
        let mut effects = self.effects.borrow_mut();
        effects.printed = outer;
        effects.returned.take().map_or_else(|| rendered.map(Value::from), Ok)
    }

    fn environment(&self) -> &minijinja::Environment<'static> {
        &self.dialect.environments[usize::from(!matches!(self.phase, Phase::Reading))]
    }

    /// Renders a template within the limits, and notes where it failed.
    fn nested(
        &self,
        location: Option<&Location>,
        render: impl FnOnce() -> Outcome<String>,
    ) -> Outcome<String> {
        let is_runaway = {
            let mut effects = self.effects.borrow_mut();
            (effects.depth, effects.calls) = (effects.depth + 1, effects.calls + 1);
            effects.depth > DEEPEST_CALL || effects.calls > MOST_CALLS
        };
        let rendered = match (!is_runaway).then(render) {
            Some(rendered) if !rendered.as_ref().is_ok_and(|text| text.len() > MAX_OUTPUT) => {
                rendered
            }
            _ => Err(fail(RUNAWAY)),
        };
        let mut effects = self.effects.borrow_mut();
        effects.depth -= 1;
        if let (Err(error), None) = (&rendered, &effects.returned) {
            let failure = effects.failure.take().unwrap_or_else(|| explain(error));
            let place = location.map(|first| line_in(first, error.line().unwrap_or(1)));
            effects.failure = Some(place.into_iter().fold(failure, Error::at));
            // A new error gets the line of the call, in the template that made it.
            return Err(fail(""));
        }
        rendered
    }
}

fn explain(error: &minijinja::Error) -> Error {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => invalid(RUNAWAY),
        (ErrorKind::InvalidOperation, Some(detail)) => invalid(detail),
        (ErrorKind::SyntaxError, Some(detail)) => {
            invalid(format!("the template is not valid: {detail}"))
        }
        (ErrorKind::UnknownFunction, Some(detail)) => invalid(detail)
            .with_hint("it is no macro of the project, and none of dbt's that Alluvia supports"),
        (kind, Some(detail)) => invalid(format!("{kind}: {detail}")),
        (kind, None) => invalid(kind.to_string()),
    }
}

/// The names that a template sees: its own variables, then macros and packages, then dbt's.
#[derive(Debug, Default)]
pub(super) struct Frame {
    pub variables: Vec<(String, Value)>,
    pub of_macro: Option<usize>,
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if let Some((_, value)) = self.variables.iter().find(|(own, _)| own == name) {
            return Some(value.clone());
        }
        current(|it| {
            let all = &it.dialect.macros;
            let sibling = || all.find(&all.definitions[self.of_macro?].package, name);
            match it.phase {
                Phase::Setting => globals::get(name),
                _ if let Some(found) = macros::visible(name) => Some(Macro::value(found)),
                _ if all.has_package(name) => Some(Value::from_object(Package(name.to_owned()))),
                _ => globals::get(name).or_else(|| sibling().map(Macro::value)),
            }
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }
}
