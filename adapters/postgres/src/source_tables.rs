//! Describes the tables that a mirror reads: their keys, their partitions, and their fingerprints.

use std::collections::{BTreeSet, HashMap};

use alluvia_plugin_sdk::{
    Catalog, Error, ErrorKind, Identifier, Result, SourceTable, TableName, serde_json,
};
use alluvia_postgres_client::Client;
use serde::Deserialize;

use crate::catalog::rows;
use crate::change_log::{BINARY_FROM, is_decodable};
use crate::dialect::quote;
use crate::lock::hash;
use crate::session::{Session, major_version};
use crate::types::Binary;

/// The first OID of an object that `initdb` did not make.
const FIRST_USER_OID: u32 = 16_384;

/// The one built-in type whose items have no binary form.
const ACLITEM_ARRAY: u32 = 1034;

/// A promotion starts a new timeline. A standby cannot tell its own, but it takes no commit back unless it restarts.
const TIMELINE: &str = "SELECT CASE WHEN pg_is_in_recovery() THEN 'standby'
    ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END";

/// A table as the catalog has it.
#[derive(Deserialize)]
pub(crate) struct Definition {
    pub oid: u32,
    schema: Identifier,
    name: Identifier,
    pub is_readable: bool,
    /// Whether other tables inherit from it, and a query of it gives their rows too.
    has_heirs: bool,
    /// Dropped columns count too.
    columns_ever: u32,
    pub columns: Vec<Attribute>,
    /// The key's columns, whether they are unique after every row and not only at a commit, and the OID of their index.
    key: Option<(Vec<Identifier>, bool, u32)>,
    /// The table itself, and its partitions at every level.
    pub parts: Vec<Part>,
    #[serde(skip)]
    pub fingerprint: String,
    /// Why the values of some column cannot come through the log.
    #[serde(skip)]
    undecodable: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Attribute {
    pub name: Identifier,
    pub type_oid: u32,
    pub modifier: i32,
    number: i16,
    /// For a generated column, a text that changes with its expression.
    pub generated: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Part {
    pub oid: u32,
    pub schema_oid: u32,
    pub sql_name: String,
    pub owner: String,
    pub is_owned: bool,
    kind: char,
    pub is_permanent: bool,
    pub file: u32,
    /// It changes when the part is attached to a table, or moved to another schema.
    attached: String,
    logs_whole_rows: bool,
    /// The columns of its replica identity, if that is an index.
    identity: Vec<Identifier>,
}

impl Definition {
    pub(crate) fn name(&self) -> TableName {
        TableName::new(&self.schema, &self.name)
    }

    pub(crate) fn key(&self) -> &[Identifier] {
        self.key.as_ref().map_or(&[], |(columns, ..)| columns)
    }

    /// Whether these columns are its key. The log's order of changes is right only for a key that is enforced.
    pub(crate) fn has_key(&self, key: &[Identifier]) -> bool {
        key.len() == self.key().len()
            && key.iter().all(|name| self.key().iter().any(|own| own.matches(name)))
    }

    /// The parts that hold rows.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.kind != 'p')
    }

    /// Reading `xmin` takes a grant on the whole table, and a foreign table has none.
    pub(crate) fn has_row_versions(&self) -> bool {
        self.is_readable && self.leaves().all(|leaf| leaf.kind == 'r')
    }

    /// Whether a lock on it keeps all that its fingerprint covers from changing.
    pub(crate) fn is_plain(&self) -> bool {
        self.parts.len() == 1
            && self.leaves().count() == 1
            && self.columns.iter().all(|column| column.type_oid < FIRST_USER_OID)
    }

    /// Why the log cannot carry it, or why publishing it would make the application's writes fail.
    pub(crate) fn not_logged(&self) -> Option<String> {
        let mut generated = self.columns.iter().filter(|column| column.generated.is_some());
        let has_generated = generated.clone().next().is_some();
        if generated.any(|column| self.key().contains(&column.name)) {
            return Some("its key has a generated column".to_owned());
        }
        if self.key.as_ref().is_some_and(|(_, is_immediate, _)| !is_immediate) {
            return Some("its key is deferrable".to_owned());
        }
        if self.undecodable.is_some() {
            return self.undecodable.clone();
        }
        self.leaves().find_map(|leaf| {
            let lack = match leaf.logs_whole_rows {
                _ if leaf.kind != 'r' => "is a foreign table",
                _ if !leaf.is_permanent => "is unlogged",
                // From version 18 on, such a table refuses updates once it is published.
                true if has_generated => "has both a generated column and REPLICA IDENTITY FULL",
                false if leaf.identity.is_empty() => "has no replica identity",
                false if !self.key().iter().all(|column| leaf.identity.contains(column)) => {
                    "has a replica identity that lacks part of the key"
                }
                _ => return None,
            };
            Some(match leaf.oid == self.oid {
                true => format!("it {lack}"),
                false => format!("its partition {} {lack}", leaf.sql_name),
            })
        })
    }

    pub(crate) fn to_source(&self) -> SourceTable {
        let columns = self.columns.iter().map(|column| column.name.clone()).collect();
        let mut table = SourceTable::new(self.name(), columns, self.fingerprint.clone());
        table.key = self.key().to_vec();
        table.filter = self.has_heirs.then(|| format!("tableoid = {}", self.oid));
        table.row_versions = self.has_row_versions();
        table.not_logged = self.not_logged();
        table
    }

    fn take_fingerprint(&mut self, server: &str, types: &HashMap<String, String>) {
        let mut text = format!("{server} {} {} {:?}", self.oid, self.columns_ever, self.key);
        for Attribute { name, type_oid, modifier, generated, number } in &self.columns {
            let version = types.get(&type_oid.to_string()).map_or("", String::as_str);
            text += &format!(
                " {number}:{:?}:{type_oid}:{modifier}:{generated:?}:{version}",
                name.as_str()
            );
        }
        for part in &self.parts {
            text += &format!(" {}:{}:{}", part.oid, part.file, part.attached);
        }
        self.fingerprint = format!("{:016x}", hash(&text));
    }
}

/// Identifies the cluster and the database. It is empty on a service that hides the cluster's identifier.
pub(crate) fn database(session: &mut Session) -> Result<String> {
    if let Some(known) = &session.database {
        return Ok(known.clone());
    }
    let sql = "SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database
        WHERE datname = current_database()";
    let found = match session.client.value(sql) {
        Err(error) if error.kind == ErrorKind::Sql => None,
        found => found?,
    };
    Ok(session.database.insert(found.unwrap_or_default()).clone())
}

pub(crate) fn catalog(session: &mut Session, schemas: Option<&[Identifier]>) -> Result<Catalog> {
    let (database, mut catalog) = (database(session)?, Catalog::default());
    if schemas.is_none_or(|schemas| !schemas.is_empty()) {
        let filter = schemas.map_or("true".to_owned(), |schemas| {
            let names = schemas.iter().map(|name| format!("lower({})", quote(name.as_str())));
            format!("lower(n.nspname::text) IN ({})", Vec::from_iter(names).join(", "))
        });
        let tables =
            session.client.atomically(|client| read(client, &database, &query(&filter)))?;
        catalog.tables = tables.iter().map(Definition::to_source).collect();
    }
    catalog.database = Some(database).filter(|database| !database.is_empty());
    Ok(catalog)
}

/// The definitions of those of these tables that exist, in the same order. A transaction must be open.
pub(crate) fn named<'a>(
    client: &mut Client,
    database: &str,
    tables: impl Iterator<Item = &'a TableName> + Clone,
) -> Result<Vec<Option<Definition>>> {
    let list = |names: BTreeSet<&Identifier>| {
        names.iter().fold("NULL".to_owned(), |list, name| list + ", " + &quote(name.as_str()))
    };
    let schemas = list(tables.clone().filter_map(|table| table.schema.as_ref()).collect());
    let names = list(tables.clone().map(|table| &table.name).collect());
    let found = read(
        client,
        database,
        &query(&format!("n.nspname IN ({schemas}) AND c.relname IN ({names})")),
    )?;
    let mut found: HashMap<_, _> = found.into_iter().map(|table| (table.name(), table)).collect();
    Ok(tables.map(|name| found.remove(name)).collect())
}

