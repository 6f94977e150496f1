//! Reads a KelpMesh model's `grain` and `audits`, and the habits of its SQL tests.

use std::path::Path;

use super::super::column_tests::{quoted_column, table_of};
use super::super::discover::Reader;
use super::super::node::Node;
use super::super::{Measure, Model, QueryTest};
use super::Comments;
use crate::template::{Language, Template, verbatim};
use crate::{Location, Result, Warning};

/// The names under which a SQL test may count its failures. The first that it has is used.
const COUNTS: [&str; 3] = ["failures", "num_failures", "cnt"];

/// Adapts the files in `tests`. An audit may lie among them, but is no test by itself.
pub(super) fn adapt_tests(tests: &mut Vec<QueryTest>) {
    let is_in_audits = |test: &QueryTest| {
        test.location.path.parent().is_some_and(|folder| folder.ends_with("audits"))
    };
    tests.retain(|test| !(is_in_audits(test) && test.sql.text().contains("{table}")));
    tests.iter_mut().for_each(adapt_test);
}

fn adapt_test(test: &mut QueryTest) {
    let mut severities =
        test.sql.text().lines().filter_map(|line| line.trim().strip_prefix("-- severity"));
    test.warn = severities
        .next()
        .is_some_and(|rest| rest.trim_matches([':', ' ']).eq_ignore_ascii_case("warn"));
    test.counts = &COUNTS;
}

/// As in KelpMesh, these follow each run of the model, and can only warn.
pub(super) fn of(reader: &mut Reader<'_>, model: &Model, comments: &Comments) -> Vec<QueryTest> {
    let mut found = Vec::from_iter(comments.get("grain").map(|node| grain(model, node)));
    for name in comments.get("audits").into_iter().flat_map(|node| node.names().unwrap_or_default())
    {
        found.push(audit(reader, model, &name));
    }
    let mut tests = Vec::new();
    for audit in found {
        match audit {
            Ok((name, sql)) => tests.push(QueryTest {
                model: Some(model.name.clone()),
                measure: Some(Measure::any_row()),
                warn: true,
                is_audit: true,
                ..QueryTest::new(&format!("{}_{name}", model.name), sql)
            }),
            Err(error) => reader.warnings.push(Warning::of("an audit is not run", &error)),
        }
    }
    tests
}

fn grain(model: &Model, node: &Node) -> Result<(String, Template)> {
    let columns =
        Vec::from_iter(node.identifiers()?.iter().map(|name| quoted_column(name.as_str())))
            .join(", ");
    let table = table_of(&model.name);
    let sql = format!(
        "SELECT {columns}, COUNT(*) AS times FROM {table} GROUP BY {columns} HAVING COUNT(*) > 1"
    );
    Ok(("grain".to_owned(), Template::parse(&sql, node.location.clone(), Language::Jinja)?))
}

fn audit(reader: &mut Reader<'_>, model: &Model, node: &Node) -> Result<(String, Template)> {
    let name = node.name()?;
    let above = model.location.path.ancestors().nth(2).unwrap_or(Path::new(""));
    let folders =
        ["audits".into(), above.join("tests/audits"), above.join("audits"), "tests/audits".into()];
    let mut paths = folders.into_iter().map(|folder| folder.join(format!("{name}.sql")));
    let path = paths.find(|path| reader.folder.root.join(path).is_file());
    let path = path.ok_or_else(|| {
        node.invalid(format!("there is no {name}.sql in audits/ or tests/audits/"))
    })?;
    let (text, table) = (reader.folder.read(&path)?, table_of(&model.name));
    // The audit follows its model even if it does not name that.
    let sql = Vec::from_iter(text.split("{table}").map(verbatim)).join(&table);
    let sql = format!("{{% if false %}}{table}{{% endif %}}{sql}");
    Ok((name, Template::parse(&sql, Location::new(path, None), Language::Jinja)?))
}
