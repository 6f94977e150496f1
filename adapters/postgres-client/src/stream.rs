//! The stream under the driver, which makes up for three things that `tokio-postgres` lacks.
//!
//! The driver asks for every column of a result in binary. Some types have no binary form that we
//! can read, and a large scan costs the server a quarter less if its numbers and text are printed.
//! So the list of formats at the end of the driver's `Bind` message is replaced on its way out.
//!
//! The driver also does not wait for the server to hang up. Only that shows that a cancel has been
//! delivered, or that a session's locks are free. And it takes any reply for the start of a message, so
//! with a server of another kind it would wait for the rest of that message.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsStream};

/// The driver's list of result formats. It has one entry for all columns, which is binary.
const ALL_BINARY: [u8; 4] = [0, 1, 0, 1];

/// What Postgres may say first: yes or no to TLS, an error, a request to log in, or its version.
const FIRST_BYTES: &[u8] = b"SNERv";
pub(crate) const NOT_POSTGRES: &str = "it begins with a byte that Postgres never sends";

/// Whether each column of the next result is wanted in binary.
#[derive(Clone, Default)]
pub(crate) struct Formats(Arc<Mutex<Option<Vec<bool>>>>);

impl Formats {
    pub(crate) fn replace(&self, binary: Option<Vec<bool>>) -> Option<Vec<bool>> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), binary)
    }
}

/// Wraps the socket, and also the TLS stream if there is one. The outer one takes the formats.
pub(crate) struct Stream<S> {
    inner: S,
    formats: Formats,
    unsent: Vec<u8>,
    has_answered: bool,
}

impl<S: AsyncWrite + Unpin> Stream<S> {
    pub(crate) fn new(inner: S, formats: Formats) -> Self {
        Self { inner, formats, unsent: Vec::new(), has_answered: false }
    }

    fn poll_unsent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.inner).poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => drop(self.unsent.drain(..sent)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// The messages with other formats in their `Bind`, or `None` if they have no such message.
fn with_formats(messages: &[u8], binary: &[bool]) -> Option<Vec<u8>> {
    let mut rest = messages;
    loop {
        let before = &messages[..messages.len() - rest.len()];
        let ([kind, length @ ..], after) = rest.split_first_chunk::<5>()?;
        let body;
        (body, rest) = after.split_at_checked(u32::from_be_bytes(*length).checked_sub(4)? as _)?;
        if *kind == b'B' {
            let mut body = body.strip_suffix(&ALL_BINARY)?.to_vec();
            body.extend(u16::try_from(binary.len()).ok()?.to_be_bytes());
            body.extend(binary.iter().flat_map(|binary| [0, u8::from(*binary)]));
            let length = u32::try_from(4 + body.len()).ok()?.to_be_bytes();
            return Some([before, b"B", &length, &body, rest].concat());
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.inner).poll_read(cx, buffer))?;
        let is_first = !std::mem::replace(&mut self.has_answered, true);
        Poll::Ready(match buffer.filled().first() {
            Some(byte) if is_first && !FIRST_BYTES.contains(byte) => {
                Err(io::Error::other(NOT_POSTGRES))
            }
            _ => Ok(()),
        })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_unsent(cx))?;
        let Some(binary) = self.formats.replace(None) else {
            return Pin::new(&mut self.inner).poll_write(cx, bytes);
        };
        let unknown = || io::Error::other("the driver's request has no list of formats");
        self.unsent = with_formats(bytes, &binary).ok_or_else(unknown)?;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_unsent(cx))?;
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut ignored = [0; 256];
        loop {
            let mut buffer = ReadBuf::new(&mut ignored);
            if ready!(self.as_mut().poll_read(cx, &mut buffer)).is_err()
                || buffer.filled().is_empty()
            {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl<S: TlsStream + Unpin> TlsStream for Stream<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.inner.channel_binding()
    }
}
