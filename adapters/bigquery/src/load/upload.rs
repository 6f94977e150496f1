//! Sends a file of unknown length by Google's resumable upload.

use std::time::Duration;

use alluvia_plugin_sdk::http::{Http, Repeat, Response, Retries};
use alluvia_plugin_sdk::{Error, ErrorKind, Result};
use serde_json::Value as Json;

use crate::api::wire::{Job, segment};
use crate::api::{Api, error};

/// Every chunk but the last must be a multiple of 256 KiB.
const CHUNK_BYTES: usize = 16 << 20;

/// The job starts only when the last byte has arrived, so an upload that is dropped loads nothing.
pub(super) struct Upload<'a> {
    api: &'a Api,
    job: Json,
    /// Where the chunks go, once the upload has begun.
    url: Option<String>,
    /// How many bytes the server has.
    stored: usize,
    /// The bytes that the server does not have yet.
    pending: Vec<u8>,
}

impl<'a> Upload<'a> {
    pub(super) fn new(api: &'a Api, job: Json) -> Self {
        Self { api, job, url: None, stored: 0, pending: Vec::new() }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.pending.extend_from_slice(bytes);
        while self.pending.len() > CHUNK_BYTES {
            self.advance(false)?;
        }
        Ok(())
    }

    /// Ends the file. Gives the job as the server started it, if the reply could be read.
    pub(super) fn finish(mut self) -> Result<Option<Job>> {
        loop {
            if let Some(done) = self.advance(true)? {
                return Ok(done.json().ok());
            }
        }
    }

    fn url(&mut self) -> Result<String> {
        if let Some(url) = &self.url {
            return Ok(url.clone());
        }
        let config = &self.api.config;
        let jobs = config.upload_url(&format!("projects/{}/jobs", segment(&config.project)));
        let response = error::checked(self.api.send(|http| {
            let begin = http.post(&jobs).query("uploadType", "resumable").json(&self.job);
            let begin = begin.header("x-upload-content-type", "application/octet-stream");
            begin.repeat(Repeat::Safe).retry_if(error::is_throttled)
        })?)?;
        let url = response.header("location").ok_or_else(|| broken("it was given no address"))?;
        Ok(self.url.insert(url.to_owned()).clone())
    }

    /// Gets some more of the pending bytes to the server. Gives its reply if that ended the file.
    fn advance(&mut self, last: bool) -> Result<Option<Response>> {
        let url = self.url()?;
        let length = if last { self.pending.len() } else { CHUNK_BYTES };
        let total = if last { (self.stored + length).to_string() } else { "*".to_owned() };
        let put = |http: &Http, bytes: &[u8]| {
            let range = match bytes.len() {
                0 => "*".to_owned(),
                length => format!("{}-{}", self.stored, self.stored + length - 1),
            };
            let put = http.put(&url).header("content-range", format!("bytes {range}/{total}"));
            put.body(bytes.to_vec()).repeat(Repeat::Safe).retry_if(error::is_throttled)
        };
        let mut backoff = self.api.http.backoff();
        let stored = loop {
            // Any part of a chunk that failed may have arrived, so the server is asked how much.
            let once = |http: &Http| http.clone().with_retries(Retries::new(1, Duration::ZERO));
            let response = match self.api.send(|http| put(&once(http), &self.pending[..length])) {
                Err(error) if error.kind == ErrorKind::Retryable => {
                    self.api.send(|http| put(http, &[]))?
                }
                response => response?,
            };
            match response.status().as_u16() {
                308 => {}
                404 | 410 => return Err(broken("the server has forgotten it")),
                _ if last => return error::checked(response).map(Some),
                _ => {
                    return Err(error::checked(response)
                        .err()
                        .unwrap_or_else(|| broken("it ended early")));
                }
            }
            let end =
                response.header("range").and_then(|range| range.rsplit_once('-')?.1.parse().ok());
            match end.map_or(0, |end: usize| end.saturating_add(1)) {
                stored if !(self.stored..=self.stored + length).contains(&stored) => {
                    return Err(broken("the server lost count of its bytes"));
                }
                stored if stored > self.stored => break stored,
                _ if backoff.wait(None)? => {}
                _ => return Err(broken("the server takes no more of it")),
            }
        };
        self.pending.drain(..stored - self.stored);
        self.stored = stored;
        Ok(None)
    }
}

fn broken(why: &str) -> Error {
    Error::new(ErrorKind::Retryable, format!("an upload to BigQuery failed: {why}"))
}
