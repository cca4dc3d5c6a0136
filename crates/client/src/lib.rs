//! The Rust client: one typed, async method for each operation. The rules all live in the daemon.
//!
//! Depends on `memoryd-protocol` alone, which it re-exports as [`protocol`]. Start at [`Client`].
//!
//! ```no_run
//! use memoryd_client::Client;
//! use memoryd_client::protocol::{Hello, Put, Recall};
//!
//! # async fn example(socket: &std::path::Path) -> memoryd_client::Result<()> {
//! let memory = Client::connect(socket, Hello::default()).await?;
//! memory.put(&Put::text("Billing address is 12 Harbour Road")).await?;
//! for hit in memory.recall(&Recall::query("where do invoices go?")).await?.hits {
//!     println!("{:.2} {:?}", hit.score, hit.memory.content.text);
//! }
//! # Ok(())
//! # }
//! ```

mod events;
mod link;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use memoryd_protocol as protocol;
use memoryd_protocol::{Decode, Hello, Operation, PROTOCOL_VERSION, UserId, Watch, frame};
use tokio::net::UnixStream;

pub use crate::events::Events;
use crate::link::Link;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The daemon's own answer, with its stable code.
    #[error(transparent)]
    Refused(#[from] protocol::Error),
    #[error("cannot connect to the daemon: {0}")]
    Connect(std::io::Error),
    #[error("the socket belongs to another OS user (uid {0}), so nothing was sent to it")]
    ForeignDaemon(u32),
    /// A write may or may not have been applied. Send it again under the same `request_key`.
    #[error("the connection to the daemon was lost before it answered")]
    Disconnected,
    #[error("the daemon's reply cannot be read: {0}")]
    Unreadable(String),
}

/// Clones share one connection, and their calls are pipelined on it. A call can be dropped at any time.
#[derive(Clone)]
pub struct Client {
    link: Arc<Link>,
    /// What it takes to open another connection.
    origin: Arc<(PathBuf, Hello)>,
    user: Option<UserId>,
    daemon_version: Arc<str>,
}

async fn dial(socket: &Path) -> Result<UnixStream> {
    let stream = UnixStream::connect(socket).await.map_err(Error::Connect)?;
    match stream.peer_cred().map_err(Error::Connect)?.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => Ok(stream),
        owner => Err(Error::ForeignDaemon(owner)),
    }
}

fn read<T: Decode>(body: &[u8], key: &str) -> Result<T> {
    Ok(frame::read_reply(body, key).map_err(|error| Error::Unreadable(error.message))??)
}

impl Client {
    /// Connects, makes sure that this OS user runs the daemon, and says `hello`.
    pub async fn connect(socket: &Path, hello: Hello) -> Result<Self> {
        let origin = Arc::new((socket.to_owned(), Hello { protocol: Some(PROTOCOL_VERSION), ..hello }));
        let link = Arc::new(Link::start(dial(socket).await?));
        let client = Self { link, origin, user: None, daemon_version: Arc::default() };
        let welcome = client.call(&client.origin.1).await?;
        Ok(Self { daemon_version: welcome.version.into(), ..client })
    }

    /// What to tell a person if the daemon is older than this client, and so may lack what it asks for.
    pub fn outdated_daemon(&self) -> Option<String> {
        let (ours, theirs) = (env!("CARGO_PKG_VERSION"), &self.daemon_version);
        (semver::Version::parse(theirs).ok()? < semver::Version::parse(ours).ok()?).then(|| {
            format!(
                "the running daemon is version {theirs}, and this client is {ours}; \
                 run `memoryd stop`, and the next command starts the installed one"
            )
        })
    }

    /// A client on the same connection, for another user's memories.
    pub fn for_user(&self, user: UserId) -> Self {
        Self { user: Some(user), ..self.clone() }
    }

    /// Opens a stream of events. Dropping it ends the watch.
    pub async fn watch(&self, watch: &Watch) -> Result<Events> {
        let (socket, hello) = &*self.origin;
        Events::open(dial(socket).await?, hello, self.user.as_ref(), watch).await
    }

    /// Any operation, by the type of its arguments.
    pub async fn call<O: Operation>(&self, arguments: &O) -> Result<O::Reply> {
        read(&self.link.exchange(|id| frame::request(id, self.user.as_ref(), arguments)).await?, "ok")
    }
}

/// `connect` and `watch` above stand for the operations that belong to a connection.
macro_rules! method {
    ($(#[$doc:meta])* hello $($types:tt)*) => {};
    ($(#[$doc:meta])* watch $($types:tt)*) => {};
    ($(#[$doc:meta])* unwatch $($types:tt)*) => {};
    ($(#[$doc:meta])* $method:ident $arguments:ident $reply:ident) => {
        $(#[$doc])*
        pub async fn $method(&self, arguments: &protocol::$arguments) -> Result<protocol::$reply> {
            self.call(arguments).await
        }
    };
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:literal $method:ident($arguments:ident) -> $reply:ident;)*) => {
        impl Client {
            $(method! { $(#[$doc])* $method $arguments $reply })*
        }
    };
}

protocol::for_each_operation!(methods);
