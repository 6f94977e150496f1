//! Tries what the adapter believes of BigQuery, and only the service can show.

use alluvia_plugin_sdk::http::Repeat;
use alluvia_plugin_sdk::{
    Adapter, Assignment, Assumption, Column, Condition, Connection, ErrorKind, Expr, Join,
    JoinKind, Line, Merge, MergeInsert, MergeUpdate, Projection, Query, Relation, Result, Script,
    ScriptReply, Select, Source, SqlType, Step, TableName, TimeUnit, Value, script, testing,
};
use serde_json::{Value as Json, json};

use crate::api::error;
use crate::api::jobs::{self, Scope};
use crate::api::wire::{JobRef, TableRef};
use crate::{BigQuery, abandoned, catalog, read, types};

type Trial<'a> = alluvia_plugin_sdk::Trial<'a, BigQuery>;
type Check = fn(&mut Trial<'_>) -> Result<()>;

pub(crate) fn all() -> Vec<Assumption<BigQuery>> {
    let all: [(&str, Check); 15] = [
        ("A script that fails rolls its transaction back, and keeps what came before.", rollback),
        ("A script gives each statement's count, and a merge's by kind.", counts),
        ("A script's error gives the line of the statement that failed.", failed_line),
        (
            "A script can leave a transaction open in a session, and a second that changes the same table is refused as a conflict.",
            conflict,
        ),
        ("A second job with the same id is refused as a duplicate.", job_id),
        ("A dry run gives the columns that the query gives.", dry_run),
        ("A view's query comes back as its definition.", definition),
        (
            "A table made through the API takes a Parquet load at once, with its dates and JSON numbers.",
            load,
        ),
        (
            "A copy replaces a table that requires a partition filter, which a filter that every row passes satisfies.",
            partition_filter,
        ),
        ("A new table does not keep its stage's partition expiry.", expiry),
        ("A join and an EXISTS can match NULL with NULL, and NaN with NaN.", null_safe_joins),
        ("A full build keeps a table's row access policy.", policy_survives),
        ("A dry run shows that a table has a row access policy.", policy_shows),
        ("A result of many pages is read whole.", large_result),
        ("The account can search its own jobs for transactions that were left open.", search),
    ];
    all.into_iter().map(|(claim, check)| Assumption { claim, check }).collect()
}

fn apply(trial: &mut Trial<'_>, step: &Step) -> Result<()> {
    trial.connection.apply(step, trial.adapter.dialect()).map(drop)
}

fn run(trial: &mut Trial<'_>, lines: Vec<Line>, query: Option<Query>) -> Result<ScriptReply> {
    script::run(&mut trial.connection, &Script { lines, query }, trial.adapter.dialect())
}

/// Makes an empty table with the column `id`.
fn empty(trial: &mut Trial<'_>, name: &str) -> Result<(TableName, String)> {
    let (table, sql) = trial.table(name);
    let columns = [Column::new("id", SqlType::Int64)];
    testing::load(&mut trial.connection, trial.adapter.dialect(), &table, &columns, Vec::new())?;
    Ok((table, sql))
}

fn create_as(table: &TableName, sql: &str, layout: &Json) -> Step {
    let (query, layout) = (Query::Sql(sql.into()), layout.as_object().cloned().unwrap_or_default());
    Step::CreateAs { table: table.clone(), query, layout }
}

fn insert(table: &TableName, id: i64) -> Line {
    let (columns, rows) = (vec!["id".into()], vec![vec![id.into()]]);
    Line::Execute(Step::InsertValues { table: table.clone(), columns, rows })
}

/// Merges the ids 1 and 2 into a table.
fn merge(table: &TableName) -> Line {
    let id = |alias: &str| Expr::Column(Some(alias.into()), "id".into());
    let ids = Relation::Query(Query::Sql("SELECT id FROM UNNEST([1, 2]) AS id".into()));
    let set = vec![Assignment { column: "id".into(), value: id("b") }];
    Line::Execute(Step::Merge(Box::new(Merge {
        table: table.clone(),
        source: Source { relation: ids, alias: "b".into() },
        on: Condition::Same(id(Step::TARGET), id("b")),
        delete: None,
        update: Some(MergeUpdate { when: None, set: set.clone() }),
        insert: Some(MergeInsert { when: None, values: set }),
    })))
}

fn rollback(trial: &mut Trial<'_>) -> Result<()> {
    let (table, sql) = empty(trial, "rolled_back")?;
    let never = Line::Require(Query::Sql(format!("SELECT 1 FROM {sql} WHERE id = 3")));
    let lines = vec![insert(&table, 1), Line::Begin, insert(&table, 2), never, Line::Commit];
    let failure = run(trial, lines, None).err();
    trial.expect(failure, Some(script::unmet()))?;
    let rows = testing::values(&mut trial.connection, &format!("SELECT id FROM {sql}"))?;
    trial.expect(rows, vec![vec![1.into()]])
}

fn counts(trial: &mut Trial<'_>) -> Result<()> {
    let (table, _) = empty(trial, "counted")?;
    let lines = vec![Line::Begin, insert(&table, 1), merge(&table), Line::Commit];
    let affected = run(trial, lines, None)?.affected;
    let seen = [affected[1].rows, affected[2].rows, affected[2].inserted];
    trial.expect(seen, [Some(1), Some(2), Some(1)])
}

fn failed_line(trial: &mut Trial<'_>) -> Result<()> {
    let failing = "SELECT ERROR('on purpose') AS n";
    let first = Line::Require(Query::Sql("SELECT\n1".into()));
    let failure = run(trial, vec![first], Some(Query::Sql(failing.into()))).err();
    trial.expect(failure.and_then(|error| error.statement).as_deref(), Some(failing))
}

fn conflict(trial: &mut Trial<'_>) -> Result<()> {
    let (table, sql) = trial.table("contested");
    apply(trial, &create_as(&table, "SELECT 1 AS id", &Json::Null))?;
    let update = |id: i64| {
        let set = vec![Assignment { column: "id".into(), value: Expr::Literal(id.into()) }];
        let filter = Condition::All(Vec::new());
        Line::Execute(Step::Update { table: table.clone(), source: None, set, filter })
    };
    let read = Query::Sql(format!("SELECT id FROM {sql}"));
    let rows = run(trial, vec![Line::Begin, update(2)], Some(read))?.rows;
    trial.expect(rows, vec![vec![2.into()]])?;
    let lines = [Line::Begin, update(3), Line::Commit];
    let second = trial.connect()?.script(&lines, None, trial.adapter.dialect()).map(drop);
    let first = trial.connection.commit();
    let refused = Vec::from_iter([first, second].into_iter().filter_map(|it| Some(it.err()?.kind)));
    trial.expect(refused, vec![ErrorKind::Conflict])
}

fn job_id(trial: &mut Trial<'_>) -> Result<()> {
    let api = trial.connection.api()?;
    let id = JobRef::new(&api, api.config.location.clone());
    let url = id.collection(&api);
    let body = json!({"jobReference": id, "configuration": Scope::default().job(&api, "SELECT 1")});
    let insert = || api.send(|http| http.post(&url).json(&body)).and_then(error::checked);
    insert()?;
    trial.expect(insert().err().and_then(|error| error.code).as_deref(), Some("duplicate"))
}

fn dry_run(trial: &mut Trial<'_>) -> Result<()> {
    let sql = "SELECT 1 AS id, NUMERIC '1.5' AS n, CURRENT_DATETIME() AS seen, [STRUCT('a' AS s)] AS l LIMIT 0";
    let fields =
        jobs::dry_run(&trial.connection.api()?, &Scope::default(), sql)?.query.schema.fields;
    let (columns, _) = testing::collect(&mut trial.connection, sql)?;
    trial.expect(fields.iter().map(types::column).collect(), columns)
}

fn definition(trial: &mut Trial<'_>) -> Result<()> {
    let (view, sql) = (trial.table("viewed").0, "SELECT 1 AS n");
    apply(trial, &Step::CreateView { view: view.clone(), query: Query::Sql(sql.into()) })?;
    let seen = trial.connection.table(&view);
    apply(trial, &Step::DropView(view))?;
    trial.expect(seen?.and_then(|view| view.definition).as_deref(), Some(sql))
}

fn load(trial: &mut Trial<'_>) -> Result<()> {
    let (table, sql) = trial.table("loaded");
    let columns = [
        Column::new("seen", SqlType::Timestamp(TimeUnit::Micro)),
        Column::new("doc", SqlType::Json),
    ];
    let row = vec![Value::Timestamp(1000), Value::Json("[67.174118]".into())];
    let batches = vec![testing::batch(&columns, &[row])?];
    testing::load(&mut trial.connection, trial.adapter.dialect(), &table, &columns, batches)?;
    let query = format!("SELECT seen, CAST(JSON_VALUE(doc, '$[0]') AS FLOAT64) AS n FROM {sql}");
    let rows = testing::values(&mut trial.connection, &query)?;
    trial.expect(rows, vec![vec![Value::Timestamp(1000), Value::Double(67.174118)]])
}

/// Builds a table in full, through a stage with one row.
fn build(trial: &mut Trial<'_>, table: &TableName, layout: &Json) -> Result<()> {
    let stage = trial.table(&format!("_alv_{}", table.name)).0;
    apply(trial, &create_as(&stage, "SELECT 1 AS id, CURRENT_DATE() AS day", layout))?;
    let layout = layout.as_object().cloned().unwrap_or_default();
    apply(trial, &Step::Replace { table: table.clone(), stage, layout })
}

fn partition_filter(trial: &mut Trial<'_>) -> Result<()> {
    let (table, sql) = trial.table("filtered");
    let layout = json!({"partition_by": "day", "require_partition_filter": true});
    apply(trial, &create_as(&table, "SELECT 7 AS id, CURRENT_DATE() AS day", &layout))?;
    build(trial, &table, &layout)?;
    let unfiltered = testing::values(&mut trial.connection, &format!("SELECT id FROM {sql}"));
    trial
        .expect(unfiltered.is_err_and(|error| error.message.contains("without a filter")), true)?;
    let from = Some(Source { relation: Relation::Table(table.clone()), alias: "t".into() });
    let all = Select { from, ..Select::default() }.into();
    let rows = run(trial, vec![merge(&table)], Some(all))?.rows;
    trial.expect(rows.len(), 2)
}

fn expiry(trial: &mut Trial<'_>) -> Result<()> {
    let (table, api) = (trial.table("unexpiring").0, trial.connection.api()?);
    build(trial, &table, &json!({"partition_by": "day"}))?;
    trial.expect(catalog::table(&api, &table)?.unwrap_or_default().expiry(), &Json::Null)
}

fn null_safe_joins(trial: &mut Trial<'_>) -> Result<()> {
    let table = trial.table("joined").0;
    let rows = "SELECT IF(n = 1, NULL, n) AS id, IF(n = 1, NULL, 'a') AS code, \
                IF(n = 1, NULL, CAST('NaN' AS FLOAT64)) AS ratio FROM UNNEST([1, 2]) AS n";
    apply(trial, &create_as(&table, rows, &Json::Null))?;
    trial.connection.table(&table)?;
    let source =
        |alias: &str| Source { relation: Relation::Table(table.clone()), alias: alias.into() };
    let count = |name: &str| {
        let side = |alias: &str| match Expr::Column(Some(alias.into()), name.into()) {
            text if name == "code" => Expr::Bytewise(Box::new(text)),
            other => other,
        };
        let same = |alias| Condition::Same(side("a"), side(alias));
        let inner =
            Select { from: Some(source("c")), filter: Some(same("c")), ..Select::default() };
        Select {
            columns: vec![Projection { expr: Expr::CountRows, name: None }],
            from: Some(source("a")),
            joins: vec![Join { kind: JoinKind::Left, source: source("b"), on: same("b") }],
            filter: Some(Condition::Exists(Box::new(inner))),
            ..Select::default()
        }
    };
    let counts = Query::UnionAll(["id", "code", "ratio"].map(count).into());
    let rows = run(trial, Vec::new(), Some(counts))?.rows;
    trial.expect(rows, vec![vec![2.into()]; 3])
}

/// Makes a table with one row, and a policy that lets everybody who can read the table see all of it.
pub(crate) fn guarded(trial: &mut Trial<'_>, name: &str) -> Result<TableName> {
    let (table, api) = (trial.table(name).0, trial.connection.api()?);
    apply(trial, &create_as(&table, "SELECT 7 AS id, CURRENT_DATE() AS day", &Json::Null))?;
    let at = TableRef::new(&api.config.project, &table)?;
    let mut reference = json!(at);
    reference["policyId"] = "all_rows".into();
    let policy = json!({"rowAccessPolicyReference": reference, "filterPredicate": "TRUE",
        "grantees": ["allAuthenticatedUsers"]});
    let url = api.config.url(&format!("{}/rowAccessPolicies", at.path()));
    api.fetch::<Json>(|http| http.post(&url).json(&policy).repeat(Repeat::Safe)).map(|_| table)
}

fn policy_survives(trial: &mut Trial<'_>) -> Result<()> {
    let (table, api) = (guarded(trial, "guarded")?, trial.connection.api()?);
    build(trial, &table, &Json::Null)?;
    let built = catalog::table(&api, &table)?.unwrap_or_default();
    let policies = catalog::policies::of(&api, &table, &built)?;
    trial.expect(policies, vec!["the row access policy `all_rows`".to_owned()])
}

fn policy_shows(trial: &mut Trial<'_>) -> Result<()> {
    let (plain, api) = (trial.table("plain").0, trial.connection.api()?);
    apply(trial, &create_as(&plain, "SELECT 7 AS id", &Json::Null))?;
    let shows = |name: &TableName| {
        catalog::policies::filters_rows(
            &api,
            name,
            &catalog::table(&api, name)?.unwrap_or_default(),
        )
    };
    let seen = [shows(&plain)?, shows(&guarded(trial, "shown")?)?];
    trial.expect(seen, [false, true])
}

fn large_result(trial: &mut Trial<'_>) -> Result<()> {
    let sql = "SELECT id FROM UNNEST(GENERATE_ARRAY(1, 12000)) AS id";
    let (_, batches) = testing::collect(&mut trial.connection, sql)?;
    trial.expect(batches.iter().map(|batch| batch.num_rows()).sum(), 12000_usize)
}

fn search(trial: &mut Trial<'_>) -> Result<()> {
    let ((table, _), api) = (empty(trial, "located")?, trial.connection.api()?);
    let location = catalog::table(&api, &table)?.and_then(|table| table.location);
    let sql = abandoned::query(&api.config.project, location.as_deref().unwrap_or("US"));
    read::first_page(&api, &Scope { location, ..Scope::default() }, &sql).map(drop)
}
