//! Reads, writes and deletes single objects.

use std::time::Duration;

use alluvia_plugin_sdk::http::{Http, Method, Repeat, StatusCode};
use alluvia_plugin_sdk::runtime::block_on;
use alluvia_plugin_sdk::storage::{FilePath, Listing};
use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};

use crate::cloud::{Client, Deletion};
use crate::transport::{Refusal, Transport};
use crate::{ObjectStorage, error};

/// A larger object is sent in parts of this size. Some services want all but the last to be equal, and allow 10,000.
const PART_BYTES: usize = 16 << 20;

const AZURE_VERSION: &str = "2023-11-03";

const URL_LIFE: Duration = Duration::from_secs(900);

pub(crate) struct Object<'a> {
    client: &'a dyn Client,
    key: Path,
    transport: Transport,
    host: &'a Host,
}

/// The listing that would find a file, from which its location is read.
pub(crate) fn listing(file: &FilePath) -> Listing {
    Listing { root: file.root.clone(), prefix: file.path.clone(), recursive: false, page: None }
}

impl ObjectStorage {
    pub(crate) fn object<'a>(&'a mut self, file: &FilePath, host: &'a Host) -> Result<Object<'a>> {
        let listing = listing(file);
        let (location, transport) = (self.cloud.location(&listing)?, self.transport.clone());
        let key = Path::parse(&file.path[location.before.len()..]).map_err(error::misconfigured)?;
        Ok(Object { client: self.client(&file.root, &location, host)?, key, transport, host })
    }
}

impl Object<'_> {
    pub(crate) fn read(&self) -> Result<Option<String>> {
        let bytes = async { self.client.get(&self.key).await?.bytes().await };
        let bytes = self.wait(if_found(bytes))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(crate) fn delete(&self, deletion: Deletion) -> Result<()> {
        let to = |url| Http::new(self.host).request(Method::DELETE, url).repeat(Repeat::Safe);
        let request = match deletion {
            Deletion::Bulk => {
                return self.wait(if_found(self.client.delete(&self.key))).map(drop);
            }
            Deletion::SignedUrl => {
                to(self.wait(self.client.signed_url(Method::DELETE, &self.key, URL_LIFE))?)
            }
            Deletion::BlobUrl { mut container, token } => {
                if let Ok(mut segments) = container.path_segments_mut() {
                    segments.extend(self.key.parts());
                }
                let request = to(container).header("x-ms-version", AZURE_VERSION);
                token.iter().fold(request, |request, token| request.bearer(token))
            }
        };
        let reply = request.send()?;
        if reply.status() == StatusCode::NOT_FOUND || reply.status().is_success() {
            return Ok(());
        }
        let refusal = Refusal::new(reply.status().as_u16(), &String::from_utf8_lossy(reply.body()));
        Err(with_rights(error::refused(refusal)))
    }

    /// An object appears only when its one request, or the last of its upload, has succeeded.
    pub(crate) fn write(&self, content: &mut dyn Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
        let mut waiting = Vec::new();
        let mut next_part = || {
            while waiting.len() < PART_BYTES
                && let Some(piece) = content.next()
            {
                waiting.extend(piece?);
            }
            let rest = waiting.split_off(waiting.len().min(PART_BYTES));
            Ok(std::mem::replace(&mut waiting, rest))
        };
        let first: Vec<u8> = next_part()?;
        if first.len() < PART_BYTES {
            return self.wait(self.client.put(&self.key, first.into())).map(drop);
        }
        let mut upload = self.wait(self.client.put_multipart(&self.key))?;
        let send = || {
            let mut part = first;
            while !part.is_empty() {
                self.wait(upload.put_part(part.into()))?;
                part = next_part()?;
            }
            self.wait(upload.complete()).map(drop)
        };
        // The parts of an upload that is left open are paid for.
        send().inspect_err(|_| drop(block_on(&Host::default(), upload.abort())))
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        block_on(self.host, request)?
            .map_err(|error| with_rights(error::explain(&error, self.transport.refusal())))
    }
}

fn with_rights(error: Error) -> Error {
    let hint = "check that the connector's keys may read, write and delete in this bucket";
    if error.kind == ErrorKind::Auth { error.with_hint(hint) } else { error }
}

async fn if_found<T>(
    request: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<Option<T>> {
    match request.await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
