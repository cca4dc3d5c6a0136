//! The arguments of the commands for the daemon, the service, tokens, users, quotas, keys and backups.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use memoryd_protocol::{Id, Rights, Tier};

use super::flags::one_of;
use crate::service::Manager;
use crate::time;

#[derive(Args)]
pub struct Serve {
    /// Run in the background, with a pid file and a log; return once the socket answers
    #[arg(long)]
    pub daemonize: bool,
    /// Stay in the foreground under a service manager, and log to memoryd.log in place of standard error
    #[arg(long)]
    pub log_file: bool,
    /// Run as the process that --daemonize starts, and report the result of the start on standard output
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Subcommand)]
pub enum Service {
    /// Have systemd or launchd run this binary, now and at each login
    Install {
        /// Give systemd this key file as a credential; a name that ends in .cred is taken as encrypted (systemd 258 or later)
        #[arg(long, value_name = "FILE")]
        key_credential: Option<PathBuf>,
        #[command(flatten)]
        flags: ServiceFlags,
    },
    /// Stop the service and remove its files. Memories are kept
    Uninstall {
        #[command(flatten)]
        flags: ServiceFlags,
    },
}

#[derive(Args)]
pub struct ServiceFlags {
    /// The service manager [default: this system's]
    #[arg(long)]
    pub manager: Option<Manager>,
    /// Only write or remove the files, without calling the service manager
    #[arg(long)]
    pub files_only: bool,
}

#[derive(Subcommand)]
pub enum Token {
    /// Create a token for the user, or for several if --user is repeated. It is printed only once
    Create {
        /// The token's rights; each level includes those before it
        #[arg(long, default_value = "write", value_parser = one_of::<Rights>(Rights::WORDS), ignore_case = true)]
        rights: Rights,
        /// Make the token valid for all users, including future ones
        #[arg(long)]
        all_users: bool,
        /// A name that identifies the token in the list
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tokens
    List,
    /// Revoke a token, even on open connections
    Revoke { id: Id },
}

#[derive(Subcommand)]
pub enum User {
    /// List the users who have memories
    List,
}

#[derive(Args)]
pub struct Quota {
    /// The maximum number of memories; 0 means no limit
    #[arg(long, value_name = "N")]
    pub max_memories: Option<u64>,
    /// The maximum number of bytes; 0 means no limit
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<u64>,
    /// Reset the limits that are not given to the daemon's settings
    #[arg(long)]
    pub reset: bool,
}

#[derive(Subcommand)]
pub enum Key {
    /// Replace the master key. The old one stays in the key file, to open older backups
    Rotate {
        /// Read the new key from this file, which is created if it does not exist
        #[arg(long, value_name = "FILE")]
        new_key_file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct BackupFlags {
    /// A file, a folder, or s3://bucket/prefix
    pub location: String,
    /// Only this tier; may be repeated, as may --user [default: all tiers and all users]
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true, value_delimiter = ',')]
    pub tier: Vec<Tier>,
}

#[derive(Args)]
pub struct Archive {
    #[command(flatten)]
    pub target: BackupFlags,
    /// Archive memories observed longer ago than this, such as 180d, and not edited since
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    pub older_than: u64,
    /// Count what would be archived, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    pub target: BackupFlags,
    /// The key file of the store that made the backup, if that is a different store
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// Check the backup, count what would be restored, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Also replace newer memories and users' settings
    #[arg(long)]
    pub overwrite: bool,
    /// Also restore users whom this store has forgotten
    #[arg(long)]
    pub revive: bool,
}

#[derive(Args)]
pub struct Salvage {
    /// A copy of the damaged data folder. It is only read
    pub folder: PathBuf,
    /// The backup to write
    pub file: PathBuf,
    /// The key file of the damaged store [default: the configured key]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}
