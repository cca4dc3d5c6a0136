//! One client: decode, authorise, hand to the engine, reply.
//!
//! A connection's requests take effect as if they ran one by one, in the order sent. Writes that follow
//! one another are in flight together, so that they share commits. Only `settle` and `watch` step out of line.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use memoryd_engine::{Caller, ConnectionGuard, Credential, Dispatch, Freshness, Stopwatch, Transfer, Write};
use memoryd_protocol::frame::{self, Call};
use memoryd_protocol::{
    Code, Error, Hello, PROTOCOL_VERSION, Request, Result, Rights, Settle, Unwatched, Watch, Watching,
    Welcome,
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::intake::{Broken, Frame, Intake, SMALL_FRAME_BYTES};
use crate::limits::RESERVED_IDLE_TIME;
use crate::outbox::Outbox;
use crate::reply::{MemoriesOf, Reply};
use crate::rights::Need;
use crate::shared::Shared;
use crate::socket::Stream;

/// A connection's writes in flight. Further requests wait in the socket.
const WRITES: u32 = 1024;
const SETTLES: usize = 64;
const WATCHES: usize = 64;

pub enum Slot {
    Ordinary,
    /// The connection is beyond the limit. All but a few requests get this error, which ends it.
    Reserved(Error),
}

impl Slot {
    async fn next_frame(&self, intake: &mut Intake<'_>) -> Result<Option<Frame>, Broken> {
        let Self::Reserved(full) = self else { return intake.next().await };
        let next = tokio::time::timeout(RESERVED_IDLE_TIME, intake.next()).await;
        next.unwrap_or_else(|_| Err(Broken(None, full.clone())))
    }

    fn refusal(&self, request: &Request) -> Option<&Error> {
        match (self, request) {
            (Self::Ordinary, _) | (_, Request::Info(_) | Request::Stats(_) | Request::Stop(_)) => None,
            (_, Request::Hello(hello)) if hello.reserved == Some(true) => None,
            (Self::Reserved(full), _) => Some(full),
        }
    }
}

pub async fn run(server: &Shared, stream: &Stream, slot: Slot) {
    let (outbox, deliver) = Outbox::open(stream, &server.reply_budget);
    let connection = Connection {
        server,
        outbox,
        caller: None,
        registration: None,
        credential: Credential::None,
        transfer: Transfer::default(),
        transfer_need: Need::nobodys(Rights::Admin),
        transfer_seat: None,
        writes: Arc::new(Semaphore::new(WRITES as usize)),
        store_in_use: 0,
        is_last_in_hand: false,
        settles: Arc::new(Semaphore::new(SETTLES)),
        closed: CancellationToken::new(),
        watches: HashMap::new(),
    };
    let reply_until_done = async {
        tokio::pin!(deliver);
        let is_done = server.shutdown.run_until_cancelled(&mut deliver).await.is_some();
        // What the client has sent is still read and answered, and it can send no more.
        rustix::net::shutdown(stream.inner(), rustix::net::Shutdown::Read).ok();
        if !is_done {
            deliver.await;
        }
    };
    tokio::join!(biased; connection.read_requests(Intake::new(stream, &server.request_budget), slot), reply_until_done);
}

/// Decoding or encoding much takes long enough to hold up the other connections of a worker thread.
async fn off_worker_if<T: Send + 'static>(
    is_large: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if is_large { tokio::task::spawn_blocking(work).await.ok() } else { Some(work()) }
}

/// What a request holds until it is answered.
pub struct Ticket {
    /// Its share of the RAM for large frames.
    budget: Vec<OwnedSemaphorePermit>,
    stopwatch: Option<Stopwatch>,
}

pub struct Connection<'a> {
    pub server: &'a Shared,
    outbox: Outbox,
    /// Set by `hello`.
    caller: Option<Caller>,
    registration: Option<ConnectionGuard>,
    pub credential: Credential,
    pub transfer: Transfer,
    /// What it took to begin that, and its place among those that may run at once.
    pub transfer_need: Need,
    pub transfer_seat: Option<OwnedSemaphorePermit>,
    writes: Arc<Semaphore>,
    /// The store that the writes in flight have gone to.
    store_in_use: usize,
    /// Whether the request in hand is small, with no further one read behind it.
    is_last_in_hand: bool,
    settles: Arc<Semaphore>,
    closed: CancellationToken,
    /// By the `id` of the request that opened each.
    watches: HashMap<u64, AbortOnDropHandle<()>>,
}

