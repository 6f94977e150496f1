//! Turns a storage connector's credentials into one of DuckDB's temporary secrets.

use alluvia_plugin_sdk::storage::{AzureLogin, Credentials, GcsLogin, Grant, KeyPair};

use crate::dialect::quoted;

type Options = Vec<(&'static str, String)>;

const UNKNOWN: &str = "they are of a kind that this adapter does not know";

/// Returns the statement that makes the secret, or the reason why none can.
pub(crate) fn statement(grant: &Grant) -> Result<String, &'static str> {
    let (kind, options) = match &grant.credentials {
        Credentials::S3 { endpoint, region, key, session_token } => {
            let mut options = [signed_with(key.as_ref()), served_at(endpoint.as_deref())].concat();
            options.extend(region.clone().map(|region| ("REGION", region)));
            options.extend(session_token.clone().map(|token| ("SESSION_TOKEN", token)));
            ("s3", options)
        }
        Credentials::Gcs { endpoint, login } => {
            let login = match login {
                None => signed_with(None),
                Some(GcsLogin::Hmac(key)) => signed_with(Some(key)),
                Some(GcsLogin::Token(token)) => vec![("BEARER_TOKEN", token.clone())],
                Some(_) => return Err(UNKNOWN),
            };
            ("gcs", [login, served_at(endpoint.as_deref())].concat())
        }
        Credentials::Azure { account, endpoint, login } => {
            azure(account, endpoint, login.as_ref())?
        }
        _ => return Err(UNKNOWN),
    };
    let options: String =
        options.iter().map(|(name, value)| format!(", {name} {}", quoted(value))).collect();
    let scope: Vec<_> = grant.prefixes.iter().map(|prefix| quoted(prefix)).collect();
    // Other characters are escaped, because a secret's name ignores case and a connector's does not.
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    let name: String = grant.connector.bytes().map(spell).collect();
    Ok(format!(
        "CREATE OR REPLACE TEMPORARY SECRET alluvia_{name} (TYPE {kind}{options}, SCOPE [{}])",
        scope.join(", ")
    ))
}

/// Anonymous access is given an empty key, or else DuckDB would take one from the environment.
fn signed_with(key: Option<&KeyPair>) -> Options {
    let (id, secret) = key.map(|key| (key.id.clone(), key.secret.clone())).unwrap_or_default();
    vec![("KEY_ID", id), ("SECRET", secret)]
}

fn served_at(endpoint: Option<&str>) -> Options {
    let Some((scheme, host)) = endpoint.and_then(|url| url.split_once("://")) else {
        return Vec::new();
    };
    let secure = (scheme == "https").to_string();
    vec![("ENDPOINT", host.to_owned()), ("USE_SSL", secure), ("URL_STYLE", "path".to_owned())]
}

fn azure(
    account: &str,
    endpoint: &str,
    login: Option<&AzureLogin>,
) -> Result<(&'static str, Options), &'static str> {
    let login = match login {
        None => String::new(),
        Some(AzureLogin::Key(key)) => format!(";AccountKey={key}"),
        Some(AzureLogin::Signature(query)) => format!(";SharedAccessSignature={query}"),
        Some(AzureLogin::Token(token)) => {
            let domain = endpoint.strip_prefix(&format!("https://{account}."));
            let domain = domain.ok_or("a token needs an endpoint of the form https://ACCOUNT.…")?;
            let options =
                [("ACCESS_TOKEN", &**token), ("ACCOUNT_NAME", account), ("ENDPOINT", domain)];
            let options = options.map(|(name, value)| (name, value.to_owned()));
            return Ok(("azure, PROVIDER access_token", options.to_vec()));
        }
        Some(_) => return Err(UNKNOWN),
    };
    let text = format!("AccountName={account};BlobEndpoint={endpoint}{login}");
    Ok(("azure", vec![("CONNECTION_STRING", text)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connectors_name_and_keys_stay_text() {
        let key = Some(KeyPair { id: "id".to_owned(), secret: "it's".to_owned() });
        let endpoint = Some("http://127.0.0.1:9000".to_owned());
        let credentials = Credentials::S3 { endpoint, region: None, key, session_token: None };
        let grant = Grant::new("My\"s3".to_owned(), vec!["s3://o'k/".to_owned()], credentials);
        assert_eq!(
            statement(&grant).unwrap(),
            "CREATE OR REPLACE TEMPORARY SECRET alluvia__4dy_22s3 (TYPE s3, KEY_ID 'id', \
             SECRET 'it''s', ENDPOINT '127.0.0.1:9000', USE_SSL 'false', URL_STYLE 'path', \
             SCOPE ['s3://o''k/'])"
        );
    }
}
