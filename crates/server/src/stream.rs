//! A connection's socket, which is read and written with as few system calls and wake-ups as possible.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

#[allow(unsafe_code)]
fn register(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: the socket owns its file descriptor, and nothing in this module replaces the socket.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

pub struct Stream {
    socket: AsyncFd<UnixStream>,
    interest: Interest,
}

impl Stream {
    /// `socket` must not block.
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Self::with_interest(socket, Interest::READABLE | Interest::WRITABLE)
    }

    /// Like [`Self::new`], but the thread is not woken each time that the client reads a reply. The price is a
    /// second file descriptor for as long as the socket is full.
    pub fn for_own_thread(socket: UnixStream) -> io::Result<Self> {
        Self::with_interest(socket, Interest::READABLE)
    }

    fn with_interest(socket: UnixStream, interest: Interest) -> io::Result<Self> {
        Ok(Self { socket: register(socket, interest)?, interest })
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.get_ref().write(bytes)
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer { stream: self, duplicate: None }
    }

    /// The client can send nothing more. What it has sent can still be read.
    pub fn shutdown_read(&self) {
        self.socket.get_ref().shutdown(Shutdown::Read).ok();
    }
}

impl AsyncRead for &Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.socket.poll_read_ready(cx))?;
            let Ok(read) = readiness.try_io(|it| it.get_ref().read(buffer.initialize_unfilled())) else {
                continue;
            };
            buffer.advance(read?);
            if buffer.remaining() > 0 {
                // A short read has emptied the socket, so no further call needs to find that out.
                readiness.clear_ready();
            }
            return Poll::Ready(Ok(()));
        }
    }
}

pub struct Writer<'a> {
    stream: &'a Stream,
    /// A second descriptor that reports when a full socket has room. Only a stream without write interest needs it.
    duplicate: Option<AsyncFd<UnixStream>>,
}

impl AsyncWrite for Writer<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, duplicate } = self.get_mut();
        loop {
            let written = stream.try_write(bytes);
            if !written.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                *duplicate = None;
                return Poll::Ready(written);
            }
            if !stream.interest.is_writable() && duplicate.is_none() {
                *duplicate = Some(register(stream.socket.get_ref().try_clone()?, Interest::WRITABLE)?);
            }
            ready!(duplicate.as_ref().unwrap_or(&stream.socket).poll_write_ready(cx))?.clear_ready();
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.socket.get_ref().shutdown(Shutdown::Write))
    }
}
