//! A watch's events, on a connection of their own.

use memoryd_protocol::{Event, Hello, Name, Operation, UserId, Watch, Watching, Welcome, frame};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::error::{Error, Result};
use crate::link::{read, read_frame};

/// Events that are not taken wait in the daemon's log, and hold up no other call.
pub struct Events {
    stream: BufReader<UnixStream>,
    /// Give this to a later watch, to go on after the last event that was taken.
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

    /// After dropping this future part-way, open a new watch at `position`.
    pub async fn next(&mut self) -> Result<Event> {
        let event: Event = read(&read_frame(&mut self.stream).await.ok_or(Error::Disconnected)?, "event")?;
        self.position = event.position.clone();
        Ok(event)
    }
}
