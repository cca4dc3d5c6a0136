//! The grammar of the commands for the service, tokens, keys and backups.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use memoryd_protocol::{Id, Rights, Tier};

use super::flags::one_of;
use crate::service::Manager;
use crate::time;

#[derive(Args)]
pub struct Serve {
    /// Go into the background, with a pid file and a log; return once the socket answers
    #[arg(long)]
    pub daemonize: bool,
    /// Stay in the foreground under a service manager, and log to memoryd.log in place of standard error
    #[arg(long)]
    pub log_file: bool,
    /// Be the process that --daemonize starts, and report on standard output how the start went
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
    /// Stop the service and remove its files. Memories stay
    Uninstall {
        #[command(flatten)]
        flags: ServiceFlags,
    },
}

#[derive(Args)]
pub struct ServiceFlags {
    /// [default: this system's]
    #[arg(long)]
    pub manager: Option<Manager>,
    /// Only write or remove the files, and tell the manager nothing
    #[arg(long)]
    pub files_only: bool,
}

#[derive(Subcommand)]
pub enum Token {
    /// Make a token for the user, or for several if --user is repeated, and print it this once
    Create {
        /// Each includes those before it
        #[arg(long, default_value = "write", value_parser = one_of::<Rights>(Rights::WORDS), ignore_case = true)]
        rights: Rights,
        /// For every user, present and future
        #[arg(long)]
        all_users: bool,
        /// To know it by in the list
        #[arg(long)]
        name: Option<String>,
    },
    /// List the tokens
    List,
    /// End a token, on open connections too
    Revoke { id: Id },
}

#[derive(Subcommand)]
pub enum User {
    /// List the users who have memories
    List,
}

#[derive(Args)]
pub struct Quota {
    /// The most memories; 0 for any number
    #[arg(long, value_name = "N")]
    pub max_memories: Option<u64>,
    /// The most bytes; 0 for any number
    #[arg(long, value_name = "N")]
    pub max_bytes: Option<u64>,
    /// Return what is not given to the daemon's setting
    #[arg(long)]
    pub reset: bool,
}

#[derive(Subcommand)]
pub enum Key {
    /// Replace the master key. The old one stays in the key file, to open older backups
    Rotate {
        /// Take the new key from this file, which is made if it is not there
        #[arg(long, value_name = "FILE")]
        new_key_file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Place {
    /// A file, a folder, or s3://bucket/prefix
    pub location: String,
    /// Only this tier; may be repeated, as may --user [default: all tiers and all users]
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true, value_delimiter = ',')]
    pub tier: Vec<Tier>,
}

#[derive(Args)]
pub struct Archive {
    #[command(flatten)]
    pub place: Place,
    /// Take what happened longer ago than this, such as 180d, and was not edited since
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    pub older_than: u64,
    /// Count what would go, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    pub place: Place,
    /// The key file of the store that the backup is from, if that is another
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// Check the backup, count what would come back, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Replace newer memories, and users' settings, too
    #[arg(long)]
    pub overwrite: bool,
    /// Bring back users whom this store has forgotten
    #[arg(long)]
    pub revive: bool,
}

#[derive(Args)]
pub struct Salvage {
    /// A copy of the damaged data folder. It is only read
    pub folder: PathBuf,
    /// The backup to write
    pub file: PathBuf,
    /// [default: the usual key]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}
