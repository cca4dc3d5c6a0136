//! A connection's replies, from when they are made until the client has taken them.

use std::sync::Arc;

use memoryd_protocol::{Error, frame};
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::STALL;
use crate::socket::Stream;

/// With this much unread, a connection's further requests wait.
const UNREAD_BYTES: usize = 16 << 20;
/// This much of it needs no share of the budget, so a client that reads its replies is always served.
const ALLOWANCE_BYTES: usize = 64 << 10;
/// Above every write's reply, which must get through. A larger one is refused rather than kept waiting.
const MUST_WAIT_BYTES: usize = 1 << 20;

/// Bounded in bytes, by the permits.
type Queued = (Vec<u8>, [Option<OwnedSemaphorePermit>; 2]);

#[derive(Clone)]
pub struct Outbox {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    allowance: Arc<Semaphore>,
    budget: Arc<Semaphore>,
}

impl Outbox {
    /// The future writes the replies. It ends when every clone is dropped, or the client stops reading.
    pub fn open<'a>(
        stream: &'a Stream,
        budget: &Arc<Semaphore>,
    ) -> (Self, impl Future<Output = ()> + use<'a>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let [room, allowance] = [UNREAD_BYTES, ALLOWANCE_BYTES].map(|bytes| Arc::new(Semaphore::new(bytes)));
        (Self { queue, room, allowance, budget: Arc::clone(budget) }, deliver(stream, queued))
    }

    pub async fn send(&self, mut reply: Vec<u8>) {
        let size = reply.len() as u32;
        let room = Arc::clone(&self.room).acquire_many_owned(size.min(UNREAD_BYTES as u32)).await.ok();
        let mut share = [&self.allowance, &self.budget]
            .into_iter()
            .find_map(|from| Arc::clone(from).try_acquire_many_owned(size).ok());
        if share.is_none() && reply.len() <= MUST_WAIT_BYTES {
            share = Arc::clone(&self.budget).acquire_many_owned(size).await.ok();
        } else if share.is_none() {
            let is_busy = Error::unavailable("too many large replies are waiting to be read; try again");
            reply = frame::error(frame::id_of(&reply[frame::HEADER_BYTES..]), &is_busy);
        }
        // If the client is gone, nobody wants the reply.
        drop(self.queue.send((reply, [room, share])));
    }
}

async fn deliver(mut stream: &Stream, mut queued: mpsc::UnboundedReceiver<Queued>) {
    while let Some((mut reply, _permits)) = queued.recv().await {
        // A commit answers many writes at once, and one system call can carry them all.
        let mut _more_permits = Vec::new();
        while let Some((next, permits)) =
            (reply.len() < ALLOWANCE_BYTES).then(|| queued.try_recv().ok()).flatten()
        {
            reply.extend(next);
            _more_permits.push(permits);
        }
        let mut rest = reply.as_slice();
        while !rest.is_empty() {
            match timeout(STALL, stream.write(rest)).await {
                Ok(Ok(written @ 1..)) => rest = &rest[written..],
                _ => return,
            }
        }
    }
}
