//! Reads one client's requests, then decodes, authorises and dispatches each of them.

use std::sync::Arc;
use std::time::Instant;

use memoryd_engine::Caller;
use memoryd_protocol::frame::{self, Call};
use memoryd_protocol::{Error, Hello, Request};
use tokio::sync::OwnedSemaphorePermit;

use crate::connection::{Connection, RequestGuard, off_worker_if};
use crate::dispatch::dispatch;
use crate::frame_reader::{Frame, FrameReader, ReadError, SMALL_FRAME_BYTES};
use crate::limits::RESERVED_IDLE_TIME;
use crate::reply_queue::ReplyQueue;
use crate::rights::Permission;
use crate::shared::Shared;
use crate::stream::Stream;

pub enum Slot {
    Ordinary,
    /// The connection is over the limit. All but a few requests get this error, which closes it.
    Reserved(Error),
}

impl Slot {
    async fn next_frame(&self, reader: &mut FrameReader<'_>) -> Result<Option<Frame>, ReadError> {
        let Self::Reserved(full) = self else { return reader.next().await };
        let next = tokio::time::timeout(RESERVED_IDLE_TIME, reader.next()).await;
        next.unwrap_or_else(|_| Err(ReadError { id: None, error: full.clone() }))
    }

    fn refusal(&self, request: &Request) -> Option<&Error> {
        match (self, request) {
            (Self::Ordinary, _) | (_, Request::Info(_) | Request::Stats(_) | Request::Stop(_)) => None,
            (_, Request::Hello(hello)) if hello.reserved == Some(true) => None,
            (Self::Reserved(full), _) => Some(full),
        }
    }
}

pub async fn run(server: &Shared, stream: Stream, slot: Slot) {
    let stream = &Arc::new(stream);
    let (replies, deliver) = ReplyQueue::open(stream, &server.reply_budget);
    let connection = Connection::new(server, replies);
    let reply_until_done = async {
        tokio::pin!(deliver);
        let is_done = server.shutdown.run_until_cancelled(&mut deliver).await.is_some();
        // The requests that the client has already sent are still answered.
        stream.shutdown_read();
        if !is_done {
            deliver.await;
        }
    };
    let reader = FrameReader::new(stream, &server.request_budget);
    tokio::join!(biased; read_requests(connection, reader, slot), reply_until_done);
}

async fn read_requests(mut connection: Connection<'_>, mut reader: FrameReader<'_>, slot: Slot) {
    let _closed_on_return = connection.closed.clone().drop_guard();
    loop {
        let Frame { body, budget } = match slot.next_frame(&mut reader).await {
            Ok(Some(frame)) => frame,
            Ok(None) => return,
            Err(ReadError { id, error }) => return connection.replies.send(frame::error(id, &error)).await,
        };
        connection.replies.wait_if_budget_low().await;
        let is_large = body.len() > SMALL_FRAME_BYTES;
        connection.is_last_buffered = !is_large && reader.is_drained();
        let decode = move || frame::read_request(&body).map_err(|error| (frame::id_of(&body), error));
        match off_worker_if(is_large, decode).await {
            Some(Ok(call)) => match slot.refusal(&call.request) {
                None => handle(&mut connection, call, budget).await,
                Some(error) => return connection.fail(call.id, error.clone()).await,
            },
            Some(Err((id @ Some(_), error))) => connection.replies.send(frame::error(id, &error)).await,
            // Without an id, the client cannot tell which request failed, so the connection closes.
            Some(Err((None, error))) => return connection.replies.send(frame::error(None, &error)).await,
            None => return,
        }
    }
}

async fn handle(
    connection: &mut Connection<'_>,
    Call { id, user, request }: Call,
    budget: Vec<OwnedSemaphorePermit>,
) {
    let caller = match (&connection.caller, &request) {
        (None, Request::Hello(hello)) => {
            let welcome =
                connection.greet(Hello { user: hello.user.clone().or(user), ..hello.clone() }).await;
            return connection.reply(id, welcome).await;
        }
        (None, _) => return connection.fail(id, Error::invalid("`hello` must come first")).await,
        (Some(caller), _) => {
            Caller { user: user.unwrap_or_else(|| caller.user.clone()), agent: caller.agent.clone() }
        }
    };
    let permission = Permission::of(&request, &caller.user, &connection.transfer_permission);
    let engine = &connection.server.engine;
    let started = Instant::now();
    match engine
        .catch_up_to(crate::freshness::of(&request))
        .await
        .and_then(|()| permission.check(engine, connection.credential))
    {
        Ok(()) => {
            let stopwatch = engine.stopwatch(request.name(), &caller.user, started);
            dispatch(connection, id, caller, permission, request, RequestGuard { budget, stopwatch }).await;
        }
        Err(error) => connection.fail(id, error).await,
    }
}
