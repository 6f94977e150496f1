//! Reads and checks a connector's keys.

use std::path::PathBuf;

use alluvia_plugin_sdk::http::google::CLOUD_SCOPE;
use alluvia_plugin_sdk::http::{Retries, Url, safe_address};
use alluvia_plugin_sdk::serde_json::Value as Json;
use alluvia_plugin_sdk::{ConfigKey, Error, ErrorKind, Keys, Result};

const KEY_FILE: &str = "google_application_credentials";
const IMPERSONATE: &str = "impersonate_service_account";
const API_PATH: &str = "/bigquery/v2";

pub(crate) fn keys() -> Vec<ConfigKey> {
    vec![
        ConfigKey::new("project_id", "the project that runs the jobs and pays for them"),
        ConfigKey::new("dataset", "where tables go and bare names are found; default `alluvia`"),
        ConfigKey::new("schema", "the same as `dataset`"),
        ConfigKey::new("location", "where jobs run and datasets are made, such as `EU`"),
        ConfigKey::secret(KEY_FILE, "a credentials file: its path, or its JSON"),
        ConfigKey::secret("access_token", "an OAuth access token"),
        ConfigKey::new("credentials", "`ambient`, to use those of this machine"),
        ConfigKey::new(IMPERSONATE, "the service account to act as, with those credentials"),
        ConfigKey::new("scopes", "the OAuth scopes to ask for; default `cloud-platform`"),
        ConfigKey::new("max_bytes_billed", "a query that would bill more fails, at no cost"),
        ConfigKey::new("priority", "`interactive` or `batch`, for the models that name none"),
        ConfigKey::new("endpoint", "the REST API's address, for a private link or an emulator"),
        ConfigKey::new("storage_endpoint", "the Storage Read API's address"),
        ConfigKey::new("iam_endpoint", "the address of the API that impersonates"),
    ]
}

pub(crate) struct Config {
    pub project: String,
    pub dataset: String,
    pub location: Option<String>,
    pub login: Login,
    pub impersonation: Option<Impersonation>,
    pub scopes: Vec<String>,
    pub max_bytes_billed: Option<u64>,
    /// Whether a model's queries wait for idle slots, unless it says otherwise.
    pub batch: bool,
    /// The REST API's address, without the API's own path or a closing slash.
    pub endpoint: String,
    pub storage_endpoint: Option<Url>,
    pub read_only: bool,
    pub retries: Retries,
}

/// The service account for whose tokens the login's own are exchanged.
pub(crate) struct Impersonation {
    pub url: String,
    /// The accounts through which the right to do so passes.
    pub delegates: Vec<String>,
}

/// Where the credentials are.
pub(crate) enum Login {
    Token(String),
    Json(String),
    File(PathBuf),
    Ambient,
    /// There are no credentials. The connector can still write SQL, which needs no server.
    Missing,
}

impl Config {
    pub(crate) fn read(keys: &Keys) -> Result<Self> {
        let login = login(keys)?;
        let project = match (keys.text("project_id")?, project_of(&login)) {
            (Some(project), _) | (None, Some(project)) => project,
            (None, None) => keys.required("project_id")?,
        };
        let dataset = keys.text("dataset")?.or(keys.text("schema")?);
        let endpoint = address(keys, "endpoint")?;
        // Someone who redirects one API does not expect the other to reach Google's public host.
        let storage_endpoint = match (address(keys, "storage_endpoint")?, &endpoint) {
            (None, None) => Url::parse("https://bigquerystorage.googleapis.com").ok(),
            (given, _) => given,
        };
        let endpoint = endpoint.as_ref().map_or("https://bigquery.googleapis.com", Url::as_str);
        let batch = keys.text("priority")?.map_or(Some(false), |word| is_batch(&word));
        Ok(Self {
            batch: batch.ok_or_else(|| Keys::invalid("priority", "`interactive` or `batch`"))?,
            project,
            dataset: dataset.unwrap_or_else(|| "alluvia".to_owned()),
            location: keys.text("location")?,
            login,
            impersonation: impersonation(keys)?,
            scopes: scopes(keys)?,
            max_bytes_billed: keys.number("max_bytes_billed")?.filter(|bytes| *bytes > 0),
            endpoint: endpoint.trim_end_matches('/').trim_end_matches(API_PATH).to_owned(),
            storage_endpoint,
            read_only: keys.read_only(),
            retries: Retries::default(),
        })
    }

