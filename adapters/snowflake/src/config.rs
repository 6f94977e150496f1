//! Reads and checks a connector's keys.

use std::collections::HashMap;

use alluvia_plugin_sdk::http::{Retries, TokenCache, safe_address};
use alluvia_plugin_sdk::serde_json::{Map, Value as Json};
use alluvia_plugin_sdk::{ConfigKey, Error, ErrorKind, Keys, Result};

use crate::credentials::Credentials;
use crate::dsn;

pub(crate) fn keys() -> Vec<ConfigKey> {
    vec![
        ConfigKey::secret("dsn", "user:password@account/database/schema?warehouse=…&role=…"),
        ConfigKey::new("account", "The account's identifier, such as myorg-myaccount"),
        ConfigKey::new("user", "The login name"),
        ConfigKey::secret("password", "The user's password"),
        ConfigKey::secret("privateKey", "The user's RSA key, as PEM or Base64"),
        ConfigKey::new("private_key_path", "A file that holds the user's RSA key"),
        ConfigKey::secret("private_key_passphrase", "The passphrase of an encrypted key"),
        ConfigKey::secret("token", "A programmatic access token, or an OAuth access token"),
        ConfigKey::secret("refresh_token", "An OAuth refresh token"),
        ConfigKey::new("oauth_client_id", "The OAuth client"),
        ConfigKey::secret("oauth_client_secret", "That client's secret"),
        ConfigKey::new("oauth_token_request_url", "Where the OAuth client asks for tokens"),
        ConfigKey::new("oauth_scope", "The scope that it asks for; session:role:ROLE unless set"),
        ConfigKey::new("token_file_path", "A file that holds the token"),
        ConfigKey::secret("passcode", "A one-time code of the second factor"),
        ConfigKey::new(
            "client_request_mfa_token",
            "Whether a second factor is remembered between runs",
        ),
        ConfigKey::new(
            "client_store_temporary_credential",
            "Whether a browser's sign-in is remembered between runs",
        ),
        ConfigKey::new("workload_identity_provider", "AWS, AZURE, GCP or OIDC"),
        ConfigKey::new(
            "workload_identity_entra_resource",
            "Snowflake's application in Entra, if not the usual one",
        ),
        ConfigKey::new("authenticator", "How to log in; by default, as the credentials suggest"),
        ConfigKey::new("database", "The database that holds the models and the ledger"),
        ConfigKey::new("schema", "Where tables go by default; PUBLIC unless set"),
        ConfigKey::new("warehouse", "The virtual warehouse; the user's default unless set"),
        ConfigKey::new("role", "The role; the user's default unless set"),
        ConfigKey::new("session_parameters", "A map of session parameters, such as QUERY_TAG"),
        ConfigKey::new("parallel_fetch_limit", "How many chunks of a result are fetched at once"),
        ConfigKey::new("nanoseconds", "Whether times of 7 to 9 digits always leave as nanoseconds"),
        ConfigKey::new(
            "read_consistency_mode",
            "The account's READ_CONSISTENCY_MODE; SESSION unless set",
        ),
        ConfigKey::new("endpoint", "The account's URL, where it is not the usual one"),
    ]
}

pub(crate) struct Config {
    /// The scheme, host and port.
    pub endpoint: String,
    /// The account's name, without its region and cloud.
    pub account: String,
    pub user: Option<String>,
    pub credentials: Credentials,
    pub access_token: TokenCache,
    /// The process's environment, which says where the browser, the stored tokens and a workload's identity are.
    pub variables: HashMap<String, String>,
    pub database: Option<String>,
    pub schema: String,
    pub warehouse: Option<String>,
    pub role: Option<String>,
    pub session_parameters: Map<String, Json>,
    pub parallel_fetches: usize,
    pub nanoseconds: bool,
    /// Whether the account lets every session see what others have committed.
    pub reads_are_global: bool,
    pub read_only: bool,
    pub retries: Retries,
    /// The size of the Parquet files of a load.
    pub file_bytes: usize,
}

/// The connector's keys, with the values in its `dsn` as a fallback.
pub(crate) struct Given<'a> {
    pub keys: &'a Keys,
    dsn: HashMap<String, String>,
}

impl Given<'_> {
    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.keys.text(name)?.or_else(|| self.dsn.get(name).cloned()))
    }

    pub(crate) fn required(&self, name: &str) -> Result<String> {
        self.text(name)?.map_or_else(|| self.keys.required(name), Ok)
    }
}

