//! Downloads the chunks of a large result from cloud storage, a few ahead of the reader.

use std::io::{BufReader, Read};

use alluvia_plugin_sdk::http::{Http, Request};
use alluvia_plugin_sdk::{ErrorKind, Result, Transfers, serde_json};
use flate2::bufread::MultiGzDecoder;

use super::{Piece, arrow, malformed};
use crate::client::{Chunk, Outcome, Session};

const GZIP: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Chunks {
    query_id: String,
    row_counts: Vec<u64>,
    /// How many chunks the reader has been given.
    taken: usize,
    downloads: Transfers<'static, Vec<Piece>>,
}

impl Chunks {
    pub(super) fn new(session: &Session, outcome: &Outcome, taken: usize) -> Self {
        let mut headers: Vec<_> = outcome.chunk_headers.clone().into_iter().collect();
        if let Some(key) = outcome.qrmk.clone().filter(|_| headers.is_empty()) {
            let name = |part| format!("x-amz-server-side-encryption-customer-{part}");
            headers = vec![(name("algorithm"), "AES256".to_owned()), (name("key"), key)];
        }
        let (http, is_arrow) = (session.http.clone(), outcome.is_arrow());
        let downloads = outcome.chunks.clone().into_iter().skip(taken).map(move |chunk| {
            let (http, headers) = (http.clone(), headers.clone());
            Ok(move || fetch(&http, &chunk, &headers, is_arrow))
        });
        Self {
            query_id: outcome.query_id.clone().unwrap_or_default(),
            row_counts: outcome.chunks.iter().map(|chunk| chunk.row_count).collect(),
            taken,
            downloads: Transfers::new(session.config.parallel_fetches, downloads),
        }
    }

    pub(super) fn next(&mut self, session: &mut Session) -> Result<Option<Vec<Piece>>> {
        let pieces = match self.downloads.next() {
            // The links expire after six hours, but the result is kept for a day.
            Some(Err(error)) if matches!(error.kind, ErrorKind::Auth | ErrorKind::Sql) => {
                let outcome = session.outcome_of(&self.query_id)?;
                let mut renewed = Self::new(session, &outcome, self.taken);
                if renewed.row_counts != self.row_counts {
                    return Err(malformed("its chunks changed while they were read"));
                }
                std::mem::swap(&mut self.downloads, &mut renewed.downloads);
                self.downloads.next()
            }
            fetched => fetched,
        };
        self.taken += 1;
        pieces.transpose()
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        self.downloads.abandon();
    }
}

fn fetch(
    http: &Http,
    chunk: &Chunk,
    headers: &[(String, String)],
    is_arrow: bool,
) -> Result<Vec<Piece>> {
    let mut backoff = http.backoff();
    loop {
        let with = |request: Request, (name, value): &(String, String)| request.header(name, value);
        let response = headers.iter().fold(http.get(&chunk.url), with).send()?.success()?;
        match decode(response.body(), chunk.row_count, is_arrow) {
            Err(_) if backoff.wait(None)? => {}
            decoded => return decoded,
        }
    }
}

/// An Arrow stream that was cut between batches decodes without error, so the rows are counted.
fn decode(body: &[u8], expected: u64, is_arrow: bool) -> Result<Vec<Piece>> {
    let mut bytes: Box<dyn Read> =
        if body.starts_with(&GZIP) { Box::new(MultiGzDecoder::new(body)) } else { Box::new(body) };
    let pieces = if is_arrow {
        let pieces = arrow::pieces(&mut bytes)?;
        // The checksum comes after the end of the stream.
        std::io::copy(&mut bytes, &mut std::io::sink()).map_err(malformed)?;
        pieces
    } else {
        // A chunk is the rows of a list, without its brackets.
        let list = BufReader::new(b"[".chain(bytes).chain(&b"]"[..]));
        let unreadable = |_| malformed("a chunk is not JSON");
        vec![Piece::Text(serde_json::from_reader(list).map_err(unreadable)?)]
    };
    match pieces.iter().map(|piece| piece.len() as u64).sum::<u64>() {
        rows if rows == expected => Ok(pieces),
        rows => Err(malformed(format!("a chunk has {rows} of its {expected} rows"))),
    }
}
