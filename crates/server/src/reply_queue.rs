//! Queues a connection's replies and writes them to the socket, within a RAM budget.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use memoryd_protocol::{Error, Packed, frame};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::limits::{BUDGET_BYTES, STALL_TIMEOUT};
use crate::reply::Reply;
use crate::stream::Stream;

/// When a connection has this many unread bytes, its further requests wait.
const UNREAD_BYTES: usize = 16 << 20;
/// This many unread bytes need no share of the budget, so a client that reads its replies is always served.
const ALLOWANCE_BYTES: usize = 64 << 10;
/// The bytes that the queue and the allocator add to each reply.
const OVERHEAD_BYTES: usize = 512;

type Share = Arc<OwnedSemaphorePermit>;

/// The RAM that all unread replies may hold.
pub struct ReplyBudget {
    bytes: Arc<Semaphore>,
    /// The shared values that replies hold, by address. Each value counts against the budget once.
    values: Mutex<HashMap<usize, Weak<OwnedSemaphorePermit>>>,
}

fn try_take(from: &Arc<Semaphore>, bytes: usize) -> Option<Share> {
    Arc::clone(from).try_acquire_many_owned(bytes as u32).ok().map(Arc::new)
}

async fn take(from: &Arc<Semaphore>, bytes: usize) -> Option<Share> {
    Arc::clone(from).acquire_many_owned(bytes as u32).await.ok().map(Arc::new)
}

fn busy_error() -> Error {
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
pub struct ReplyQueue {
    /// The permits that each reply holds limit this queue's size in bytes.
    queue: mpsc::UnboundedSender<(Reply, Vec<Share>)>,
    room: Arc<Semaphore>,
    allowance: Arc<Semaphore>,
    budget: Arc<ReplyBudget>,
    stream: Arc<Stream>,
}

impl ReplyQueue {
    /// The returned future writes the replies. It ends when every clone is dropped or the client stops
    /// reading.
    pub fn open(stream: &Arc<Stream>, budget: &Arc<ReplyBudget>) -> (Self, impl Future<Output = ()>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let [room, allowance] = [UNREAD_BYTES, ALLOWANCE_BYTES].map(|bytes| Arc::new(Semaphore::new(bytes)));
        let replies = Self { queue, room, allowance, budget: Arc::clone(budget), stream: Arc::clone(stream) };
        (replies, async { _ = deliver(stream, queued).await })
    }

    pub fn is_empty(&self) -> bool {
        self.room.available_permits() == UNREAD_BYTES
    }

    /// Once half of the budget is taken, a connection does no more work until its client has read its replies.
    pub async fn wait_if_budget_low(&self) {
        if self.budget.bytes.available_permits() < BUDGET_BYTES / 2 {
            drop(take(&self.room, UNREAD_BYTES).await);
        }
    }

    /// Reserves a share of the budget. Returns `None` if the size is small enough to need none.
    pub fn try_reserve(&self, bytes: usize) -> Result<Option<Share>, Error> {
        (bytes > ALLOWANCE_BYTES)
            .then(|| try_take(&self.budget.bytes, bytes).ok_or_else(busy_error))
            .transpose()
    }

    /// Queues a frame that must be delivered: an error, an event, or the reply to a write.
    pub async fn send(&self, frame: Vec<u8>) {
        self.queue(frame.into(), true).await;
    }

    /// Like [`Self::send`], but writes to the socket from this thread if no other reply is waiting.
    pub async fn send_at_once(&self, frame: Vec<u8>) {
        if let Err(reply) = self.write_now(frame.into()) {
            self.queue(reply, true).await;
        }
    }

    /// Sends the reply to a read. If the budget has no room for it, the client gets `unavailable` instead.
    pub async fn offer(&self, reply: Reply) {
        self.queue(reply, false).await;
    }

    /// Like [`Self::offer`], but writes to the socket from this thread if no other reply is waiting.
    pub async fn offer_at_once(&self, reply: Reply) {
        if let Err(reply) = self.write_now(reply) {
            self.offer(reply).await;
        }
    }

    /// Gives the reply back if it is large, or if others are waiting.
    fn write_now(&self, mut reply: Reply) -> Result<(), Reply> {
        let is_small = reply.shared.is_empty() && reply.own[0].len() <= ALLOWANCE_BYTES;
        let all_room = (is_small && !self.queue.is_closed()).then(|| try_take(&self.room, UNREAD_BYTES));
        let Some(all_room) = all_room.flatten() else { return Err(reply) };
        let frame = &mut reply.own[0];
        let sent = self.stream.try_write(frame).unwrap_or(0);
        if sent < frame.len() {
            drop(self.queue.send((frame.split_off(sent).into(), vec![all_room])));
        }
        Ok(())
    }

    async fn queue(&self, mut reply: Reply, must_deliver: bool) {
        let room = take(&self.room, reply.parts().map(<[u8]>::len).sum::<usize>().min(UNREAD_BYTES)).await;
        let own_bytes = reply.own.iter().map(Vec::len).sum::<usize>() + OVERHEAD_BYTES;
        let mut own =
            try_take(&self.allowance, own_bytes).or_else(|| try_take(&self.budget.bytes, own_bytes));
        if own.is_none() && own_bytes <= ALLOWANCE_BYTES {
            own = take(&self.allowance, own_bytes).await;
        } else if own.is_none() && must_deliver {
            own = take(&self.budget.bytes, own_bytes).await;
        }
        let shares: Option<Vec<Share>> =
            reply.shared.iter().map(|value| self.budget.try_hold(value)).chain([own]).collect();
        if shares.is_none() {
            reply = frame::error(frame::id_of(&reply.own[0][frame::HEADER_BYTES..]), &busy_error()).into();
        }
        // Sending fails only if the client has disconnected.
        drop(self.queue.send((reply, shares.into_iter().flatten().chain(room).collect())));
    }
}

async fn deliver(stream: &Stream, mut queued: mpsc::UnboundedReceiver<(Reply, Vec<Share>)>) -> Option<()> {
    // A commit answers many writes at once, and one system call can carry them all.
    let mut stream = BufWriter::new(stream.writer());
    loop {
        let (reply, _shares) = queued.recv().await?;
        for mut rest in reply.parts() {
            while !rest.is_empty() {
                let written = timeout(STALL_TIMEOUT, stream.write(rest))
                    .await
                    .ok()?
                    .ok()
                    .filter(|&written| written > 0)?;
                rest = &rest[written..];
            }
        }
        if queued.is_empty() {
            timeout(STALL_TIMEOUT, stream.flush()).await.ok()?.ok()?;
        }
    }
}
