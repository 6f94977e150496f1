//! dbt's `adapter` and `statement`, through which a template asks the warehouse.

use std::sync::Arc;

use alluvia_abi::{SpanKind, Syntax, TableInfo, TableKind, TableName};
use minijinja::value::{Object, ObjectRepr, Tuple};
use minijinja::{State, Value};

use super::context::{current, effects};
use super::python::{Arguments, Functions, Module, Outcome, dict, fail, list};
use super::relation::Relation;
use super::{call_macro, column, macros, quoted, table};
use crate::Cause;

const FUNCTIONS: Functions = &[
    ("dispatch", macros::dispatch),
    ("type", |_| Ok(current(|it| it.dialect.settings.driver.as_str().into()))),
    ("quote", |it| {
        let name = it.text(0, "identifier")?;
        Ok(current(|it| quoted(&name, &it.dialect.conventions.quotes)).into())
    }),
    ("get_relation", |it| Ok(existing(Relation::named(it))?.into())),
    ("get_columns_in_relation", |it| {
        if current(|it| it.scope().is_none()) {
            return Ok(list([(); 0]));
        }
        let found = describe(&Relation::from_value(it.value(0, "relation")?)?)?;
        Ok(list(found.iter().flat_map(|table| &table.columns).map(column::of)))
    }),
    ("get_missing_columns", |it| {
        let columns = |at, name| {
            Outcome::Ok(describe(&Relation::from_value(it.value(at, name)?)?)?.map(|it| it.columns))
        };
        let (from, to) =
            (columns(0, "from_relation")?, columns(1, "to_relation")?.unwrap_or_default());
        let missing =
            from.iter().flatten().filter(|own| !to.iter().any(|other| other.name == own.name));
        Ok(list(missing.map(column::of)))
    }),
    ("get_column_schema_from_query", |it| {
        let sql = it.text(0, "sql")?;
        let columns = current(|it| it.ask(|warehouse| warehouse.columns_of(&sql)))?;
        Ok(list(columns.iter().flatten().map(column::of)))
    }),
    ("execute", |it| {
        let result =
            send(&it.text(0, "sql")?)?.unwrap_or_else(|| table::result(Default::default()));
        Ok(Tuple::from(vec![result.get_attr("response")?, result.get_attr("table")?]).into())
    }),
    ("commit", |_| Ok(().into())),
    ("create_schema", |it| call_macro("create_schema", &values(it))),
    ("drop_schema", |it| call_macro("drop_schema", &values(it))),
    ("drop_relation", |it| call_macro("drop_relation", &values(it))),
    ("truncate_relation", |it| call_macro("truncate_relation", &values(it))),
    ("rename_relation", |it| call_macro("rename_relation", &values(it))),
    ("check_schema_exists", |it| call_macro("check_schema_exists", &values(it))),
];

pub(super) fn module() -> Value {
    Module::with_fields("adapter", FUNCTIONS, |name| match name {
        "Column" => Some(column::class()),
        "Relation" => Some(super::relation::class()),
        "config" => {
            Some(current(|it| dict([("project_name", it.dialect.settings.root.as_str().into())])))
        }
        _ => None,
    })
}

fn values(arguments: &Arguments) -> Vec<Value> {
    arguments.given.iter().chain(arguments.named.values()).cloned().collect()
}

fn existing(mut relation: Relation) -> Outcome<Option<Relation>> {
    Ok(describe(&relation)?.map(|table| {
        relation.kind =
            Some(if table.kind == TableKind::View { "view" } else { "table" }.to_owned());
        relation
    }))
}

fn describe(relation: &Relation) -> Outcome<Option<TableInfo>> {
    current(|it| {
        let own_database =
            it.dialect.settings.target.get("database").and_then(|name| name.as_str());
        let found = it.ask(|warehouse| match &relation.place.parts {
            [database, Some(schema), Some(name)]
                if relation.place.sql.is_none()
                    && database
                        .as_ref()
                        .zip(own_database)
                        .is_none_or(|(it, own)| it.eq_ignore_ascii_case(own)) =>
            {
                warehouse.table(&TableName::new(schema.as_str(), name.as_str()))
            }
            // An adapter describes only the tables of its own database, but a query can read others.
            _ => {
                let ctes = it.effects.borrow().ctes.clone();
                let query = format!("select * from {}", relation.spelt());
                match warehouse.columns_of(&super::query::with_ctes(&query, &ctes, it)) {
                    Err(error) if error.is(Cause::Sql) => Ok(None),
                    columns => Ok(Some(TableInfo::new(TableKind::Table, columns?))),
                }
            }
        });
        found.map(Option::flatten)
    })
}

fn send(script: &str) -> Outcome<Option<Value>> {
    current(|it| {
        let syntax = it.scope().map(|scope| scope.syntax).unwrap_or_default();
        Ok(it
            .ask(|warehouse| warehouse.query(&without_stray_transactions(script, syntax)))?
            .map(table::result))
    })
}

/// dbt sends a script inside a transaction, which scripts therefore end and begin as they like. We send it outside any.
pub(super) fn without_stray_transactions(script: &str, syntax: Syntax) -> String {
    let is = |statement: &str, word: &str| {
        let code =
            syntax.spans(statement).into_iter().filter(|span| span.kind != SpanKind::Comment);
        let words: Vec<_> =
            code.flat_map(|span| statement[span.range].split_whitespace()).take(3).collect();
        matches!(&words.join(" ").to_lowercase().strip_prefix(word), Some("" | " transaction"))
    };
    let (mut kept, mut open) = (Vec::new(), None);
    for statement in syntax.statements(script) {
        if is(statement, "begin") {
            if open.is_some() {
                continue;
            }
            open = Some(kept.len());
        } else if is(statement, "commit") && open.take().is_none() {
            continue;
        }
        kept.push(statement);
    }
    open.map(|at| kept.remove(at));
    kept.join("\n;\n")
}

/// `{% call statement('name', fetch_result=true) %}`, whose body is not evaluated while the project is read.
#[derive(Debug)]
pub(super) struct Statement;

impl Object for Statement {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, given: &[Value]) -> Outcome {
        let arguments = Arguments::new(given);
        let body = arguments
            .named
            .get("caller")
            .ok_or_else(|| fail("`statement` needs a `call` block"))?;
        if current(|it| it.scope().is_some()) {
            let result = send(&body.call(state, &[])?.to_string())?;
            let key = format!("result {}", arguments.some_text(0, "name").unwrap_or_default());
            effects(|it| it.stored.insert(key, result.into()));
        }
        Ok("".into())
    }
}
