//! Records how tables and views are defined, so that they can be dropped and made again.

use std::collections::HashMap;

use alluvia_plugin_sdk::{Dialect, Error, ErrorKind, Result, TableName};
use alluvia_postgres_client::Client;

use crate::catalog::{relation_oid, rows};
use crate::dialect::{PostgresSql, quote};
use crate::index::MARK;

/// A table, view or materialized view.
pub(crate) struct Relation {
    oid: String,
    /// Its kind, as `DROP` spells it.
    kind: String,
    /// Its name, qualified and quoted.
    pub(super) name: String,
}

impl Relation {
    pub(crate) fn find(client: &mut Client, name: &TableName) -> Result<Option<Self>> {
        Self::with_oid(client, &relation_oid(name)?)
    }

    fn with_oid(client: &mut Client, oid: &str) -> Result<Option<Self>> {
        let found = rows::<3>(client, &about(oid, "SELECT oid, kind, name FROM it"))?.pop();
        Ok(found.map(|[oid, kind, name]| Self { oid, kind, name }))
    }

    pub(super) fn is_table(&self) -> bool {
        self.kind == "TABLE"
    }

    pub(super) fn is_view(&self) -> bool {
        self.kind == "VIEW"
    }

    /// A query that knows this relation as `it`.
    pub(super) fn query(&self, sql: &str) -> String {
        about(&self.oid, sql)
    }

    /// Gives the stage that will replace it the indexes and constraints that it has.
    pub(super) fn prepare(&self, client: &mut Client, stage: &TableName) -> Result<Prepared> {
        let sql = include_str!("stage_indexes.sql").replace(":mark", &quote(MARK));
        let sql = self.query(&sql.replace(":stage", &quote(&PostgresSql.table(stage))));
        let (columns, mut prepared) =
            (column_names(client, &relation_oid(stage)?)?, Prepared::new());
        for [what, column, early, late] in rows(client, &sql)? {
            if column.is_empty() || columns.contains(&column) {
                run(client, &format!("{what} of {}", self.label()), &early)?;
                prepared.insert(what, late);
            }
        }
        Ok(prepared)
    }

    /// Drops it, runs `create`, and sets on the new one what was set on the old.
    pub(super) fn remake(&self, client: &mut Client, create: &str, done: &Prepared) -> Result<()> {
        let mut parts = self.record_and_drop(client)?;
        for [what, .., sql] in &mut parts {
            done.get(what).into_iter().for_each(|rest| sql.clone_from(rest));
        }
        parts.retain(|[.., sql]| !sql.is_empty());
        client.execute(create).map_err(|error| error.with_statement(create))?;
        self.restore(client, &parts)
    }

    fn record_and_drop(&self, client: &mut Client) -> Result<Vec<Part>> {
        let sql = include_str!("properties.sql").replace(":options", include_str!("options.sql"));
        let parts = rows(client, &self.query(&sql.replace(":mark", &quote(MARK))))?;
        run(client, &self.label(), &format!("DROP {} {}", self.kind, self.name))?;
        Ok(parts)
    }

    fn restore(&self, client: &mut Client, parts: &[Part]) -> Result<()> {
        let oid = format!("{}::regclass", quote(&self.name));
        let kind = Self::with_oid(client, &oid)?.map(|new| new.kind).unwrap_or_default();
        let columns = column_names(client, &oid)?;
        // Default privileges would give the new one readers that the old did not have.
        let revoke = about(
            &oid,
            "SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', name,
                 coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
             FROM it, aclexplode(relacl) WHERE grantee <> relowner",
        );
        for [sql] in rows(client, &revoke)? {
            client.execute(&sql)?;
        }
        for [what, column, only_kind, sql] in parts {
            let applies = (column.is_empty() || columns.contains(column))
                && (only_kind.is_empty() || *only_kind == kind);
            if applies {
                let sql = sql.replacen("COMMENT ON RELATION", &format!("COMMENT ON {kind}"), 1);
                run(client, &format!("{what} of {}", self.label()), &sql)?;
            }
        }
        Ok(())
    }

