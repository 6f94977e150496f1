//! Adapters for places that hold files and run no SQL.
//!
//! Such an adapter implements [`Storage`] and calls [`export_storage!`](crate::export_storage). The
//! host matches globs and groups files into partitions, so the adapter only lists. It may
//! also write files, for models with `export`.

mod content;
mod credentials;
mod session;

pub use alluvia_abi::{FileInfo, FilePage, FilePath, Listing};
pub use credentials::{AzureLogin, Credentials, GcsLogin, KeyPair};
pub(crate) use session::StorageSession;

use crate::{Description, Error, ErrorKind, Host, Keys, Result};

/// A configured storage connector. It is used by one thread at a time.
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// use storage::{Credentials, FilePage, Listing, Storage};
/// # fn list(_: &Listing) -> Result<FilePage> { Err(Error::new(ErrorKind::Auth, "denied")) }
///
/// struct Tape;
///
/// impl Storage for Tape {
///     fn describe() -> Description {
///         let driver = Driver::new("tape", Vec::new(), &["tape"]);
///         Description::new("tape", "0.1.0", Vec::new()).with_driver(driver)
///     }
///     fn open(_: &Keys) -> Result<Self> {
///         Ok(Self)
///     }
///     fn service(&self) -> String {
///         "Tape".to_owned()
///     }
///     fn files(&mut self, listing: &Listing, _: &Host) -> Result<FilePage> {
///         list(listing)
///     }
///     fn credentials(&mut self, _: &Host) -> Result<Option<Credentials>> {
///         Ok(None)
///     }
///     fn prefixes(&self) -> Vec<String> {
///         vec!["tape://".to_owned()]
///     }
/// }
///
/// export_storage!(Tape);
/// # fn main() {}
/// ```
pub trait Storage: Sized + Send + 'static {
    /// The plugin's name and version, and its [`drivers`](Description::drivers), each with its
    /// URI schemes.
    fn describe() -> Description;

    /// Checks a connector's keys, with no I/O. The key `driver` says which driver it is.
    fn open(keys: &Keys) -> Result<Self>;

    /// The service's name, for people.
    fn service(&self) -> String;

    /// One page of a listing. A bucket that does not exist is an error, and not an empty list.
    fn files(&mut self, listing: &Listing, host: &Host) -> Result<FilePage>;

    /// What a warehouse needs to read the files, if anything. The host asks before each partition,
    /// so keep a token until it is about to expire.
    fn credentials(&mut self, host: &Host) -> Result<Option<Credentials>>;

    /// The prefixes of the URIs that the credentials are meant for.
    fn prefixes(&self) -> Vec<String>;

    /// The text of a small file, if it exists. This and the next two are called if the adapter has the feature
    /// [`Description::FILE_WRITES`], and only after a listing of the same root on this connection.
    fn read_file(&mut self, file: &FilePath, host: &Host) -> Result<Option<String>> {
        let _ = (file, host);
        Err(only_lists())
    }

    /// Makes or replaces a file, which readers must see whole or not at all. If a piece of `content` is an error, leave
    /// the file as it was.
    fn write_file(
        &mut self,
        file: &FilePath,
        content: &mut dyn Iterator<Item = Result<Vec<u8>>>,
        host: &Host,
    ) -> Result<()> {
        let _ = (file, content, host);
        Err(only_lists())
    }

    /// Deletes a file. It is no error if there is none.
    fn delete_file(&mut self, file: &FilePath, host: &Host) -> Result<()> {
        let _ = (file, host);
        Err(only_lists())
    }
}

fn only_lists() -> Error {
    Error::new(ErrorKind::Unsupported, "this adapter only lists files")
}

/// A storage connector's credentials, for [`Connection::grant`](crate::Connection::grant).
///
/// ```
/// # use alluvia_plugin_sdk::*;
/// fn covers(grant: &storage::Grant, uri: &str) -> bool {
///     grant.prefixes.iter().any(|prefix| uri.starts_with(prefix))
/// }
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Grant {
    /// The storage connector's name.
    pub connector: String,
    /// The prefixes of the URIs that it is for. The longest matching prefix of any grant wins.
    pub prefixes: Vec<String>,
    /// The service, and how to log in to it.
    pub credentials: Credentials,
}

impl Grant {
    /// These credentials, for URIs with these prefixes.
    pub fn new(connector: String, prefixes: Vec<String>, credentials: Credentials) -> Self {
        Self { connector, prefixes, credentials }
    }

    /// The grants that this SDK can read. The others get a warning.
    pub(crate) fn known(grants: Vec<alluvia_abi::Grant>, host: &Host) -> Vec<Self> {
        let read = |alluvia_abi::Grant { connector, prefixes, credentials }| {
            let Ok(credentials) = serde_json::from_value(credentials) else {
                host.warn(format!("this adapter cannot use the credentials of \"{connector}\""));
                return None;
            };
            Some(Self { connector, prefixes, credentials })
        };
        grants.into_iter().filter_map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_that_are_not_wholly_understood_are_not_used() {
        let grant = |connector: &str, credentials| alluvia_abi::Grant {
            connector: connector.to_owned(),
            prefixes: vec!["s3://".to_owned()],
            credentials,
        };
        let grants = vec![
            grant("other service", json!({"tape": {}})),
            grant("later field", json!({"s3": {"role": "reader"}})),
            grant("known", json!({"s3": {"region": "eu-west-1"}})),
        ];
        let known = Grant::known(grants, &Host::default());
        assert_eq!(known.iter().map(|grant| &grant.connector).collect::<Vec<_>>(), ["known"]);
    }
}
