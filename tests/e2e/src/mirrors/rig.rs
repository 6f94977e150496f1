//! A Postgres database, and a project whose mirror `app` copies it.

use std::sync::OnceLock;

use alluvia_test_servers::{Database, Postgres};

use super::comparison::differences;
use crate::harness::{Engine, Output, Process, Project, wait_until};

pub(super) const MIRROR: &str = "models/app.yaml";
pub(super) const LOGICAL: &str =
    "wal_level = logical\nmax_replication_slots = 64\nmax_wal_senders = 64\n";

const SLOTS: &str = "pg_replication_slots WHERE database = current_database()";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SyncKind {
    Scan,
    Log,
}

/// Making a slot waits for every open transaction of the server, so a test that keeps one open
/// must not use this one.
fn logical_server() -> &'static Postgres {
    static SHARED: OnceLock<Postgres> = OnceLock::new();
    SHARED.get_or_init(|| Postgres::start(LOGICAL))
}

pub(super) struct Rig {
    /// Its default connector is the destination, and its connector `app` is the source.
    pub project: Project,
    pub source: Database,
    sync: SyncKind,
}

impl Rig {
    /// Mirrors the tables that the script makes into DuckDB. Nothing has run yet.
    pub(super) fn new(sync: SyncKind, script: &str) -> Self {
        Self::to(Engine::DuckDb, sync, script)
    }

    /// As [`Self::new`], after a first run.
    #[track_caller]
    pub(super) fn loaded(sync: SyncKind, script: &str) -> Self {
        let rig = Self::new(sync, script);
        rig.settle();
        rig
    }

    pub(super) fn to(destination: Engine, sync: SyncKind, script: &str) -> Self {
        let server = match sync {
            SyncKind::Scan => Postgres::shared(),
            SyncKind::Log => logical_server(),
        };
        Self::on(server, destination, sync, script)
    }

    pub(super) fn on(server: &Postgres, destination: Engine, sync: SyncKind, script: &str) -> Self {
        let (project, source) = (Project::between(destination, destination), server.database());
        project.append(
            "alluvia.yaml",
            &format!("  app: {{driver: postgres, dsn: '{}'}}\n", source.dsn()),
        );
        let rig = Self { project, source, sync };
        rig.sql(script);
        rig.mirror(&["tables: [public.*]"]);
        rig
    }

    /// Writes the mirror's file, with these lines under `mirror`. It ends in the keys of `output`.
    pub(super) fn mirror(&self, lines: &[&str]) {
        let sync = if self.sync == SyncKind::Log { "  sync: log\n" } else { "" };
        let lines: String = lines.iter().map(|line| format!("  {line}\n")).collect();
        let output = format!("output:\n  connector: {}\n", self.project.output.name());
        self.project.write(MIRROR, &format!("mirror:\n  connector: app\n{sync}{lines}{output}"));
    }

    /// Makes the connector `app` log in as a new role that has no rights, and gives its name.
    pub(super) fn log_in_as_new_role(&self) -> String {
        let Database { user, password, name, .. } = &self.source;
        let (role, dsn) = (format!("role_of_{name}"), self.source.dsn());
        self.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD '{password}'"));
        let as_role = dsn.replace(&format!("//{user}:"), &format!("//{role}:"));
        self.project.edit("alluvia.yaml", &dsn, &as_role);
        role
    }

    /// Runs a script on the source, as a superuser.
    #[track_caller]
    pub(super) fn sql(&self, script: &str) -> String {
        self.source.psql(script)
    }

    /// The sorted rows of a query on the destination.
    #[track_caller]
    pub(super) fn rows(&self, sql: &str) -> Vec<String> {
        self.project.rows(sql)
    }

    #[track_caller]
    pub(super) fn alluvia(&self, arguments: &str) -> Output {
        self.project.alluvia(arguments)
    }

    /// Starts a run that leaves no core dump if it aborts, with these `NAME=value` words as its environment.
    pub(super) fn start_run(&self, environment: &str) -> Process {
        let script = format!("ulimit -c 0; {environment} exec alluvia run --json");
        Process::start(self.project.program("/bin/sh").args(["-ec", &script]))
    }

    /// A run that must succeed and leave every table equal to the source's. Gives its report.
    #[track_caller]
    pub(super) fn settle(&self) -> Output {
        let report = self.project.run();
        let differences = self.differences(&[]);
        assert!(differences.is_empty(), "{differences}\n{report}");
        report
    }

    /// These tables equal the source's, in the columns that the source has now.
    #[track_caller]
    pub(super) fn assert_equal(&self, tables: &[&str]) {
        let differences = self.differences(tables);
        assert!(differences.is_empty(), "{differences}");
    }

    /// How these tables differ from the source's. With none named, it compares all.
    #[track_caller]
    pub(super) fn differences(&self, tables: &[&str]) -> String {
        differences(&self.source, tables, "app", |sql| self.rows(sql))
    }

    /// The names of the columns of a table in the destination.
    #[track_caller]
    pub(super) fn columns(&self, table: &str) -> Vec<String> {
        self.rows(&format!(
            "SELECT column_name FROM information_schema.columns
             WHERE table_schema = 'app' AND table_name = '{table}'"
        ))
    }

    /// The source's lasting slots. A temporary one may outlive its process by a moment.
    pub(super) fn slots(&self) -> Vec<String> {
        self.lines(&format!("SELECT slot_name FROM {SLOTS} AND NOT temporary ORDER BY 1"))
    }

    /// The only slot, once the server has seen its reader leave.
    #[track_caller]
    pub(super) fn idle_slot(&self) -> String {
        let active = format!("SELECT count(*) FROM {SLOTS} AND active");
        wait_until("no slot is in use", || self.sql(&active) == "0");
        let [slot] = self.slots().try_into().expect("there is one slot");
        slot
    }

    pub(super) fn publications(&self) -> Vec<String> {
        self.lines("SELECT pubname FROM pg_publication ORDER BY 1")
    }

    pub(super) fn published_tables(&self) -> Vec<String> {
        self.lines("SELECT DISTINCT tablename FROM pg_publication_tables ORDER BY 1")
    }

    /// Where the source's log ends now.
    pub(super) fn position(&self) -> String {
        self.sql("SELECT pg_current_wal_insert_lsn()")
    }

    /// Whether the only slot has been told a later position than this.
    #[track_caller]
    pub(super) fn slot_is_past(&self, position: &str) -> bool {
        let slot = self.idle_slot();
        let is_past = format!("confirmed_flush_lsn > '{position}'");
        self.sql(&format!("SELECT {is_past} FROM {SLOTS} AND slot_name = '{slot}'")) == "t"
    }

    fn lines(&self, sql: &str) -> Vec<String> {
        self.sql(sql).lines().map(str::to_owned).collect()
    }
}

/// A shared server has room for only so many slots. A server of the test's own may have stopped.
impl Drop for Rig {
    fn drop(&mut self) {
        if let Ok(mut client) = postgres::Client::connect(&self.source.dsn(), postgres::NoTls) {
            let sql =
                format!("SELECT pg_drop_replication_slot(slot_name) FROM {SLOTS} AND NOT active");
            let _ = client.batch_execute(&sql);
        }
    }
}
