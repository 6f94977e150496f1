//! Evaluates Jinja, as KelpMesh and dbt write it, with `minijinja`.

mod context;
mod data;
mod environment;
mod header;
mod macros;
mod rewrite;

use minijinja::{Environment, ErrorKind as Cause, Value};

use self::context::{Effects, Globals};
pub(crate) use self::macros::Macros;
use super::text::line_in;
use super::{MAX_OUTPUT, RUNAWAY, Renderer, Scope, Template, invalid};
use crate::{Error, Result};

/// Reports a template's syntax errors.
pub(super) fn check(template: &Template) -> Result<()> {
    let environment = Environment::empty();
    let compiled = environment.template_from_str(template.text());
    compiled.map(drop).map_err(|error| explain(&error, None, template))
}

pub(super) fn evaluate(
    renderer: &Renderer,
    template: &Template,
    scope: &Scope<'_>,
) -> Result<(String, Effects)> {
    let has_data = renderer.mentions(template, &["state", "partition"]);
    let source = macros::PROLOGUE.to_owned() + &rewrite::with_hooks(template, has_data);
    let environment = renderer.macros.environment(has_data);
    let (outcome, mut effects) = context::enter(renderer, scope, || {
        environment.render_named_str("sql", &source, Value::from_object(Globals))
    });
    match (effects.failure.take(), outcome) {
        (Some(error), _) => Err(error),
        (_, Ok(text)) if text.len() > MAX_OUTPUT => Err(invalid(RUNAWAY)),
        (_, Ok(text)) => data::check_signs(&text, template, scope).map(|()| (text, effects)),
        (_, Err(error)) => {
            let in_macro = error.name().and_then(|name| renderer.macros.compiled_as(name));
            Err(explain(&error, effects.missing_key, in_macro.unwrap_or(template)))
        }
    }
}

/// Turns an error that arose in `template` into one of ours, with its file and line.
fn explain(error: &minijinja::Error, missing_key: Option<String>, template: &Template) -> Error {
    let message = match (error.kind(), error.detail()) {
        (Cause::UndefinedError, _) if let Some(why) = missing_key => why,
        (Cause::OutOfFuel, _) => RUNAWAY.to_owned(),
        (Cause::InvalidOperation, Some(detail)) => detail.to_owned(),
        (Cause::SyntaxError, Some(detail)) => format!("the template is not valid: {detail}"),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    invalid(message).at(line_in(template.location(), error.line().unwrap_or(1)))
}

fn fail(why: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(Cause::InvalidOperation, why.into())
}
