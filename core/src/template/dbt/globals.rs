//! The variables and functions that dbt gives every template.

use std::sync::Arc;

use jiff::tz::TimeZone;
use md5::{Digest, Md5};
use minijinja::value::{Object, ObjectRepr, Tuple};
use minijinja::{State, Value};
use serde_json::{Map, Value as Json};

use super::context::{Evaluation, Frame, Phase, current, effects, raise};
use super::python::{
    self, Arguments, Dict, Function, Functions, List, Module, Moment, Outcome, dict, dumps, fail,
    from_json, list, own, to_json,
};
use super::{Kind, adapter, column, references, relation, results};
use crate::template::invalid;

/// The version of dbt whose behaviour we follow.
pub(crate) const DBT_VERSION: &str = "1.10.23";

const FUNCTIONS: Functions = &[
    ("ref", references::to_model),
    ("source", references::to_source),
    ("env_var", environment_variable),
    ("load_result", |it| {
        let key = format!("result {}", it.text(0, "name")?);
        Ok(effects(|effects| effects.stored.get(&key).cloned()).into())
    }),
    ("return", |it| {
        let value = own(&it.or_none(0, "data"))?;
        effects(|effects| effects.returned = Some(value));
        Err(fail("return"))
    }),
    ("is_incremental", |_| {
        effects(|it| it.parsed.has_incremental_condition = true);
        Ok(current(|it| match it.unit_test {
            Some(_) => it.overridden("macros", "is_incremental").is_some_and(|it| it.is_true()),
            None => {
                it.resource.configured("materialized") == Some("incremental")
                    && it.scope().is_some_and(|scope| scope.incremental)
            }
        })
        .into())
    }),
    ("render", |it| {
        let text = it.text(0, "string")?;
        current(|evaluation| evaluation.text(&text, &evaluation.resource.location).map(Value::from))
    }),
    ("doc", |it| {
        let name = it.text(it.given.len().saturating_sub(1), "name")?;
        let found = current(|it| it.dialect.settings.docs.get(&name).map(Value::from));
        found.ok_or_else(|| fail(format!("there is no docs block `{name}`")))
    }),
    ("log", |it| if it.flag(1, "info") { tell(&it.text(0, "msg")?, false) } else { Ok("".into()) }),
    ("print", |it| tell(&it.text(0, "msg")?, false)),
    ("tojson", |it| Ok(dumps(&to_json(it.value(0, "value")?), it.flag(2, "sort_keys")).into())),
    ("toyaml", |it| Ok(serde_yaml::to_string(&to_json(it.value(0, "value")?)).ok().into())),
    ("fromjson", |it| {
        let json = serde_json::from_str(&it.text(0, "string")?);
        Ok(json.map_or_else(|_| it.or_none(1, "default"), |json| from_json(&json)))
    }),
    ("fromyaml", |it| {
        let json = serde_yaml::from_str(&it.text(0, "value")?);
        Ok(json.map_or_else(|_| it.or_none(1, "default"), |json| from_json(&json)))
    }),
    ("set", |it| {
        Ok(it.items(0, "value").map_or_else(|_| it.or_none(1, "default"), List::distinct))
    }),
    ("set_strict", |it| it.items(0, "value").map(List::distinct)),
    ("zip", |it| Ok(zip(it).unwrap_or_else(|_| it.or_none(usize::MAX, "default")))),
    ("zip_strict", zip),
    ("local_md5", |it| Ok(md5_of(&it.text(0, "value")?).into())),
];

const EXCEPTIONS: Functions = &[
    ("raise_compiler_error", raise_error),
    ("raise_database_error", raise_error),
    ("raise_not_implemented", raise_error),
    ("raise_fail_fast_error", raise_error),
    ("warn", |it| tell(&it.text(0, "msg")?, true)),
];

