//! Python's values and habits, which dbt's templates count on and `minijinja` lacks.

mod arguments;
mod collections;
mod datetime;
mod filters;
mod json;
mod operators;
mod re;
mod strings;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

pub(super) use self::arguments::{Arguments, Function, Functions, Module};
pub(super) use self::collections::{Dict, List, dict, list, own};
pub(super) use self::datetime::Moment;
pub(crate) use self::json::dumps;
pub(super) use self::json::{from_json, to_json};

pub(super) type Outcome<T = Value> = Result<T, Error>;

pub(super) fn fail(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.into())
}

pub(super) fn unknown_method() -> Error {
    ErrorKind::UnknownMethod.into()
}

/// Adds the filters and tests, and the functions that [`rewrite`](super::rewrite) puts into templates.
pub(super) fn add_to(environment: &mut Environment<'static>) {
    filters::add_to(environment);
    environment.add_function("_own", |value: &Value| own(value));
    let namespace = Value::from_function(minijinja::functions::namespace);
    environment.add_function("namespace", move |state: &mut State, given: Rest<ValueOrKwargs>| {
        namespace.call(state, &given.into_values().iter().map(own).collect::<Outcome<Vec<_>>>()?)
    });
    environment.add_function("dict", |state: &mut State, given: Rest<ValueOrKwargs>| {
        let made = dict(Vec::<(Value, Value)>::new());
        made.call_method(state, "update", &given.into_values()).map(|_| made)
    });
    environment.add_function("_add", operators::add);
    environment.add_function("_subtract", operators::subtract);
    environment.add_function("_modulo", operators::modulo);
}

pub(super) fn method(state: &mut State, value: &Value, name: &str, given: &[Value]) -> Outcome {
    match value.as_str().and_then(|text| strings::method(text, name, given).transpose()) {
        Some(outcome) => outcome,
        None if name == "index" => collections::position(value, &Arguments::new(given)),
        // A list or a map that was just made has no name yet, and so is not changeable.
        None if let Some(owned) = collections::newly_owned(value)? => {
            owned.call_method(state, name, given)
        }
        None => minijinja_contrib::pycompat::unknown_method_callback(state, value, name, given),
    }
}

/// The value of dbt's `modules`.
pub(super) fn modules() -> Value {
    Module::with_fields("modules", &[], |name| match name {
        "re" => Some(re::module()),
        "datetime" => Some(datetime::module()),
        "pytz" => Some(datetime::pytz()),
        "itertools" => Some(Module::value("itertools", collections::ITERTOOLS)),
        _ => None,
    })
}
