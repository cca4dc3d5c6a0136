//! The socket: who may connect, how requests are read and ordered, and how it all stops.
//!
//! Depends on protocol and engine. Start at [`serve`]; `connection` follows one client from its first
//! frame to its last reply.

mod connection;
mod dispatch;
mod freshness;
mod intake;
mod outbox;
mod own_thread;
mod reply;
mod rights;
mod socket;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use memoryd_engine::Engine;
use memoryd_protocol::{Code, Error, frame, limits};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::intake::Intake;
use crate::outbox::ReplyBudget;
pub use crate::socket::Socket;
use crate::socket::Stream;

/// The RAM that all large requests may hold at once, and all unread replies.
const BUDGET_BYTES: usize = 2 * limits::FRAME_BYTES;
/// A client that takes this long over one request, or moves no byte of a waiting reply, is cut off.
const STALL: Duration = Duration::from_secs(30);
/// How long the requests in flight have to finish when the daemon stops.
const GRACE: Duration = Duration::from_secs(20);
/// Connections that may have a backup or a restore under way.
const TRANSFERS: usize = 4;
/// Refused connections that may wait to be told why, and for how long.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(1);

struct Server {
    engine: Engine,
    shutdown: CancellationToken,
    request_budget: Arc<Semaphore>,
    reply_budget: Arc<ReplyBudget>,
    transfers: Arc<Semaphore>,
}

/// Serves until `shutdown` is cancelled, by the caller or by `stop`, then finishes what is in flight.
pub async fn serve(socket: Socket, engine: Engine, shutdown: CancellationToken) {
    let (request_budget, reply_budget) =
        (Arc::new(Semaphore::new(BUDGET_BYTES)), Arc::new(ReplyBudget::new()));
    let transfers = Arc::new(Semaphore::new(TRANSFERS));
    let server = Arc::new(Server { engine, shutdown, request_budget, reply_budget, transfers });
    let (seats, refusals) =
        (Arc::new(Semaphore::new(limits::CONNECTIONS)), Arc::new(Semaphore::new(REFUSALS)));
    let (connections, threads) = (TaskTracker::new(), Arc::new(Semaphore::new(own_thread::MOST)));

    while let Some(accepted) = server.shutdown.run_until_cancelled(socket.accept()).await {
        let stream = match accepted {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let is_full = |_| {
            Error::unavailable(format!("the daemon has its limit of {} connections", limits::CONNECTIONS))
        };
        let seat = check_peer(&stream).and_then(|()| Arc::clone(&seats).try_acquire_owned().map_err(is_full));
        let (server, refusals, threads) = (Arc::clone(&server), Arc::clone(&refusals), Arc::clone(&threads));
        connections.spawn(async move {
            match seat {
                Ok(_seat) => match threads.try_acquire() {
                    Ok(_thread) => {
                        if let Err(error) = own_thread::run(server, stream).await {
                            tracing::warn!(%error, "cannot serve a connection");
                        }
                    }
                    Err(_) => connection::run(&server, &stream).await,
                },
                Err(error) => {
                    let Ok(_turn) = refusals.try_acquire() else { return };
                    refuse(&server, &stream, &error).await;
                }
            }
        });
    }

    drop(socket);
    server.engine.begin_stopping();
    connections.close();
    if timeout(GRACE, connections.wait()).await.is_err() {
        tracing::warn!(
            connections = connections.len(),
            "stopping without waiting any longer for some clients"
        );
    }
}

fn check_peer(stream: &Stream) -> Result<(), Error> {
    match stream.inner().peer_cred() {
        Ok(peer) if peer.uid() == rustix::process::geteuid().as_raw() => Ok(()),
        _ => Err(Error::new(Code::Unauthorized, "this daemon serves only the OS user that runs it")),
    }
}

/// Answers the client's first request, so that its `hello` fails with the reason.
async fn refuse(server: &Server, mut stream: &Stream, error: &Error) {
    let first = timeout(REFUSAL_TIME, Intake::new(stream, &server.request_budget).next()).await;
    let id = first.ok().and_then(|frame| frame::id_of(&frame.ok()??.body));
    drop(stream.write_all(&frame::error(id, error)).await);
}
