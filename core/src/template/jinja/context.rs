//! The names that a Jinja template can use: `this`, `ref`, `source`, `var`, `state` and the rest.
//!
//! The objects and functions of `minijinja` cannot borrow. So the scope is lent to the thread for
//! as long as a template is evaluated, and they ask it for each answer when that is needed.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, ObjectRepr, Rest, Serde, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, State, Value};

use super::{data, fail, header};
use crate::template::data::{Found, Marks, RowKind};
use crate::template::{NO_FILE, Names, Renderer, Scope};

scoped_tls_hkt::scoped_thread_local!(static CURRENT: for<'a> Context<'a>);

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub renderer: &'a Renderer,
    scope: &'a Scope<'a>,
    effects: &'a RefCell<Effects>,
}

/// What an evaluation leaves behind, besides its text.
#[derive(Default)]
pub(in crate::template) struct Effects {
    pub marks: Marks,
    /// Why the last key that was looked up in a row was not there.
    pub missing_key: Option<String>,
    /// The arguments of `config`. One that JSON cannot hold is `None`.
    pub config: Vec<Option<serde_json::Value>>,
    /// The first error of [`Names`], which would lose its kind and hint as a `minijinja` error.
    pub failure: Option<crate::Error>,
}

/// Runs `evaluate` with this scope as the current one. No Jinja value may be used after that.
pub(super) fn enter<T>(
    renderer: &Renderer,
    scope: &Scope<'_>,
    evaluate: impl FnOnce() -> T,
) -> (T, Effects) {
    let effects = RefCell::default();
    let outcome = CURRENT.set(Context { renderer, scope, effects: &effects }, evaluate);
    (outcome, effects.into_inner())
}

pub(super) fn current<T>(read: impl FnOnce(Context<'_>) -> T) -> T {
    CURRENT.with(read)
}

/// Changes the effects of the current evaluation. `change` must not print a Jinja value.
pub(super) fn effects<T>(change: impl FnOnce(&mut Effects) -> T) -> T {
    current(|context| change(&mut context.effects.borrow_mut()))
}

fn sql_name(ask: impl FnOnce(&dyn Names) -> crate::Result<String>) -> Result<String, Error> {
    current(|context| ask(context.scope.names))
        .map_err(|error| fail(effects(|it| it.failure.get_or_insert(error).to_string())))
}

/// The variables and macros that every template sees.
#[derive(Debug)]
pub(super) struct Globals;

impl Object for Globals {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let named = |name: &str| Value::from_pairs([("name", name)]);
        current(|Context { renderer, scope, .. }| match key.as_str()? {
            name if let Some(found) = renderer.macros.get(name) => Some(found),
            "this" => Some(Value::from_object(This)),
            "state" => Some(Value::from_object(RowKind::State)),
            "partition" => Some(Value::from_object(RowKind::Partition)),
            "batch" if scope.has_batches() => Some(Value::from_object(RowKind::Batch)),
            "table" => scope.table.map(Value::from),
            "file" => scope.file.map(Value::from).or_else(|| {
                effects(|it| it.missing_key = it.missing_key.take().or(Some(NO_FILE.into())));
                None
            }),
            "target" => Some(named(&renderer.target)),
            "model" => Some(named(scope.model?.name)),
            _ => None,
        })
    }
}

/// `this`, which asks for its SQL only if it is printed.
#[derive(Debug)]
struct This;

impl Object for This {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        current(|Context { scope, .. }| match key.as_str()? {
            "name" | "identifier" | "table" => Some(scope.model?.table.as_str().into()),
            "schema" => Some(scope.model?.schema?.as_str().into()),
            _ => None,
        })
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Printing must not fail, so an error waits in `Effects::failure`.
        f.write_str(&sql_name(|names| names.this()).unwrap_or_default())
    }
}

impl Object for RowKind {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        let value = match current(|it| self.find(it.renderer, it.scope, key)) {
            Found::Value(key, value) => data::conceal(&key, &value),
            Found::NoRow(why) => data::absent(why),
            Found::NoKey(why) => {
                effects(|it| it.missing_key = Some(why));
                return None;
            }
        };
        Some(value.unwrap_or_else(Value::from))
    }

    fn is_true(self: &Arc<Self>) -> bool {
        current(|context| self.row(context.scope).is_some_and(|row| !row.is_empty()))
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        data::method(state, &Value::from_dyn_object(self.clone()), method, arguments)
    }
}

type Arguments = Rest<ValueOrKwargs>;

pub(super) fn add_functions(environment: &mut Environment<'static>) {
    let variables = || current(|context| context.renderer.variables.clone());
    environment.add_function("is_incremental", || current(|context| context.scope.incremental));
    environment.add_function("ref", |model: &str| sql_name(|names| names.model(model)));
    environment.add_function("source", source);
    environment
        .add_function("_identifier", |name: &str| sql_name(|names| names.identifier(&name.into())));
    environment.add_function("var", move |name: &str, rest: Arguments| {
        match variables().var(name) {
            Some(value) => value.map(|json| Serde(json).into()).map_err(fail),
            None => fallback(rest)?.ok_or_else(|| fail(variables().unset(name))),
        }
    });
    environment.add_function("env_var", move |name: &str, rest: Arguments| {
        match variables().environment.get(name) {
            Some(text) => Ok(text.as_str().into()),
            None => fallback(rest)?.ok_or_else(|| fail(variables().unset(name))),
        }
    });
    environment.add_function("config", |arguments: Arguments| {
        let maps: Vec<_> =
            arguments.into_values().iter().map(|it| header::to_json(it, 0)).collect();
        effects(|it| it.config.extend(maps));
        ""
    });
}

fn source(name: &str, table: &str) -> Result<String, Error> {
    let parts = current(|context| context.renderer.sources.parts(name, table));
    let parts = parts.map_err(|why| fail(why.to_string()))?;
    let sql = |part: String| {
        let plain = part.starts_with(|c: char| !c.is_ascii_digit())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if plain { Ok(part) } else { sql_name(|names| names.identifier(&part.into())) }
    };
    Ok(parts.into_iter().map(sql).collect::<Result<Vec<_>, _>>()?.join("."))
}

/// The default of `var` or `env_var`, which is given by position or as `default=`.
fn fallback(arguments: Arguments) -> Result<Option<Value>, Error> {
    let arguments = arguments.into_values();
    let (given, named): (&[Value], Kwargs) = from_args(&arguments)?;
    if named.has("default") { named.get("default").map(Some) } else { Ok(given.first().cloned()) }
}
