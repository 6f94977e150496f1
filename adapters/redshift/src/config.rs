//! Reads and checks a connector's keys.

use alluvia_plugin_sdk::{ConfigKey, Error, ErrorKind, Identifier, Keys, Result};
use object_store::path::Path;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) server: alluvia_postgres_client::Config,
    pub(crate) schema: Identifier,
    /// Whether the connector names its schema, which then comes before the user's `search_path`.
    pub(crate) schema_first: bool,
    pub(crate) read_only: bool,
    pub(crate) staging: Option<Staging>,
    /// A load of more rows than this is worth a `COPY`.
    pub(crate) copy_rows: usize,
    /// A result that is expected to have more rows than this is worth an `UNLOAD` or a cursor.
    pub(crate) unload_rows: u64,
}

/// Where rows wait in S3. It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub(crate) struct Staging {
    pub(crate) bucket: String,
    pub(crate) prefix: Path,
    pub(crate) region: String,
    pub(crate) endpoint: Option<String>,
    /// It is `None` if the user asked for the machine's own credentials.
    pub(crate) access: Option<Access>,
    /// How the cluster reaches the bucket, if not with our credentials.
    pub(crate) iam_role: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) key_id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

impl Config {
    pub(crate) fn keys() -> Vec<ConfigKey> {
        let mut keys = alluvia_postgres_client::Config::keys();
        keys.extend([
            ConfigKey::new("schema", "the schema of the models' tables (public)"),
            ConfigKey::new("staging", "s3://bucket/prefix, for COPY and UNLOAD"),
            ConfigKey::new("region", "the region of the cluster and the bucket"),
            ConfigKey::new("endpoint", "another address for S3"),
            ConfigKey::secret("aws_access_key_id", "the key with which Alluvia reaches the bucket"),
            ConfigKey::secret("aws_secret_access_key", "that key's secret"),
            ConfigKey::secret("aws_access_token", "the session token of a temporary key"),
            ConfigKey::new("credentials", "`ambient` to use the machine's AWS credentials"),
            ConfigKey::new("iam_role", "the cluster's role for the bucket: an ARN, or `default`"),
            ConfigKey::new("copy_rows", "the most rows that are loaded by INSERT (1000)"),
            ConfigKey::new("unload_rows", "the most expected rows that are read directly (100000)"),
        ]);
        keys
    }

    pub(crate) fn from_keys(keys: &Keys) -> Result<Self> {
        let schema = keys.text("schema")?;
        // The `PG*` variables describe a Postgres server, whose port and password are not ours.
        let environment = |name: &str| std::env::var(name).ok().filter(|_| !name.starts_with("PG"));
        Ok(Self {
            server: alluvia_postgres_client::Config::from_keys(keys, 5439, &environment)?,
            schema: schema.as_deref().unwrap_or("public").to_ascii_lowercase().into(),
            schema_first: schema.is_some(),
            read_only: keys.read_only(),
            staging: keys.text("staging")?.map(|uri| staging(keys, &uri)).transpose()?,
            copy_rows: keys.number("copy_rows")?.unwrap_or(1000),
            unload_rows: keys.number("unload_rows")?.unwrap_or(100_000),
        })
    }
}

fn staging(keys: &Keys, uri: &str) -> Result<Staging> {
    // Redshift and the S3 client would each escape other characters in their own way.
    let plain = |c: char| c.is_ascii_alphanumeric() || "/-_.=".contains(c);
    let invalid = || Keys::invalid("staging", "s3://bucket/prefix, in letters, digits and -_.=");
    let place = uri.strip_prefix("s3://").filter(|place| place.chars().all(plain));
    let (bucket, prefix) =
        place.map(|p| p.split_once('/').unwrap_or((p, ""))).ok_or_else(invalid)?;
    let prefix = Path::parse(prefix).ok().filter(|_| !bucket.is_empty()).ok_or_else(invalid)?;
    let region = keys.required("region")?;
    if !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Keys::invalid("region", "a region's name, such as eu-west-1"));
    }
    let endpoint = keys.text("endpoint")?;
    let is_url = |url: &String| {
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
        !rest.is_empty() && rest.chars().all(|c| plain(c) || ":[]".contains(c))
    };
    if !endpoint.iter().all(is_url) {
        return Err(Keys::invalid("endpoint", "a URL that begins with https:// or http://"));
    }
    let (access, iam_role) = (access(keys)?, keys.text("iam_role")?);
    Ok(Staging { bucket: bucket.to_owned(), prefix, region, endpoint, access, iam_role })
}

fn access(keys: &Keys) -> Result<Option<Access>> {
    // These go into HTTP headers, which cannot hold a line break.
    let token = |name| match keys.text(name)? {
        Some(text) if !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(Keys::invalid(name, "free of spaces and line breaks"))
        }
        text => Ok(text),
    };
    let given = (token("aws_access_key_id")?, token("aws_secret_access_key")?);
    match (keys.text("credentials")?.as_deref(), given) {
        (None, (Some(key_id), Some(secret))) => {
            Ok(Some(Access { key_id, secret, token: token("aws_access_token")? }))
        }
        (Some("ambient"), (None, None)) => Ok(None),
        (Some(_), _) => Err(Keys::invalid("credentials", "`ambient`, and without an access key")),
        (None, _) => Err(Error::new(ErrorKind::Config, "`staging` needs credentials for Alluvia")
            .with_hint(
                "set `aws_access_key_id` and `aws_secret_access_key`, or `credentials: ambient`; \
                 `iam_role` serves only the cluster",
            )),
    }
}
