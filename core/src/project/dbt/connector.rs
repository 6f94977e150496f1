//! Turns a target of `profiles.yml` into a connector, and into the `target` that templates see.

use std::path::Path;

use serde_json::{Map, Value as Json};

use super::{Profile, bigquery, duckdb, flag, text};
use crate::Warning;
use crate::project::keys::is_among;

/// Each row is a driver, a key of its profile, and our connector's name for that key.
const RENAMED: &[(&str, &str, &str)] = &[
    ("postgres", "database", "dbname"),
    ("postgres", "pass", "password"),
    ("redshift", "database", "dbname"),
    ("redshift", "pass", "password"),
    ("snowflake", "private_key", "privateKey"),
    ("bigquery", "project", "project_id"),
    ("bigquery", "database", "project_id"),
    ("bigquery", "schema", "dataset"),
    ("bigquery", "maximum_bytes_billed", "max_bytes_billed"),
    ("bigquery", "api_endpoint", "endpoint"),
    ("databricks", "database", "catalog"),
    ("fabric", "server", "host"),
    ("fabric", "access_token", "token"),
    ("fabric", "login_timeout", "connect_timeout"),
    ("fabric", "auth", "authentication"),
    ("fabric", "app_id", "client_id"),
    ("fabric", "app_secret", "client_secret"),
    ("duckdb", "extensions", "init_sql"),
    ("duckdb", "settings", "init_sql"),
    ("duckdb", "secrets", "init_sql"),
    ("duckdb", "attach", "init_sql"),
];

/// The keys that only tune dbt's own client.
const OF_THE_CLIENT: &str = "type threads retries keepalives_idle connect_retries retry_on_database_errors retry_all \
    reuse_connections client_session_keep_alive job_retries job_creation_timeout_seconds job_retry_deadline_seconds \
    job_execution_timeout_seconds timeout_seconds priority keep_open disable_transactions autocommit ra3_node auth_type \
    driver authentication encrypt trust_cert query_timeout method external_root";

/// The keys of a profile that templates may see. The others may hold secrets.
const VISIBLE: &str = "type host server port user account warehouse role path location http_path sslmode threads priority \
    execution_project external_root";

/// The database and the schema, by any of their names.
pub(super) fn target(driver: &str, keys: &Map<String, Json>) -> Map<String, Json> {
    let first = |names: &[&str]| names.iter().find_map(|name| text(keys.get(*name)?));
    let of_file = (driver == "duckdb").then(|| {
        let path = first(&["path"]).unwrap_or_else(|| ":memory:".to_owned());
        let name = path
            .strip_prefix("md:")
            .map_or(path.as_str(), |name| name.split('?').next().unwrap_or(name));
        Path::new(name)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(":memory:", "memory")
    });
    let database = first(&["database", "dbname", "project", "catalog"]).or(of_file);
    let schema = first(&["schema", "dataset"]).unwrap_or_else(|| "main".to_owned());
    let mut visible: Map<_, _> =
        keys.clone().into_iter().filter(|(key, _)| is_among(key, VISIBLE)).collect();
    visible.entry("threads").or_insert(1.into());
    let (databases, schemas): (&[_], &[_]) = match driver {
        "postgres" | "redshift" => (&["database", "dbname"], &["schema"]),
        "bigquery" => (&["database", "project"], &["schema", "dataset"]),
        "databricks" => (&["database", "catalog"], &["schema"]),
        _ => (&["database"], &["schema"]),
    };
    visible.extend(databases.iter().map(|key| ((*key).to_owned(), database.clone().into())));
    visible.extend(schemas.iter().map(|key| ((*key).to_owned(), schema.as_str().into())));
    visible
}

/// The key that chooses a connector's database, where a query can read the tables of another.
pub(super) fn database_key(driver: &str) -> Option<&'static str> {
    match driver {
        "snowflake" | "fabric" => Some("database"),
        "redshift" => Some("dbname"),
        "bigquery" => Some("project_id"),
        "databricks" => Some("catalog"),
        _ => None,
    }
}

