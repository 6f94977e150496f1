//! Receives the content of a file that is to be written.

use alluvia_abi::arrow::import;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;

use crate::{Column, Error, ErrorKind, Result, SqlType};

/// The pieces of a file of so many `bytes`. A stream may end because it was cut, and the last piece is then an error.
pub(super) fn pieces(
    stream: Option<FFI_ArrowArrayStream>,
    bytes: u64,
) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    let broken = |message: String| Error::new(ErrorKind::Internal, message);
    let stream = stream.ok_or_else(|| broken("a file came with no content".to_owned()))?;
    let mut batches = import(&[Column::new("content", SqlType::Bytes)], stream)?.fuse();
    let mut arrived = 0;
    Ok(std::iter::from_fn(move || match batches.next() {
        Some(batch) => Some(batch.map(|batch| {
            let piece =
                Vec::from_iter(batch.column(0).as_binary::<i32>().iter().flatten()).concat();
            arrived += piece.len() as u64;
            piece
        })),
        None => (arrived != bytes)
            .then(|| Err(broken(format!("{arrived} bytes arrived of a file that has {bytes}")))),
    }))
}

#[cfg(test)]
mod tests {
    use alluvia_abi::arrow::export;

    use super::*;
    use crate::{Value, testing};

    #[test]
    fn content_that_is_cut_short_ends_in_an_error() {
        let received = |bytes| {
            let columns = [Column::new("content", SqlType::Bytes)];
            let batch = testing::batch(&columns, &[vec![Value::Bytes(b"abc".to_vec())]]);
            let stream = export(&columns, Box::new([batch].into_iter())).unwrap();
            pieces(Some(stream), bytes).unwrap().collect::<Result<Vec<_>>>()
        };
        assert_eq!(received(3).unwrap(), [b"abc"]);
        assert_eq!(received(4).unwrap_err().message, "3 bytes arrived of a file that has 4");
    }
}
