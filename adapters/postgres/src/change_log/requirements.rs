//! Finds every right and setting that a subscription lacks, and writes the SQL that mends them.

use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use alluvia_postgres_client::Client;

use super::publication::Publication;
use super::slot::{Names, Slot};
use crate::catalog::rows;
use crate::source_tables::Definition;

/// On Amazon RDS the right to replicate comes with a role.
const FACTS: &str =
    "SELECT pg_is_in_recovery(), current_setting('wal_level'), quote_ident(current_user),
    quote_ident(current_database()), has_database_privilege(current_database(), 'CREATE'),
    EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolreplication OR rolsuper)
        OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
    current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots),
    current_setting('max_wal_senders')";

/// What a source has of a subscription, and what it should have.
pub(super) struct Situation<'a> {
    pub names: &'a Names,
    pub slot: Option<&'a Slot>,
    pub publication: Option<&'a Publication>,
    /// The tables that the log could carry.
    pub tables: &'a [&'a Definition],
    pub is_read_only: bool,
}

#[derive(Default)]
struct Lacks {
    causes: Vec<String>,
    /// Statements that take effect when the server restarts.
    settings: Vec<String>,
    statements: Vec<String>,
    /// What to change in the project.
    keys: Vec<String>,
}

impl Situation<'_> {
    pub(super) fn problem(&self, client: &mut Client) -> Result<Option<Error>> {
        let [standby, level, role, database, may_create, may_replicate, most, slots, senders] =
            rows(client, FACTS)?.pop().unwrap_or_default();
        let elsewhere = |cause: &str, place: &str| {
            let error =
                Error::new(ErrorKind::Unsupported, format!("`sync: log` cannot work {cause}"));
            Ok(Some(error.with_hint(format!("connect to {place}, or use `sync: scan`"))))
        };
        if standby == "t" {
            return elsewhere("on a standby", "the primary");
        } else if client.is_pooled() {
            return elsewhere("through a pooler", "the server's direct address");
        }
        let mut lacks = Lacks::default();
        let number = |text: &str| text.parse::<u32>().unwrap_or(0);
        if level != "logical" {
            lacks.setting(format!("wal_level is {level}"), "wal_level = logical");
        }
        if number(&senders) == 0 {
            lacks.setting("max_wal_senders is 0".to_owned(), "max_wal_senders = 10");
        }
        if self.slot.is_none() && number(&slots) >= number(&most) {
            let more = format!("max_replication_slots = {}", number(&slots) + 4);
            lacks.setting(format!("all {most} replication slots are taken"), &more);
        }
        if may_replicate != "t" {
            lacks.right(
                format!("the role {role} may not replicate"),
                format!("ALTER ROLE {role} REPLICATION"),
            );
        }
        if self.names.owns_publication && !self.is_read_only {
            if self.publication.is_none() && may_create != "t" {
                let grant = format!("GRANT CREATE ON DATABASE {database} TO {role}");
                lacks.right(format!("the role {role} may not create a publication"), grant);
            }
            self.check_owners(&role, &mut lacks);
        }
        self.check_publication(&mut lacks);
        self.check_slot(&mut lacks);
        Ok(lacks.into_error())
    }

    /// Only a table's owner may publish it. If some tables are the role's own, the others are scanned.
    fn check_owners(&self, role: &str, lacks: &mut Lacks) {
        let leaves = || self.tables.iter().flat_map(|table| table.leaves());
        if leaves().next().is_some() && !leaves().any(|leaf| leaf.is_owned) {
            let owners =
                std::collections::BTreeSet::from_iter(leaves().map(|leaf| leaf.owner.as_str()));
            let grant = format!("GRANT {} TO {role}", Vec::from_iter(owners).join(", "));
            lacks.right(
                format!("the role {role} owns none of the tables, so it may not publish them"),
                grant,
            );
        }
    }

    fn check_publication(&self, lacks: &mut Lacks) {
        let (names, name) = (self.names, &self.names.publication);
        let is_forbidden = names.owns_publication && self.is_read_only;
        if is_forbidden {
            lacks.causes.push("a read-only connector makes no publication".to_owned());
            lacks.keys.push(format!("`publication: {name}`"));
        }
        let Some(publication) = self.publication else {
            if is_forbidden || !names.owns_publication {
                let leaves = self.tables.iter().flat_map(|table| table.leaves());
                let list =
                    Vec::from_iter(leaves.map(|leaf| leaf.sql_name.as_str())).join(", ONLY ");
                let tables = if list.is_empty() { list } else { format!(" FOR TABLE ONLY {list}") };
                lacks.right(
                    format!("there is no publication {name}"),
                    names.publication_sql("CREATE") + &tables,
                );
            }
            return;
        };
        let alter = names.publication_sql("ALTER");
        if !publication.has_all_operations {
            let all = format!("{alter} SET (publish = 'insert, update, delete, truncate')");
            lacks.right(format!("the publication {name} leaves out some operations"), all);
        }
        for table in self.tables.iter().flat_map(|table| publication.partial(table)) {
            lacks.right(
                format!("the publication {name} has a row filter or a list of columns for {table}"),
                format!("{alter} DROP TABLE {table}; {alter} ADD TABLE {table}"),
            );
        }
    }

    fn check_slot(&self, lacks: &mut Lacks) {
        let (names, name) = (self.names, &self.names.slot);
        if names.owns_slot && self.is_read_only {
            lacks.causes.push("a read-only connector makes no slot".to_owned());
            lacks.keys.push(format!("`slot: {name}`"));
        }
        match self.slot {
            Some(slot) if !slot.fits => {
                lacks
                    .causes
                    .push(format!("the slot {name} is not a pgoutput slot of this database"));
                lacks.keys.push("another `slot`".to_owned());
            }
            _ if names.owns_slot && !self.is_read_only => {}
            None => lacks.right(format!("there is no slot {name}"), names.slot_creation()),
            Some(slot) if slot.confirmed.is_none() && !slot.is_active => lacks.right(
                format!("the server has removed the log of the slot {name}"),
                format!("{}; {}", names.slot_removal(), names.slot_creation()),
            ),
            Some(_) => {}
        }
    }
}

impl Lacks {
    fn setting(&mut self, cause: String, setting: &str) {
        self.causes.push(cause);
        self.settings.push(format!("ALTER SYSTEM SET {setting}"));
    }

    fn right(&mut self, cause: String, statement: String) {
        self.causes.push(cause);
        self.statements.push(statement);
    }

    fn into_error(self) -> Option<Error> {
        let script = |statements: &[String]| format!("`{};`", statements.join("; "));
        let steps = [
            (!self.settings.is_empty())
                .then(|| format!("run {} and restart the server", script(&self.settings))),
            (!self.statements.is_empty()).then(|| format!("run {}", script(&self.statements))),
            (!self.keys.is_empty()).then(|| format!("give the mirror {}", self.keys.join(" and "))),
        ];
        let steps = Vec::from_iter(steps.into_iter().flatten()).join(", then ");
        let message = format!("the source cannot give its log: {}", self.causes.join("; "));
        let hint =
            format!("as an administrator, {steps}; or use `sync: scan`, which needs only SELECT");
        (!self.causes.is_empty())
            .then(|| Error::new(ErrorKind::Unsupported, message).with_hint(hint))
    }
}
