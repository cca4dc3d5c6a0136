//! A watch's events, on a connection of their own.

use memoryd_protocol::{Event, Hello, Name, Operation, UserId, Watch, Watching, Welcome, frame};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::connection::{read, read_frame};
use crate::error::{Error, Result};

/// A stream of events. Unread events wait in the daemon's log, and do not delay other calls.
pub struct Events {
    stream: BufReader<UnixStream>,
    /// Pass this to a later watch to resume after the last event that was read.
    pub position: Name,
}

async fn call<O: Operation>(
    stream: &mut BufReader<UnixStream>,
    user: Option<&UserId>,
    args: &O,
) -> Result<O::Reply> {
    stream.write_all(&frame::request(1, user, args)?).await.map_err(|_| Error::Disconnected)?;
    read(&read_frame(stream).await.ok_or(Error::Disconnected)?, "ok")
}

impl Events {
    pub(crate) async fn open(
        stream: UnixStream,
        hello: &Hello,
        user: Option<&UserId>,
        watch: &Watch,
    ) -> Result<Self> {
        let mut stream = BufReader::new(stream);
        let Welcome { .. } = call(&mut stream, None, hello).await?;
        let Watching { position } = call(&mut stream, user, watch).await?;
        Ok(Self { stream, position })
    }

    /// If this future is dropped before it finishes, open a new watch at `position`.
    pub async fn next(&mut self) -> Result<Event> {
        let event: Event = read(&read_frame(&mut self.stream).await.ok_or(Error::Disconnected)?, "event")?;
        self.position = event.position.clone();
        Ok(event)
    }
}