    fn label(&self) -> String {
        format!("{} {}", self.kind.to_lowercase(), self.name)
    }
}

/// A row of `properties.sql`.
type Part = [String; 4];

/// What is left to do after the swap, for each part that a stage was given before it.
pub(super) type Prepared = HashMap<String, String>;

fn column_names(client: &mut Client, oid: &str) -> Result<Vec<String>> {
    Ok(rows::<1>(client, &format!("SELECT attname FROM pg_attribute WHERE attrelid = {oid}"))?
        .concat())
}

fn about(oid: &str, sql: &str) -> String {
    format!(
        "WITH RECURSIVE it AS (
             SELECT c.*, format('%s.%I', relnamespace::regnamespace, relname) AS name,
                 CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END
                 AS kind
             FROM pg_class c WHERE oid = {oid}
         )\n{sql}"
    )
}

/// The views that read a relation, directly or not, and the foreign keys that point at it.
pub(crate) struct Dependants {
    /// Each view comes with its definition, and after all the views that it reads.
    views: Vec<(Relation, String)>,
    /// Each one's name, and the statements that drop it and add it.
    foreign_keys: Vec<[String; 3]>,
}

impl Dependants {
    pub(crate) fn of(client: &mut Client, relation: &Relation) -> Result<Self> {
        let mut views = Vec::new();
        for [oid, definition] in rows(client, &relation.query(include_str!("views.sql")))? {
            views.extend(Relation::with_oid(client, &oid)?.map(|view| (view, definition)));
        }
        let foreign_keys = rows(client, &relation.query(include_str!("foreign_keys.sql")))?;
        Ok(Self { views, foreign_keys })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.views.is_empty() && self.foreign_keys.is_empty()
    }

    /// Left in place, a key would refuse a `DELETE`, or carry it on into another table.
    pub(super) fn drop_foreign_keys(&self, client: &mut Client) -> Result<()> {
        self.foreign_keys.iter().try_for_each(|[what, drop, _]| run(client, what, drop))
    }

    pub(super) fn add_foreign_keys(&self, client: &mut Client) -> Result<()> {
        self.foreign_keys.iter().try_for_each(|[what, _, add]| run(client, what, add))
    }

    pub(super) fn without_any(
        &self,
        client: &mut Client,
        work: impl FnOnce(&mut Client) -> Result<()>,
    ) -> Result<()> {
        self.without_views(client, |client| {
            self.drop_foreign_keys(client)?;
            work(client)?;
            self.add_foreign_keys(client)
        })
    }

    pub(crate) fn without_views(
        &self,
        client: &mut Client,
        work: impl FnOnce(&mut Client) -> Result<()>,
    ) -> Result<()> {
        let dropped = self.views.iter().rev().map(|(view, _)| view.record_and_drop(client));
        let parts = dropped.collect::<Result<Vec<_>>>()?;
        work(client)?;
        for ((view, definition), parts) in self.views.iter().zip(parts.iter().rev()) {
            // A materialized view is filled later, because that needs its owner's rights.
            let empty = if view.is_view() { "" } else { " WITH NO DATA" };
            let create = format!("CREATE {} {} AS {definition}{empty}", view.kind, view.name);
            run(client, &view.label(), &create)?;
            view.restore(client, parts)?;
        }
        Ok(())
    }
}

/// Runs a statement on behalf of `what`, which a failure names.
fn run(client: &mut Client, what: &str, sql: &str) -> Result<()> {
    let in_the_way = |mut error: Error| {
        if error.kind == ErrorKind::Sql {
            error.message = format!("{what} is in the way: {}", error.message);
            error.hint = Some("drop it, or change the model so that it still fits".to_owned());
        }
        error.with_statement(sql)
    };
    client.execute(sql).map(drop).map_err(in_the_way)
}
