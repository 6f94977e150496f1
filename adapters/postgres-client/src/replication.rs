//! A connection that streams a slot's changes by the replication protocol.
//!
//! `pgwire-replication` speaks this protocol too, but with a login of its own. A connector's hosts, `sslmode`,
//! certificates and channel binding would then mean one thing for queries and another for the log.

use std::time::{Duration, Instant};

use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::Header;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::connect::Io;
use crate::stream::Control;
use crate::{Client, error};

const BUFFER_BYTES: usize = 256 << 10;
/// After this long with no message, the server is asked how far it has got, and the host whether it has cancelled.
const SILENCE: Duration = Duration::from_millis(100);
/// A server hangs up on a client that is silent for `wal_sender_timeout`.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// The server sends each change by itself, and pays for waking a reader that waits. So after a short read, more is left
/// to gather for this long.
const GATHER: Duration = Duration::from_micros(500);

/// A session in replication mode.
pub struct Replication {
    stream: Box<dyn Io>,
    runtime: Runtime,
    buffer: BytesMut,
    host: Host,
    last_spoke: Instant,
    is_streaming: bool,
    was_short: bool,
}

/// A message of a slot's stream.
pub enum Replicated {
    /// A message of the output plugin.
    Data(Bytes),
    /// Every transaction that committed before this point of the log has been sent.
    Reached(u64),
}

impl Client {
    /// Logs in to the same server for replication, and runs `setup` there.
    pub fn replication(&self, setup: &str) -> Result<Replication> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|why| Error::new(ErrorKind::Retryable, why.to_string()))?;
        let control = Control::for_replication();
        let session = runtime.block_on(self.driver.endpoint.log_in(&control))?;
        let stream = control.hand_over(session).ok_or_else(|| error::lost("it was closed"))?;
        let (buffer, host, last_spoke) = (BytesMut::new(), self.host().clone(), Instant::now());
        let (is_streaming, was_short) = (false, false);
        let mut replication =
            Replication { stream, runtime, buffer, host, last_spoke, is_streaming, was_short };
        replication.command(setup, b'Z').map(|()| replication)
    }
}

impl Replication {
    /// Sends a `START_REPLICATION` command, and waits until the stream begins.
    pub fn start(&mut self, command: &str) -> Result<()> {
        self.command(command, b'W').map(|()| self.is_streaming = true)
    }

    /// The next message of the stream.
    #[inline]
    pub fn receive(&mut self) -> Result<Replicated> {
        loop {
            let (tag, mut body) = self.message()?;
            match (tag, body.first()) {
                (b'd', Some(b'w')) if body.len() > 25 => {
                    return Ok(Replicated::Data(body.split_off(25)));
                }
                (b'd', Some(b'k')) if body.len() == 18 => {
                    if body[17] != 0 {
                        self.report(0, false)?;
                    }
                    return Ok(Replicated::Reached((&body[1..]).get_u64()));
                }
                (b'c' | b'C' | b'Z', _) => return Err(error::lost("the server ended the stream")),
                _ => {}
            }
        }
    }

    /// Tells the slot that the log before `flushed` is no longer needed.
    pub fn confirm(&mut self, flushed: u64) -> Result<()> {
        self.report(flushed, false)
    }

    /// Ends the stream, once the server has noted all that it was told.
    pub fn close(mut self) -> Result<()> {
        self.is_streaming = false;
        self.send(b"c\0\0\0\x04")?;
        while self.message()?.0 != b'Z' {}
        self.send(b"X\0\0\0\x04")
    }

    fn command(&mut self, sql: &str, awaited: u8) -> Result<()> {
        let mut message = BytesMut::new();
        frontend::query(sql, &mut message)
            .map_err(|why| Error::new(ErrorKind::Sql, why.to_string()))?;
        self.send(&message)?;
        while self.message()?.0 != awaited {}
        Ok(())
    }

    /// Sends a status update. A position of 0 leaves the slot where it is.
    fn report(&mut self, flushed: u64, wants_reply: bool) -> Result<()> {
        let mut message = b"d\0\0\0\x26r".to_vec();
        [flushed, flushed, flushed, 0].into_iter().for_each(|field| message.put_u64(field));
        message.push(wants_reply.into());
        self.send(&message)
    }

    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.last_spoke = Instant::now();
        let sent = self.runtime.block_on(async {
            self.stream.write_all(message).await?;
            self.stream.flush().await
        });
        sent.map_err(|why| error::lost(&why.to_string()))
    }

    #[inline]
    fn message(&mut self) -> Result<(u8, Bytes)> {
        loop {
            let header =
                Header::parse(&self.buffer).map_err(|why| error::lost(&why.to_string()))?;
            let length = header.as_ref().map_or(usize::MAX, |header| header.len() as usize + 1);
            match header.filter(|_| length <= self.buffer.len()) {
                None => self.fill()?,
                Some(header) => {
                    let mut body = self.buffer.split_to(length).freeze();
                    body.advance(5);
                    return match header.tag() {
                        b'E' => Err(refusal(&body)),
                        tag => Ok((tag, body)),
                    };
                }
            }
        }
    }

    fn fill(&mut self) -> Result<()> {
        self.host.check()?;
        if self.is_streaming && self.last_spoke.elapsed() >= HEARTBEAT {
            self.report(0, false)?;
        }
        if self.is_streaming && self.was_short {
            std::thread::sleep(GATHER);
        }
        self.buffer.reserve(BUFFER_BYTES);
        let read = async { timeout(SILENCE, self.stream.read_buf(&mut self.buffer)).await };
        match self.runtime.block_on(read) {
            Ok(Ok(0)) => return Err(error::lost("it was closed")),
            Ok(Ok(bytes)) => self.was_short = bytes < 8 << 10,
            Ok(Err(why)) => return Err(error::lost(&why.to_string())),
            Err(_) if self.is_streaming => self.report(0, true)?,
            Err(_) => {}
        }
        Ok(())
    }
}

/// The server's error, from the fields of its message.
fn refusal(body: &[u8]) -> Error {
    let field = |tag: u8| {
        let text = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag]))?;
        Some(String::from_utf8_lossy(text).into_owned())
    };
    let (code, parts) = (field(b'C').unwrap_or_default(), [field(b'M'), field(b'D')]);
    let message = Vec::from_iter(parts.into_iter().flatten()).join("\n");
    let mut error = Error::new(error::kind(&code, None), message).with_code(code);
    error.hint = field(b'H');
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_stream_ends_in_an_error_and_never_in_a_panic() {
        let frame = |tag: u8, body: &[u8]| {
            [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
        };
        let frames = [
            frame(b'W', &[0; 3]),
            frame(b'd', &[b'w'; 30]),
            frame(b'd', &[b'k'; 18]),
            frame(b'E', b"SERROR\0C57P01\0Mgone\0\0"),
        ];
        alluvia_fuzz::survives_bytes(&[frames.concat()], |_, bytes| {
            let mut replication = Replication {
                stream: Box::new(tokio::io::join(
                    std::io::Cursor::new(bytes.to_vec()),
                    tokio::io::sink(),
                )),
                runtime: Builder::new_current_thread().enable_time().build().unwrap(),
                buffer: BytesMut::new(),
                host: Host::default(),
                last_spoke: Instant::now(),
                is_streaming: false,
                was_short: false,
            };
            let started = replication.start("START_REPLICATION");
            started.is_ok() && std::iter::from_fn(|| replication.receive().ok()).count() == 2
        });
    }
}
