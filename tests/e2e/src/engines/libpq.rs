//! What a Postgres connector leaves out comes from where libpq would find it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use alluvia_test_servers::Database;

use crate::harness::{Engine, Output, Project};

/// A project whose connector has only a driver.
fn project() -> Project {
    let project = Project::between(Engine::Postgres, Engine::Postgres);
    project.edit("alluvia.yaml", &format!(", dsn: '{}'", project.postgres().dsn()), "");
    project
}

fn which_database(project: &Project, variables: &[(&str, &str)]) -> Output {
    let mut command = project.command("query");
    command.arg("SELECT current_database()").envs(variables.iter().copied());
    Output::of(&mut command).hides(project.postgres().password).hides("s3cret")
}

#[test]
fn the_variables_give_the_server_and_the_login() {
    let project = project();
    let Database { host, port, user, password, name, .. } = project.postgres();
    let port = port.to_string();
    let with = |place, password| {
        let login = [("PGPORT", &*port), ("PGUSER", user), ("PGPASSWORD", password)];
        which_database(&project, &[&login[..], &[(place, host), ("PGDATABASE", name)]].concat())
    };
    with("PGHOST", password).ok().prints(name);
    with("PGHOSTADDR", password).ok().prints(name);
    with("PGHOST", "s3cret").exits(1).says("authentication failed");
}

#[test]
fn a_service_gives_the_server_and_only_a_private_password_file_gives_the_password() {
    let project = project();
    let Database { host, port, user, password, name, .. } = project.postgres();
    project.edit("alluvia.yaml", "driver: postgres", "driver: postgres, dsn: service=shop");
    let service = format!("[shop]\nhost={host}\nport={port}\nuser={user}\ndbname={name}\n");
    fs::write(project.home().join(".pg_service.conf"), service).unwrap();
    let file = project.home().join(".pgpass");
    let lines = format!("*:*:other:*:s3cret\n{host}:{port}:*:{user}:{password}\r\n*:*:*:*:s3cret");
    fs::write(&file, lines).unwrap();

    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    which_database(&project, &[]).exits(1).says("asks for a password").says("chmod 600");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    which_database(&project, &[]).ok().prints(name);
    fs::rename(&file, project.path("passwords")).unwrap();
    which_database(&project, &[("PGPASSFILE", "passwords")]).ok().prints(name);
}
