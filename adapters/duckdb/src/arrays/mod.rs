//! Converts between the SDK's Arrow arrays and those that the `duckdb` crate gives and takes.

mod decode;
mod encode;

use std::error::Error;
use std::ops::Range;

use duckdb::arrow::array::OffsetSizeTrait;
use duckdb::arrow::buffer::OffsetBuffer;

pub(crate) use decode::{INTERVAL_TOO_LONG, decode};
pub(crate) use encode::write_column;

/// An error says why a value does not fit. The caller adds the name of the column.
type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Makes the offsets of a sliced array start at zero, and returns the range that they covered.
fn rebased<O: OffsetSizeTrait>(offsets: &[O]) -> Result<(OffsetBuffer<i32>, Range<usize>)> {
    let range = offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize();
    i32::try_from(range.len()).map_err(|_| "a value is larger than 2 GiB")?;
    let offsets = offsets.iter().map(|offset| (offset.as_usize() - range.start) as i32);
    Ok((OffsetBuffer::new(offsets.collect()), range))
}
