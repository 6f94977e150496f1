//! A real Postgres server in a temporary folder, which ends with the process that started it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{PgBouncer, Proxy, free_port};

const HOST: &str = "127.0.0.1";
const USER: &str = "alluvia";
const PASSWORD: &str = "test-password-7Qx";

/// The zone is not UTC and dates are not ISO, so that a client which relies on either shows it.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
max_connections = 300
fsync = off
full_page_writes = off
timezone = 'America/Los_Angeles'
datestyle = 'SQL, MDY'
ssl = on
";

/// `md5` means SCRAM for every role whose password is stored that way, which is the default.
const ACCESS: &str = "
local all all md5
hostnossl all tls_only 127.0.0.1/32 reject
host all all 127.0.0.1/32 md5
host replication all 127.0.0.1/32 md5
";

/// Its input ends when the test process does, however that happens.
const JANITOR: &str = r#"read -r _; "$1/pg_ctl" stop -m immediate -D "$2/data"; rm -rf "$2""#;

/// A running server. It logs in by password, offers TLS, and admits a role named `tls_only` only over TLS.
pub struct Postgres {
    programs: PathBuf,
    folder: PathBuf,
    owner: Option<(u32, u32)>,
    port: u16,
    janitor: Option<Child>,
    databases: AtomicU32,
}

