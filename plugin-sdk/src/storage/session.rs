//! Answers the host's requests on one connection of a storage adapter.

use super::{Storage, content};
use crate::export::Served;
use crate::session::{Answer, reply};
use crate::{
    Capabilities, Description, Error, ErrorKind, Host, Keys, Profile, Result, Syntax, Transactions,
};
use alluvia_abi::{Access, Request};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;

pub(crate) struct StorageSession<S> {
    storage: S,
    host: Host,
}

impl<S: Storage> Served for StorageSession<S> {
    fn describe() -> Description {
        S::describe().with_feature(Description::STORAGE)
    }

    fn open(keys: &Keys, host: Host) -> Result<Self> {
        Ok(Self { storage: S::open(keys)?, host })
    }

    fn answer(
        &mut self,
        request: Request,
        incoming: Option<FFI_ArrowArrayStream>,
    ) -> Result<Answer> {
        let Self { storage, host } = self;
        match request {
            Request::Profile => reply(Profile::new("files", Syntax::default())),
            Request::Connect => reply(Capabilities::new(storage.service(), Transactions::None)),
            Request::Resume => {
                host.set_cancelled(false);
                reply(())
            }
            Request::Files(listing) => reply(storage.files(&listing, host)?),
            Request::ReadFile(file) => reply(storage.read_file(&file, host)?),
            Request::WriteFile { file, bytes } => {
                reply(storage.write_file(&file, &mut content::pieces(incoming, bytes)?, host)?)
            }
            Request::DeleteFile(file) => reply(storage.delete_file(&file, host)?),
            Request::Access => {
                let Some(credentials) = storage.credentials(host)? else { return reply(()) };
                let secrets = credentials.secrets().into_iter().map(str::to_owned).collect();
                reply(Access::new(storage.prefixes(), reply(credentials)?.0, secrets))
            }
            _ => {
                let message = format!("{} holds files, and runs no SQL", storage.service());
                Err(Error::new(ErrorKind::Unsupported, message).with_hint(
                    "name this connector only in `partitions.glob`, and read its files with a \
                     query on a warehouse",
                ))
            }
        }
    }
}
