//! Uploads, lists and removes the files of a volume through the Files API.

use std::time::Duration;

use alluvia_plugin_sdk::Result;
use alluvia_plugin_sdk::http::{Bytes, Method, Repeat, Retries, Url};
use serde::Deserialize;

use super::Api;

/// A path, in parts, from `Volumes` on.
#[derive(Clone)]
pub(crate) struct VolumePath(pub Vec<String>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    contents: Vec<Entry>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
}

impl VolumePath {
    pub(crate) fn join(&self, name: &str) -> Self {
        Self([&self.0[..], &[name.to_owned()]].concat())
    }

    /// The path as SQL writes it.
    pub(crate) fn text(&self) -> String {
        format!("/{}", self.0.join("/"))
    }

    pub(crate) fn upload(&self, api: &Api, bytes: Vec<u8>) -> Result<()> {
        let (url, bytes) = (self.url(api, "files"), Bytes::from(bytes));
        let put = || {
            let put = api.http.put(&url).query("overwrite", "true").repeat(Repeat::Safe);
            put.header("content-type", "application/octet-stream").body(bytes.clone())
        };
        api.send(put).map(drop)
    }

    /// The names in this folder.
    pub(crate) fn list(&self, api: &Api) -> Result<Vec<String>> {
        let (mut names, mut url) = (Vec::new(), self.url(api, "directories"));
        loop {
            let page: Listing = api.send(|| api.http.get(&url))?.json()?;
            names.extend(page.contents.into_iter().map(|entry| entry.name));
            let Some(token) = page.next_page_token.filter(|token| !token.is_empty()) else {
                return Ok(names);
            };
            url.query_pairs_mut().clear().append_pair("page_token", &token);
        }
    }

    /// Removes this folder, which holds just these files. It goes on after a cancel.
    pub(crate) fn remove(&self, api: &Api, files: &[String]) -> Result<()> {
        let http = api.http.uncancellable().with_timeout(Duration::from_secs(10));
        let http = http.with_retries(Retries::new(2, Duration::from_millis(200)));
        let files = files.iter().map(|name| self.join(name).url(api, "files"));
        for url in files.chain([self.url(api, "directories")]) {
            match api.send(|| http.request(Method::DELETE, &url).repeat(Repeat::Safe)) {
                Err(error) if !super::error::is(&error, &["NOT_FOUND"]) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn url(&self, api: &Api, kind: &str) -> Url {
        api.config
            .url(["api", "2.0", "fs", kind].into_iter().chain(self.0.iter().map(|part| &**part)))
    }
}
