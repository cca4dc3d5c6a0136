//! The commands and their arguments. The doc comments are the text of `--help`.

mod admin;
mod analytics;
mod backends;
mod flags;
mod integrations;
mod manage;
mod projects;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use memoryd_hosts::Host;
use memoryd_protocol::{Millis, Mode, Unset};

pub use self::admin::*;
pub use self::analytics::*;
pub use self::backends::*;
pub use self::flags::{AddressFlags, PlaceFlags, names};
use self::flags::{FieldFlags, SelectionFlags, one_of};
pub use self::integrations::*;
pub use self::manage::*;
pub use self::projects::*;
use crate::global_flags::GlobalFlags;
use crate::time;

/// A shared, encrypted, persistent memory for the AI agents on this machine.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalFlags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon
    Serve(Serve),
    /// Serve MCP on standard input and output, for a host to run
    Mcp(Mcp),
    /// Handle a host's event from standard input, for a host to run. It always exits with 0
    Hook {
        #[arg(ignore_case = true, value_parser = one_of::<Host>(Host::WITH_HOOKS))]
        host: Host,
    },
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Check the socket, permissions, key, model, backends, service and hosts
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Connect the coding agents on this machine to memoryd
    Setup(Setup),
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
    /// Delete one memory, or many. Backups, exports and source files keep their copies
    Forget(Forget),
    /// Find the memories nearest to a stored one
    Similar {
        id: String,
        /// The maximum number of hits [default: 8]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<u64>,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Show what a memory has superseded and what has superseded it, oldest first
    History(AddressFlags),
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
    /// List, rename, merge or forget projects, or turn their capture off
    #[command(subcommand)]
    Project(Project),
    /// List, describe, prune or end sessions
    #[command(subcommand)]
    Session(Session),
    /// Set a collection's limits, or exclude it from searches
    #[command(subcommand)]
    Collection(Collection),
    /// Set the rules for discoveries, and what to detect
    #[command(subcommand)]
    Discovery(Discovery),
    /// Create, list or drop indexes on paths in meta and value
    #[command(subcommand)]
    Index(Index),
    /// Import notes, chats and exports, skipping what is already stored
    Import(Import),
    /// Write memories as JSON Lines, unencrypted
    Export {
        /// The file [default: standard output]
        file: Option<PathBuf>,
        /// Leave out the first line, which has the user's settings and indexes unless a selection is given
        #[arg(long)]
        no_settings: bool,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Run the background tasks now, for all users
    Maintain {
        /// Show what would be deleted, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Decrypt every record, and check the indexes and links against the records
    Verify {
        /// Rebuild the damaged data that can be derived from the records
        #[arg(long)]
        repair: bool,
    },
    /// Write an encrypted backup, without blocking writes
    Backup(BackupFlags),
    /// Restore a backup or an archive; given a folder or prefix, use the newest one
    Restore(Restore),
    /// Move old memories into an archive file
    Archive(Archive),
    /// Copy the memories to another backend, and check the copy
    Migrate(Migrate),
    /// Recover the readable memories of a damaged data folder into a backup
    Salvage(Salvage),
    /// Erase from the store now what was deleted or edited away, and free its disk space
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
    /// Show or change the user's storage limits
    Quota(Quota),
    /// Install or uninstall the daemon as a service
    #[command(subcommand)]
    Service(Service),
    /// Print a template for config.toml, and the current settings
    Config,
    /// Show the embedding model, or switch to another and restart the daemon
    Model {
        /// `english`, `multilingual`, `none`, a model's name on Hugging Face, or a folder
        name: Option<String>,
    },
    /// Start the daemon, unless it is running
    Start,
    /// Show the daemon's statistics and alerts; with --user, that user's statistics
    Status,
    /// Show what the memories are about, and when and how they are used
    Analytics(Analytics),
    /// Open the viewer in a browser
    Ui(Ui),
    /// Stop the daemon, and wait until it has exited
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
    /// Also show this many of the nearest earlier memories, which it may make outdated
    #[arg(long, value_name = "N")]
    pub similar: Option<u64>,
    /// Store only if the memory with this key has this version; 0 means that none may exist
    #[arg(long, value_name = "N")]
    pub if_version: Option<u64>,
}

#[derive(Args)]
pub struct Recall {
    /// A question, or a few words
    #[arg(required = true)]
    pub query: Vec<String>,
    /// The maximum number of hits [default: 8]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    /// Match by words, by meaning, or by both [default: hybrid]
    #[arg(long, value_parser = one_of::<Mode>(Mode::WORDS), ignore_case = true)]
    pub mode: Option<Mode>,
    /// Leave out hits that score lower
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    pub min_score: Option<f64>,
    /// Leave out hits that are not relevant, as `context` does
    #[arg(long)]
    pub only_relevant: bool,
    /// Use only what was known at this time, such as 2024-05-08; a date alone includes that day
    #[arg(long, value_name = "TIME", value_parser = memoryd_formats::parse_as_of)]
    pub as_of: Option<Millis>,
    /// The weight of recency, where relevance has a weight of 1 [default: 0]
    #[arg(long, value_name = "WEIGHT")]
    pub recency: Option<f64>,
    /// The age at which recency counts half [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, requires = "recency")]
    pub half_life: Option<u64>,
    /// Score this many candidates for each hit [default: 8]
    #[arg(long, value_name = "N")]
    pub overfetch: Option<u64>,
    /// Compare with every full vector; this is slower, and is the reference for the usual search
    #[arg(long)]
    pub exact: bool,
    /// Show the parts of each score, and the words that matched
    #[arg(long)]
    pub explain: bool,
    /// Reorder the best candidates with a cross-encoder; this is slower, and downloads 90 MB on first use
    #[arg(long)]
    pub rerank: bool,
    /// Read only these fields, out of text, value, meta and vector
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
    /// The maximum number of memories to show [default: 100]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
    /// Start with the newest
    #[arg(long)]
    pub newest_first: bool,
    /// Continue from where an earlier list ended
    #[arg(long, allow_hyphen_values = true)]
    pub cursor: Option<String>,
    /// Read only these fields, out of text, value, meta and vector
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
    /// The key of one memory, within --tier, --session and --collection
    #[arg(long, conflicts_with_all = ["all", "filter", "since", "until"])]
    pub key: Option<String>,
    /// Delete every memory and setting of the user, and destroy the user's encryption key
    #[arg(long, conflicts_with = "SelectionFlags")]
    pub all: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
    /// Only show what would be deleted, with the findings that would go too
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub selection: SelectionFlags,
}
