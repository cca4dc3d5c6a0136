//! Serves a connection on a thread of its own.
//!
//! The connection's requests can then block on the disk or the model. Waking another thread for each one
//! takes longer than a `get` does, and far longer on a busy virtual machine.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::request_loop::{self, Slot};
use crate::shared::Shared;
use crate::stream::Stream;

/// The limit on connections with their own thread. Further connections share the runtime's workers.
pub const MAX_THREADS: usize = 64;

/// Returns when the connection closes.
pub async fn run(server: Arc<Shared>, socket: UnixStream) -> io::Result<()> {
    let (done, ended) = oneshot::channel();
    let serve = move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(2).enable_all().build()?;
        runtime.block_on(async {
            request_loop::run(&server, Stream::for_own_thread(socket)?, Slot::Ordinary).await;
            Ok(())
        })
    };
    std::thread::Builder::new().spawn(move || done.send(serve()))?;
    ended.await.map_err(io::Error::other)?
}
