//! A connection's replies, from when they are made until the client has taken them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use memoryd_protocol::{Error, Packed, frame};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::limits::{BUDGET_BYTES, STALL};
use crate::reply::Reply;
use crate::socket::Stream;

/// With this much unread, a connection's further requests wait.
const UNREAD_BYTES: usize = 16 << 20;
/// This much of it needs no share of the budget, so a client that reads its replies is always served.
const ALLOWANCE_BYTES: usize = 64 << 10;
/// What the queue and the allocator add to each reply.
const OVERHEAD_BYTES: usize = 512;

type Share = Arc<OwnedSemaphorePermit>;

/// The RAM that all unread replies may hold.
pub struct ReplyBudget {
    bytes: Arc<Semaphore>,
    /// By address, the shared values that replies hold. Each counts once.
    values: Mutex<HashMap<usize, Weak<OwnedSemaphorePermit>>>,
}

fn try_take(from: &Arc<Semaphore>, bytes: usize) -> Option<Share> {
    Arc::clone(from).try_acquire_many_owned(bytes as u32).ok().map(Arc::new)
}

async fn take(from: &Arc<Semaphore>, bytes: usize) -> Option<Share> {
    Arc::clone(from).acquire_many_owned(bytes as u32).await.ok().map(Arc::new)
}

fn is_busy() -> Error {
    Error::unavailable("too many large replies are waiting to be read; try again")
}

impl ReplyBudget {
    pub fn new() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BUDGET_BYTES)), values: Mutex::default() }
    }

    fn try_hold(&self, value: &Packed) -> Option<Share> {
        let mut values = self.values.lock();
        values.retain(|_, share| share.strong_count() > 0);
        let share = values
            .get(&value.address())
            .and_then(Weak::upgrade)
            .or_else(|| try_take(&self.bytes, value.size()))?;
        values.insert(value.address(), Arc::downgrade(&share));
        Some(share)
    }
}

#[derive(Clone)]
pub struct Outbox {
    /// Bounded in bytes, by the shares.
    queue: mpsc::UnboundedSender<(Reply, Vec<Share>)>,
    room: Arc<Semaphore>,
    allowance: Arc<Semaphore>,
    budget: Arc<ReplyBudget>,
}

impl Outbox {
    /// The future writes the replies. It ends when every clone is dropped, or the client stops reading.
    pub fn open<'a>(
        stream: &'a Stream,
        budget: &Arc<ReplyBudget>,
    ) -> (Self, impl Future<Output = ()> + use<'a>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let [room, allowance] = [UNREAD_BYTES, ALLOWANCE_BYTES].map(|bytes| Arc::new(Semaphore::new(bytes)));
        (Self { queue, room, allowance, budget: Arc::clone(budget) }, async {
            _ = deliver(stream, queued).await
        })
    }

    pub fn is_empty(&self) -> bool {
        self.room.available_permits() == UNREAD_BYTES
    }

    /// Once half of the budget is taken, a connection does no more work until its client has read its replies.
    pub async fn wait_if_pressed(&self) {
        if self.budget.bytes.available_permits() < BUDGET_BYTES / 2 {
            drop(take(&self.room, UNREAD_BYTES).await);
        }
    }

    /// A share of the budget, unless so few bytes need none.
    pub fn try_reserve(&self, bytes: usize) -> Result<Option<Share>, Error> {
        (bytes > ALLOWANCE_BYTES).then(|| try_take(&self.budget.bytes, bytes).ok_or_else(is_busy)).transpose()
    }

    /// For what must get through: an error, an event, or the reply to a write.
    pub async fn send(&self, frame: Vec<u8>) {
        self.queue(frame.into(), true).await;
    }

    /// For a read. If the budget has no room for it, the answer is `unavailable`.
    pub async fn offer(&self, reply: Reply) {
        self.queue(reply, false).await;
    }

    async fn queue(&self, mut reply: Reply, must_get_through: bool) {
        let room = take(&self.room, reply.parts().map(<[u8]>::len).sum::<usize>().min(UNREAD_BYTES)).await;
        let own_bytes = reply.own.iter().map(Vec::len).sum::<usize>() + OVERHEAD_BYTES;
        let mut own =
            try_take(&self.allowance, own_bytes).or_else(|| try_take(&self.budget.bytes, own_bytes));
        if own.is_none() && own_bytes <= ALLOWANCE_BYTES {
            own = take(&self.allowance, own_bytes).await;
        } else if own.is_none() && must_get_through {
            own = take(&self.budget.bytes, own_bytes).await;
        }
        let shares: Option<Vec<Share>> =
            reply.shared.iter().map(|value| self.budget.try_hold(value)).chain([own]).collect();
        if shares.is_none() {
            reply = frame::error(frame::id_of(&reply.own[0][frame::HEADER_BYTES..]), &is_busy()).into();
        }
        // If the client is gone, nobody wants the reply.
        drop(self.queue.send((reply, shares.into_iter().flatten().chain(room).collect())));
    }
}

async fn deliver(stream: &Stream, mut queued: mpsc::UnboundedReceiver<(Reply, Vec<Share>)>) -> Option<()> {
    // A commit answers many writes at once, and one system call can carry them all.
    let mut stream = BufWriter::new(stream);
    loop {
        let (reply, _shares) = queued.recv().await?;
        for mut rest in reply.parts() {
            while !rest.is_empty() {
                let written =
                    timeout(STALL, stream.write(rest)).await.ok()?.ok().filter(|&written| written > 0)?;
                rest = &rest[written..];
            }
        }
        if queued.is_empty() {
            timeout(STALL, stream.flush()).await.ok()?.ok()?;
        }
    }
}
