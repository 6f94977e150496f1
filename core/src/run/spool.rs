//! Rows that wait between a read and a load: in memory while they are few, and else in a
//! temporary file that has no name, so that a kill leaves nothing behind.

use std::io::{BufRead, BufReader, BufWriter, Seek};

use borsh::BorshDeserialize;
use tempfile::SpooledTempFile;

use crate::{Error, Result};

const IN_MEMORY: usize = 8 << 20;

/// Rows of texts, in the order in which they came.
pub(super) struct Spool(BufWriter<SpooledTempFile>);

pub(super) type Cells = Vec<Option<String>>;

impl Spool {
    pub(super) fn new() -> Self {
        Self(BufWriter::new(SpooledTempFile::new(IN_MEMORY)))
    }

    pub(super) fn push(&mut self, cells: &[Option<String>]) -> Result<()> {
        borsh::to_writer(&mut self.0, cells).map_err(no_room)
    }

    pub(super) fn is_in_memory(&self) -> bool {
        !self.0.get_ref().is_rolled()
    }

    pub(super) fn read(self) -> Result<impl Iterator<Item = Result<Cells>> + Send> {
        let mut file = self.0.into_inner().map_err(no_room)?;
        file.rewind().map_err(no_room)?;
        let mut file = BufReader::new(file);
        let mut next = move || match file.fill_buf()? {
            [] => Ok(None),
            _ => Cells::deserialize_reader(&mut file).map(Some),
        };
        Ok(std::iter::from_fn(move || next().map_err(no_room).transpose()))
    }
}

pub(super) fn no_room(error: impl std::fmt::Display) -> Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot keep rows in a temporary file in {}: {error}", folder.display());
    Error::project(message).with_hint("make room there, or set TMPDIR")
}
