//! Holds the `{% macro %}` definitions of a project, and lets templates call them.
//!
//! Each macro is a template of its own, which is compiled when it is first called. `minijinja` can
//! call a macro only within the evaluation that defined it, so each call first includes that
//! compiled template. A macro thus shares its caller's limits, and `{% call %}` works.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use minijinja::value::{Object, ObjectRepr};
use minijinja::{Environment, State, Value};

use super::{context, environment, fail, rewrite};
use crate::template::tags::{Language, TagKind};
use crate::template::text::{Body, Template, error_at, line_in};
use crate::template::{RUNAWAY, invalid};
use crate::{Location, Result};

/// Goes before each template, on its first line. `_define` includes a macro's template, and `_save`
/// puts a variable where [`Macro::call`] finds it.
pub(super) const PROLOGUE: &str = "{% macro _define(_name) %}{% include 'macro ' ~ _name %}\
                                   {% do _save(_name) %}{% endmacro %}{% do _save('_define') %}";

#[derive(Default)]
pub(crate) struct Macros {
    definitions: BTreeMap<String, Template>,
    /// These keep the compiled macros, without and with the hooks for data (see [`rewrite`]).
    environments: [OnceLock<Environment<'static>>; 2],
}

impl Macros {
    /// Adds the macros of one file. Any text between them is ignored.
    pub(crate) fn add_file(&mut self, text: &str, file: &Location) -> Result<()> {
        let tags = Language::Jinja.tags(text).map_err(|error| error_at(text, file, error))?;
        let mut open = Vec::new();
        let (mut line, mut counted) = (1, 0);
        for tag in tags.iter().filter(|tag| tag.kind == TagKind::Control) {
            if tag.token(text, 0) == "macro" {
                open.push(tag);
            } else if tag.token(text, 0) == "endmacro"
                && let Some(first) = open.pop()
                && open.is_empty()
            {
                line += text[counted..first.range.start].matches('\n').count();
                counted = first.range.start;
                let definition = &text[first.range.start..tag.range.end];
                let template = Template::scan(definition, line_in(file, line), Language::Jinja)?;
                self.add(first.token(text, 1), template)?;
            }
        }
        open.first().map_or(Ok(()), |tag| {
            Err(error_at(text, file, (tag.range.start, "this macro has no `endmacro`".into())))
        })
    }

    fn add(&mut self, name: &str, template: Template) -> Result<()> {
        let location = template.location().clone();
        self.definitions.insert(name.to_owned(), template).map_or(Ok(()), |first| {
            let why = format!("the macro `{name}` is also defined at {}", first.location());
            Err(invalid(why).at(location))
        })
    }

    /// The macros that a template calls, directly or through others, in the order of their names.
    pub(crate) fn used_by(&self, template: &Template) -> Vec<&Template> {
        let mut used = BTreeMap::new();
        let mut unread = Vec::from_iter(matches!(template.body(), Body::Jinja).then_some(template));
        while let Some(caller) = unread.pop() {
            let mut before = "";
            for word in caller.words() {
                if let Some((name, definition)) = self.definitions.get_key_value(word)
                    && !matches!(before, "." | "|")
                    && used.insert(name, definition).is_none()
                {
                    unread.push(definition);
                }
                before = word;
            }
        }
        used.into_values().collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<Value> {
        self.definitions.contains_key(name).then(|| Value::from_object(Macro(name.to_owned())))
    }

    /// The definition that `minijinja` knows as the template `name`.
    pub(super) fn compiled_as(&self, name: &str) -> Option<&Template> {
        self.definitions.get(name.strip_prefix("macro ")?)
    }

    pub(in crate::template) fn environment(&self, has_data: bool) -> &Environment<'static> {
        self.environments[usize::from(has_data)].get_or_init(|| {
            let mut environment = environment::build();
            environment.set_loader(move |name| {
                let definition =
                    context::current(|it| it.renderer.macros.compiled_as(name).cloned());
                Ok(definition.map(|definition| rewrite::with_hooks(&definition, has_data)))
            });
            environment.add_function("_save", |state: &mut State, name: &str| {
                state.lookup(name).and_then(|value| state.set_temp(name, value));
            });
            environment
        })
    }
}

/// A macro of the project, as the value of its name.
#[derive(Debug)]
struct Macro(String);

impl Object for Macro {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        arguments: &[Value],
    ) -> Result<Value, minijinja::Error> {
        // A syntax error keeps its place in the macro. Any other error belongs to the call.
        state.get_template(&format!("macro {}", self.0))?;
        let define = state.get_temp("_define").unwrap_or_default();
        define.call(state, &[self.0.as_str().into()]).map_err(|error| match error.kind() {
            minijinja::ErrorKind::InvalidOperation => fail(error.detail().unwrap_or_default()),
            _ => fail(RUNAWAY),
        })?;
        state.get_temp(&self.0).unwrap_or_default().call(state, arguments)
    }
}
