//! Reads libpq's two forms of connection string. No error quotes any part of one.
//!
//! The driver's own parser refuses `sslrootcert` and half of the `sslmode`s, and its errors may
//! quote part of a password.

use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;

/// The options of a URL or of `key=value` pairs, in order.
pub(crate) fn parse(dsn: &str) -> Result<Vec<(String, String)>> {
    let dsn = dsn.trim();
    match dsn.split_once("://") {
        Some(("postgres" | "postgresql" | "redshift", rest)) => url(rest),
        Some((scheme, _)) if !scheme.contains('=') => {
            Err(malformed("a URL must begin with postgres:// or postgresql://"))
        }
        _ => keywords(dsn),
    }
}

pub(crate) fn malformed(reason: &str) -> Error {
    Error::new(ErrorKind::Config, format!("the connection string is not valid: {reason}"))
        .with_hint(
            "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters \
         percent-encoded, or host=HOST user=USER password='PASSWORD' dbname=DATABASE",
        )
}

fn url(text: &str) -> Result<Vec<(String, String)>> {
    let before_path = text.split('/').next().unwrap_or_default();
    let (login, rest) = match before_path.rfind('@') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => ("", text),
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    // Parts of a password with a bare slash would be taken for names, and shown in errors.
    if database.contains('@') {
        return Err(malformed("it has an @ after a /"));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut options = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    options.retain(|(_, value)| !value.is_empty());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        options.push(match pair.split_once('=') {
            Some(("ssl", "true")) => ("sslmode", "require"),
            Some(option) => option,
            None => return Err(malformed("an option after the ? has no =")),
        });
    }
    options.into_iter().map(|(key, value)| Ok((decoded(key)?, decoded(value)?))).collect()
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decoded(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    Ok(text.map_err(|_| malformed("a percent-encoded part is not UTF-8"))?.into_owned())
}

fn keywords(mut text: &str) -> Result<Vec<(String, String)>> {
    let mut options = Vec::new();
    while !text.is_empty() {
        let (key, rest) = text.split_once('=').ok_or_else(|| malformed("an option has no ="))?;
        let rest = rest.trim_start();
        let quoted = rest.starts_with('\'');
        let mut characters = rest[usize::from(quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if quoted => break,
                None if quoted => return Err(malformed("a quote is never closed")),
                Some(character) if quoted || !character.is_whitespace() => value.push(character),
                _ => break,
            }
        }
        options.push((key.trim().to_owned(), value));
        text = characters.as_str().trim_start();
    }
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(dsn: &str) -> String {
        let options = parse(dsn).unwrap().into_iter().map(|(key, value)| format!("{key}={value}"));
        options.collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_url_is_percent_decoded_and_may_list_servers() {
        assert_eq!(
            options("postgresql://m%C3%A9:p%2F+@x@[::1]:5,b/d%20b?options=-c%20a%3Db"),
            "user=mé|password=p/+@x|host=::1,b|port=5,|dbname=d b|options=-c a=b"
        );
        assert_eq!(options("postgres://%2Frun%2Fpg/db"), "host=/run/pg|dbname=db");
        assert_eq!(options("postgres:///db?host=/run/pg"), "dbname=db|host=/run/pg");
    }

    #[test]
    fn keyword_values_may_be_quoted_and_escaped() {
        assert_eq!(
            options(r"host = h  password='a \'b://\\' user=c\ d dbname=''"),
            r"host=h|password=a 'b://\|user=c d|dbname="
        );
    }
}
