//! Sets `minijinja` up to be strict and bounded, with filters that keep data from becoming SQL.

use std::sync::LazyLock;

use minijinja::value::{Rest, Tuple, ValueKind, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, Error, Output, State, UndefinedBehavior, Value};

use super::context::{self, effects};
use super::data::{self, Purpose, Revealer};
use super::fail;
use crate::template::MAX_NESTING;
use crate::template::formatting::check_pattern;

/// How many steps an evaluation may take. A step is an instruction or 64 bytes of text.
const FUEL: u64 = 1_000_000;

/// The filters that look inside a value. The others only move values, so marks stay as they are.
const FILTERS: &str = "lower upper title capitalize replace length count reverse trim split lines \
    round abs int float min max sort unique sum format escape e";

const TESTS: &str = "undefined defined none boolean odd even divisibleby number integer int float \
    string startingwith endingwith lower upper eq equalto == ne != lt lessthan < le <= gt \
    greaterthan > ge >= in";

/// Jinja's own filters and tests, which are applied to values after their data is revealed.
pub(super) fn stock() -> &'static Environment<'static> {
    static STOCK: LazyLock<Environment<'static>> = LazyLock::new(|| {
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(116);
        // Without this, a release build would not name what is undefined.
        environment.set_debug(true);
        environment
    });
    &STOCK
}

pub(super) fn build() -> Environment<'static> {
    let mut environment = stock().clone();
    context::add_functions(&mut environment);
    environment.remove_global("debug");
    environment.remove_filter("pprint");
    environment.set_formatter(print);
    environment.set_unknown_method_callback(data::method);
    for name in FILTERS.split(' ') {
        environment.add_filter(name, move |arguments: Rest<ValueOrKwargs>| {
            let mut revealer = Revealer::new(Purpose::Transform);
            let arguments = revealer.reveal_all(&arguments.into_values())?;
            if let ("format", Some(pattern)) = (name, arguments.first().and_then(Value::as_str)) {
                check_pattern(true, pattern)?;
            }
            revealer.conceal(stock().empty_state().apply_filter(name, &arguments)?)
        });
    }
    for name in TESTS.split(' ') {
        environment.add_test(name, move |arguments: Rest<Value>| {
            let arguments = Revealer::new(Purpose::Compare).reveal_all(&arguments)?;
            stock().empty_state().perform_test(name, &arguments)
        });
    }
    environment
        .add_function("_plain", |value: &Value| Revealer::new(Purpose::Compare).reveal(value));
    environment.add_function("_shallow", |state: &State, value: &Value, to_attribute: bool| {
        shallow(state, value, to_attribute, 0)
    });
    environment.add_filter("raw", |value: &Value| Revealer::new(Purpose::Transform).reveal(value));
    environment.add_filter("literal", data::literal);
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment
}

/// Copies a value that is being assigned, so that no lazy list wraps another. It refuses a value
/// that nests too deeply, and a namespace inside another, which could come to hold itself.
fn shallow(state: &State, value: &Value, to_attribute: bool, depth: usize) -> Result<Value, Error> {
    state.consume_fuel(1)?;
    let Some(object) = value.as_object() else { return Ok(value.clone()) };
    if depth > MAX_NESTING || (to_attribute && object.type_name().ends_with("Namespace")) {
        return Err(fail("this value nests too deeply, or puts one namespace in another"));
    }
    let inner = |value: Value| shallow(state, &value, to_attribute, depth + 1);
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.map(inner).collect::<Result<Vec<_>, _>>()?;
            if value.is_tuple() { Tuple::from(items).into() } else { items.into() }
        }
        ValueKind::Map => {
            let pairs = object.try_iter_pairs().into_iter().flatten();
            let pairs = pairs.map(|(key, item)| Ok((inner(key)?, inner(item)?)));
            let pairs = pairs.collect::<Result<Vec<_>, Error>>()?;
            // A namespace, a macro or a row must stay what it is.
            if to_attribute { Value::from_pairs(pairs) } else { value.clone() }
        }
        _ => value.clone(),
    })
}

/// Works as Jinja's `default`, and also replaces NULL.
fn default(value: &Value, rest: Rest<Value>) -> Result<Value, Error> {
    let plain = Revealer::new(Purpose::Compare).reveal(value)?;
    let is_null = plain.is_none() && !value.is_none();
    let if_false = rest.get(1).is_some_and(Value::is_true);
    if plain.is_undefined() || is_null || (if_false && !plain.is_true()) {
        Ok(rest.first().cloned().unwrap_or_else(|| "".into()))
    } else {
        Ok(value.clone())
    }
}

fn print(output: &mut Output, _: &mut State, value: &Value) -> Result<(), Error> {
    let text = match value.kind() {
        ValueKind::None => return Err(fail("this is `none`, which cannot be printed")),
        ValueKind::Bool => value.is_true().to_string(),
        // A mark keeps this minus sign from following another, which would start a comment.
        ValueKind::Number if *value < Value::from(0) => {
            let mark = effects(|it| it.marks.mark("a number", Ok(value.to_string())));
            mark.map_err(fail)?.to_string()
        }
        // Jinja would quote the texts in a list as Python does, and turn marks into escapes.
        ValueKind::Seq | ValueKind::Iterable => {
            let items = data::literal(value)?;
            let is_empty = value.len() == Some(0);
            let items = if is_empty { "" } else { &items };
            if value.is_tuple() { format!("({items})") } else { format!("[{items}]") }
        }
        _ => value.to_string(),
    };
    Ok(output.write_str(&text)?)
}
