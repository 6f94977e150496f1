//! dbt's filters, and those of Jinja that `minijinja` lacks or gives another meaning.

use minijinja::formatting::FormatStyle;
use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::{Arguments, Outcome, dumps, fail, to_json};
use crate::template::dbt::context::is_typed;
use crate::template::formatting::formatted;

type Given = Rest<ValueOrKwargs>;

pub(super) fn add_to(environment: &mut Environment<'static>) {
    environment.add_filter(
        "as_text",
        |value: Value| if is_typed() { value.to_string().into() } else { value },
    );
    environment.add_filter("as_native", |value: Value| converted(value, "any value", |_| true));
    environment.add_filter("as_bool", |value: Value| {
        converted(value, "True or False", |it| it.kind() == ValueKind::Bool)
    });
    environment
        .add_filter("as_number", |value: Value| converted(value, "a number", Value::is_number));
    environment
        .add_filter("is_list", |value: &Value| value.kind() == ValueKind::Seq && !value.is_tuple());
    environment.add_filter("tojson", |value: &Value, _: Given| dumps(&to_json(value), true));
    environment.add_filter("wordcount", |text: String| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()).count()
    });
    environment.add_filter("int", |value: &Value, given: Given| {
        let exact = || value.to_string().trim().parse::<i64>().ok();
        let whole = exact().or_else(|| real(value).filter(|it| it.is_finite()).map(|it| it as i64));
        whole.map_or_else(|| fallback(given, 0.into()), Value::from)
    });
    environment.add_filter("float", |value: &Value, given: Given| {
        real(value).map_or_else(|| fallback(given, 0.0.into()), Value::from)
    });
    let sort = Value::from_function(minijinja::filters::sort);
    environment.add_filter("sort", move |state: &mut State, value: Value, given: Given| {
        let Arguments { given, named } = Arguments::new(&given.into_values());
        let by_position =
            ["reverse", "case_sensitive", "attribute"].map(str::to_owned).into_iter().zip(given);
        sort.call(state, &[value, Kwargs::from_iter(by_position.chain(named)).into()])
    });
    environment.add_filter("format", |pattern: String, given: Given| {
        formatted(FormatStyle::Printf, &pattern, &given.into_values())
    });
    environment.add_filter("join", join);
    environment.add_filter("truncate", truncate);
    for name in ["default", "d"] {
        environment.add_filter(name, |value: Value, given: Given| {
            let arguments = Arguments::new(&given.into_values());
            match value.is_undefined() || (arguments.flag(1, "boolean") && !value.is_true()) {
                true => arguments.passed(0, "default_value").cloned().unwrap_or_else(|| "".into()),
                false => value,
            }
        });
    }

    let has_items = |value: &Value| {
        use ValueKind::{Map, Seq, String, Undefined};
        matches!(value.kind(), Map | Seq | String | Undefined)
    };
    environment.add_test("sequence", has_items);
    environment.add_test("iterable", move |value: &Value| {
        has_items(value) || value.kind() == ValueKind::Iterable
    });
    environment.add_test("callable", |value: &Value| value.kind() == ValueKind::Plain);
}

fn real(value: &Value) -> Option<f64> {
    match value.kind() {
        ValueKind::Bool => Some(value.is_true().into()),
        _ => value.to_string().trim().parse().ok(),
    }
}

fn fallback(given: Given, usual: Value) -> Value {
    Arguments::new(&given.into_values()).passed(0, "default").cloned().unwrap_or(usual)
}

/// These filters convert only in YAML and in a test's arguments. In SQL they do nothing.
fn converted(value: Value, what: &str, fits: fn(&Value) -> bool) -> Outcome {
    if !is_typed() {
        return Ok(value);
    }
    let literal = value.as_str().and_then(literal_of).unwrap_or(value);
    if fits(&literal) { Ok(literal) } else { Err(fail(format!("the value is not {what}"))) }
}

/// The value of a text such as `3`, `True` or `['a', 'b']`.
fn literal_of(text: &str) -> Option<Value> {
    let environment = Environment::empty();
    let expression = environment.compile_expression(text.trim()).ok()?;
    let is_computed = !text.trim().starts_with(['[', '{', '(', '\'', '"'])
        && text.trim().parse::<f64>().is_err()
        && !["true", "false", "none"].contains(&text.trim().to_lowercase().as_str());
    (!is_computed && expression.undeclared_variables(false).is_empty())
        .then(|| expression.eval(()).ok())?
}

fn join(state: &State, value: &Value, given: Given) -> Outcome<String> {
    let arguments = Arguments::new(&given.into_values());
    let text = |item: Value| match arguments.get(1, "attribute") {
        Some(attribute) => Ok(item.get_item(attribute)?.to_string()),
        None => Ok(item.to_string()),
    };
    let separator = arguments.some_text(0, "d").unwrap_or_default();
    let texts = value.try_iter()?.map(text).collect::<Outcome<Vec<_>>>()?;
    state.consume_fuel(
        texts.iter().map(|it| (it.len() + separator.len()) as u64).sum::<u64>() / 64,
    )?;
    Ok(texts.join(&separator))
}

fn truncate(text: String, given: Given) -> Outcome<String> {
    let arguments = Arguments::new(&given.into_values());
    let (length, leeway) = (arguments.number(0, "length", 255)?, arguments.number(3, "leeway", 5)?);
    let end = arguments.some_text(2, "end").unwrap_or_else(|| "...".to_owned());
    if text.chars().count() as i64 <= length.saturating_add(leeway) {
        return Ok(text);
    }
    let room = usize::try_from(length).unwrap_or(0).saturating_sub(end.chars().count());
    let kept: String = text.chars().take(room).collect();
    let words = kept.rsplit_once(' ').filter(|_| !arguments.flag(1, "killwords"));
    Ok(words.map_or(kept.as_str(), |(words, _)| words).to_owned() + &end)
}
