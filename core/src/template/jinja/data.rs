//! Gives state and partition values to Jinja in a form that cannot become SQL.
//!
//! Whole numbers, floats and booleans are Jinja's own. Any other value is an object that prints as
//! its mark, so `~` and macros carry it safely. A filter or a method that looks inside such an
//! object is given the plain value, and its result is concealed again.

use std::fmt;
use std::sync::Arc;

use alluvia_abi::{SpanKind, Value as Sql};
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::context::effects;
use super::{environment, fail};
use crate::template::data::printed;
use crate::template::{MAX_NESTING, Scope, Template};

#[derive(Debug)]
struct Concealed {
    key: String,
    /// This is `None` if there is no row.
    value: Option<Sql>,
    mark: char,
}

impl Object for Concealed {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.plain(Purpose::Compare).is_true()
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.mark)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A decimal becomes a number, and NULL becomes `none`.
    Compare,
    /// A decimal keeps its digits, and NULL is an error.
    Transform,
}

impl Concealed {
    fn plain(&self, purpose: Purpose) -> Value {
        match &self.value {
            None => Value::UNDEFINED,
            Some(Sql::Null) => Value::from(()),
            Some(Sql::Decimal(digits)) if purpose == Purpose::Compare => {
                digits.parse::<f64>().map_or_else(|_| digits.as_str().into(), Value::from)
            }
            Some(value) => value.to_string().into(),
        }
    }
}

pub(super) fn conceal(key: &str, value: &Sql) -> Result<Value, Error> {
    match value {
        Sql::Boolean(flag) => return Ok((*flag).into()),
        Sql::Integer(_) | Sql::Decimal(_) => {
            if let Ok(whole) = value.to_string().parse::<i128>() {
                return Ok(whole.into());
            }
        }
        Sql::Real(_) | Sql::Double(_) if value.is_finite() => {
            return Ok(value.to_string().parse::<f64>().ok().into());
        }
        Sql::List(items) => {
            let items = items.iter().map(|item| conceal(key, item));
            return Ok(items.collect::<Result<Vec<_>, _>>()?.into());
        }
        _ => {}
    }
    let mark = effects(|it| it.marks.mark(key, printed(key, value))).map_err(fail)?;
    Ok(Value::from_object(Concealed { key: key.to_owned(), value: Some(value.clone()), mark }))
}

/// The value of any key of a missing row. It is false to `if`, and an error if it is printed.
pub(super) fn absent(why: String) -> Result<Value, Error> {
    let mark = effects(|it| it.marks.mark("", Err(why))).map_err(fail)?;
    Ok(Value::from_object(Concealed { key: String::new(), value: None, mark }))
}

/// Replaces marks by their data, and remembers the key of the first one.
pub(super) struct Revealer {
    purpose: Purpose,
    key: Option<String>,
}

impl Revealer {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self { purpose, key: None }
    }

    pub(super) fn reveal(&mut self, value: &Value) -> Result<Value, Error> {
        if effects(|it| it.marks.is_empty()) {
            return Ok(value.clone());
        }
        each_item(value, 0, &mut |item| {
            let text = match item.downcast_object_ref::<Concealed>() {
                Some(concealed) if self.purpose == Purpose::Compare => {
                    return Ok(concealed.plain(self.purpose));
                }
                Some(_) => item.to_string(),
                None if item.kind() == ValueKind::String => item.to_string(),
                None => return Ok(item.clone()),
            };
            let (plain, key) = effects(|it| it.marks.reveal(&text)).map_err(fail)?;
            self.key = self.key.take().or(key);
            Ok(plain.into())
        })
    }

    pub(super) fn reveal_all(&mut self, values: &[Value]) -> Result<Vec<Value>, Error> {
        values.iter().map(|value| self.reveal(value)).collect()
    }

    /// Conceals the texts in `result`, if any data was revealed.
    pub(super) fn conceal(&self, result: Value) -> Result<Value, Error> {
        let Some(key) = &self.key else { return Ok(result) };
        each_item(&result, 0, &mut |item| match item.as_str() {
            Some(text) => conceal(key, &text.into()),
            None => Ok(item.clone()),
        })
    }
}