pub(super) fn get(name: &str) -> Option<Value> {
    if let Some(function) = Function::among(FUNCTIONS, name) {
        return Some(function);
    }
    current(|it| {
        let settings = &it.dialect.settings;
        let of_target = |key: &str| settings.target.get(key).map(from_json);
        let run = it.scope().and_then(|scope| scope.run);
        Some(match name {
            "var" => Value::from_object(Variables),
            "config" => Value::from_object(Config),
            "statement" => Value::from_object(adapter::Statement),
            "adapter" => adapter::module(),
            "api" => Module::with_fields("api", &[], |name| match name {
                "Relation" => Some(relation::class()),
                "Column" => Some(column::class()),
                _ => None,
            }),
            "exceptions" => Module::value("exceptions", EXCEPTIONS),
            "builtins" => Module::with_fields("builtins", &[], get),
            "context" => Value::from_object(Frame::default()),
            "modules" => python::modules(),
            "this" => references::this(it),
            "execute" => it.scope().is_some().into(),
            "target" => dict(settings.target.iter().map(|(key, value)| (key, from_json(value)))),
            "flags" => {
                dict(flags(it).iter().map(|(key, value)| (key.to_uppercase(), from_json(value))))
            }
            "invocation_args_dict" => from_json(&flags(it).into()),
            "database" => {
                it.resource.place.parts[0].as_ref().map(Value::from).or_else(|| of_target(name))?
            }
            "schema" => {
                it.resource.place.parts[1].as_ref().map(Value::from).or_else(|| of_target(name))?
            }
            "model" => model(it),
            "graph" if it.scope().is_none() => from_json(&Map::new().into()),
            "graph" => it.dialect.graph.get_or_init(|| graph(it)).clone(),
            "project_name" => settings.root.as_str().into(),
            "dbt_version" => DBT_VERSION.into(),
            "invocation_id" => it.dialect.invocation_id.as_str().into(),
            "thread_id" => "Thread-1".into(),
            "run_started_at" => Moment::at(it.dialect.started, Some(TimeZone::UTC)).ok()?.into(),
            "selected_resources" | "results" | "schemas" | "database_schemas" => {
                results::variable(it.dialect, run, name)
            }
            _ => return None,
        })
    })
}

