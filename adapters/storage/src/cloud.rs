//! Defines what the three storage services each do in their own way.

use std::sync::Arc;

use alluvia_plugin_sdk::http::Url;
use alluvia_plugin_sdk::runtime::block_on;
use alluvia_plugin_sdk::storage::{Credentials, Listing};
use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};
use object_store::list::PaginatedListStore;
use object_store::signer::Signer;
use object_store::{CredentialProvider, ObjectStore};

use crate::transport::Transport;

/// The client of one bucket.
pub(crate) trait Client: ObjectStore + PaginatedListStore + Signer {}

impl<T: ObjectStore + PaginatedListStore + Signer> Client for T {}

/// The bucket that a request goes to.
pub(crate) struct Location<'a> {
    pub bucket: &'a str,
    /// The Azure account, if the URI names it.
    pub account: Option<&'a str>,
    /// The host of OneLake that the URI names.
    pub onelake: Option<&'a str>,
    /// What comes before a key in its path: the container and a slash, if the root lacks it.
    pub before: &'a str,
}

pub(crate) enum Deletion {
    Bulk,
    /// By a plain request to a URL that the client signs.
    SignedUrl,
    /// By a plain request below the URL of an Azure container, which may have a signature, or else with a token.
    BlobUrl {
        container: Url,
        token: Option<String>,
    },
}

pub(crate) trait Cloud: Send {
    fn name(&self) -> &'static str;

    fn location<'a>(&self, listing: &'a Listing) -> Result<Location<'a>> {
        Ok(Location {
            bucket: checked(authority(listing))?,
            account: None,
            onelake: None,
            before: "",
        })
    }

    /// Renews a token that the clients cannot renew by themselves. It is called before each request.
    fn renew(&mut self, _host: &Host) -> Result<()> {
        Ok(())
    }

    fn client(&mut self, location: &Location<'_>, transport: &Transport)
    -> Result<Box<dyn Client>>;

    /// How to delete one object. A client asks for many at once, which not every service takes from every login.
    fn deletion(&mut self, _location: &Location<'_>, _host: &Host) -> Result<Deletion> {
        Ok(Deletion::Bulk)
    }

    /// Records a bucket's region, and returns whether it differs from the one that was tried.
    fn moved(&mut self, _bucket: &str, _region: String) -> bool {
        false
    }

    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>>;
}

pub(crate) fn authority(listing: &Listing) -> &str {
    listing.root.split_once("://").map_or("", |(_, authority)| authority)
}

/// A name of a bucket, account or region, which goes into a URL as it is.
pub(crate) fn checked(name: &str) -> Result<&str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.$".contains(&byte);
    if name.trim_matches('.').is_empty() || name.len() > 255 || !name.bytes().all(is_plain) {
        let message = format!("\"{name}\" cannot name a bucket, an account or a region");
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(name)
}

/// The provider's credential, which it keeps until it is about to expire.
pub(crate) fn current<T>(
    provider: &dyn CredentialProvider<Credential = T>,
    host: &Host,
) -> Result<Arc<T>> {
    block_on(host, provider.get_credential())?.map_err(|error| {
        Error::new(ErrorKind::Auth, format!("no credentials were to be had: {error}"))
    })
}
