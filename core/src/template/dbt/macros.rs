//! The macros of a project, of its packages, of its adapter and of dbt itself, and how a name finds one.
//!
//! Each macro is a template of its own, which is compiled when it is first called. Its arguments are that template's
//! variables.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple};
use minijinja::{State, Value};

use super::blocks::{Block, blocks};
use super::context::{self, Frame, current};
use super::python::{Arguments, Outcome, dict, fail, list, own, unknown_method};
use crate::template::invalid;
use crate::{Location, Result};

/// The package of the built-in macros and of the adapter's.
pub(super) const BUILT_IN: &str = "dbt";

const FILES: [(&str, &str); 5] = [
    ("cross_database", include_str!("builtin/cross_database.sql")),
    ("names", include_str!("builtin/names.sql")),
    ("relations", include_str!("builtin/relations.sql")),
    ("snapshots", include_str!("builtin/snapshots.sql")),
    ("tests", include_str!("builtin/tests.sql")),
];

#[derive(Debug)]
pub(crate) struct Definition {
    pub name: String,
    pub package: String,
    /// The whole block, as written.
    pub text: String,
    pub location: Location,
    parameters: Vec<String>,
    /// The body, after statements that give the parameters their defaults.
    pub(super) template: String,
}

impl Definition {
    pub(crate) fn id(&self) -> String {
        format!("macro.{}.{}", self.package, self.name)
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.package == BUILT_IN
    }
}

#[derive(Default)]
pub(crate) struct Macros {
    pub(super) definitions: Vec<Definition>,
    by_package: HashMap<String, HashMap<String, usize>>,
}

impl Macros {
    /// The built-in macros, with an adapter's spellings of them.
    pub(crate) fn built_in(of_adapter: &str) -> Result<Self> {
        let mut macros = Self::default();
        for (name, text) in FILES.into_iter().chain([("adapter", of_adapter)]) {
            for block in blocks(text, &Location::new(format!("<{name}>"), None))? {
                macros.add(BUILT_IN, block.name, &block, block.body)?;
                if let Some(plain) = block.name.strip_prefix("default__") {
                    let names =
                        Vec::from_iter(block.parameters.iter().map(|(name, _)| *name)).join(", ");
                    let body =
                        format!("{{{{ return(adapter.dispatch('{plain}', 'dbt')({names})) }}}}");
                    macros.add(BUILT_IN, plain, &block, &body)?;
                }
            }
        }
        Ok(macros)
    }

    /// Adds the macros and generic tests among a file's blocks.
    pub(crate) fn add_blocks(&mut self, package: &str, blocks: &[Block<'_>]) -> Result<()> {
        self.by_package.entry(package.to_owned()).or_default();
        blocks.iter().try_for_each(|block| match block.kind {
            "macro" => self.add(package, block.name, block, block.body),
            "test" | "data_test" => {
                self.add(package, &format!("test_{}", block.name), block, block.body)
            }
            _ => Ok(()),
        })
    }

    fn add(&mut self, package: &str, name: &str, block: &Block<'_>, body: &str) -> Result<()> {
        let defaults = block.parameters.iter().filter_map(|(name, default)| {
            Some(format!(
                "{{% if '{name}' in _omitted %}}{{% set {name} = {} %}}{{% endif %}}",
                (*default)?
            ))
        });
        let defaults: String = defaults.collect();
        let lines = "\n".repeat(block.offset.saturating_sub(defaults.matches('\n').count()));
        let own = self.by_package.entry(package.to_owned()).or_default();
        if let Some(first) = own.insert(name.to_owned(), self.definitions.len()) {
            let why = format!(
                "the macro `{name}` is also defined at {}",
                self.definitions[first].location
            );
            return Err(invalid(why).at(block.location.clone()));
        }
        self.definitions.push(Definition {
            name: name.to_owned(),
            package: package.to_owned(),
            text: block.whole.to_owned(),
            location: block.location.clone(),
            parameters: block.parameters.iter().map(|(name, _)| (*name).to_owned()).collect(),
            // The last comment keeps a final line break, which Jinja drops only from a whole file.
            template: format!("{defaults}{{#{lines} #}}{body}{{# #}}"),
        });
        Ok(())
    }

    pub(crate) fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub(super) fn find(&self, package: &str, name: &str) -> Option<usize> {
        self.by_package.get(package)?.get(name).copied()
    }

    pub(super) fn has_package(&self, package: &str) -> bool {
        self.by_package.contains_key(package)
    }
}

/// The macro that a bare name means: that of the resource's package, of the root project, or of dbt.
pub(super) fn visible(name: &str) -> Option<usize> {
    current(|it| {
        let packages = [&it.resource.package, &it.dialect.settings.root, BUILT_IN];
        packages.into_iter().find_map(|package| it.dialect.macros.find(package, name))
    })
}

/// Finds the spelling of a macro for this warehouse.
pub(super) fn dispatch(arguments: &Arguments) -> Outcome {
    let (name, namespace) =
        (arguments.text(0, "macro_name")?, arguments.some_text(1, "macro_namespace"));
    current(|it| {
        let (settings, conventions) = (&it.dialect.settings, &it.dialect.conventions);
        let prefixes =
            [&settings.driver].into_iter().chain(&conventions.parents).map(String::as_str);
        let names: Vec<_> =
            prefixes.chain(["default"]).map(|prefix| format!("{prefix}__{name}")).collect();
        let found = match &namespace {
            None => names.iter().find_map(|name| visible(name)),
            Some(namespace) => {
                let usual = [settings.root.clone(), namespace.clone()];
                let packages =
                    settings.search_orders.get(namespace).map_or(&usual[..], Vec::as_slice);
                packages.iter().find_map(|package| {
                    names.iter().find_map(|name| it.dialect.macros.find(package, name))
                })
            }
        };
        found.map(Macro::value).ok_or_else(|| {
            let place = namespace
                .as_ref()
                .map(|namespace| format!(" in `{namespace}`"))
                .unwrap_or_default();
            fail(format!("there is no macro {}{place}", names.join(" or ")))
        })
    })
}

#[derive(Debug)]
pub(super) struct Macro(pub usize);

impl Macro {
    /// The macro as a value. In a unit test that overrides it, it is a function that gives that result.
    pub(super) fn value(index: usize) -> Value {
        let overridden = current(|it| {
            let Definition { package, name, .. } = &it.dialect.macros.definitions[index];
            it.overridden("macros", &format!("{package}.{name}"))
                .or_else(|| it.overridden("macros", name))
        });
        overridden.map_or_else(|| Value::from_object(Self(index)), context::constant)
    }