impl Config {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let dsn = keys.text("dsn")?.map(|text| dsn::parse(&text)).transpose()?.unwrap_or_default();
        let given = Given { keys, dsn: dsn.keys };
        let address = Address::read(&given.required("account")?)?;
        let credentials = Credentials::read(&given)?;
        let user = if credentials.needs_user() {
            Some(given.required("user")?)
        } else {
            given.text("user")?
        };
        let parallel_fetches = match keys.number("parallel_fetch_limit")?.unwrap_or(4) {
            limit @ 1..=64 => limit,
            _ => return Err(Keys::invalid("parallel_fetch_limit", "from 1 to 64")),
        };
        let reads_are_global =
            match keys.text("read_consistency_mode")?.map(|it| it.to_uppercase()).as_deref() {
                None | Some("SESSION") => false,
                Some("GLOBAL") => true,
                Some(_) => return Err(Keys::invalid("read_consistency_mode", "SESSION or GLOBAL")),
            };
        Ok(Self {
            reads_are_global,
            endpoint: endpoint(&given.text("endpoint")?.unwrap_or(address.host))?,
            account: address.account,
            user,
            credentials,
            access_token: TokenCache::default(),
            variables: std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
            database: given.text("database")?,
            schema: given.text("schema")?.unwrap_or_else(|| "PUBLIC".to_owned()),
            warehouse: given.text("warehouse")?,
            role: given.text("role")?,
            session_parameters: session_parameters(keys, dsn.session_parameters)?,
            parallel_fetches,
            nanoseconds: keys.flag("nanoseconds")?.unwrap_or(false),
            read_only: keys.read_only(),
            retries: Retries::default(),
            file_bytes: 32 << 20,
        })
    }
}

struct Address {
    account: String,
    host: String,
}

impl Address {
    /// Parses an account identifier, a locator with its region, or the account's whole URL.
    fn read(text: &str) -> Result<Self> {
        let text = text.trim().trim_start_matches("https://").trim_end_matches('/').to_lowercase();
        let (name, top_level) = match text.split_once(".snowflakecomputing.") {
            Some(parts) => parts,
            None => (text.as_str(), if text.contains(".cn-") { "cn" } else { "com" }),
        };
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || !name.chars().all(plain) || !matches!(top_level, "com" | "cn") {
            return Err(Keys::invalid("account", "an identifier such as myorg-myaccount"));
        }
        let (account, place) = name.split_once('.').unwrap_or((name, ""));
        let account = match account.rsplit_once('-') {
            Some((account, _)) if place == "global" => account,
            _ => account,
        };
        // No certificate can match a name with underscores, so Snowflake also serves it with
        // hyphens.
        let host = format!("{}.snowflakecomputing.{top_level}", name.replace('_', "-"));
        Ok(Self { account: account.to_uppercase(), host })
    }
}

fn endpoint(text: &str) -> Result<String> {
    let url = safe_address(text).filter(|url| url.path() == "/");
    url.map(|url| url.origin().ascii_serialization())
        .ok_or_else(|| Keys::invalid("endpoint", "an https:// URL with no path"))
}

fn session_parameters(keys: &Keys, from_dsn: Vec<(String, String)>) -> Result<Map<String, Json>> {
    let own = match keys.raw("session_parameters") {
        None => Map::new(),
        Some(Json::Object(own)) => own.clone(),
        Some(_) => return Err(Keys::invalid("session_parameters", "a map of names to values")),
    };
    let mut parameters = Map::from_iter([
        // This stops the statements of a killed run, which would go on costing credits.
        ("ABORT_DETACHED_QUERY".to_owned(), true.into()),
        // The size is in megabytes. Each parallel fetch holds one chunk in memory.
        ("CLIENT_RESULT_CHUNK_SIZE".to_owned(), 48.into()),
        ("JSON_INDENT".to_owned(), 0.into()),
        ("QUERY_TAG".to_owned(), "alluvia".into()),
    ]);
    let given = from_dsn.into_iter().map(|(name, value)| (name, value.into())).chain(own);
    parameters.extend(given.map(|(name, value)| (name.to_uppercase(), value)));
    for (name, needed) in [("TIMEZONE", Json::from("UTC")), ("AUTOCOMMIT", true.into())] {
        if parameters.insert(name.to_owned(), needed.clone()).is_some_and(|given| given != needed) {
            let message = format!("the session parameter {name} is always {needed}");
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("remove it from `session_parameters`"));
        }
    }
    Ok(parameters)
}
