//! Parses the connection strings of Snowflake's Go driver, which Rill projects use.

use std::collections::HashMap;

use alluvia_plugin_sdk::{Keys, Result};
use percent_encoding::percent_decode_str;

#[derive(Default)]
pub(crate) struct Dsn {
    /// The string's values, by the names of the connector keys that they stand for.
    pub keys: HashMap<String, String>,
    pub session_parameters: Vec<(String, String)>,
}

pub(crate) fn parse(text: &str) -> Result<Dsn> {
    let text = text.trim().trim_start_matches("snowflake://");
    let (login, rest) = text.rsplit_once('@').unwrap_or(("", text));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut path = path.split('/');
    let [place, database, schema] = [(); 3].map(|()| path.next().unwrap_or_default());
    if place.is_empty() || path.any(|more| !more.is_empty()) {
        return Err(Keys::invalid("dsn", "of the form user:password@account/database/schema"));
    }

    let mut dsn = Dsn::default();
    let parts =
        [("user", user), ("password", password), ("database", database), ("schema", schema)];
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')).chain(parts) {
        let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
        // The driver's own options are in camel case, and Snowflake's parameters are not.
        if name.contains('_') {
            dsn.session_parameters.push((name.to_owned(), value));
        } else if !value.is_empty() {
            dsn.keys.insert(name.to_owned(), value);
        }
    }
    dsn.locate(place);
    Ok(dsn)
}

impl Dsn {
    /// What follows the `@` is an account, or a host with its port.
    fn locate(&mut self, place: &str) {
        let account = match (place.split_once(':'), self.keys.get("region")) {
            (Some((host, _)), _) => {
                let scheme = self.keys.get("protocol").map_or("https", String::as_str);
                self.keys.insert("endpoint".to_owned(), format!("{scheme}://{place}"));
                host.to_owned()
            }
            (None, Some(region)) if !place.contains('.') && region != "us-west-2" => {
                format!("{place}.{region}")
            }
            (None, _) => {
                if place.contains(".snowflakecomputing.") && self.keys.contains_key("account") {
                    self.keys.insert("endpoint".to_owned(), place.to_owned());
                }
                place.to_owned()
            }
        };
        self.keys.entry("account".to_owned()).or_insert(account);
    }
}