    /// The URL of a resource of the REST API.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{API_PATH}/{path}", self.endpoint)
    }

    pub(crate) fn upload_url(&self, path: &str) -> String {
        format!("{}/upload{API_PATH}/{path}", self.endpoint)
    }
}

/// Reads a priority.
pub(crate) fn is_batch(word: &str) -> Option<bool> {
    let is = |priority: &str| word.eq_ignore_ascii_case(priority);
    (is("batch") || is("interactive")).then(|| is("batch"))
}

fn login(keys: &Keys) -> Result<Login> {
    let file = match keys.raw(KEY_FILE) {
        Some(json @ Json::Object(_)) => Some(Login::Json(json.to_string())),
        Some(Json::String(json)) if json.contains('{') => Some(Login::Json(json.clone())),
        _ => keys.path(KEY_FILE)?.map(Login::File),
    };
    let ambient = match keys.text("credentials")? {
        Some(word) if word.eq_ignore_ascii_case("ambient") => Some(Login::Ambient),
        Some(_) => {
            return Err(Keys::invalid("credentials", "`ambient`")
                .with_hint(format!("a key file goes under `{KEY_FILE}`")));
        }
        None => None,
    };
    let token = keys.text("access_token")?.map(|token| Login::Token(token.trim().to_owned()));
    let mut given = [file, token, ambient].into_iter().flatten();
    match (given.next(), given.next()) {
        (only, None) => Ok(only.unwrap_or(Login::Missing)),
        _ => Err(Error::new(ErrorKind::Config, "the connector has two kinds of credentials")
            .with_hint(format!("keep one of `{KEY_FILE}`, `access_token` and `credentials`"))),
    }
}

/// As with gcloud, the last of several accounts is the one to act as.
fn impersonation(keys: &Keys) -> Result<Option<Impersonation>> {
    let mut accounts = list(keys, IMPERSONATE)?;
    let is_account = |name: &String| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@.-_".contains(&byte))
            && (name.contains('@') || name.bytes().all(|byte| byte.is_ascii_digit()))
    };
    if !accounts.iter().all(is_account) {
        return Err(Keys::invalid(IMPERSONATE, "a service account's email address"));
    }
    let endpoint = address(keys, "iam_endpoint")?;
    let endpoint = endpoint.as_ref().map_or("https://iamcredentials.googleapis.com", Url::as_str);
    let path = |account: &String| format!("projects/-/serviceAccounts/{account}");
    Ok(accounts.pop().map(|account| Impersonation {
        url: format!(
            "{}/v1/{}:generateAccessToken",
            endpoint.trim_end_matches('/'),
            path(&account)
        ),
        delegates: accounts.iter().map(path).collect(),
    }))
}

fn scopes(keys: &Keys) -> Result<Vec<String>> {
    let scopes = list(keys, "scopes")?;
    if !scopes.iter().all(|scope| scope.starts_with("https://") || scope == "openid") {
        return Err(Keys::invalid("scopes", &format!("a list of scopes such as {CLOUD_SCOPE}")));
    }
    Ok(if scopes.is_empty() { vec![CLOUD_SCOPE.to_owned()] } else { scopes })
}

/// A list of texts, or one text with commas or spaces between its items.
fn list(keys: &Keys, name: &str) -> Result<Vec<String>> {
    let text = match keys.raw(name) {
        Some(Json::Array(items)) => {
            let texts: Option<Vec<_>> = items.iter().map(Json::as_str).collect();
            texts.ok_or_else(|| Keys::invalid(name, "a list of texts"))?.join(",")
        }
        _ => keys.text(name)?.unwrap_or_default(),
    };
    Ok(text.replace(',', " ").split_whitespace().map(str::to_owned).collect())
}

/// The project that a service account's key names, as in Rill.
fn project_of(login: &Login) -> Option<String> {
    let Login::Json(json) = login else { return None };
    Some(serde_json::from_str::<Json>(json).ok()?["project_id"].as_str()?.to_owned())
}

fn address(keys: &Keys, name: &str) -> Result<Option<Url>> {
    let Some(text) = keys.text(name)? else { return Ok(None) };
    let url = safe_address(&text);
    url.map(Some).ok_or_else(|| Keys::invalid(name, "an https address, or http on this machine"))
}
