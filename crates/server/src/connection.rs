//! One client's state, and the ways in which its requests run and are answered.
//!
//! A connection's requests take effect as if they ran one by one, in the order sent. Consecutive writes are
//! in flight together, so that they share commits. Only `settle` and `watch` may be answered out of order.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use memoryd_engine::{Caller, ConnectionGuard, Credential, Dispatch, Freshness, Stopwatch, Transfer, Write};
use memoryd_protocol::frame;
use memoryd_protocol::{
    Code, Error, Hello, PROTOCOL_VERSION, Result, Rights, Settle, Unwatched, Watch, Watching, Welcome,
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::continuation;
use crate::frame_reader::SMALL_FRAME_BYTES;
use crate::reply::{MemoriesOf, Reply};
use crate::reply_queue::ReplyQueue;
use crate::rights::Permission;
use crate::shared::Shared;

/// The limit on a connection's writes in flight. Further requests wait in the socket.
const MAX_WRITES: u32 = 1024;
const MAX_SETTLES: usize = 64;
const MAX_WATCHES: usize = 64;

/// Moves large work to a blocking thread, where it cannot delay the worker's other connections.
pub async fn off_worker_if<T: Send + 'static>(
    is_large: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if is_large { tokio::task::spawn_blocking(work).await.ok() } else { Some(work()) }
}

/// The resources that a request holds until it is answered.
pub struct RequestGuard {
    /// The request's share of the RAM for large frames.
    pub budget: Vec<OwnedSemaphorePermit>,
    pub stopwatch: Option<Stopwatch>,
}

pub struct Connection<'a> {
    pub server: &'a Shared,
    pub replies: ReplyQueue,
    /// This is `None` until `hello` succeeds.
    pub caller: Option<Caller>,
    registration: Option<ConnectionGuard>,
    pub credential: Credential,
    pub transfer: Transfer,
    /// The permission that the current backup or restore required when it began.
    pub transfer_permission: Permission,
    /// The transfer's share of the limit on concurrent backups and restores.
    pub transfer_permit: Option<OwnedSemaphorePermit>,
    writes: Arc<Semaphore>,
    /// The store that the writes in flight have gone to.
    store_in_use: usize,
    /// Whether the current request is small, and no further request is buffered behind it.
    pub is_last_buffered: bool,
    settles: Arc<Semaphore>,
    pub closed: CancellationToken,
    /// The open watches, by the `id` of the request that opened them.
    watches: HashMap<u64, AbortOnDropHandle<()>>,
}

impl<'a> Connection<'a> {
    pub fn new(server: &'a Shared, replies: ReplyQueue) -> Self {
        Self {
            server,
            replies,
            caller: None,
            registration: None,
            credential: Credential::None,
            transfer: Transfer::default(),
            transfer_permission: Permission::rights_only(Rights::Admin),
            transfer_permit: None,
            writes: Arc::new(Semaphore::new(MAX_WRITES as usize)),
            store_in_use: 0,
            is_last_buffered: false,
            settles: Arc::new(Semaphore::new(MAX_SETTLES)),
            closed: CancellationToken::new(),
            watches: HashMap::new(),
        }
    }

    pub async fn greet(&mut self, hello: Hello) -> Result<Welcome> {
        if let Some(other) = hello.protocol.filter(|&protocol| protocol != PROTOCOL_VERSION) {
            return Err(Error::new(
                Code::Unsupported,
                format!("`protocol` is {other}; this daemon speaks {PROTOCOL_VERSION}"),
            ));
        }
        let engine = &self.server.engine;
        let user = hello.user.unwrap_or_default();
        self.credential = engine.credential(hello.token.as_deref());
        if let Credential::Token(_) = self.credential {
            // Another daemon may have just created the token.
            engine.catch_up_to(Freshness::Now).await.ok();
        }
        // Each request is checked against its own user, which may differ from this one.
        Permission::rights_only(Rights::Read).check(engine, self.credential)?;
        let may_read_user = Permission::for_user(Rights::Read, &user).check(engine, self.credential).is_ok();
        self.registration =
            Some(engine.register_connection(may_read_user.then(|| user.clone()), hello.agent.clone()));
        self.caller = Some(Caller { user: user.clone(), agent: hello.agent });
        Ok(Welcome { protocol: PROTOCOL_VERSION, version: env!("CARGO_PKG_VERSION").into(), user })
    }

    pub async fn finish_writes(&self) {
        drop(self.writes.acquire_many(MAX_WRITES).await);
    }

