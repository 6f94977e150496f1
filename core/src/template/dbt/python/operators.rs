//! `+`, `-` and `%`, which in Python also join lists, move times and format texts.

use minijinja::formatting::FormatStyle;
use minijinja::value::{Tuple, ValueKind};
use minijinja::{State, Value};

use super::{Outcome, datetime, fail, list};
use crate::template::formatting::formatted;
use crate::template::{MAX_OUTPUT, RUNAWAY};

pub(super) fn add(state: &State, left: &Value, right: &Value) -> Outcome {
    let is_list = |value: &Value| matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    if let Some((left, right)) = left.as_str().zip(right.as_str()) {
        let length = left.len() + right.len();
        state.consume_fuel(length as u64 / 256)?;
        return if length > MAX_OUTPUT {
            Err(fail(RUNAWAY))
        } else {
            Ok([left, right].concat().into())
        };
    }
    if is_list(left) && is_list(right) {
        state.consume_fuel((left.len().unwrap_or(0) + right.len().unwrap_or(0)) as u64 / 4)?;
        let items: Vec<_> = left.try_iter()?.chain(right.try_iter()?).collect();
        return Ok(if left.is_tuple() { Tuple::from(items).into() } else { list(items) });
    }
    datetime::shift(left, right, false)
        .or_else(|| datetime::shift(right, left, false))
        .unwrap_or_else(|| numbers(left, "+", right, i128::checked_add, |a, b| a + b))
}

pub(super) fn subtract(left: &Value, right: &Value) -> Outcome {
    datetime::shift(left, right, true)
        .or_else(|| datetime::between(left, right))
        .unwrap_or_else(|| numbers(left, "-", right, i128::checked_sub, |a, b| a - b))
}

pub(super) fn modulo(left: &Value, right: &Value) -> Outcome {
    let Some(pattern) = left.as_str() else {
        // The result has the sign of the divisor.
        let whole = |a: i128, b: i128| a.checked_rem(b)?.checked_add(b)?.checked_rem(b);
        return numbers(left, "%", right, whole, |a, b| a - b * (a / b).floor());
    };
    let values = if right.is_tuple() { right.try_iter()?.collect() } else { vec![right.clone()] };
    formatted(FormatStyle::Printf, pattern, &values)
}

fn numbers(
    left: &Value,
    sign: &str,
    right: &Value,
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Outcome {
    let is_whole = |value: &Value| value.is_integer() || value.kind() == ValueKind::Bool;
    let integer = |value: &Value| i128::try_from(value.clone()).ok().filter(|_| is_whole(value));
    let float = |value: &Value| f64::try_from(value.clone()).ok();
    let result = match integer(left).zip(integer(right)) {
        Some((a, b)) => whole(a, b).map(|it| i64::try_from(it).map_or(it.into(), Value::from)),
        None => float(left).zip(float(right)).map(|(a, b)| real(a, b).into()),
    };
    result.ok_or_else(|| fail(format!("cannot work out {} {sign} {}", left.kind(), right.kind())))
}
