//! dbt's `Relation`: the name of a table, which prints as SQL.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{DynObject, Enumerator, Object};
use minijinja::{State, Value};

use super::context::current;
use super::python::{Arguments, Functions, Module, Outcome, dict, fail, unknown_method};
use super::{Place, Resource, quoted};

const PARTS: [&str; 3] = ["database", "schema", "identifier"];

#[derive(Clone, Debug)]
pub(super) struct Relation {
    pub place: Place,
    /// `table`, `view` or `cte`, if that is known.
    pub kind: Option<String>,
    /// The condition on its rows, within a batch.
    pub filter: Option<String>,
    is_included: [bool; 3],
}

pub(super) fn class() -> Value {
    const FUNCTIONS: Functions = &[("create", |it| {
        let mut relation = Relation::named(it);
        relation.kind = it.some_text(3, "type");
        if let Some(policy) = it.get(usize::MAX, "quote_policy") {
            set_flags(&mut relation.place.is_quoted, |_, name| policy.get_attr(name).ok());
        }
        Ok(relation.into())
    })];
    Module::value("Relation", FUNCTIONS)
}

fn set_flags(flags: &mut [bool; 3], given: impl Fn(usize, &str) -> Option<Value>) {
    for (at, name) in PARTS.iter().enumerate() {
        let value = given(at, name).filter(|value| !value.is_undefined() && !value.is_none());
        flags[at] = value.map_or(flags[at], |value| value.is_true());
    }
}

impl From<Relation> for Value {
    fn from(relation: Relation) -> Self {
        Self::from_object(relation)
    }
}

impl Relation {
    fn new(place: Place) -> Self {
        Self { place, kind: None, filter: None, is_included: [true; 3] }
    }

    pub(super) fn of(resource: &Resource) -> Self {
        Self {
            kind: resource.is_ephemeral().then(|| "cte".to_owned()),
            ..Self::new(resource.place.clone())
        }
    }

    /// The relation whose database, schema and identifier are the first arguments.
    pub(super) fn named(arguments: &Arguments) -> Self {
        let parts = [0, 1, 2].map(|at| arguments.some_text(at, PARTS[at]));
        Self::new(Place { parts, is_quoted: current(|it| it.dialect.quoting()), sql: None })
    }

    pub(super) fn from_value(value: &Value) -> Outcome<Self> {
        let found = value.downcast_object_ref::<Self>().cloned();
        found.ok_or_else(|| {
            fail(format!("{value:?} is not a relation, as `ref` or `source` gives one"))
        })
    }

    /// Its name, with no filter.
    pub(super) fn spelt(&self) -> String {
        let mut place = self.place.clone();
        place
            .parts
            .iter_mut()
            .zip(self.is_included)
            .for_each(|(part, stays)| *part = part.take().filter(|_| stays));
        current(|it| place.spelt(&it.dialect.conventions.quotes))
    }

    fn with_path(&mut self, given: impl Fn(&str) -> Option<Value>) {
        for (part, name) in self.place.parts.iter_mut().zip(PARTS) {
            if let Some(value) = given(name).filter(|value| !value.is_undefined()) {
                (*part, self.place.sql) = ((!value.is_none()).then(|| value.to_string()), None);
            }
        }
    }
}

impl Object for Relation {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let part = |at: usize| Value::from(self.place.parts[at].as_ref());
        let by_part =
            |value: &dyn Fn(usize) -> Value| dict((0..3).map(|at| (PARTS[at], value(at))));
        Some(match key.as_str()? {
            "database" | "project" => part(0),
            "schema" | "dataset" => part(1),
            "identifier" | "name" | "table" => part(2),
            "type" => self.kind.as_ref().into(),
            "path" => by_part(&part),
            "quote_policy" => by_part(&|at| self.place.is_quoted[at].into()),
            "include_policy" => by_part(&|at| self.is_included[at].into()),
            "metadata" => dict([("type", "BaseRelation".into())]),
            key @ ("is_table" | "is_view" | "is_cte" | "is_materialized_view") => {
                (self.kind.as_deref() == key.strip_prefix("is_")).into()
            }
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let (arguments, mut new) = (Arguments::new(given), Self::clone(self));
        let by_part = |at, name: &str| arguments.passed(at, name).cloned();
        match name {
            "render" => return Ok(self.spelt().into()),
            "quoted" => {
                let name = arguments.text(0, "identifier")?;
                return Ok(current(|it| quoted(&name, &it.dialect.conventions.quotes)).into());
            }
            "matches" => {
                let is_same = |at: usize| {
                    let own = self.place.parts[at].as_deref().unwrap_or_default();
                    arguments
                        .some_text(at, PARTS[at])
                        .is_none_or(|part| part.eq_ignore_ascii_case(own))
                };
                return Ok((0..3).all(is_same).into());
            }
            "include" => set_flags(&mut new.is_included, by_part),
            "quote" => set_flags(&mut new.place.is_quoted, by_part),
            "replace_path" => new.with_path(|name| arguments.named.get(name).cloned()),
            "incorporate" => {
                new.with_path(|name| arguments.named.get("path")?.get_attr(name).ok());
                new.kind = arguments.some_text(usize::MAX, "type").or(new.kind);
            }
            "without_identifier" => new.place.parts[2] = None,
            "information_schema" => {
                new.place.parts[1] = Some("INFORMATION_SCHEMA".to_owned());
                new.place.parts[2] = arguments.some_text(0, "view_name");
                new.place.is_quoted[1..].fill(false);
            }
            _ => return Err(unknown_method()),
        }
        Ok(new.into())
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.spelt().cmp(&other.downcast_ref::<Self>()?.spelt()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(filter) = &self.filter else { return f.write_str(&self.spelt()) };
        write!(f, "(select * from {} where {filter})", self.spelt())?;
        let table = self.place.parts[2]
            .as_ref()
            .filter(|_| current(|it| it.dialect.conventions.subqueries_need_alias));
        table.map_or(Ok(()), |table| write!(f, " _dbt_et_filter_subq_{table}"))
    }
}
