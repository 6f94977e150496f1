//! A real PgBouncer in transaction mode, in front of one database.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::{ChildServer, Database};

/// A running pooler. It stops when dropped.
pub struct PgBouncer(ChildServer);

impl PgBouncer {
    pub(crate) fn start(database: &Database, settings: &str) -> PgBouncer {
        let Database { host, port: server, user, password, name, .. } = database;
        let mut folders: Vec<_> =
            std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect();
        folders.push("/usr/sbin".into());
        let program = folders.iter().map(|folder| folder.join("pgbouncer")).find(|it| it.is_file());
        let program = program.expect(
            "these tests need PgBouncer: run `apt-get install pgbouncer` or `brew install pgbouncer`",
        );
        PgBouncer(ChildServer::start(|folder, [port]| {
            // Taking server connections in turn exposes a client that expects the same one again.
            let ini = format!(
                "[databases]\n{name} = host={host} port={server}\n[pgbouncer]\n\
                 listen_addr = {host}\nlisten_port = {port}\nunix_socket_dir =\n\
                 auth_type = md5\nauth_file = users.txt\n\
                 pool_mode = transaction\nserver_round_robin = 1\n{settings}\n"
            );
            fs::write(folder.join("pgbouncer.ini"), ini).unwrap();
            fs::write(folder.join("users.txt"), format!("\"{user}\" \"{password}\"\n")).unwrap();
            let mut command = Command::new(program);
            // PgBouncer refuses to run as root.
            if fs::metadata(folder).unwrap().uid() == 0 {
                command.args(["--user", "nobody"]);
            }
            command.arg("pgbouncer.ini");
            command
        }))
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }
}
