//! Alluvia's adapter for object storage: the drivers `s3`, `gcs` and `azure`.

mod azure;
mod cloud;
mod config;
mod error;
mod federation;
mod gcs;
mod objects;
mod s3;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use alluvia_plugin_sdk::runtime::block_on;
use alluvia_plugin_sdk::storage::{Credentials, FileInfo, FilePage, FilePath, Listing, Storage};
use alluvia_plugin_sdk::{Description, Host, Keys, Result};
use object_store::list::PaginatedListOptions;

use crate::cloud::{Client, Cloud, Location};
use crate::transport::Transport;

struct ObjectStorage {
    cloud: Box<dyn Cloud>,
    prefixes: Vec<String>,
    transport: Transport,
    /// A client for each root and bucket so far.
    clients: HashMap<(String, String), Box<dyn Client>>,
}

impl ObjectStorage {
    /// The client for a location below `root`, ready for a request.
    fn client(&mut self, root: &str, location: &Location<'_>, host: &Host) -> Result<&dyn Client> {
        self.cloud.renew(host)?;
        self.transport.forget();
        Ok(&**match self.clients.entry((root.to_owned(), location.bucket.to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.cloud.client(location, &self.transport)?),
        })
    }

    fn page(
        &mut self,
        location: &Location<'_>,
        listing: &Listing,
        host: &Host,
    ) -> Result<FilePage> {
        let client = self.client(&listing.root, location, host)?;
        let options = PaginatedListOptions {
            delimiter: (!listing.recursive).then_some("/".into()),
            page_token: listing.page.clone(),
            ..PaginatedListOptions::default()
        };
        let prefix = Some(&listing.prefix[location.before.len()..]).filter(|text| !text.is_empty());
        let page = block_on(host, client.list_paginated(prefix, options))?
            .map_err(|error| error::explain(&error, self.transport.refusal()))?;
        let files = page.result.objects.into_iter().filter_map(|object| {
            let path = format!("{}{}", location.before, transport::key_of(&object.location));
            let version = object.e_tag.unwrap_or_else(|| object.size.to_string());
            // Consoles and Hadoop mark a folder with an empty object whose key ends in a slash.
            let is_file = !path.ends_with('/');
            is_file.then(|| FileInfo::new(path, object.last_modified.timestamp_micros(), version))
        });
        Ok(FilePage::new(files.collect(), page.page_token.filter(|token| !token.is_empty())))
    }
}

impl Storage for ObjectStorage {
    fn describe() -> Description {
        let plugin = Description::new("storage", env!("CARGO_PKG_VERSION"), Vec::new())
            .with_feature(Description::FILE_WRITES);
        plugin.with_driver(s3::driver()).with_driver(gcs::driver()).with_driver(azure::driver())
    }

    fn open(keys: &Keys) -> Result<Self> {
        let (cloud, driver): (Box<dyn Cloud>, _) = match keys.required("driver")?.as_str() {
            "s3" => (Box::new(s3::S3::read(keys)?), s3::driver()),
            "gcs" => (Box::new(gcs::Gcs::read(keys)?), gcs::driver()),
            "azure" => (Box::new(azure::Azure::read(keys)?), azure::driver()),
            _ => return Err(Keys::invalid("driver", "`s3`, `gcs` or `azure`")),
        };
        let prefixes = config::prefixes(keys, &driver.schemes)?;
        Ok(Self { cloud, prefixes, transport: Transport::default(), clients: HashMap::new() })
    }

    fn service(&self) -> String {
        self.cloud.name().to_owned()
    }

    fn files(&mut self, listing: &Listing, host: &Host) -> Result<FilePage> {
        let location = self.cloud.location(listing)?;
        let page = self.page(&location, listing, host);
        // S3 refuses a request that went to the wrong region, and names the right one.
        let region = self.transport.refusal().and_then(|refusal| refusal.region);
        if page.is_err() && region.is_some_and(|region| self.cloud.moved(location.bucket, region)) {
            self.clients.clear();
            return self.page(&location, listing, host);
        }
        page
    }

    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>> {
        self.cloud.credentials(host)
    }

    fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    fn read_file(&mut self, file: &FilePath, host: &Host) -> Result<Option<String>> {
        self.object(file, host)?.read()
    }

    fn write_file(
        &mut self,
        file: &FilePath,
        content: &mut dyn Iterator<Item = Result<Vec<u8>>>,
        host: &Host,
    ) -> Result<()> {
        self.object(file, host)?.write(content)
    }

    fn delete_file(&mut self, file: &FilePath, host: &Host) -> Result<()> {
        let deletion = self.cloud.deletion(&self.cloud.location(&objects::listing(file))?, host)?;
        self.object(file, host)?.delete(deletion)
    }
}

alluvia_plugin_sdk::export_storage!(ObjectStorage);
