//! What libpq reads besides a connection string: `PG*` variables, the service file and the
//! password file. No message quotes anything that these hold.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use alluvia_plugin_sdk::{Error, ErrorKind, Result};

use crate::config::{Config, Server, is_known};

/// Gives the value of an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The folders in which builds of libpq look for a socket by default.
const DEFAULT_SOCKETS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

pub(crate) fn in_home(environment: Environment<'_>, name: &str) -> Option<PathBuf> {
    Some(Path::new(&environment("HOME")?).join(name))
}

/// The options of a service, from the user's file or else from the system's.
pub(crate) fn service(name: &str, environment: Environment<'_>) -> Result<Vec<(String, String)>> {
    let own = match environment("PGSERVICEFILE") {
        Some(path) => Some(path.into()),
        None => in_home(environment, ".pg_service.conf").filter(|path| path.exists()),
    };
    let folder = environment("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
    let system = Some(Path::new(&folder).join("pg_service.conf")).filter(|path| path.exists());
    for path in own.into_iter().chain(system) {
        let unusable = |why: String| {
            let path = path.display();
            Error::new(ErrorKind::Config, format!("cannot use the service file {path}: {why}"))
        };
        let text = fs::read(&path).map_err(|why| unusable(why.to_string()))?;
        let text = String::from_utf8_lossy(&text);
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if !lines.any(|(_, line)| line.starts_with(&format!("[{name}]"))) {
            continue;
        }
        let section = lines.take_while(|(_, line)| !line.starts_with('['));
        let option = |(number, line): (usize, &str)| match line.split_once('=') {
            Some((key, value)) if key != "service" && is_known(key, value) => {
                Ok((key.to_owned(), value.to_owned()))
            }
            _ => Err(unusable(format!("line {number} sets no option that Alluvia knows"))
                .with_hint("write each option as key=value, with no space around the =")),
        };
        let is_blank = |line: &str| line.is_empty() || line.starts_with('#');
        return section.filter(|(_, line)| !is_blank(line)).map(option).collect();
    }
    Err(Error::new(ErrorKind::Config, format!("no service file defines the service \"{name}\""))
        .with_hint("define it in ~/.pg_service.conf, or correct `service` or PGSERVICE"))
}

/// The password on the first line of the password file that matches this login. The error says
/// why a file that exists is ignored.
pub(crate) fn password(config: &Config, server: &Server) -> Result<Option<String>, String> {
    let Some(path) = config.password_file.as_ref() else { return Ok(None) };
    let Ok(file) = fs::metadata(path) else { return Ok(None) };
    if !file.is_file() || file.permissions().mode() & 0o077 != 0 {
        return Err(format!(
            "the password file {} is ignored; it must be a plain file that only its owner can use \
             (chmod 600)",
            path.display()
        ));
    }
    let name = if DEFAULT_SOCKETS.contains(&&*server.host) { "localhost" } else { &server.host };
    let (port, login) = (server.port.to_string(), &config.login);
    let wanted = [name, &port, login.get_dbname().unwrap_or(""), login.get_user().unwrap_or("")];
    let text = fs::read(path).map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    let text = String::from_utf8_lossy(&text);
    let mut lines = text.lines().filter(|line| !line.starts_with('#'));
    Ok(lines.find_map(|line| password_on(line, wanted)).filter(|password| !password.is_empty()))
}

/// Reads `host:port:database:user:password`, where a bare `*` matches anything.
fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        let (value, rest) = field(line);
        line = rest.filter(|_| line.starts_with("*:") || value == wanted)?;
    }
    Some(field(line).0)
}

/// The text before the first `:` that no backslash escapes, and what follows that `:`.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (value, Some(characters.as_str())),
            '\\' => value.push(characters.next().unwrap_or('\\')),
            _ => value.push(character),
        }
    }
    (value, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_line_has_wildcards_and_escapes() {
        for (line, expected) in [
            (r"\:\:1:5432:db:me:a\:b\\c:rest", Some(r"a:b\c")),
            (r"*:*:*:*:ends in \", Some(r"ends in \")),
            (r"*:*:\*:me:p", None),
            ("*:*:d*:me:p", None),
            ("*:5433:db:me:p", None),
            ("*:*:*:me", None),
        ] {
            let found = password_on(line, ["::1", "5432", "db", "me"]);
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }
}