fn each_item(
    value: &Value,
    depth: usize,
    change: &mut dyn FnMut(&Value) -> Result<Value, Error>,
) -> Result<Value, Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return change(value);
    }
    if depth > MAX_NESTING {
        return Err(fail("a list nests too deeply"));
    }
    let items = value.try_iter()?.map(|item| each_item(&item, depth + 1, change));
    Ok(items.collect::<Result<Vec<_>, _>>()?.into())
}

/// The `literal` filter.
pub(super) fn literal(value: &Value) -> Result<String, Error> {
    let one = |item: Value| {
        let (key, value) = match item.downcast_object_ref::<Concealed>() {
            Some(Concealed { key, value: Some(value), .. }) => (key.clone(), value.clone()),
            _ if item.is_undefined() => return Err(ErrorKind::UndefinedError.into()),
            _ if item.is_none() => return Ok("NULL".to_owned()),
            _ if item.kind() == ValueKind::Bool => return Ok(item.is_true().to_string()),
            _ if item.is_number() => ("literal".to_owned(), Sql::Decimal(item.to_string())),
            _ => {
                let text = item.to_string();
                let (text, key) = effects(|it| it.marks.reveal(&text)).map_err(fail)?;
                (key.unwrap_or_else(|| "literal".to_owned()), text.into())
            }
        };
        effects(|it| it.marks.literal(&key, &value)).map_err(fail)
    };
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return one(value.clone());
    }
    let items = value.try_iter()?.map(one).collect::<Result<Vec<_>, _>>()?;
    Ok(if items.is_empty() { "NULL".to_owned() } else { items.join(", ") })
}

/// Python's common methods, and the two that stand for `[…]` (see [`super::rewrite`]).
pub(super) fn method(
    state: &mut State<'_, '_>,
    value: &Value,
    name: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let expression = match (name, arguments.len()) {
        ("_item", 1) => "v[a[0]]",
        ("_slice", 2) => "v[a[0]:a[1]]",
        ("_slice", 3) => "v[a[0]:a[1]:a[2]]",
        ("upper", 0) => "v | upper",
        ("lower", 0) => "v | lower",
        ("strip", _) => "v | trim(*a)",
        ("split", _) => "v | split(*a) | list",
        ("replace", 2) => "v | replace(*a)",
        ("startswith", 1) => "v is startingwith(a[0])",
        ("endswith", 1) => "v is endingwith(a[0])",
        ("items", 0) => "v | items",
        ("keys", 0) => "v | list",
        ("values", 0) => "v | items | map('last') | list",
        ("join", 1) => return state.apply_filter("join", &[arguments[0].clone(), value.clone()]),
        ("get", 1 | 2) => {
            let found = method(state, value, "_item", &arguments[..1])?;
            let unset = Revealer::new(Purpose::Compare).reveal(&found)?.is_undefined();
            return Ok(if unset { arguments.get(1).cloned().into() } else { found });
        }
        _ => return Err(ErrorKind::UnknownMethod.into()),
    };
    let mut revealer = Revealer::new(Purpose::Transform);
    let arguments = revealer.reveal_all(arguments)?;
    // An item of a list or a map is concealed already, so only a text is revealed.
    let is_text = matches!(value.kind(), ValueKind::String | ValueKind::Plain);
    let value = if is_text { revealer.reveal(value)? } else { value.clone() };
    let names = Value::from_pairs([("v", value), ("a", arguments.into())]);
    let result = environment::stock().compile_expression(expression)?.eval(names)?;
    if is_text { revealer.conceal(result) } else { Ok(result) }
}

/// Refuses a negative number that `~` or `join` put after a minus sign, where it starts a comment.
pub(super) fn check_signs(sql: &str, template: &Template, scope: &Scope<'_>) -> crate::Result<()> {
    let values = scope.state.iter().chain(&scope.partition).flat_map(|row| row.iter());
    for (key, value) in values {
        let comment = format!("-{value}");
        if !comment.starts_with("--") || template.text().contains(&comment) {
            continue;
        }
        let starts = |span: &alluvia_abi::Span| {
            span.kind == SpanKind::Comment && sql[span.range.clone()].starts_with(&comment)
        };
        if scope.syntax.spans(sql).iter().any(starts) {
            let why = format!("`{key}` is {value}, which starts a comment after a minus sign");
            let error = crate::Error::new(crate::ErrorKind::Data, why);
            return Err(error.with_hint("put a space before it"));
        }
    }
    Ok(())
}
