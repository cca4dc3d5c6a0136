//! The Rust client: one typed, async method for each operation. The rules all live in the daemon.
//!
//! It depends only on `memoryd-protocol`, which it re-exports as [`protocol`]. Start at [`Client`].
//!
//! ```no_run
//! use memoryd_client::Client;
//! use memoryd_client::protocol::{Hello, Put, Recall};
//!
//! # async fn example() -> memoryd_client::Result<()> {
//! let memory = Client::open(Hello::default()).await?;
//! memory.put(&Put::text("Billing address is 12 Harbour Road")).await?;
//! for hit in memory.recall(&Recall::query("where do invoices go?")).await?.hits {
//!     println!("{:.2} {:?}", hit.score, hit.memory.content.text);
//! }
//! # Ok(())
//! # }
//! ```

mod connection;
mod error;
mod events;
pub mod folders;
mod locate;

use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use memoryd_protocol as protocol;
use memoryd_protocol::{Hello, Operation, PROTOCOL_VERSION, UserId, Watch, frame};
use tokio::net::UnixStream;

use crate::connection::{Connection, read};
pub use crate::error::{Error, Result};
pub use crate::events::Events;
pub use crate::locate::token;

/// Clones share one connection, and their calls are pipelined on it. A call can be dropped at any time.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    /// The socket and the `hello` with which to open another connection.
    origin: Arc<(PathBuf, Hello)>,
    user: Option<UserId>,
    daemon_version: Arc<str>,
}

async fn dial(socket: &Path) -> Result<UnixStream> {
    // A path that is too long for a socket can be a link to a shorter one.
    let target = SocketAddr::from_pathname(socket).err().and_then(|_| socket.canonicalize().ok());
    let stream = UnixStream::connect(target.as_deref().unwrap_or(socket)).await.map_err(Error::Connect)?;
    match stream.peer_cred().map_err(Error::Connect)?.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => Ok(stream),
        owner => Err(Error::ForeignDaemon(owner)),
    }
}

impl Client {
    /// Connects to this OS user's daemon, and has the `memoryd` on the PATH start it if none is running.
    ///
    /// A user or token that `hello` lacks comes from the variables and `config.toml` that the binary reads.
    pub async fn open(hello: Hello) -> Result<Self> {
        let hello = locate::complete(hello)?;
        let socket = locate::socket()?;
        if socket.exists() {
            match Self::connect(&socket, hello.clone()).await {
                Err(error) if error.is_daemon_absent() => {}
                connected => return connected,
            }
        }
        locate::start_daemon(&hello).await?;
        Self::connect(&locate::socket()?, hello).await
    }

    /// Connects to `socket`, makes sure that this OS user runs the daemon, and says `hello`.
    pub async fn connect(socket: &Path, hello: Hello) -> Result<Self> {
        let origin = Arc::new((socket.to_owned(), Hello { protocol: Some(PROTOCOL_VERSION), ..hello }));
        let connection = Arc::new(Connection::start(dial(socket).await?));
        let client = Self { connection, origin, user: None, daemon_version: Arc::default() };
        let welcome = client.call(&client.origin.1).await?;
        Ok(Self { daemon_version: welcome.version.into(), ..client })
    }

    /// Returns a warning if the daemon is older than this client, since it may lack some operations.
    pub fn outdated_daemon(&self) -> Option<String> {
        let (ours, theirs) = (env!("CARGO_PKG_VERSION"), &self.daemon_version);
        (semver::Version::parse(theirs).ok()? < semver::Version::parse(ours).ok()?).then(|| {
            format!(
                "the running daemon is version {theirs}, and this client is {ours}; \
                 run `memoryd stop`, and the next command starts the installed one"
            )
        })
    }

    /// Returns a client on the same connection that acts on another user's memories.
    pub fn for_user(&self, user: UserId) -> Self {
        Self { user: Some(user), ..self.clone() }
    }

    /// Opens a stream of events. Dropping it ends the watch.
    pub async fn watch(&self, watch: &Watch) -> Result<Events> {
        let (socket, hello) = &*self.origin;
        Events::open(dial(socket).await?, hello, self.user.as_ref(), watch).await
    }

    /// Calls the operation that the type of `arguments` selects.
    pub async fn call<O: Operation>(&self, arguments: &O) -> Result<O::Reply> {
        read(&self.connection.exchange(|id| frame::request(id, self.user.as_ref(), arguments)).await?, "ok")
    }
}

/// Defines an operation's method. `connect` and `watch` above cover `hello`, `watch` and `unwatch`.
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
