//! Tells a client why it will not be served.

use std::sync::Arc;
use std::time::Duration;

use memoryd_protocol::{Error, frame};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::frame_reader::FrameReader;
use crate::limits::RESERVED_IDLE_TIME;
use crate::socket::Socket;
use crate::stream::Stream;

/// The backlog counts as empty once no connection has come for this long.
const BACKLOG_IDLE_TIME: Duration = Duration::from_millis(50);
/// Further connections stay in the backlog, for the next daemon.
const MAX_REFUSALS: usize = 512;

/// Answers the client's first request, so that its `hello` fails with the reason.
pub async fn refuse(socket: UnixStream, error: &Error) {
    let Ok(stream) = &socket.into_std().and_then(Stream::new) else { return };
    let no_large_frames = Arc::new(Semaphore::new(0));
    let first = timeout(RESERVED_IDLE_TIME, FrameReader::new(stream, &no_large_frames).next()).await;
    let id = first.ok().and_then(|frame| frame::id_of(&frame.ok()??.body));
    drop(stream.writer().write_all(&frame::error(id, error)).await);
}

/// Refuses the clients that have connected to `socket` and not been accepted yet.
///
/// A service manager keeps its socket open when the daemon fails to start, so they would wait for ever.
pub async fn refuse_waiting(socket: &Socket, error: &Error) {
    let mut refusals = JoinSet::new();
    while refusals.len() < MAX_REFUSALS
        && let Ok(Ok(client)) = timeout(BACKLOG_IDLE_TIME, socket.accept()).await
    {
        let error = error.clone();
        refusals.spawn(async move { refuse(client, &error).await });
    }
    refusals.join_all().await;
}
