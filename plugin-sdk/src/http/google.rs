//! Exchanges credentials for Google's access tokens, which all of Google's services take. Alluvia's BigQuery and storage
//! adapters share it, and it is no part of the stable API.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Http, Repeat, Request, Url, carries_secrets_safely};
use crate::{Error, ErrorKind, Result};

/// The scope of all of Google Cloud. A token that is only used to impersonate needs no other.
pub const CLOUD_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The longest that a token is taken to last.
pub const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// A credentials file of the type `external_account`, for workload or workforce identity federation. The other
/// provider's token may be in a file or at a URL.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Federation(Json);

impl Federation {
    /// Gets an access token with these scopes, and its lifetime.
    pub fn token(&self, http: &Http, scopes: &[&str]) -> Result<(String, Duration)> {
        const ACCOUNT: &str = "service_account_impersonation_url";
        let (request, subject) = (self.post(http, "token_url")?, self.subject(http)?);
        let impersonates = !self.0[ACCOUNT].is_null();
        let scope = if impersonates { CLOUD_SCOPE.to_owned() } else { scopes.join(" ") };
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("audience", self.field("audience")?),
            ("scope", &scope),
            ("subject_token_type", self.field("subject_token_type")?),
            ("subject_token", &subject),
        ];
        let project = self.0["workforce_pool_user_project"].as_str();
        let options = project.map(|project| json!({"userProject": project}).to_string());
        form.extend(options.as_deref().map(|options| ("options", options)));
        let hint = "check that the workload identity pool trusts this token's issuer and subject";
        let federated = exchange(request.form(&form), &[&subject], hint)?;
        if !impersonates {
            return Ok(federated);
        }
        impersonate(self.post(http, ACCOUNT)?, &federated.0, scopes, &[])
    }

    /// The other provider's token. It is read anew each time, since it expires too.
    fn subject(&self, http: &Http) -> Result<String> {
        let source = &self.0["credential_source"];
        let is_aws = !source["environment_id"].is_null();
        let bytes = match (source["file"].as_str(), source["url"].as_str()) {
            (Some(file), _) if !is_aws => std::fs::read(file)
                .map_err(|error| unusable(&format!("their token file cannot be read: {error}")))?,
            (_, Some(url)) if !is_aws => {
                let headers = source["headers"].as_object().into_iter().flatten();
                let request = headers.fold(http.get(url), |request, (name, value)| {
                    request.header(name, value.as_str().unwrap_or_default())
                });
                request.send()?.success()?.body().to_vec()
            }
            _ => return Err(unusable("their `credential_source` is not a file or a URL")),
        };
        let token = match source["format"]["subject_token_field_name"].as_str() {
            None => String::from_utf8_lossy(&bytes).trim().to_owned(),
            Some(field) => {
                let json: Json = serde_json::from_slice(&bytes).unwrap_or_default();
                json[field].as_str().unwrap_or_default().to_owned()
            }
        };
        if token.is_empty() {
            return Err(unusable("their `credential_source` gave no token"));
        }
        Ok(token)
    }

    fn field(&self, name: &str) -> Result<&str> {
        self.0[name].as_str().ok_or_else(|| unusable(&format!("they have no `{name}`")))
    }

    fn post(&self, http: &Http, field: &str) -> Result<Request> {
        let url = Url::parse(self.field(field)?).ok().filter(carries_secrets_safely);
        let url = url.ok_or_else(|| unusable(&format!("their `{field}` is not an https URL")))?;
        Ok(http.post(url).repeat(Repeat::Safe))
    }
}

/// Gets a service account's token with one's `own`. The request is a `POST` to that account's `generateAccessToken`.
pub fn impersonate(
    request: Request,
    own: &str,
    scopes: &[&str],
    delegates: &[String],
) -> Result<(String, Duration)> {
    let hint = "check that the credentials are still valid, and that they have the role Service Account \
                Token Creator on the account that they impersonate";
    let body = json!({"scope": scopes, "delegates": delegates});
    exchange(request.bearer(own).json(&body), &[own], hint)
}

/// Sends a request for a token, and gives the token with its lifetime. A refusal has the `hint`, and none of the `secrets`.
pub fn exchange(request: Request, secrets: &[&str], hint: &str) -> Result<(String, Duration)> {
    let response = request.send()?;
    let reply: Json = response.json().unwrap_or_default();
    let token = reply["access_token"].as_str().or(reply["accessToken"].as_str());
    // The token goes into a header, and some clients panic at one that cannot.
    if let Some(token) = token.filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic())) {
        let life = reply["expires_in"].as_u64().map_or(TOKEN_LIFETIME, Duration::from_secs);
        return Ok((token.to_owned(), life.min(TOKEN_LIFETIME)));
    }
    let why = [&reply["error_description"], &reply["error"]["message"], &reply["error"]];
    let why = why.into_iter().find_map(Json::as_str).map(str::to_owned);
    let why = why.unwrap_or_else(|| format!("the token service answered {}", response.status()));
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let why = secrets.fold(why, |why, secret| why.replace(secret, "***"));
    Err(Error::new(ErrorKind::Auth, format!("Google gave no access token: {why}")).with_hint(hint))
}

fn unusable(why: &str) -> Error {
    Error::new(ErrorKind::Config, format!("the federated credentials cannot be used: {why}"))
        .with_hint("make them with `gcloud iam workload-identity-pools create-cred-config`")
}
