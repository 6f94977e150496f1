//! Makes a resource's whole query from its template: with its ephemeral models, its contract, a snapshot's versions, or a
//! unit test's comparison.

use std::sync::LazyLock;

use alluvia_abi::SpanKind;
use indexmap::IndexMap;
use minijinja::Value;
use regex_lite::Regex;
use serde_json::Value as Json;

use super::context::{Evaluation, Frame, raise};
use super::python::{Outcome, dict, fail, from_json, list};
use super::relation::Relation;
use super::{Kind, Resource, call_macro};

/// The name that stands for `this` in a unit test.
pub(super) const THIS: &str = "__dbt__cte__this";

/// The variable that holds a generic test's arguments.
pub(crate) const TEST_ARGUMENTS: &str = "_dbt_generic_test_kwargs";

static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*$").expect("the pattern is valid")
});

pub(super) fn of(it: &Evaluation<'_>) -> Outcome<String> {
    let own = it.resource;
    if own.kind == Kind::UnitTest {
        return unit_test(it);
    }
    let sql = complete(it)?;

    let wrapped = |name| {
        call_macro(name, &[sql.as_str().into(), it.scope().is_some_and(|it| it.incremental).into()])
    };
    Ok(match own.kind {
        Kind::Snapshot => wrapped("alluvia_snapshot")?.to_string(),
        Kind::Model if own.has_contract() => wrapped("alluvia_contract")?.to_string(),
        Kind::Test if let Some(limit) = own.config.get("limit").filter(|it| !it.is_null()) => {
            call_macro("get_limit_subquery_sql", &[sql.into(), from_json(limit)])?.to_string()
        }
        _ => sql,
    })
}

/// The text of one of the resource's templates.
pub(super) fn text_of(it: &Evaluation<'_>, text: &str) -> Outcome<String> {
    let mut frame = Frame::default();
    if let Some(arguments) = it.resource.property("test_metadata")["kwargs"].as_object() {
        // A column's name is never a template.
        let rendered = arguments.iter().map(|(name, value)| {
            Ok((name, if name == "column_name" { from_json(value) } else { argument(it, value)? }))
        });
        frame
            .variables
            .push((TEST_ARGUMENTS.to_owned(), dict(rendered.collect::<Outcome<Vec<_>>>()?)));
    }
    it.text_with(text, &it.resource.location, frame, false)
}

fn argument(it: &Evaluation<'_>, written: &Json) -> Outcome {
    match written {
        Json::String(text) if !text.starts_with('{') && CALL.is_match(text) => {
            it.typed(&format!("{{{{ {text} }}}}"), &it.resource.location)
        }
        Json::String(text) => it.typed(text, &it.resource.location),
        Json::Array(items) => {
            Ok(list(items.iter().map(|item| argument(it, item)).collect::<Outcome<Vec<_>>>()?))
        }
        Json::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| Ok((key, argument(it, value)?)));
            Ok(dict(entries.collect::<Outcome<Vec<_>>>()?))
        }
        _ => Ok(from_json(written)),
    }
}

/// The resource's own query, after those that it refers to by name.
fn complete(it: &Evaluation<'_>) -> Outcome<String> {
    let sql = text_of(it, &it.resource.code)?;
    let ctes = std::mem::take(&mut it.effects.borrow_mut().ctes);
    Ok(with_ctes(&sql, &ctes, it))
}

pub(super) fn with_ctes(sql: &str, ctes: &IndexMap<String, String>, it: &Evaluation<'_>) -> String {
    static WITH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^\s*with\b(\s+recursive\b)?").expect("the pattern is valid")
    });
    if ctes.is_empty() {
        return sql.to_owned();
    }
    let listed =
        Vec::from_iter(ctes.iter().map(|(name, sql)| format!("{name} as (\n{sql}\n)"))).join(", ");
    let spans = it.scope().map(|scope| scope.syntax).unwrap_or_default().spans(sql);
    let first = spans
        .into_iter()
        .find(|it| it.kind != SpanKind::Comment && !sql[it.range.clone()].trim().is_empty());
    match first.and_then(|span| Some(span.range.start + WITH.find(&sql[span.range])?.end())) {
        Some(end) => format!("{} {listed},{}", &sql[..end], &sql[end..]),
        None => format!("with {listed}\n{sql}"),
    }
}

/// Has an ephemeral model, or a unit test's rows for an input, go before the query. It gives the name that they have there.
pub(super) fn add_cte(it: &Evaluation<'_>, input: &Resource) -> Outcome<String> {
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "_");
    let source =
        input.property("source_name").as_str().map(|name| format!("{name}_")).unwrap_or_default();
    let name = format!("__dbt__cte__{}", plain(&(source + &input.own_name)));
    if it.effects.borrow().ctes.contains_key(&name) {
        return Ok(name);
    }
    let sql = match it.unit_test {
        Some(test) => fixture(test, input, &input.id)?,
        None => {
            input.problem.clone().map_or(Ok(()), |problem| Err(raise(problem)))?;
            let inner = Evaluation::new(it.dialect, input, it.phase);
            inner.effects.borrow_mut().ctes = std::mem::take(&mut it.effects.borrow_mut().ctes);
            inner.effects.borrow_mut().depth = it.effects.borrow().depth;
            let sql = inner.run(|inner| text_of(inner, &input.code)).map_err(raise)?;
            it.effects.borrow_mut().ctes = inner.effects.into_inner().ctes;
            sql
        }
    };
    it.effects.borrow_mut().ctes.insert(name.clone(), sql);
    Ok(name)
}

/// The query of the rows that a unit test gives for an input, which it knows by `key`.
fn fixture(test: &Resource, input: &Resource, key: &str) -> Outcome<String> {
    let mut given = test.property("given").as_array().into_iter().flatten();
    let given = given.find(|given| given["resource"] == key);
    let given = given.ok_or_else(|| {
        fail(format!("the unit test gives no rows for `{}`, which its model reads", input.name))
    })?;
    Ok(call_macro("alluvia_fixture", &[from_json(&given["rows"]), Relation::of(input).into()])?
        .to_string())
}

/// A query of the rows in which the model's result differs from the expected one.
fn unit_test(it: &Evaluation<'_>) -> Outcome<String> {
    let test = it.resource;
    let model = &it.dialect.catalog.resources[test.parents[0]];
    model.problem.clone().map_or(Ok(()), |problem| Err(raise(problem)))?;
    let inner =
        Evaluation { unit_test: Some(test), ..Evaluation::new(it.dialect, model, it.phase) };
    let has_own_rows =
        test.property("given").as_array().into_iter().flatten().any(|it| it["resource"] == "this");
    if has_own_rows {
        inner.effects.borrow_mut().ctes.insert(THIS.to_owned(), fixture(test, model, "this")?);
    }
    let actual = Value::from(inner.run(complete).map_err(raise)?);
    Ok(call_macro("alluvia_differences", &[actual, from_json(&test.property("expect")["rows"])])?
        .to_string())
}
