//! Creates the ledger's tables and checks their format.

use alluvia_abi::{
    Assignment, Column, Condition, Expr, Identifier, Layout, Locks, Request, Select, SqlType, Step,
    TableName, TimeUnit, Value,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::Connection;
use crate::plan::sql::{aggregate, any_row, column, literal, table};
use crate::{Cause, Error, Result};

/// The ledger format that this version writes. A ledger with a later format is refused.
const FORMAT: i64 = 1;

const TEXT: SqlType = SqlType::Text;
const NUMBER: SqlType = SqlType::Int64;
const TIME: SqlType = SqlType::Timestamp(TimeUnit::Micro);

/// A table's name and columns.
pub(crate) struct TableSpec(pub &'static str, pub &'static [(&'static str, SqlType)]);

const VERSION: TableSpec = TableSpec("format", &[("version", NUMBER)]);
pub(crate) const MODELS: TableSpec =
    TableSpec("models", &[("target", TEXT), ("seq", NUMBER), ("entry", TEXT)]);
pub(super) const PARTITIONS: TableSpec = TableSpec(
    "partitions",
    &[
        ("target", TEXT),
        ("generation", TEXT),
        ("partition_key", TEXT),
        ("seq", NUMBER),
        ("entry", TEXT),
    ],
);
pub(crate) const HISTORY: TableSpec = TableSpec(
    "history",
    &[
        ("target", TEXT),
        ("run_id", TEXT),
        ("model", TEXT),
        ("started_at", TIME),
        ("milliseconds", NUMBER),
        ("outcome", TEXT),
        ("kind", TEXT),
        ("rows_read", NUMBER),
        ("rows_inserted", NUMBER),
        ("rows_updated", NUMBER),
        ("rows_deleted", NUMBER),
        ("error", TEXT),
    ],
);

/// This table is optional: early ledgers of format 1 do not have it, and runs work without it.
pub(crate) const RUNNING: TableSpec = TableSpec(
    "running",
    &[("target", TEXT), ("run_id", TEXT), ("model", TEXT), ("started_at", TIME), ("holder", TEXT)],
);

/// This table is optional too. It is written when a run ends, since a commit cannot hold its own time.
pub(crate) const DETAILS: TableSpec = TableSpec(
    "history_details",
    &[("target", TEXT), ("run_id", TEXT), ("phases", TEXT), ("statement", TEXT)],
);

/// A lease cannot be renewed while its holder's transaction is open, so the holder adds rows here. It is made on first use.
pub(super) const RENEWALS: TableSpec =
    TableSpec("renewals", &[("holder", TEXT), ("expires", NUMBER)]);

/// The tables that a run needs, each with the consequence to report if it has gone missing.
const NEEDED: [(&TableSpec, &str); 4] = [
    (
        &MODELS,
        "states and watermarks are lost, and each table counts as one that Alluvia did not make",
    ),
    (&PARTITIONS, "it is no longer known which partitions were loaded"),
    (&HISTORY, "the record of earlier runs is lost, but no model is affected"),
    (&VERSION, "nothing is lost"),
];

const OPTIONAL: [&TableSpec; 2] = [&RUNNING, &DETAILS];

/// The ledger of one connector.
#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    pub schema: Identifier,
}

/// Where a model's rows and its ledger entries lie.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub table: TableName,
    /// What the ledger and the locks call the table.
    pub key: String,
    pub ledger: Ledger,
}

pub(crate) struct Contents {
    tables: Vec<Identifier>,
    has_version: bool,
}

impl Contents {
    pub(crate) fn has(&self, spec: &TableSpec) -> bool {
        self.has_table(&spec.0.into())
    }

    pub(crate) fn has_table(&self, name: &Identifier) -> bool {
        self.tables.iter().any(|own| own.matches(name))
    }
}

impl Ledger {
    /// Whether the table of heads exists. It fails if the ledger's format is too new.
    pub(crate) fn exists(&self, connection: &mut Connection) -> Result<bool> {
        Ok(self.contents(connection)?.has(&MODELS))
    }

    /// Finds out which of the ledger's tables exist. It fails if the ledger's format is too new.
    pub(crate) fn contents(&self, connection: &mut Connection) -> Result<Contents> {
        let tables = connection.tables(&self.schema, "")?;
        let contents = Contents { tables, has_version: false };
        if !contents.has(&VERSION) {
            return Ok(contents);
        }
        let versions = table(&self.table(&VERSION), "f");
        let newest = aggregate(versions, [Expr::Max(Box::new(column("version")))]);
        match connection.fetch_row(newest)?.first().and_then(Value::as_integer) {
            Some(version) if version > FORMAT => {
                let message = format!(
                    "the ledger in schema {} has format {version}, and this Alluvia reads up to {FORMAT}",
                    self.schema
                );
                Err(Error::refused(message).with_hint("upgrade Alluvia"))
            }
            version => Ok(Contents { has_version: version.is_some(), ..contents }),
        }
    }

    /// Creates the ledger, or any of its tables that are missing. Several processes may safely do this at once.
    /// It gives the tables that it found.
    pub(crate) fn ensure(&self, connection: &mut Connection) -> Result<Contents> {
        let mut found = self.contents(connection)?;
        if found.has_version && NEEDED.iter().all(|(spec, _)| found.has(spec)) {
            for spec in OPTIONAL.into_iter().filter(|spec| !found.has(spec)) {
                // It is no error if this role may not create it.
                let _ = self.create(connection, spec);
            }
            return Ok(found);
        }
        // A ledger with no version and no rows is new, even if another process has already created some tables.
        let existed = found.has_version || self.has_rows(connection, &found)?;
        if existed {
            found = self.contents(connection)?;
        } else {
            connection.execute(Step::CreateSchema(self.schema.clone()))?;
        }
        self.create_missing(connection)?;
        for (spec, loss) in NEEDED.iter().filter(|(spec, _)| existed && !found.has(spec)) {
            let name = self.table(spec);
            connection
                .warn(format!("the ledger's table {name} was missing, and is made again; {loss}"));
        }
        // The version is written last, so that its presence proves that every table once existed.
        if !found.has_version {
            connection.execute(self.insert(&VERSION, vec![vec![FORMAT.into()]]))?;
        }
        Ok(found)
    }

    /// Deletes rows from one of the ledger's tables, and tries once more after an error that may not recur.
    pub(crate) fn delete(&self, connection: &mut Connection, step: Step) -> Result<()> {
        match connection.execute(step.clone()).map_err(|error| (error.cause(), error)) {
            // Some warehouses report a conflict whenever two transactions change the same table.
            Err((Some(Cause::Conflict), _)) => {}
            // Postgres refuses deletes from a table that has joined a publication, until the adapter has adjusted it.
            Err((Some(Cause::Sql), error)) => self.create_missing(connection).map_err(|_| error)?,
            outcome => return outcome.map(drop).map_err(|(_, error)| error),
        }
        connection.execute(step).map(drop)
    }

    /// Creates each table if it is missing. This also gives the adapter a chance to adjust an existing table to what
    /// its warehouse now requires.
    fn create_missing(&self, connection: &mut Connection) -> Result<()> {
        let mut specs = OPTIONAL.into_iter().chain(NEEDED.map(|(spec, _)| spec));
        specs.try_for_each(|spec| self.create(connection, spec))
    }

    pub(super) fn create(&self, connection: &mut Connection, spec: &TableSpec) -> Result<()> {
        let keyed = spec.0 == MODELS.0 && connection.capabilities.locks == Locks::Native;
        let step = Step::CreateTable {
            table: self.table(spec),
            columns: spec.1.iter().map(|(name, ty)| Column::new(*name, ty.clone())).collect(),
            primary_key: Vec::from_iter(keyed.then(|| "target".into())),
            layout: Layout::new(),
            if_missing: true,
        };
        connection.execute(step).map(drop)
    }

    fn has_rows(&self, connection: &mut Connection, found: &Contents) -> Result<bool> {
        for (spec, _) in NEEDED.iter().filter(|(spec, _)| found.has(spec)) {
            if connection.finds(any_row(&self.table(spec)))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a query on one ledger table, and returns no rows if the table is missing. Do not call it in a transaction.
    pub(super) fn read(
        &self,
        connection: &mut Connection,
        spec: &TableSpec,
        query: Select,
    ) -> Result<Vec<Vec<Value>>> {
        match connection.fetch(query) {
            Ok(rows) => Ok(rows.values),
            Err(_) if matches!(connection.table(&self.table(spec)), Ok(None)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn table(&self, spec: &TableSpec) -> TableName {
        TableName::new(&self.schema, spec.0)
    }

    pub(super) fn insert(&self, spec: &TableSpec, rows: Vec<Vec<Value>>) -> Step {
        let columns = spec.1.iter().map(|(name, _)| (*name).into()).collect();
        Step::InsertValues { table: self.table(spec), columns, rows }
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, target: &str, entry: &Value) -> Result<T> {
        serde_json::from_str(&entry.to_string()).map_err(|error| {
            let message =
                format!("the entry of {target} in schema {} is damaged: {error}", self.schema);
            Error::refused(message)
                .with_hint("restore it, or delete its rows and run its model alone, with `--select NAME --full-refresh --adopt`")
        })
    }
}

pub(super) fn encode(entry: &impl Serialize) -> Result<Value> {
    let failed = |error| Error::data(format!("cannot write a ledger entry: {error}"));
    serde_json::to_string(entry).map(Value::Text).map_err(failed)
}

/// The request to set values in the one row that passes `filter`. It fails if there is no such row.
pub(super) fn update_one(table: TableName, set: Vec<(&str, Value)>, filter: Condition) -> Request {
    Request::Execute { step: update(table, set, filter), expect_rows: Some(1) }
}

pub(super) fn update(table: TableName, set: Vec<(&str, Value)>, filter: Condition) -> Step {
    let assign =
        |(name, value): (&str, _)| Assignment { column: name.into(), value: literal(value) };
    Step::Update { table, source: None, set: set.into_iter().map(assign).collect(), filter }
}
