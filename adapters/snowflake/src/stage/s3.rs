//! Signs the request that stores an object in S3.

use std::time::Duration;

use alluvia_plugin_sdk::{Result, Value};
use ring::digest::{SHA256, digest};
use ring::hmac;

use super::{Addressed, Envelope, StageInfo};

/// TLS already protects the body.
const UNSIGNED: &str = "UNSIGNED-PAYLOAD";

pub(super) fn request(
    stage: &StageInfo,
    bucket: &str,
    path: &str,
    checksum: String,
    envelope: Option<Envelope>,
    now: Duration,
) -> Result<Addressed> {
    let region = stage.region();
    let host = match stage.endpoint() {
        Some(endpoint) => format!("{bucket}.{endpoint}"),
        None if region.starts_with("cn-") => format!("{bucket}.s3.{region}.amazonaws.com.cn"),
        None if [stage.use_s3_regional_url, stage.use_regional_url].contains(&Some(true)) => {
            format!("{bucket}.s3.{region}.amazonaws.com")
        }
        None => format!("{bucket}.s3.amazonaws.com"),
    };
    let moment = Value::TimestampTz(i128::from(now.as_secs()) * 1_000_000_000);
    let moment = moment.to_string().replace(['-', ':'], "");
    let mut headers = vec![
        ("host", host.clone()),
        ("x-amz-content-sha256", UNSIGNED.to_owned()),
        ("x-amz-date", moment.clone()),
        ("x-amz-meta-sfc-digest", checksum),
    ];
    headers
        .extend(stage.credential("AWS_TOKEN").map(|token| ("x-amz-security-token", token.into())));
    if let Some(envelope) = envelope {
        headers.push(("x-amz-meta-x-amz-iv", envelope.iv));
        headers.push(("x-amz-meta-x-amz-key", envelope.wrapped_key));
        headers.push(("x-amz-meta-x-amz-matdesc", envelope.description));
    }
    headers.sort();

    // The rest computes AWS Signature Version 4.
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let request = format!("PUT\n{path}\n\n{lines}\n{names}\n{UNSIGNED}");
    let scope = [&moment[..8], &region, "s3", "aws4_request"];
    let (scope_text, hash) = (scope.join("/"), hex(digest(&SHA256, request.as_bytes()).as_ref()));
    let message = format!("AWS4-HMAC-SHA256\n{moment}\n{scope_text}\n{hash}");
    let secret = format!("AWS4{}", stage.credential("AWS_SECRET_KEY")?).into_bytes();
    let signature = scope.into_iter().chain([message.as_str()]).fold(secret, |key, part| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    });
    let (id, signature) = (stage.credential("AWS_KEY_ID")?, hex(&signature));
    let proof =
        format!("Credential={id}/{scope_text}, SignedHeaders={names}, Signature={signature}");
    headers.push(("authorization", format!("AWS4-HMAC-SHA256 {proof}")));
    Ok((format!("https://{host}{path}"), headers))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