    pub async fn start_write(&mut self, id: u64, caller: Caller, write: Write, guard: RequestGuard) {
        let engine = &self.server.engine;
        let prepared = match engine.prepare(caller, write).await {
            Ok(prepared) => prepared,
            Err(error) => return self.fail(id, error).await,
        };
        if std::mem::replace(&mut self.store_in_use, prepared.store()) != prepared.store() {
            self.finish_writes().await;
        }
        let is_alone = self.is_last_buffered
            && self.writes.available_permits() == MAX_WRITES as usize
            && self.replies.is_empty();
        let dispatch = if is_alone { Dispatch::Inline } else { Dispatch::Queued };
        let in_flight = Arc::clone(&self.writes).acquire_owned().await;
        let written = engine.submit(prepared, dispatch).await;
        let replies = self.replies.clone();
        let answer = async move {
            let reply = frame::reply(id, &written.await);
            drop(guard);
            if is_alone {
                replies.send_at_once(reply).await
            } else {
                replies.send(reply).await
            }
            drop(in_flight);
        };
        // The replies to pipelined writes are queued, so that one system call can carry them all.
        if is_alone { continuation::start(answer) } else { drop(tokio::spawn(answer)) }
    }

    /// Runs `work` after the connection's earlier writes and before its later ones, and sends the reply.
    pub async fn run_in_order<T: Serialize + Send + 'static>(
        &self,
        id: u64,
        work: impl Future<Output = Result<T>>,
        memories: MemoriesOf<T>,
    ) {
        self.finish_writes().await;
        if !self.replies.is_empty() {
            // The work may block this task, so let the task send the earlier replies first.
            tokio::task::yield_now().await;
        }
        let mut outcome = work.await;
        let size: usize = outcome.iter_mut().flat_map(memories).map(|memory| memory.wire_size()).sum();
        // Many large replies can wait to be encoded at once, so those count against the budget too.
        let share = self.replies.try_reserve(size - Reply::shared_bytes(&mut outcome, memories));
        if let Err(error) = &share {
            outcome = Err(error.clone());
        }
        let reply = off_worker_if(size > SMALL_FRAME_BYTES, move || Reply::new(id, outcome, memories)).await;
        drop(share);
        match reply {
            Some(reply) if self.is_last_buffered => self.replies.offer_at_once(reply).await,
            // The replies to pipelined reads are queued, so that one system call can carry them all.
            Some(reply) => self.replies.offer(reply).await,
            None => self.fail(id, Error::unavailable("the reply could not be written")).await,
        }
    }

    pub async fn start_watch(&mut self, id: u64, caller: Caller, permission: Permission, watch: Watch) {
        self.finish_writes().await;
        self.watches.retain(|_, task| !task.is_finished());
        let opened = match (self.watches.contains_key(&id), self.watches.len()) {
            (true, _) => Err(Error::invalid("a watch with this `id` is open on this connection")),
            (_, MAX_WATCHES..) => {
                Err(Error::unavailable(format!("this connection has {MAX_WATCHES} watches open")))
            }
            _ => self.server.engine.watch(&caller.user, watch).await,
        };
        let mut watcher = match opened {
            Ok(watcher) => watcher,
            Err(error) => return self.fail(id, error).await,
        };
        self.reply(id, Ok(Watching { position: watcher.position.clone() })).await;
        let replies = self.replies.clone();
        let engine = self.server.engine.clone();
        let credential = self.credential;
        let stream = tokio::spawn(async move {
            let check = || permission.check(&engine, credential);
            let follow = async {
                loop {
                    for event in watcher.next().await? {
                        check()?;
                        replies.send(frame::event(id, &event)).await;
                    }
                }
            };
            let Err::<Infallible, _>(error) = tokio::select! {
                failed = follow => failed,
                refusal = engine.until_refused(check) => Err(refusal),
            };
            replies.send(frame::error(Some(id), &error)).await;
        });
        self.watches.insert(id, AbortOnDropHandle::new(stream));
    }

    /// Ends a watch. None of its events follows the reply.
    pub async fn end_watch(&mut self, id: u64, watch: u64) {
        let stream = self.watches.remove(&watch);
        let was_open = stream.is_some();
        if let Some(stream) = stream {
            stream.abort();
            drop(stream.await);
        }
        self.reply(id, Ok(Unwatched { was_open })).await;
    }

    pub async fn start_settle(
        &self,
        id: u64,
        Caller { user, .. }: Caller,
        settle: Settle,
        guard: RequestGuard,
    ) {
        let RequestGuard { budget, stopwatch } = guard;
        drop(budget);
        self.finish_writes().await;
        let Ok(waiting) = Arc::clone(&self.settles).try_acquire_owned() else {
            return self
                .fail(id, Error::unavailable(format!("this connection has {MAX_SETTLES} `settle`s waiting")))
                .await;
        };
        let engine = self.server.engine.clone();
        let replies = self.replies.clone();
        let closed = self.closed.clone();
        tokio::spawn(async move {
            // A client that has disconnected must not keep its connection slot until the wait ends.
            let settled = match closed.run_until_cancelled(engine.settle(&user, settle)).await {
                Some(settled) => settled,
                None => engine.settle(&user, Settle { timeout_ms: Some(0) }).await,
            };
            drop(stopwatch);
            replies.send(frame::reply(id, &settled)).await;
            drop(waiting);
        });
    }

    pub async fn reply<T: Serialize>(&self, id: u64, outcome: Result<T>) {
        self.replies.send(frame::reply(id, &outcome)).await;
    }

    pub async fn fail(&self, id: u64, error: Error) {
        self.replies.send(frame::error(Some(id), &error)).await;
    }
}