    pub(super) fn invoke(&self, mut arguments: Arguments) -> Outcome {
        current(|it| {
            let definition = &it.dialect.macros.definitions[self.0];
            let (mut given, mut omitted) = (arguments.given.iter(), Vec::new());
            let mut variables = Vec::with_capacity(definition.parameters.len() + 3);
            for name in &definition.parameters {
                let value = given.next().cloned().or_else(|| arguments.named.shift_remove(name));
                omitted.extend(value.is_none().then_some(name));
                variables.push((name.clone(), own(&value.unwrap_or_default())?));
            }
            variables.extend(arguments.named.shift_remove_entry("caller"));
            let (name, uses) = (&definition.name, |word| definition.text.contains(word));
            if let Some(stray) = arguments.named.keys().next().filter(|_| !uses("kwargs")) {
                return Err(fail(format!("the macro `{name}` takes no argument `{stray}`")));
            }
            if given.len() > 0 && !uses("varargs") {
                return Err(fail(format!(
                    "the macro `{name}` takes at most {} arguments",
                    definition.parameters.len()
                )));
            }
            let named = arguments.named.iter().map(|(name, value)| Ok((name, own(value)?)));
            variables.push(("kwargs".to_owned(), dict(named.collect::<Outcome<Vec<_>>>()?)));
            variables
                .push(("varargs".to_owned(), Tuple::from(Vec::from_iter(given.cloned())).into()));
            variables.push(("_omitted".to_owned(), list(omitted)));
            it.call(self.0, Frame { variables, of_macro: Some(self.0) })
        })
    }
}

impl Object for Macro {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        let mut arguments = Arguments::new(given);
        // The body of a `call` block can be evaluated only by the template that holds it.
        if let Some(caller) = arguments.named.get_mut("caller") {
            *caller = context::constant(caller.call(state, &[])?);
        }
        self.invoke(arguments)
    }
}

/// A package's name, through which templates reach its macros.
#[derive(Debug)]
pub(super) struct Package(pub String);

impl Object for Package {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let found = current(|it| it.dialect.macros.find(&self.0, key.as_str()?)).map(Macro::value);
        found.or_else(|| (self.0 == BUILT_IN).then(|| super::globals::get(key.as_str()?))?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        match self.get_value(&name.into()) {
            Some(found) => found.call(state, given),
            None if name == "get" => Err(unknown_method()),
            None if self.0 == BUILT_IN => Err(fail(format!("`dbt.{name}` is not supported"))),
            None => Err(fail(format!("the package `{}` has no macro `{name}`", self.0))),
        }
    }
}
