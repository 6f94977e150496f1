//! Keeps a subscription's publication to the tables that can be published without harm.
//!
//! It names partitions one by one and never their table. A new partition may have no replica identity, and would
//! refuse the application's updates if it were published with its table.

use std::collections::{BTreeSet, HashMap};

use alluvia_plugin_sdk::Result;
use alluvia_postgres_client::Client;

use super::slot::Names;
use crate::catalog::rows;
use crate::dialect::{PostgresSql, quote};
use crate::session::{attempt, major_version};
use crate::source_tables::{Definition, Part};

/// The SQLSTATEs of a lock that was not granted in time, a deadlock, and a table that is gone.
const IN_THE_WAY: [&str; 3] = ["55P03", "40P01", "42P01"];

/// Changing a publication takes a lock that blocks no query or write, only DDL. Autovacuum yields after a second.
const SHORT_WAIT: &str = "SET LOCAL lock_timeout = 1500";

/// The first version in which a publication can have whole schemas.
const SCHEMAS_FROM: u32 = 15;

pub(super) struct Publication {
    /// It changes when the publication is altered or made again.
    version: String,
    pub has_all_operations: bool,
    has_all_tables: bool,
    /// Whether a partition's changes come under its table's name, even those of one that has been dropped since.
    is_via_root: bool,
    tables: HashMap<u32, Member>,
    /// The OID of each schema's membership, by the schema's.
    schemas: HashMap<u32, String>,
}

struct Member {
    /// It changes when the table is taken out and added again.
    oid: String,
    sql_name: String,
    /// Whether it has a row filter or a list of columns.
    is_partial: bool,
}

impl Publication {
    pub(super) fn read(client: &mut Client, name: &str) -> Result<Option<Self>> {
        let sql = format!(
            "SELECT oid, xmin, pubinsert AND pubupdate AND pubdelete AND pubtruncate, puballtables, to_jsonb(p)->>'pubviaroot'
            FROM pg_publication p WHERE pubname = {}",
            quote(name)
        );
        let Some([oid, xmin, operations, all, via_root]) = rows(client, &sql)?.pop() else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT prrelid, r.oid, format('%s.%I', relnamespace::regnamespace, relname),
                coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL
            FROM pg_publication_rel r JOIN pg_class c ON c.oid = prrelid WHERE prpubid = {oid}"
        );
        let member = |[table, oid, sql_name, partial]: [String; 4]| {
            Some((table.parse().ok()?, Member { oid, sql_name, is_partial: partial == "t" }))
        };
        let tables = rows(client, &sql)?.into_iter().filter_map(member).collect();
        let mut schemas = HashMap::new();
        if major_version(client) >= SCHEMAS_FROM {
            let sql =
                format!("SELECT pnnspid, oid FROM pg_publication_namespace WHERE pnpubid = {oid}");
            let found = rows(client, &sql)?.into_iter();
            schemas.extend(found.filter_map(|[schema, oid]| Some((schema.parse().ok()?, oid))));
        }
        let (has_all_operations, has_all_tables) = (operations == "t", all == "t");
        Ok(Some(Self {
            version: format!("{oid}:{xmin}"),
            has_all_operations,
            has_all_tables,
            is_via_root: via_root == "true",
            tables,
            schemas,
        }))
    }

    /// A text that stays the same only while all the table's rows are published, or `None` if they are not.
    pub(super) fn membership(&self, table: &Definition) -> Option<String> {
        let of = |part: &Part| {
            let named = self.tables.get(&part.oid).map(|member| &member.oid);
            self.schemas.get(&part.schema_oid).or(named).map(String::as_str)
        };
        let whole = table.parts.iter().find(|part| part.oid == table.oid).and_then(of);
        let members = match whole {
            _ if self.has_all_tables => Vec::new(),
            Some(whole) => vec![whole],
            None => table.leaves().map(of).collect::<Option<_>>()?,
        };
        let is_whole = self.has_all_operations
            && !self.hides_partitions_of(table)
            && self.partial(table).next().is_none();
        is_whole.then(|| format!("{} {}", self.version, members.join(" ")))
    }

    pub(super) fn hides_partitions_of(&self, table: &Definition) -> bool {
        self.is_via_root && table.leaves().all(|leaf| leaf.oid != table.oid)
    }

    /// The names of the table's parts that have a row filter or a list of columns.
    pub(super) fn partial<'a>(&'a self, table: &'a Definition) -> impl Iterator<Item = &'a str> {
        let members = table.parts.iter().filter_map(|part| self.tables.get(&part.oid));
        members.filter(|member| member.is_partial).map(|member| member.sql_name.as_str())
    }

    pub(super) fn has(&self, part: &Part) -> bool {
        self.tables.contains_key(&part.oid)
    }
}

impl Names {
    pub(super) fn publication_sql(&self, verb: &str) -> String {
        format!("{verb} PUBLICATION {}", PostgresSql::name(&self.publication))
    }

    /// Takes all but the `wanted` tables out of our publication.
    pub(super) fn unpublish_others(
        &self,
        client: &mut Client,
        publication: &Publication,
        wanted: &[&Definition],
    ) -> Result<()> {
        let kept: BTreeSet<_> =
            wanted.iter().flat_map(|table| table.leaves()).map(|leaf| leaf.oid).collect();
        let others = publication.tables.iter().filter(|(oid, _)| !kept.contains(oid));
        let others: Vec<_> = others.map(|(_, member)| member.sql_name.as_str()).collect();
        for table in self.alter(client, "DROP", &others)? {
            client.host().warn(format!(
                "{table} is locked, and stays published until the next run; if it has no replica identity, it \
                 refuses updates until then, or until `{} DROP TABLE {table}`",
                self.publication_sql("ALTER")
            ));
        }
        Ok(())
    }

    /// Adds the tables that our publication lacks. One that is locked is left for the next run.
    pub(super) fn publish(
        &self,
        client: &mut Client,
        publication: Option<&Publication>,
        wanted: &[&Definition],
    ) -> Result<()> {
        let leaves = wanted.iter().flat_map(|table| table.leaves());
        let lacking = leaves.filter(|leaf| publication.is_none_or(|it| !it.has(leaf)));
        self.alter(client, "ADD", &Vec::from_iter(lacking.map(|leaf| leaf.sql_name.as_str())))
            .map(drop)
    }

    /// Adds or drops tables, and gives those that were locked.
    fn alter<'a>(
        &self,
        client: &mut Client,
        verb: &str,
        tables: &[&'a str],
    ) -> Result<Vec<&'a str>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let list = tables.join(", ONLY ");
        let sql =
            format!("{SHORT_WAIT}; {} {verb} TABLE ONLY {list}", self.publication_sql("ALTER"));
        match attempt(client, &sql, &IN_THE_WAY)? {
            None => Ok(Vec::new()),
            Some(_) if tables.len() == 1 => Ok(tables.to_vec()),
            Some(_) => {
                let alone = tables.chunks(1).map(|table| self.alter(client, verb, table));
                Ok(alone.collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }
}
