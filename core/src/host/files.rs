//! Lists and writes the files of a storage connector.

use std::io::Read;

use alluvia_abi::arrow::{export, schema};
use alluvia_abi::{Column, FileInfo, FilePage, FilePath, Listing, Request, SqlType};
use arrow_array::{BinaryArray, RecordBatch};

use super::Connection;
use crate::{Cause, Error, Result};

const PIECE_BYTES: u64 = 4 << 20;

impl Connection {
    /// Visits each file of a listing. Each page is dropped before the next is asked for.
    pub(crate) fn list_files(
        &mut self,
        mut listing: Listing,
        mut visit: impl FnMut(&FileInfo) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page: FilePage = self.request(&Request::Files(listing.clone()))?;
            page.files.iter().try_for_each(&mut visit)?;
            match page.next {
                None => return Ok(()),
                next if next == listing.page => {
                    return Err(Error::project("the server gives the same page again and again"));
                }
                next => listing.page = next,
            }
        }
    }

    /// Makes or replaces a file with `content`, which has so many `bytes`.
    pub(crate) fn write_file(
        &mut self,
        file: FilePath,
        bytes: u64,
        mut content: impl Read + Send + 'static,
    ) -> Result<()> {
        let columns = [Column::new("content", SqlType::Bytes)];
        let (schema, activity) = (schema(&columns)?, self.activity());
        let mut next = move || -> Result<_, Box<dyn std::error::Error>> {
            // A long upload that goes on is no wait to report.
            activity.begin("take a file");
            let mut piece = Vec::new();
            content.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
            let array = std::sync::Arc::new(BinaryArray::from_vec(vec![&piece]));
            let batch = RecordBatch::try_new(schema.clone(), vec![array])?;
            Ok((!piece.is_empty()).then_some(batch))
        };
        let unread = |error: Box<_>| alluvia_abi::Error::new(Cause::Internal, format!("{error}"));
        let pieces = std::iter::from_fn(move || next().map_err(unread).transpose());
        let mut stream = export(&columns, Box::new(pieces))?;
        self.exchange(&Request::WriteFile { file, bytes }, Some(&mut stream), None)
    }
}