impl Connection<'_> {
    async fn read_requests(mut self, mut intake: Intake<'_>, slot: Slot) {
        let _closed_on_return = self.closed.clone().drop_guard();
        loop {
            let Frame { body, budget } = match slot.next_frame(&mut intake).await {
                Ok(Some(frame)) => frame,
                Ok(None) => return,
                Err(Broken(id, error)) => return self.outbox.send(frame::error(id, &error)).await,
            };
            self.outbox.wait_if_pressed().await;
            let is_large = body.len() > SMALL_FRAME_BYTES;
            self.is_last_in_hand = !is_large && intake.is_drained();
            let decode = move || frame::read_request(&body).map_err(|error| (frame::id_of(&body), error));
            match off_worker_if(is_large, decode).await {
                Some(Ok(call)) => match slot.refusal(&call.request) {
                    None => self.handle(call, budget).await,
                    Some(error) => return self.fail(call.id, error.clone()).await,
                },
                Some(Err((id @ Some(_), error))) => self.outbox.send(frame::error(id, &error)).await,
                // With no id to answer, the client cannot tell which request failed, so none is safe to go on with.
                Some(Err((None, error))) => return self.outbox.send(frame::error(None, &error)).await,
                None => return,
            }
        }
    }

    async fn handle(&mut self, Call { id, user, request }: Call, budget: Vec<OwnedSemaphorePermit>) {
        let caller = match (&self.caller, &request) {
            (None, Request::Hello(hello)) => {
                let welcome = self.greet(Hello { user: hello.user.clone().or(user), ..hello.clone() }).await;
                return self.reply(id, welcome).await;
            }
            (None, _) => return self.fail(id, Error::invalid("`hello` must come first")).await,
            (Some(caller), _) => {
                Caller { user: user.unwrap_or_else(|| caller.user.clone()), agent: caller.agent.clone() }
            }
        };
        let need = Need::of(&request, &caller.user, &self.transfer_need);
        let (engine, started) = (&self.server.engine, Instant::now());
        match engine
            .catch_up_to(crate::freshness::of(&request))
            .await
            .and_then(|()| need.check(engine, self.credential))
        {
            Ok(()) => {
                let stopwatch = engine.stopwatch(request.name(), &caller.user, started);
                self.dispatch(id, caller, need, request, Ticket { budget, stopwatch }).await;
            }
            Err(error) => self.fail(id, error).await,
        }
    }

    async fn greet(&mut self, hello: Hello) -> Result<Welcome> {
        if let Some(other) = hello.protocol.filter(|&protocol| protocol != PROTOCOL_VERSION) {
            return Err(Error::new(
                Code::Unsupported,
                format!("`protocol` is {other}; this daemon speaks {PROTOCOL_VERSION}"),
            ));
        }
        let (user, engine) = (hello.user.unwrap_or_default(), &self.server.engine);
        self.credential = engine.credential(hello.token.as_deref());
        if let Credential::Token(_) = self.credential {
            // Another daemon may just have made it.
            engine.catch_up_to(Freshness::Now).await.ok();
        }
        // Each request is checked against its own user, which need not be this one.
        Need::nobodys(Rights::Read).check(engine, self.credential)?;
        let is_theirs = Need::own(Rights::Read, &user).check(engine, self.credential).is_ok();
        self.registration =
            Some(engine.register_connection(is_theirs.then(|| user.clone()), hello.agent.clone()));
        self.caller = Some(Caller { user: user.clone(), agent: hello.agent });
        Ok(Welcome { protocol: PROTOCOL_VERSION, version: env!("CARGO_PKG_VERSION").into(), user })
    }

    pub async fn finish_writes(&self) {
        drop(self.writes.acquire_many(WRITES).await);
    }

    pub async fn start_write(&mut self, id: u64, caller: Caller, write: Write, ticket: Ticket) {
        let engine = &self.server.engine;
        let prepared = match engine.prepare(caller, write).await {
            Ok(prepared) => prepared,
            Err(error) => return self.fail(id, error).await,
        };
        if std::mem::replace(&mut self.store_in_use, prepared.store()) != prepared.store() {
            self.finish_writes().await;
        }
        let is_alone = self.is_last_in_hand
            && self.writes.available_permits() == WRITES as usize
            && self.outbox.is_empty();
        let dispatch = if is_alone { Dispatch::Inline } else { Dispatch::Queued };
        let in_flight = Arc::clone(&self.writes).acquire_owned().await;
        let (written, outbox) = (engine.submit(prepared, dispatch).await, self.outbox.clone());
        let mut answer = Box::pin(async move {
            let reply = frame::reply(id, &written.await);
            drop(ticket);
            outbox.send(reply).await;
            drop(in_flight);
        });
        // A write that ran in place is done, and a task for it would only add a wait.
        if poll_fn(|context| Poll::Ready(answer.as_mut().poll(context).is_pending())).await {
            tokio::spawn(answer);
        }
    }

    /// Runs `work` after the earlier writes and before the later ones.
    pub async fn in_turn<T: Serialize + Send + 'static>(
        &self,
        id: u64,
        work: impl Future<Output = Result<T>>,
        memories: MemoriesOf<T>,
    ) {
        self.finish_writes().await;
        if !self.outbox.is_empty() {
            // The work may hold up this task, which is also the one that sends the earlier replies.
            tokio::task::yield_now().await;
        }
        let mut outcome = work.await;
        let size: usize = outcome.iter_mut().flat_map(memories).map(|memory| memory.wire_size()).sum();
        // Many large replies can wait to be encoded at once, so those count against the budget too.
        let share = self.outbox.try_reserve(size - Reply::shared_bytes(&mut outcome, memories));
        if let Err(error) = &share {
            outcome = Err(error.clone());
        }
        let reply = off_worker_if(size > SMALL_FRAME_BYTES, move || Reply::new(id, outcome, memories)).await;
        drop(share);
        match reply {
            Some(reply) => self.outbox.offer(reply).await,
            None => self.fail(id, Error::unavailable("the reply could not be written")).await,
        }
    }

    pub async fn start_watch(&mut self, id: u64, caller: Caller, need: Need, watch: Watch) {
        self.finish_writes().await;
        self.watches.retain(|_, task| !task.is_finished());
        let opened = match (self.watches.contains_key(&id), self.watches.len()) {
            (true, _) => Err(Error::invalid("a watch with this `id` is open on this connection")),
            (_, WATCHES..) => Err(Error::unavailable(format!("this connection has {WATCHES} watches open"))),
            _ => self.server.engine.watch(&caller.user, watch).await,
        };
        let mut watcher = match opened {
            Ok(watcher) => watcher,
            Err(error) => return self.fail(id, error).await,
        };
        self.reply(id, Ok(Watching { position: watcher.position.clone() })).await;
        let (outbox, engine, credential) = (self.outbox.clone(), self.server.engine.clone(), self.credential);
        let stream = tokio::spawn(async move {
            let check = || need.check(&engine, credential);
            let follow = async {
                loop {
                    for event in watcher.next().await? {
                        check()?;
                        outbox.send(frame::event(id, &event)).await;
                    }
                }
            };
            let Err::<Infallible, _>(error) = tokio::select! {
                failed = follow => failed,
                refusal = engine.until_refused(check) => Err(refusal),
            };
            outbox.send(frame::error(Some(id), &error)).await;
        });
        self.watches.insert(id, AbortOnDropHandle::new(stream));
    }

    /// No event of that watch follows the reply.
    pub async fn end_watch(&mut self, id: u64, watch: u64) {
        let stream = self.watches.remove(&watch);
        let was_open = stream.is_some();
        if let Some(stream) = stream {
            stream.abort();
            drop(stream.await);
        }
        self.reply(id, Ok(Unwatched { was_open })).await;
    }

    pub async fn start_settle(&self, id: u64, Caller { user, .. }: Caller, settle: Settle, ticket: Ticket) {
        let Ticket { budget, stopwatch } = ticket;
        drop(budget);
        self.finish_writes().await;
        let Ok(waiting) = Arc::clone(&self.settles).try_acquire_owned() else {
            return self
                .fail(id, Error::unavailable(format!("this connection has {SETTLES} `settle`s waiting")))
                .await;
        };
        let (engine, outbox, closed) = (self.server.engine.clone(), self.outbox.clone(), self.closed.clone());
        tokio::spawn(async move {
            // A client that has gone must not keep its seat for the rest of the wait.
            let settled = match closed.run_until_cancelled(engine.settle(&user, settle)).await {
                Some(settled) => settled,
                None => engine.settle(&user, Settle { timeout_ms: Some(0) }).await,
            };
            drop(stopwatch);
            outbox.send(frame::reply(id, &settled)).await;
            drop(waiting);
        });
    }

    pub async fn reply<T: Serialize>(&self, id: u64, outcome: Result<T>) {
        self.outbox.send(frame::reply(id, &outcome)).await;
    }

    pub async fn fail(&self, id: u64, error: Error) {
        self.outbox.send(frame::error(Some(id), &error)).await;
    }
}
