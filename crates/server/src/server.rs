//! Accepts connections on any number of sockets, and drains them at shutdown.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use memoryd_engine::Engine;
use memoryd_protocol::{Code, Error};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::limits::{RESERVED_CONNECTIONS, RESERVED_TIME, SHUTDOWN_TIMEOUT};
use crate::own_thread;
use crate::refusal::refuse;
use crate::request_loop::{self, Slot};
use crate::shared::Shared;
use crate::socket::Socket;
use crate::stream::Stream;

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Server {
    shared: Arc<Shared>,
    connections: TaskTracker,
    max_connections: usize,
    slots: Semaphore,
    reserved_slots: Semaphore,
    threads: Semaphore,
}

impl Server {
    /// The caller or a `stop` request cancels `shutdown`.
    pub fn new(engine: Engine, shutdown: CancellationToken, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::new(Shared::new(engine, shutdown)),
            connections: TaskTracker::new(),
            max_connections,
            slots: Semaphore::new(max_connections),
            reserved_slots: Semaphore::new(RESERVED_CONNECTIONS),
            threads: Semaphore::new(own_thread::MAX_THREADS),
        })
    }

    /// Accepts connections until shutdown. Dropping the handle closes the socket, but not its connections.
    pub fn accept_on(self: &Arc<Self>, socket: Socket) -> AbortOnDropHandle<()> {
        let server = Arc::clone(self);
        AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(accepted) = server.shared.shutdown.run_until_cancelled(socket.accept()).await {
                match accepted {
                    Ok(client) => drop(server.connections.spawn(Arc::clone(&server).serve(client))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                }
            }
        }))
    }

    async fn serve(self: Arc<Self>, client: UnixStream) {
        if let Err(error) = self.serve_in_a_slot(client).await {
            tracing::warn!(%error, "cannot serve a connection");
        }
    }

    async fn serve_in_a_slot(&self, client: UnixStream) -> io::Result<()> {
        let peer_check = check_peer(&client);
        if peer_check.is_ok()
            && let Ok(_slot) = self.slots.try_acquire()
        {
            let socket = client.into_std()?;
            match self.threads.try_acquire() {
                Ok(_thread) => own_thread::run(Arc::clone(&self.shared), socket).await?,
                Err(_) => request_loop::run(&self.shared, Stream::new(socket)?, Slot::Ordinary).await,
            }
        } else if let Ok(_slot) = self.reserved_slots.try_acquire() {
            if let Err(error) = peer_check {
                refuse(client, &error).await;
                return Ok(());
            }
            let limit = self.max_connections;
            let full = Error::unavailable(format!("the daemon has reached its limit of {limit} connections"));
            let stream = Stream::new(client.into_std()?)?;
            timeout(RESERVED_TIME, request_loop::run(&self.shared, stream, Slot::Reserved(full))).await.ok();
        }
        Ok(())
    }

    /// Lets the requests in flight finish. Call it after shutdown has been cancelled.
    pub async fn drain(&self) {
        self.shared.engine.begin_stopping();
        self.connections.close();
        if timeout(SHUTDOWN_TIMEOUT, self.connections.wait()).await.is_err() {
            let connections = self.connections.len();
            tracing::warn!(connections, "stopping without waiting any longer for some clients");
        }
    }
}

fn check_peer(client: &UnixStream) -> Result<(), Error> {
    match client.peer_cred() {
        Ok(peer) if peer.uid() == rustix::process::geteuid().as_raw() => Ok(()),
        _ => Err(Error::new(Code::Unauthorized, "this daemon serves only the OS user that runs it")),
    }
}