/// As [`named`], for one table. Planning the query takes far longer than running it, so a session keeps its plan.
pub(crate) fn one(
    session: &mut Session,
    database: &str,
    table: &TableName,
) -> Result<Option<Definition>> {
    let client = &mut session.client;
    let Some(schema) = table.schema.as_ref().filter(|_| !client.is_pooled()) else {
        return Ok(named(client, database, [table].into_iter())?.pop().flatten());
    };
    if !session.has_prepared {
        let query = query("n.nspname = $1 AND c.relname = $2");
        client.execute(&format!("PREPARE alluvia_definition (name, name) AS {query}"))?;
        session.has_prepared = true;
    }
    let sql = format!(
        "SET LOCAL plan_cache_mode = force_generic_plan; EXECUTE alluvia_definition ({}, {})",
        quote(schema.as_str()),
        quote(table.name.as_str())
    );
    Ok(read(client, database, &sql)?.pop().filter(|found| found.name() == *table))
}

fn query(filter: &str) -> String {
    include_str!("source_tables.sql").replace(":filter\n", &format!("{filter}\n"))
}

fn read(client: &mut Client, database: &str, query: &str) -> Result<Vec<Definition>> {
    // The planner's guess at this query's cost would have it compiled, which takes far longer than running it.
    let mut found =
        rows::<1>(client, &format!("SET LOCAL jit = off; {TIMELINE}; {query}"))?.into_iter();
    let server = format!("{database} {}", found.next().unwrap_or_default()[0]);
    let unreadable = |error: serde_json::Error| {
        Error::new(ErrorKind::Internal, format!("a catalog query gave other fields: {error}"))
    };
    let parse = |[json]: [String; 1]| serde_json::from_str(&json).map_err(unreadable);
    let mut tables: Vec<Definition> = found.map(parse).collect::<Result<_>>()?;

    let types = tables.iter().flat_map(|table| &table.columns).map(|column| column.type_oid);
    let own_types: BTreeSet<_> =
        types.filter(|oid| *oid >= FIRST_USER_OID || *oid == ACLITEM_ARRAY).collect();
    let (mut versions, mut unsendable) = (HashMap::new(), BTreeSet::new());
    if !own_types.is_empty() {
        let oids = Vec::from_iter(own_types.iter().map(u32::to_string)).join(",");
        let found = rows::<3>(client, &include_str!("type_versions.sql").replace(":oids", &oids))?;
        for [oid, version, fails] in found {
            unsendable.extend(oid.parse::<u32>().ok().filter(|_| fails == "t"));
            versions.insert(oid, version);
        }
    }
    tables.iter_mut().for_each(|table| table.take_fingerprint(&server, &versions));
    note_undecodable(client, &mut tables, &unsendable)?;
    Ok(tables)
}

/// Finds the tables whose keys cannot be read from the log, or that have a column at which the server's stream would fail.
fn note_undecodable(
    client: &mut Client,
    tables: &mut [Definition],
    unsendable: &BTreeSet<u32>,
) -> Result<()> {
    let log_is_binary = major_version(client) >= BINARY_FROM;
    let key_types = tables
        .iter()
        .flat_map(|table| table.columns.iter().filter(|it| table.key().contains(&it.name)));
    let key_types =
        Vec::from_iter(BTreeSet::from_iter(key_types.map(|it| (it.type_oid, it.modifier))));
    let forms: HashMap<_, _> =
        key_types.iter().copied().zip(Binary::of_all(client, &key_types)?).collect();
    for table in tables {
        let fails = |column: &&Attribute| {
            let form = forms
                .get(&(column.type_oid, column.modifier))
                .filter(|_| table.key().contains(&column.name));
            form.is_some_and(|form| !is_decodable(column.type_oid, form.as_ref(), log_is_binary))
                || (log_is_binary && unsendable.contains(&column.type_oid))
        };
        let column = table.columns.iter().find(fails);
        table.undecodable = column.map(|it| {
            format!("the type of its column \"{}\" cannot be read from the log", it.name)
        });
    }
    Ok(())
}