impl Postgres {
    /// The server that all tests of this process share.
    pub fn shared() -> &'static Postgres {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(|| Postgres::start(""))
    }

    /// A server of the caller's own, with further lines of `postgresql.conf`. It stops when dropped.
    pub fn start(settings: &str) -> Postgres {
        let server = Postgres::without_data();
        server.initialise(settings);
        server.listen();
        server
    }

    /// A new server that replays this one's log and answers queries. It has the same settings.
    pub fn standby(&self) -> Postgres {
        let mut standby = Postgres::without_data();
        standby.databases = self.databases.load(Ordering::Relaxed).into();
        let mut backup = standby.command(self.programs.join("pg_basebackup"));
        backup.args(["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
        output(backup.arg("--dbname").arg(self.named("postgres".to_owned()).dsn()))
            .unwrap_or_else(|error| panic!("pg_basebackup failed: {error}"));
        let settings = fs::read_to_string(standby.folder.join("data/postgresql.conf")).unwrap();
        standby.write("data/postgresql.conf", &format!("{settings}{}\n", standby.sockets()));
        fs::copy(self.root_certificate(), standby.root_certificate()).unwrap();
        standby.listen();
        standby
    }

    /// This standby's copy of one of its primary's databases.
    pub fn copy_of(&self, database: &Database) -> Database {
        self.named(database.name.clone())
    }

    /// Shuts the server down, and keeps its data.
    pub fn stop(&self) {
        self.control(&["stop", "--mode=fast"]);
    }

    /// Stops and starts the server, as some settings need.
    pub fn restart(&self) {
        self.stop();
        self.listen();
    }

    /// Stops the primary, promotes this stopped standby, and serves at the primary's address.
    /// What the primary committed after the standby stopped is lost.
    pub fn take_over_from(&mut self, primary: &Postgres) {
        primary.stop();
        self.listen();
        self.control(&["promote"]);
        self.port = primary.port;
        self.restart();
    }

    /// A new, empty database.
    pub fn database(&self) -> Database {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.named("postgres".to_owned()).psql(&format!("CREATE DATABASE {name}"));
        self.named(name)
    }

    /// The PEM file of the authority that signed the server's certificate, which names `localhost` only.
    pub fn root_certificate(&self) -> PathBuf {
        self.folder.join("root.crt")
    }

    /// The folder that holds the server's Unix socket.
    pub fn socket_folder(&self) -> &Path {
        &self.folder
    }

    fn without_data() -> Postgres {
        let programs = find_programs();
        let folder = tempfile::Builder::new().prefix("alluvia-pg-").tempdir().unwrap().keep();
        // Postgres refuses to run as root.
        let owner = (fs::metadata(&folder).unwrap().uid() == 0).then(unprivileged_user);
        let port = free_port();
        let mut server =
            Postgres { programs, folder, owner, port, janitor: None, databases: 0.into() };
        server.hand_over(&server.folder);
        server.janitor = Some(server.start_janitor());
        server
    }

    fn named(&self, name: String) -> Database {
        let psql = self.programs.join("psql");
        Database { host: HOST, port: self.port, user: USER, password: PASSWORD, name, psql }
    }

    fn start_janitor(&self) -> Child {
        self.command("/bin/sh")
            .args(["-c", JANITOR, "janitor"])
            .args([&self.programs, &self.folder])
            // A group of its own, so that a signal to the tests' group spares it.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("/bin/sh starts")
    }

    fn initialise(&self, settings: &str) {
        self.write("password", PASSWORD);
        output(self.command(self.programs.join("initdb")).args([
            "--pgdata=data",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "--username",
            USER,
        ]))
        .unwrap_or_else(|error| panic!("initdb failed: {error}"));
        let sockets = self.sockets();
        self.write("data/postgresql.conf", &format!("{SETTINGS}{sockets}\n{settings}\n"));
        self.write("data/pg_hba.conf", ACCESS);
        self.write_certificates().expect("certificates can be generated");
    }

    fn sockets(&self) -> String {
        format!("unix_socket_directories = '{}'", self.folder.display())
    }

    fn write_certificates(&self) -> Result<(), rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Alluvia test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate =
            CertificateParams::new(["localhost".to_owned()])?.signed_by(&key, &authority)?;
        self.write("root.crt", &authority.pem());
        self.write("data/server.crt", &certificate.pem());
        self.write("data/server.key", &key.serialize_pem());
        Ok(())
    }

    fn listen(&self) {
        let mut start = self.command(self.programs.join("pg_ctl"));
        start.args(["start", "--wait", "--timeout=300", "--pgdata=data", "--log=log"]);
        if output(start.arg(format!("--options=-p {}", self.port))).is_err() {
            let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
            panic!("Postgres did not start:\n{log}");
        }
    }

    fn control(&self, arguments: &[&str]) {
        let mut command = self.command(self.programs.join("pg_ctl"));
        output(command.args(arguments).args(["--wait", "--timeout=300", "--pgdata=data"]))
            .unwrap_or_else(|error| panic!("pg_ctl {arguments:?} failed: {error}"));
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_clear().env("LC_ALL", "C");
        command.env("PATH", "/usr/bin:/bin");
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&path);
    }

    fn hand_over(&self, path: &Path) {
        if let Some((user, group)) = self.owner {
            chown(path, Some(user), Some(group)).unwrap();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(janitor) = &mut self.janitor {
            // Waiting closes its input first.
            let _ = janitor.wait();
        }
    }
}

/// A database, and a superuser's login to it.
#[derive(Debug, Clone)]
pub struct Database {
    pub host: &'static str,
    pub port: u16,
    pub user: &'static str,
    pub password: &'static str,
    pub name: String,
    psql: PathBuf,
}

impl Database {
    /// A URL with the password. It turns TLS off, so that a [`Proxy`] can read the messages.
    pub fn dsn(&self) -> String {
        let Database { host, port, user, password, name, .. } = self;
        format!("postgres://{user}:{password}@{host}:{port}/{name}?sslmode=disable")
    }

    /// The same URL with libpq's other options set to nothing. A plugin that is loaded into the
    /// test's own process then takes nothing from this machine's `PG*` variables.
    pub fn isolated_dsn(&self) -> String {
        let options = "service hostaddr options sslcert sslkey channel_binding connect_timeout \
            target_session_attrs application_name";
        options.split(' ').fold(self.dsn(), |dsn, option| format!("{dsn}&{option}="))
    }