pub(crate) fn md5_of(text: &str) -> String {
    Md5::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Shows a message, unless the project is only being read.
pub(super) fn tell(text: &str, is_warning: bool) -> Outcome {
    current(|it| {
        it.scope()
            .and_then(|scope| scope.runtime)
            .into_iter()
            .for_each(|it| it.tell(text, is_warning))
    });
    Ok("".into())
}

fn raise_error(arguments: &Arguments) -> Outcome {
    Err(raise(invalid(arguments.text(0, "msg")?.trim())))
}

fn zip(arguments: &Arguments) -> Outcome {
    let lists = (0..arguments.given.len()).map(|at| arguments.items(at, "iterable"));
    let lists = lists.collect::<Outcome<Vec<_>>>()?;
    let row = |at: usize| Tuple::from(Vec::from_iter(lists.iter().map(|items| items[at].clone())));
    Ok(list((0..lists.iter().map(Vec::len).min().unwrap_or(0)).map(row)))
}

fn environment_variable(arguments: &Arguments) -> Outcome {
    let name = arguments.text(0, "var")?;
    let found = current(|it| {
        it.overridden("env_vars", &name)
            .or_else(|| it.dialect.settings.environment.get(&name).map(Value::from))
    });
    found.or_else(|| arguments.passed(1, "default").cloned()).ok_or_else(|| {
        raise(
            invalid(format!("the environment variable `{name}` is not set"))
                .with_hint("set it, or give `env_var` a default"),
        )
    })
}

fn flags(it: &Evaluation<'_>) -> Map<String, Json> {
    let mut flags = it.dialect.settings.flags.clone();
    let is_full = it.scope().and_then(|scope| scope.run).is_some_and(|run| run.full_refresh);
    let asked = flags.entry("full_refresh").or_insert(false.into());
    *asked = (is_full || *asked == true).into();
    flags.entry("which").or_insert("run".into());
    flags.insert("vars".to_owned(), it.dialect.settings.given.clone().into());
    flags
}

fn model(it: &Evaluation<'_>) -> Value {
    let create = || {
        let model = from_json(&it.resource.to_json(&it.dialect.conventions.quotes));
        let batch = references::batch(it).map(|[start, end]| {
            let unit = if it.resource.configured("batch_size") == Some("hour") { 13 } else { 10 };
            let id: String = start.to_string()[..unit].replace('-', "").replace(' ', "T");
            dict([("id", id.into()), ("event_time_start", start), ("event_time_end", end)])
        });
        model
            .downcast_object_ref::<Dict>()
            .map(|model| model.insert("batch".into(), &batch.into()));
        model
    };
    let known = it.effects.borrow().stored.get("model").cloned();
    let model = known.unwrap_or_else(create);
    it.effects.borrow_mut().stored.insert("model".to_owned(), model.clone());
    model
}

fn graph(it: &Evaluation<'_>) -> Value {
    let section = |name: &str| {
        let listed = it.dialect.catalog.resources.iter().filter(|it| it.kind.section() == name);
        dict(listed.map(|own| (&own.id, from_json(&own.to_json(&it.dialect.conventions.quotes)))))
    };
    let names = Kind::NAMED.iter().map(|(_, kind)| kind.section()).chain(["groups"]);
    dict(indexmap::IndexSet::<&str>::from_iter(names).into_iter().map(|name| (name, section(name))))
}

/// `var`, which also has a method.
#[derive(Debug)]
struct Variables;

impl Variables {
    fn find(it: &Evaluation<'_>, name: &str) -> Option<Value> {
        let settings = &it.dialect.settings;
        let declared = || settings.variables.get(&it.resource.package)?.get(name);
        it.overridden("vars", name)
            .or_else(|| settings.given.get(name).or_else(declared).map(from_json))
    }
}

impl Object for Variables {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        let arguments = Arguments::new(given);
        let name = arguments.text(0, "var_name")?;
        current(|it| {
            match (Self::find(it, &name), arguments.passed(1, "default")) {
            (Some(ref value), _) if let Some(text) = value.as_str() => it.text(text, &it.resource.location).map(Value::from),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default.clone()),
            (None, None) if matches!(it.phase, Phase::Reading) => Ok(().into()),
            (None, None) => Err(raise(invalid(format!("the variable `{name}` is not set")).with_hint(
                "pass it with --vars, or set it under `vars` in dbt_project.yml; that file itself sees only the former",
            ))),
        }
        })
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let wanted = Arguments::new(given).text(0, "var_name")?;
        let has = || current(|it| Self::find(it, &wanted).is_some().into());
        (name == "has_var").then(has).ok_or_else(python::unknown_method)
    }
}

/// `config`, which takes settings while the project is read, and gives them afterwards.
#[derive(Debug)]
struct Config;

impl Object for Config {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        current(|it| (key.as_str()? == "model").then(|| model(it)))
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        for settings in given.iter().filter(|_| current(|it| it.scope().is_none())) {
            let Json::Object(settings) = to_json(settings) else {
                return Err(fail("`config` takes values by name, such as materialized='table'"));
            };
            effects(|it| it.parsed.configs.push(settings));
        }
        Ok("".into())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let arguments = Arguments::new(given);
        let key = arguments.some_text(0, "name").unwrap_or_default();
        let (found, is_known) = current(|it| {
            let meta = || it.resource.config.get("meta")?.get(&key);
            let found = if name.starts_with("meta_") { meta() } else { it.resource.setting(&key) };
            (found.map(from_json), it.scope().is_some())
        });
        match name {
            "set" => self.call(state, &[dict([(key, arguments.or_none(1, "value"))])]),
            "persist_relation_docs" | "persist_column_docs" => Ok(false.into()),
            "get" | "meta_get" | "require" | "meta_require" if !is_known => Ok("".into()),
            "get" | "meta_get" => Ok(found.unwrap_or_else(|| arguments.or_none(1, "default"))),
            "require" | "meta_require" => {
                found.ok_or_else(|| fail(format!("the config `{key}` is not set")))
            }
            _ => Err(python::unknown_method()),
        }
    }
}
