//! Runs steps, and turns on the Delta features that a table turns out to need.

use alluvia_plugin_sdk::{Affected, Dialect, Error, ErrorKind, Result, Step};
use serde_json::json;

use crate::api::statements::{self, Delivery, Names};
use crate::api::{Api, error, unity};
use crate::dialect::DatabricksSql;
use crate::{catalog, syntax, view};

/// Column names with spaces or punctuation need this. It is not the default, since older readers
/// cannot read such a table.
const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
const NEEDS_MAPPING: [&str; 2] =
    ["DELTA_INVALID_CHARACTERS_IN_COLUMN_NAME", "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE"];

/// Runs a statement, and reads its counts if it has some.
pub(crate) fn execute(api: &Api, sql: &str, names: Names) -> Result<Affected> {
    let run = || {
        let mut affected = Affected::default();
        if !syntax::counts_rows(sql) {
            return statements::run(api, sql, Delivery::Arrow, names).map(|_| affected);
        }
        let counts = statements::texts(api, sql, names)?;
        affected.rows = counts.number("num_affected_rows");
        affected.inserted = counts.number("num_inserted_rows");
        affected.deleted = counts.number("num_deleted_rows");
        Ok(affected)
    };
    run().map_err(|error: Error| error.with_statement(sql))
}

pub(crate) fn apply(api: &Api, step: &Step) -> Result<Affected> {
    match step {
        Step::CreateView { view, query } => return view::define(api, view, query),
        // A renamed model's own table takes its history, its grants and its masks with it, which a copy would not.
        Step::Replace { table, stage, .. }
            if !stage.is_stage() && catalog::stored(api, table)?.is_none() =>
        {
            let [from, to] = [stage, table].map(|name| DatabricksSql.table(name));
            return execute(api, &format!("ALTER TABLE {from} RENAME TO {to}"), Names::Qualified);
        }
        Step::CreateSchema(schema) if unity::has_schema(api, schema)? == Some(true) => {
            return api.config.may_write().map(|()| Affected::default());
        }
        _ => {}
    }
    let refusal = match run(api, step) {
        Err(error) if error.kind != ErrorKind::Config => error,
        done => return done,
    };
    let raced = refusal.kind == ErrorKind::Conflict
        || error::is(&refusal, &["TABLE_OR_VIEW_ALREADY_EXISTS"]);
    let there = match step {
        // Another run may have created it, or this account may not be allowed to create schemas.
        Step::CreateSchema(schema) => catalog::has_schema(api, schema).unwrap_or(false),
        Step::CreateTable { table, if_missing: true, .. } if raced => {
            catalog::stored(api, table)?.is_some()
        }
        Step::AddColumns { .. } => return add_columns(api, step, refusal),
        _ => false,
    };
    if there {
        return Ok(Affected::default());
    }
    match with_mapping(step).filter(|_| needs_mapping(&refusal)) {
        Some(mapped) => run(api, &mapped),
        None => Err(refusal),
    }
}

fn run(api: &Api, step: &Step) -> Result<Affected> {
    let names = match step {
        Step::CreateSchema(_)
        | Step::CreateTable { .. }
        | Step::InsertValues { .. }
        | Step::DropTable(_)
        | Step::DropView(_) => Names::Qualified,
        _ => Names::Bare,
    };
    let statements = DatabricksSql.step(step)?;
    statements.iter().try_fold(Affected::default(), |_, sql| execute(api, sql, names))
}

/// Turns on the features that new columns need. Delta names only one in each refusal.
fn add_columns(api: &Api, step: &Step, mut refusal: Error) -> Result<Affected> {
    let Step::AddColumns { table, .. } = step else { return Err(refusal) };
    let mut tried = Vec::new();
    loop {
        let manual = error::is(&refusal, &["DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT"]);
        let mut features = ["timestampNtz", "variantType-preview", "variantType"].into_iter();
        let property = match features.find(|name| manual && refusal.message.contains(name)) {
            Some(feature) => format!("'delta.feature.{feature}' = 'supported'"),
            None if needs_mapping(&refusal) => format!("'{COLUMN_MAPPING}' = 'name'"),
            None => return Err(refusal),
        };
        if tried.contains(&property) {
            return Err(refusal);
        }
        let sql =
            format!("ALTER TABLE {} SET TBLPROPERTIES ({property})", DatabricksSql.table(table));
        execute(api, &sql, Names::Qualified)?;
        tried.push(property);
        match run(api, step) {
            Err(error) => refusal = error,
            added => return added,
        }
    }
}

pub(crate) fn needs_mapping(refusal: &Error) -> bool {
    error::is(refusal, &NEEDS_MAPPING)
}

pub(crate) fn with_mapping(step: &Step) -> Option<Step> {
    let mut step = step.clone();
    let (Step::CreateTable { layout, .. }
    | Step::CreateAs { layout, .. }
    | Step::Replace { layout, .. }) = &mut step
    else {
        return None;
    };
    let properties = layout.entry("properties").or_insert(json!({})).as_object_mut()?;
    properties.entry(COLUMN_MAPPING).or_insert("name".into());
    Some(step)
}