    /// A new PgBouncer in front of the server, with further lines of its `[pgbouncer]` section,
    /// and this database as reached through it.
    pub fn behind_pgbouncer(&self, settings: &str) -> (PgBouncer, Database) {
        let pooler = PgBouncer::start(self, settings);
        let database = Database { port: pooler.port(), ..self.clone() };
        (pooler, database)
    }

    /// A new proxy in front of the server, and this database as reached through it.
    pub fn behind_proxy(&self) -> (Proxy, Database) {
        let proxy = Proxy::start(self.port);
        let database = Database { port: proxy.port(), ..self.clone() };
        (proxy, database)
    }

    /// A session that stays open, as an application's does.
    pub fn client(&self) -> postgres::Client {
        postgres::Client::connect(&self.dsn(), postgres::NoTls).unwrap()
    }

    /// Postgres's benchmark on this database, with these arguments, which spaces separate.
    pub fn pgbench(&self, arguments: &str) -> Command {
        let mut pgbench = Command::new(self.psql.with_file_name("pgbench"));
        pgbench.env_clear().stdin(Stdio::null());
        pgbench.args(arguments.split_whitespace()).arg(self.dsn());
        pgbench
    }

    /// Runs a script with Postgres's own client, in UTC, and panics if it fails.
    /// Returns one line per row, with `|` between the values and nothing for NULL.
    pub fn psql(&self, script: &str) -> String {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(script.as_bytes()).unwrap();
        let mut psql = Command::new(&self.psql);
        psql.env_clear().envs([
            ("PGTZ", "UTC"),
            ("PGDATESTYLE", "ISO"),
            ("PGCLIENTENCODING", "UTF8"),
        ]);
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", &self.dsn(), "-f"]).arg(file.path());
        output(&mut psql).unwrap_or_else(|error| panic!("{script}\n{error}"))
    }
}

/// What the command printed: its output if it succeeded, else its errors.
fn output(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn unprivileged_user() -> (u32, u32) {
    let id = |flag, name| output(Command::new("id").args([flag, name])).ok()?.parse().ok();
    ["postgres", "nobody"]
        .into_iter()
        .find_map(|name| Some((id("-u", name)?, id("-g", name)?)))
        .expect("Postgres does not run as root, and there is no user `postgres` or `nobody`")
}

fn find_programs() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let configured = output(Command::new("pg_config").arg("--bindir")).map(PathBuf::from);
    let mut installed: Vec<PathBuf> =
        ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt"]
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path().join("bin"))
            .collect();
    installed.sort();
    std::env::split_paths(&path)
        .chain(configured)
        .chain(installed.into_iter().rev())
        .find(|folder| {
            ["initdb", "pg_ctl", "postgres", "psql"].iter().all(|name| folder.join(name).is_file())
        })
        .expect(
            "these tests need Postgres's programs (initdb, pg_ctl, postgres, psql): \
             run `apt-get install postgresql` or `brew install postgresql`, or put them on PATH",
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_serves_until_it_is_dropped_and_leaves_nothing() {
        let server = Postgres::start("work_mem = '7MB'");
        let (_proxy, database) = server.database().behind_proxy();
        assert_eq!(database.psql("SHOW work_mem; SELECT 1, NULL, 'é'"), "7MB\n1||é");

        let (folder, port) = (server.folder.clone(), server.port);
        drop(server);
        assert!(!folder.exists());
        assert!(std::net::TcpStream::connect((HOST, port)).is_err());
    }

    #[test]
    fn a_standby_takes_over_the_address_without_the_commits_that_it_missed() {
        let primary = Postgres::start("");
        let database = primary.database();
        database.psql("CREATE TABLE t AS SELECT 1 AS id");
        let mut standby = primary.standby();
        assert_eq!(standby.copy_of(&database).psql("SELECT pg_is_in_recovery(), * FROM t"), "t|1");

        standby.stop();
        database.psql("INSERT INTO t VALUES (2)");
        standby.take_over_from(&primary);
        assert_eq!(database.psql("INSERT INTO t VALUES (3); TABLE t"), "1\n3");
    }
}
