//! Functions written in Rust that templates call as Python's, with arguments by position or by name.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};

use super::{Outcome, fail};

pub(crate) struct Arguments {
    pub given: Vec<Value>,
    pub named: IndexMap<String, Value>,
}

impl Arguments {
    pub(crate) fn new(values: &[Value]) -> Self {
        let (given, named) = match values {
            [given @ .., last] if last.is_kwargs() => (given, last.as_object()),
            _ => (values, None),
        };
        let pairs = named.and_then(|named| named.try_iter_pairs()).into_iter().flatten();
        Self { given: given.to_vec(), named: pairs.map(|(k, v)| (k.to_string(), v)).collect() }
    }

    /// The argument, even if it is `none`.
    pub(crate) fn passed(&self, at: usize, name: &str) -> Option<&Value> {
        self.given.get(at).or_else(|| self.named.get(name))
    }

    /// The argument, unless it is `none` or undefined.
    pub(crate) fn get(&self, at: usize, name: &str) -> Option<&Value> {
        self.passed(at, name).filter(|value| !value.is_none() && !value.is_undefined())
    }

    /// The argument, or `none`.
    pub(crate) fn or_none(&self, at: usize, name: &str) -> Value {
        self.passed(at, name).cloned().unwrap_or_else(|| ().into())
    }

    pub(crate) fn value(&self, at: usize, name: &str) -> Outcome<&Value> {
        self.passed(at, name).ok_or_else(|| fail(format!("the argument `{name}` is missing")))
    }

    pub(crate) fn text(&self, at: usize, name: &str) -> Outcome<String> {
        self.value(at, name).map(Value::to_string)
    }

    pub(crate) fn some_text(&self, at: usize, name: &str) -> Option<String> {
        self.get(at, name).map(Value::to_string)
    }

    pub(crate) fn flag(&self, at: usize, name: &str) -> bool {
        self.get(at, name).is_some_and(Value::is_true)
    }

    pub(crate) fn number(&self, at: usize, name: &str, default: i64) -> Outcome<i64> {
        self.get(at, name).map_or(Ok(default), |value| {
            value.as_i64().ok_or_else(|| fail(format!("`{name}` must be a whole number")))
        })
    }

    pub(crate) fn items(&self, at: usize, name: &str) -> Outcome<Vec<Value>> {
        Ok(self.value(at, name)?.try_iter()?.collect())
    }
}

pub(crate) type Functions = &'static [(&'static str, fn(&Arguments) -> Outcome)];

#[derive(Debug)]
pub(crate) struct Function(pub fn(&Arguments) -> Outcome);

impl Function {
    pub(crate) fn among(functions: Functions, name: &str) -> Option<Value> {
        functions.iter().find(|(own, _)| *own == name).map(|it| Value::from_object(Self(it.1)))
    }
}

impl Object for Function {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        self.0(&Arguments::new(given))
    }
}

/// A module or a class. Calling it calls its function of the same name.
#[derive(Debug)]
pub(crate) struct Module {
    name: &'static str,
    functions: Functions,
    fields: fn(&str) -> Option<Value>,
}

impl Module {
    pub(crate) fn value(name: &'static str, functions: Functions) -> Value {
        Self::with_fields(name, functions, |_| None)
    }

    pub(crate) fn with_fields(
        name: &'static str,
        functions: Functions,
        fields: fn(&str) -> Option<Value>,
    ) -> Value {
        Value::from_object(Self { name, functions, fields })
    }
}

impl Object for Module {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        Function::among(self.functions, name).or_else(|| (self.fields)(name))
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        self.call_method(state, self.name, given)
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        method: &str,
        given: &[Value],
    ) -> Outcome {
        let unsupported = || fail(format!("`{}.{method}` is not supported", self.name));
        self.get_value(&method.into()).ok_or_else(unsupported)?.call(state, given)
    }
}
