//! The command line's grammar.

mod backends;
mod custody;
mod exchange;
mod flags;
mod insight;
mod manage;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use memoryd_protocol::{Mode, Unset};

pub use self::backends::*;
pub use self::custody::*;
pub use self::exchange::*;
pub use self::flags::{AddressFlags, names};
use self::flags::{FieldFlags, PlaceFlags, SelectionFlags, one_of};
pub use self::insight::*;
pub use self::manage::*;
use crate::time;

/// A shared, encrypted, lasting memory for the AI agents on this machine.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "For every command")]
pub struct Global {
    /// Whose memories to use [default: $MEMORYD_USER, or default]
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

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon
    Serve(Serve),
    /// Serve MCP on standard input and output, for a host to run
    Mcp(Mcp),
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Check the socket, permissions, key, model, backends and service
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Store a memory
    Remember(Remember),
    /// Find the memories that best match a question
    Recall(Recall),
    /// Build the text for an agent's next prompt
    Context(Context),
    /// Show one memory
    Get {
        #[command(flatten)]
        address: AddressFlags,
        /// Include the memory's own vector
        #[arg(long)]
        with_vector: bool,
    },
    /// Change some fields of a memory
    Update(Update),
    /// List memories in time order
    List(List),
    /// Delete one memory, or many
    Forget(Forget),
    /// Find the memories nearest to a stored one
    Similar {
        id: String,
        /// The most hits to show [default: 8]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<u64>,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Link one memory to another, as in `link CHILD child_of PARENT`
    Link { from: String, r#type: String, to: String },
    /// Remove the links from one memory to another
    Unlink {
        from: String,
        to: String,
        /// Only the link of this type
        #[arg(long)]
        r#type: Option<String>,
    },
    /// Follow links from a memory
    Related(Related),
    /// Run a read-only query on a graph backend
    Cypher(Cypher),
    /// Print events as they happen
    Watch(Watch),
    /// List, describe, prune or end sessions
    #[command(subcommand)]
    Session(Session),
    /// Bound a collection, or keep it out of searches
    #[command(subcommand)]
    Collection(Collection),
    /// Set the rules for discoveries, and what to detect
    #[command(subcommand)]
    Discovery(Discovery),
    /// Index paths of meta and value
    #[command(subcommand)]
    Index(Index),
    /// Store the memories of a file, skipping those stored before
    Import(Import),
    /// Write memories as JSON Lines, unencrypted
    Export {
        /// The file [default: standard output]
        file: Option<PathBuf>,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Run the background tasks now, for all users
    Maintain {
        /// Show what would go, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Open every record, and check indexes and links against them
    Verify {
        /// Rebuild what can be rebuilt
        #[arg(long)]
        repair: bool,
    },
    /// Write a sealed copy of the memories, while writes go on
    Backup(Place),
    /// Bring memories back from a backup or an archive; of a folder or prefix, the newest
    Restore(Restore),
    /// Move old memories into a backup
    Archive(Archive),
    /// Copy the memories to another backend, and check the copy
    Migrate(Migrate),
    /// Make a backup of what still opens in a damaged data folder
    Salvage(Salvage),
    /// Make all earlier deletions final, and give their disk space back
    Compact,
    /// Rotate the master key
    #[command(subcommand)]
    Key(Key),
    /// Create, list or revoke tokens
    #[command(subcommand)]
    Token(Token),
    /// List users
    #[command(subcommand)]
    User(User),
    /// Show or change what the user may store
    Quota(Quota),
    /// Install or uninstall the daemon as a service
    #[command(subcommand)]
    Service(Service),
    /// Print a template for config.toml, and the settings in force
    Config,
    /// Start the daemon, unless it is running
    Start,
    /// Show the daemon's figures and alerts; with --user, that user's figures
    Status,
    /// Show what the memories are about, and when and how they are used
    Analytics(Analytics),
    /// Open the viewer in a browser
    Ui(Ui),
    /// Stop the daemon, and wait until it has
    Stop,
}

#[derive(Args)]
pub struct Remember {
    /// What to remember [default: standard input]
    pub text: Option<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    #[command(flatten)]
    pub fields: FieldFlags,
    /// The id of a memory that this one makes outdated; may be repeated
    #[arg(long, value_name = "ID")]
    pub supersedes: Vec<String>,
    /// Store it only if the key's memory has this version; 0 if there must be none
    #[arg(long, value_name = "N")]
    pub if_version: Option<u64>,
}

#[derive(Args)]
pub struct Recall {
    /// A question, or a few words
    #[arg(required = true)]
    pub query: Vec<String>,
    /// The most hits to show [default: 8]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    /// Match by words, by meaning, or by both [default: hybrid]
    #[arg(long, value_parser = one_of::<Mode>(Mode::WORDS), ignore_case = true)]
    pub mode: Option<Mode>,
    /// Leave out hits that score lower
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    pub min_score: Option<f64>,
    /// How much being recent counts, beside a relevance of 1 [default: 0]
    #[arg(long, value_name = "WEIGHT")]
    pub recency: Option<f64>,
    /// The age at which recency counts half [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, requires = "recency")]
    pub half_life: Option<u64>,
    /// Weigh this many times as many candidates as hits [default: 8]
    #[arg(long, value_name = "N")]
    pub overfetch: Option<u64>,
    /// Compare with every full vector: slower, and the reference for the usual search
    #[arg(long)]
    pub exact: bool,
    /// Show the parts of each score, and the words that matched
    #[arg(long)]
    pub explain: bool,
    /// Have a cross-encoder order the best candidates: slower, and a 90 MB download at first
    #[arg(long)]
    pub rerank: bool,
    /// Of text, value, meta and vector, read only these
    #[arg(long, value_delimiter = ',')]
    pub fields: Vec<String>,
    #[command(flatten)]
    pub selection: SelectionFlags,
}

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    pub address: AddressFlags,
    /// The new text
    #[arg(long)]
    pub text: Option<String>,
    #[command(flatten)]
    pub fields: FieldFlags,
    /// Clear a field; may be repeated
    #[arg(long, value_name = "FIELD", value_parser = one_of::<Unset>(Unset::WORDS), ignore_case = true)]
    pub unset: Vec<Unset>,
    /// Change it only if it still has this version
    #[arg(long, value_name = "N")]
    pub if_version: Option<u64>,
}

#[derive(Args)]
pub struct List {
    /// The most memories to show [default: 100]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    /// Start with the newest
    #[arg(long)]
    pub newest_first: bool,
    /// Go on from where an earlier list ended
    #[arg(long, allow_hyphen_values = true)]
    pub cursor: Option<String>,
    /// Of text, value, meta and vector, read only these
    #[arg(long, value_delimiter = ',')]
    pub fields: Vec<String>,
    #[command(flatten)]
    pub selection: SelectionFlags,
}

#[derive(Args)]
pub struct Forget {
    /// The id of one memory
    #[arg(conflicts_with_all = ["key", "all", "SelectionFlags"])]
    pub id: Option<String>,
    /// The key of one memory, which --tier, --session and --collection place
    #[arg(long, conflicts_with_all = ["all", "filter", "since", "until"])]
    pub key: Option<String>,
    /// Every memory and setting of the user, whose key is then destroyed
    #[arg(long, conflicts_with = "SelectionFlags")]
    pub all: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub selection: SelectionFlags,
}
