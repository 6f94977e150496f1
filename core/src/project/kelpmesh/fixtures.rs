//! Reads KelpMesh's fixtures, the YAML tests that give a model rows to read and say which rows it must make of them.

use std::cell::RefCell;

use serde_json::Value as Json;

use super::super::column_tests::{quoted_column, sql_string, table_of};
use super::super::discover::Reader;
use super::super::folder::FileKind;
use super::super::node::Node;
use super::super::{Measure, Model, QueryTest, yaml};
use crate::template::{Language, Renderer, Template, with_tables_replaced};
use crate::{Location, Result, Warning};

pub(super) fn read(reader: &mut Reader<'_>, models: &[Model]) -> Result<Vec<QueryTest>> {
    let mut tests = Vec::new();
    let is_yaml = |path: &_| FileKind::of(path) == Some(FileKind::Yaml);
    for path in
        reader.folder.list_where(&reader.manifest.folder("tests")?, &[], &|path| is_yaml(path))?
    {
        let text = reader.folder.read(&path);
        let read =
            match text.and_then(|text| yaml::parse_leniently(&text, &Location::new(&path, None))) {
                Ok(file) => {
                    let fixtures =
                        file.entries().unwrap_or_default().iter().filter(|entry| entry.is_map());
                    fixtures.map(|entry| fixture(entry, models, &reader.renderer)).collect()
                }
                Err(error) => vec![Err(error)],
            };
        for test in read {
            match test {
                Ok(test) => tests.push(test),
                Err(error) => reader.warnings.push(Warning::of("a fixture is not run", &error)),
            }
        }
    }
    Ok(tests)
}

/// The test's rows say how the model's differ from those expected.
fn fixture(entry: &Node, models: &[Model], renderer: &Renderer) -> Result<QueryTest> {
    let named = entry
        .read("model", Node::name)?
        .ok_or_else(|| entry.invalid(format!("`{}` needs a `model`", entry.key)))?;
    let name = last_part(&named);
    let model = models.iter().find(|model| model.name == name && model.problem.is_none());
    let model =
        model.ok_or_else(|| entry.invalid(format!("there is no model `{name}` that can run")))?;
    if renderer.names_tables_in_tags(&model.sql) {
        return Err(
            entry.invalid("a fixture for a model that uses `ref` or `source` is not supported")
        );
    }
    let query = with_inputs(entry, &model.sql)?;

    let expected =
        entry.get("outputs").and_then(|outputs| outputs.get("query")).map_or(&[][..], Node::items);
    let filters = expected.iter().map(filter).collect::<Result<Vec<_>>>()?;
    let check = |what: &str, filter: &str, wrong: String| {
        let what = sql_string(what);
        format!(
            "SELECT {what} AS expected, COUNT(*) AS found FROM actual WHERE {filter} HAVING COUNT(*) {wrong}"
        )
    };
    let mut checks = vec![check(
        &format!("{} in all", expected.len()),
        "1 = 1",
        format!("<> {}", expected.len()),
    )];
    for (at, own) in filters.iter().enumerate() {
        let times = filters.iter().filter(|other| *other == own).count();
        checks.push(check(&format!("row {}", at + 1), own, format!("< {times}")));
    }
    // The reference selects the test with its model.
    let sql = format!(
        "{{% if false %}}{}{{% endif %}}WITH actual AS (\n{}\n) {}",
        table_of(name),
        query.text().trim_end().trim_end_matches(';'),
        checks.join(" UNION ALL "),
    );
    let sql = Template::parse(&sql, entry.location.clone(), Language::Jinja)?;
    Ok(QueryTest {
        model: Some(name.to_owned()),
        measure: Some(Measure::any_row()),
        ..QueryTest::new(&entry.key, sql)
    })
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The model's query, with the fixture's rows in the place of each table.
fn with_inputs(entry: &Node, sql: &Template) -> Result<Template> {
    let inputs = entry.entries_of("inputs")?;
    let rows = inputs.iter().map(rows).collect::<Result<Vec<_>>>()?;
    let (lacking, own) = (RefCell::new(None), super::super::folder::stem(&sql.location().path));
    let edited = sql.with_sql_edited(|sql| {
        Ok(with_tables_replaced(sql, |mention| {
            // A name that is not ASCII may be a tag, such as `this`.
            let table =
                mention.parts.last().filter(|table| mention.is_table && table.is_ascii())?;
            let at =
                inputs.iter().position(|input| last_part(&input.key).eq_ignore_ascii_case(table));
            if at.is_none() && *table != own {
                lacking.replace(Some(table.clone()));
            }
            Some(rows[at?].clone())
        }))
    })?;
    lacking.take().map_or(Ok(edited), |table| {
        Err(entry.invalid(format!("`inputs` has no rows for `{table}`")))
    })
}

/// A query of an input's rows. Each column has the type of its first value.
fn rows(input: &Node) -> Result<String> {
    let Some(first) = input.items().first() else {
        return Ok("SELECT 1 AS nothing WHERE 1 = 0".to_owned());
    };
    let columns = first.entries()?;
    let select = |row: &Node| {
        let cell = |column: &Node| {
            let ty = match input
                .items()
                .iter()
                .find_map(|row| row.get(&column.key))
                .map(Node::to_json)
            {
                Some(Json::Bool(_)) => "BOOLEAN",
                Some(Json::Number(number)) if number.is_f64() => "DOUBLE PRECISION",
                Some(Json::Number(_)) => "BIGINT",
                _ => "VARCHAR",
            };
            let value = row.get(&column.key).map_or(Ok("NULL".to_owned()), constant)?;
            Ok(format!("CAST({value} AS {ty}) AS {}", quoted_column(&column.key)))
        };
        Ok(format!("SELECT {}", columns.iter().map(cell).collect::<Result<Vec<_>>>()?.join(", ")))
    };
    Ok(input.items().iter().map(select).collect::<Result<Vec<_>>>()?.join(" UNION ALL "))
}

/// The condition that picks the rows like an expected one.
fn filter(row: &Node) -> Result<String> {
    let test = |cell: &Node| {
        let column = quoted_column(&cell.key);
        Ok(match cell.to_json() {
            Json::Null => format!("{column} IS NULL"),
            Json::Number(number) => format!("ABS({column} - ({number})) <= 1e-9"),
            _ => format!("{column} = {}", constant(cell)?),
        })
    };
    let tests = row.entries()?.iter().map(test).chain([Ok("1 = 1".to_owned())]);
    Ok(tests.collect::<Result<Vec<_>>>()?.join(" AND "))
}

fn constant(cell: &Node) -> Result<String> {
    match cell.to_json() {
        Json::String(text) => Ok(sql_string(&text)),
        _ => cell.text(),
    }
}