/// The connector's keys. One that we do not know is passed on, and the adapter's check of its keys then reports it.
pub(super) fn keys(profile: &Profile, warnings: &mut Vec<Warning>) -> Map<String, Json> {
    let (driver, mut keys) = (profile.dialect.settings.driver.as_str(), Map::new());
    let mut statements = Vec::new();
    for (key, value) in profile.keys.iter().filter(|(_, value)| !value.is_null()) {
        let name = RENAMED
            .iter()
            .find(|row| (row.0, row.1) == (driver, key))
            .map_or(key.as_str(), |row| row.2);
        let shown = text(value).unwrap_or_default();
        let (name, value) = match (driver, name) {
            ("duckdb", "init_sql") => {
                statements.push((key, value));
                continue;
            }
            ("duckdb", "config_options") => {
                let installs = flag(&value["autoinstall_known_extensions"]);
                keys.extend(installs.map(|it| ("auto_install_extensions".to_owned(), it.into())));
                statements.push((key, value));
                continue;
            }
            ("postgres" | "redshift", "search_path" | "role") => {
                let earlier = keys.get("options").and_then(text).unwrap_or_default();
                ("options", format!("{earlier} -c {name}={}", shown.replace(' ', "")).trim().into())
            }
            ("snowflake", "query_tag") => {
                ("session_parameters", serde_json::json!({"QUERY_TAG": value}))
            }
            ("snowflake", "token") if profile.keys.contains_key("oauth_client_id") => {
                ("refresh_token", value.clone())
            }
            ("bigquery", _) if is_among(name, bigquery::SIGN_IN_KEYS) => continue,
            ("bigquery", "priority") => (name, value.clone()),
            ("redshift", "access_key_id") => ("aws_access_key_id", value.clone()),
            ("redshift", "secret_access_key") => ("aws_secret_access_key", value.clone()),
            ("redshift", "method") if is_among(&shown, "iam iam_role") => {
                // With neither a key nor a profile, dbt takes the machine's credentials.
                let is_given = |key| profile.keys.get(key).is_some_and(|value| !value.is_null());
                if !is_given("access_key_id") && !is_given("iam_profile") {
                    keys.insert("credentials".into(), "ambient".into());
                }
                (name, value.clone())
            }
            ("redshift", "method") if shown != "database" => {
                let why = format!(
                    "the sign-in `method: {shown}` is not supported; use `iam`, `iam_role` or a password"
                );
                warnings.push(Warning::new(why, Some(profile.location.clone())));
                continue;
            }
            // With no secret, dbt opens a browser. We use the login that the vendor's CLI has made in one.
            ("databricks", "auth_type") if !has_databricks_secret(profile) => {
                (name, if shown == "oauth" { "databricks-cli".into() } else { value.clone() })
            }
            ("databricks", "client_id") if !has_databricks_secret(profile) => continue,
            (
                "databricks",
                "oauth_redirect_url" | "oauth_scopes" | "connect_timeout" | "connect_max_idle",
            ) => continue,
            ("duckdb", "database")
            | ("snowflake", "connect_timeout" | "platform_detection_timeout_seconds")
            | ("redshift", "serverless_acct_id") => {
                continue;
            }
            ("fabric", "authentication") => (name, value.clone()),
            _ if is_among(name, OF_THE_CLIENT) => continue,
            _ => (name, value.clone()),
        };
        keys.insert(name.to_owned(), value);
    }
    if driver == "bigquery" {
        keys.extend(bigquery::sign_in(profile, warnings));
    }
    if driver == "duckdb" {
        keys.entry("path").or_insert(":memory:".into());
        // Extensions go first, since the others may need them.
        statements.sort_by_key(|(key, _)| {
            ["extensions", "config_options", "settings", "secrets"].map(|own| *key != own)
        });
        let all: Vec<_> = statements
            .into_iter()
            .flat_map(|(key, value)| duckdb::statements(key, value))
            .collect();
        keys.extend((!all.is_empty()).then(|| ("init_sql".to_owned(), all.into())));
    }
    keys
}

fn has_databricks_secret(profile: &Profile) -> bool {
    let has = |key| profile.keys.get(key).and_then(text).is_some_and(|it| !it.is_empty());
    ["token", "client_secret", "azure_client_secret"].into_iter().any(has)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Location;
    use crate::template::dbt::{Dialect, Macros, Settings};

    fn connector(driver: &str, given: &Json) -> Json {
        let settings = Settings { driver: driver.into(), ..Settings::default() };
        let profile = Profile {
            target: "dev".into(),
            keys: given.as_object().unwrap().clone(),
            location: Location::new("profiles.yml", None),
            dialect: Dialect::new(settings, Macros::default()).unwrap(),
        };
        keys(&profile, &mut Vec::new()).into()
    }

    #[test]
    fn bigquery_signs_in_by_the_profiles_method_with_dbts_scopes() {
        const FILE: &str = "google_application_credentials";
        let user = json!({"type": "authorized_user", "refresh_token": "r", "client_id": "i", "client_secret": "s"});
        let secrets = json!({"method": "oauth-secrets", "token": "old", "refresh_token": "r", "client_id": "i",
            "client_secret": "s"});
        for (given, mut expected) in [
            (secrets, json!({FILE: user.to_string()})),
            (
                json!({"method": "oauth-secrets", "token": "t", "refresh_token": ""}),
                json!({"access_token": "t"}),
            ),
            (
                json!({"method": "oauth", "keyfile": "k", "priority": "batch"}),
                json!({"credentials": "ambient", "priority": "batch"}),
            ),
            (
                json!({"method": "service-account", "keyfile": "k", "token": "t"}),
                json!({FILE: "k"}),
            ),
            (
                json!({"method": "service-account-json", "keyfile_json": {"private_key": "a\\nb"}}),
                json!({FILE: json!({"private_key": "a\nb"}).to_string()}),
            ),
        ] {
            let keys = connector("bigquery", &given);
            assert!(keys["scopes"].to_string().contains("/auth/drive"), "{keys}");
            expected["scopes"] = keys["scopes"].clone();
            assert_eq!(keys, expected);
        }
        let own = json!({"scopes": ["https://www.googleapis.com/auth/bigquery"]});
        assert_eq!(connector("bigquery", &own), own);
    }

    #[test]
    fn redshifts_iam_takes_the_machines_credentials_only_if_the_profile_names_none() {
        let by_profile = json!({"method": "iam", "iam_profile": "p", "region": "r"});
        for (given, expected) in [
            (json!({"method": "database"}), json!({})),
            (
                json!({"method": "iam_role"}),
                json!({"method": "iam_role", "credentials": "ambient"}),
            ),
            (by_profile.clone(), by_profile),
            (
                json!({"method": "iam", "access_key_id": "a", "secret_access_key": "b"}),
                json!({"method": "iam", "aws_access_key_id": "a", "aws_secret_access_key": "b"}),
            ),
        ] {
            assert_eq!(connector("redshift", &given), expected);
        }
    }
}
