//! The flags that every command accepts.

use clap::Args;

#[derive(Args, Clone)]
#[command(next_help_heading = "For every command")]
pub struct GlobalFlags {
    /// The user whose memories to use [default: $MEMORYD_USER, or default]
    #[arg(long, global = true)]
    pub user: Vec<String>,
    /// Print the daemon's reply as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The daemon's socket [default: $MEMORYD_SOCKET, or see `memoryd config`]
    #[arg(long, global = true, value_name = "PATH")]
    pub socket: Option<String>,
    /// Where the daemon keeps memories: sled, memory, file, sqlite, kuzu, or a server's URL [default: $MEMORYD_BACKEND, or sled]
    #[arg(long, global = true)]
    pub backend: Option<String>,
}
