//! Serves a connection on a thread of its own.
//!
//! Its requests can then wait for the disk or the model where they are. Waking another thread for each
//! takes longer than a `get` does, and far longer on a busy virtual machine.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::connection::{self, Slot};
use crate::shared::Shared;
use crate::socket::Stream;

/// Further connections share the runtime's workers.
pub const MOST: usize = 64;

/// Ends when the connection does.
pub async fn run(server: Arc<Shared>, stream: Stream) -> io::Result<()> {
    let (socket, (done, ended)) = (OwnedFd::try_from(stream)?, oneshot::channel());
    let serve = move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(2).enable_all().build()?;
        runtime.block_on(async {
            connection::run(&server, &Stream::try_from(socket)?, Slot::Ordinary).await;
            Ok(())
        })
    };
    std::thread::Builder::new().spawn(move || done.send(serve()))?;
    ended.await.map_err(io::Error::other)?
}
