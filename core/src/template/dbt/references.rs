//! `ref`, `source` and `this`.

use alluvia_abi::Value as Sql;
use minijinja::Value;

use super::context::{Evaluation, current, raise};
use super::python::{Arguments, Moment, Outcome};
use super::relation::Relation;
use super::{Kind, Reference, Resource, query, table};
use crate::template::invalid;

pub(super) fn to_model(arguments: &Arguments) -> Outcome {
    let has_package = arguments.given.len() > 1;
    let named = |name| arguments.some_text(usize::MAX, name);
    refer(Reference::Ref {
        package: arguments.some_text(0, "").filter(|_| has_package),
        name: arguments.text(has_package.into(), "name")?,
        version: named("version").or_else(|| named("v")),
    })
}

pub(super) fn to_source(arguments: &Arguments) -> Outcome {
    refer(Reference::Source {
        source: arguments.text(0, "source_name")?,
        table: arguments.text(1, "table_name")?,
    })
}

pub(super) fn this(it: &Evaluation<'_>) -> Value {
    let mut relation = Relation::of(it.resource);
    if it.unit_test.is_some() {
        relation.place.sql = Some(query::THIS.to_owned());
    } else if let Some(scope) = it.scope().filter(|_| is_elsewhere(it.resource)) {
        relation.place.sql = scope.names.this().ok();
    }
    relation.into()
}

/// The bounds of the batch that a `microbatch` model is rendered for.
pub(super) fn batch(it: &Evaluation<'_>) -> Option<[Value; 2]> {
    let row = it.scope().filter(|scope| scope.has_batches())?.partition?;
    let bound = |name| match row.get(name)? {
        Sql::Text(text) => text.trim_end_matches('Z').parse().ok(),
        other => table::time_of(other),
    };
    Some([bound("start")?, bound("end")?].map(|time| Moment::utc(time).into()))
}

/// Whether its query or its table is on another connector than the profile's.
fn is_elsewhere(resource: &Resource) -> bool {
    resource.setting("connector").or(resource.setting("output_connector")).is_some()
}

fn refer(reference: Reference) -> Outcome {
    current(|it| {
        let Some(scope) = it.scope() else {
            it.effects.borrow_mut().parsed.references.push(reference);
            return Ok(this(it));
        };
        let (catalog, own) = (&it.dialect.catalog, it.resource);
        let missing = || raise(invalid(format!("{reference} names nothing that is enabled")));
        let at = catalog
            .find(&reference, &it.dialect.settings.root, &own.package)
            .ok_or_else(missing)?;
        let other = &catalog.resources[at];
        let is_known =
            own.parents.contains(&at) || other.id == own.id || own.kind == Kind::Operation;
        if !is_known && other.kind != Kind::Source {
            let why = format!(
                "{reference} is reached only while the SQL runs, so nothing says to build it first"
            );
            return Err(raise(
                invalid(why)
                    .with_hint(format!("add the line `-- depends_on: {{{{ {reference} }}}}`")),
            ));
        }
        let mut relation = Relation::of(other);
        if it.unit_test.is_some() || other.is_ephemeral() {
            relation.place.parts = [None, None, Some(query::add_cte(it, other)?)];
            (relation.place.is_quoted, relation.place.sql) = Default::default();
        } else if other.kind == Kind::Source && own.setting("connector").is_some() {
            relation.place.parts[0] = None;
        } else if other.is_built() && (is_elsewhere(own) || is_elsewhere(other)) {
            relation.place.sql = Some(scope.names.model(&other.own_name).map_err(raise)?);
        }
        let is_filtered =
            own.configured("incremental_strategy") == Some("microbatch") && other.id != own.id;
        if let Some((column, [start, end])) =
            other.configured("event_time").zip(batch(it)).filter(|_| is_filtered)
        {
            relation.filter = Some(format!("{column} >= '{start}' and {column} < '{end}'"));
        }
        Ok(relation.into())
    })
}
