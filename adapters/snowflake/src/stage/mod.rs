//! Uploads a file to an internal stage, which is in S3, Azure Blob Storage or Google Cloud Storage.
//! Snowflake's reply to `PUT` gives the address and temporary credentials.

mod encrypt;
mod s3;

use std::collections::HashMap;

use alluvia_plugin_sdk::http::{Http, Repeat, Request};
use alluvia_plugin_sdk::serde_json::Value as Json;
use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use serde::Deserialize;

pub(crate) use self::encrypt::Encryption;
use self::encrypt::Envelope;
use crate::client::{Outcome, unix_time};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StageInfo {
    location_type: String,
    /// The bucket or container, a slash, and the folder.
    location: String,
    region: Option<String>,
    storage_account: Option<String>,
    end_point: Option<String>,
    presigned_url: Option<String>,
    creds: Option<HashMap<String, Json>>,
    is_client_side_encrypted: Option<bool>,
    use_s3_regional_url: Option<bool>,
    use_regional_url: Option<bool>,
    use_virtual_url: Option<bool>,
}

/// One request that stores a file.
pub(crate) struct Upload {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Upload {
    pub(crate) fn new(granted: &Outcome, name: &str, mut body: Vec<u8>) -> Result<Self> {
        let stage = granted.stage_info.as_ref().ok_or_else(|| lacks("stage"))?;
        let checksum = BASE64_STANDARD.encode(digest(&SHA256, &body));
        let envelope = match (&granted.encryption_material, stage.is_client_side_encrypted) {
            (_, Some(false)) | (None, None) => None,
            (Some(encryption), _) => Some(encryption.seal(&mut body)?),
            (None, Some(true)) => return Err(lacks("encryption key")),
        };
        let (bucket, folder) = stage.location.split_once('/').unwrap_or((&stage.location, ""));
        let folder = folder.split_terminator('/').map(|part| format!("/{part}"));
        let path = folder.collect::<String>() + "/" + name;
        let path = utf8_percent_encode(&path, ESCAPED).to_string();
        let (url, headers) = match stage.location_type.as_str() {
            "S3" => s3::request(stage, bucket, &path, checksum, envelope, unix_time())?,
            "AZURE" => azure(stage, bucket, &path, checksum, envelope)?,
            "GCS" => google(stage, bucket, &path, checksum, envelope)?,
            other => {
                let message = format!("cannot upload to a stage of the kind {other}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        Ok(Self { url, headers, body })
    }

    pub(crate) fn send(self, http: &Http) -> Result<()> {
        let with = |request: Request, (name, value): &(&str, String)| request.header(name, value);
        let request = self.headers.iter().fold(http.put(&self.url), with);
        let response = request
            // This is how S3 reports that a slow upload timed out.
            .retry_if(|response| {
                String::from_utf8_lossy(response.body()).contains(">RequestTimeout<")
            })
            .body(self.body)
            .repeat(Repeat::Safe)
            .send()?;
        response.success().map(drop).map_err(|error| {
            // Another attempt gets new credentials, so it may succeed.
            Error::new(ErrorKind::Retryable, format!("cannot upload to the stage: {error}"))
                .with_hint("this machine must reach the STAGE hosts of SELECT SYSTEM$ALLOWLIST()")
        })
    }
}

type Addressed = (String, Vec<(&'static str, String)>);

impl StageInfo {
    fn credential(&self, name: &str) -> Result<&str> {
        let value = self.creds.as_ref().and_then(|creds| creds.get(name)?.as_str());
        value.filter(|value| !value.is_empty()).ok_or_else(|| lacks(name))
    }

    fn endpoint(&self) -> Option<&str> {
        let host = self.end_point.as_deref()?.trim_start_matches("https://").trim_end_matches('/');
        Some(host).filter(|host| !host.is_empty())
    }

    fn region(&self) -> String {
        self.region.as_deref().unwrap_or_default().to_lowercase()
    }
}

fn azure(
    stage: &StageInfo,
    container: &str,
    path: &str,
    checksum: String,
    envelope: Option<Envelope>,
) -> Result<Addressed> {
    let account = stage.storage_account.as_deref().ok_or_else(|| lacks("storage account"))?;
    let domain = stage.endpoint().unwrap_or("core.windows.net").trim_start_matches("blob.");
    let signature = stage.credential("AZURE_SAS_TOKEN")?.trim_start_matches('?');
    let mut headers =
        vec![("x-ms-blob-type", "BlockBlob".to_owned()), ("x-ms-meta-sfcdigest", checksum)];
    if let Some(envelope) = envelope {
        headers.push(("x-ms-meta-encryptiondata", envelope.encryption_data()));
        headers.push(("x-ms-meta-matdesc", envelope.description));
    }
    Ok((format!("https://{account}.blob.{domain}/{container}{path}?{signature}"), headers))
}

fn google(
    stage: &StageInfo,
    bucket: &str,
    path: &str,
    checksum: String,
    envelope: Option<Envelope>,
) -> Result<Addressed> {
    let mut headers = vec![("x-goog-meta-sfc-digest", checksum)];
    if let Some(envelope) = envelope {
        headers.push(("x-goog-meta-encryptiondata", envelope.encryption_data()));
        headers.push(("x-goog-meta-matdesc", envelope.description));
    }
    if let Some(url) = stage.presigned_url.clone().filter(|url| !url.is_empty()) {
        return Ok((url, headers));
    }
    headers.push(("authorization", format!("Bearer {}", stage.credential("GCS_ACCESS_TOKEN")?)));
    let (region, by_host) = (stage.region(), stage.use_virtual_url == Some(true));
    let host = match stage.endpoint() {
        Some(host) => host.to_owned(),
        None if by_host => format!("{bucket}.storage.googleapis.com"),
        // The region me-central2 can be reached only at its regional address.
        None if stage.use_regional_url == Some(true) || region == "me-central2" => {
            format!("storage.{region}.rep.googleapis.com")
        }
        None => "storage.googleapis.com".to_owned(),
    };
    let bucket = if by_host { String::new() } else { format!("/{bucket}") };
    Ok((format!("https://{host}{bucket}{path}"), headers))
}

fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Internal, format!("Snowflake's reply to PUT has no usable {what}"))
}
