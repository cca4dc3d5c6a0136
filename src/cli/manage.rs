//! The arguments of the commands for context, sessions, collections, discoveries, links and indexes.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use memoryd_protocol::{Direction, EventType, Evict, Millis, Prioritise, Tier, Tokenizer};
use serde_json::Value;

use super::flags::{AddressFlags, SelectionFlags, one_of, parse_json};
use crate::time;

#[derive(Args)]
pub struct Context {
    /// What the agent is about to answer
    pub query: Vec<String>,
    /// The session that the agent is in
    #[arg(long)]
    pub session: Option<String>,
    /// Only this collection; may be repeated
    #[arg(long)]
    pub collection: Vec<String>,
    /// Only this project, by its name or its folder, and what its agents share with others
    #[arg(long, conflicts_with = "collection")]
    pub project: Option<String>,
    /// Search only among the memories that pass this filter
    #[arg(long = "where", value_name = "JSON", value_parser = parse_json)]
    pub filter: Option<Value>,
    /// Use only what was known at this time, such as 2024-05-08; a date alone includes that day
    #[arg(long, value_name = "TIME", value_parser = memoryd_formats::parse_as_of)]
    pub as_of: Option<Millis>,
    /// The maximum number of tokens [default: 4000]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// How many recent sets of turns to include [default: 10]
    #[arg(long, value_name = "N")]
    pub short_term: Option<u64>,
    /// How many relevant older turns to include [default: as many as fit]
    #[arg(long, value_name = "N")]
    pub long_term: Option<u64>,
    /// What to keep when not everything fits [default: relevance]
    #[arg(long, alias = "prioritize", value_parser = one_of::<Prioritise>(Prioritise::WORDS), ignore_case = true)]
    pub prioritise: Option<Prioritise>,
    /// Whether to include discoveries [default: true]
    #[arg(long, value_name = "BOOL")]
    pub include_discoveries: Option<bool>,
    /// The tokenizer that counts the tokens [default: o200k_base]
    #[arg(long, value_parser = one_of::<Tokenizer>(Tokenizer::WORDS), ignore_case = true)]
    pub tokenizer: Option<Tokenizer>,
    /// Save the given options as this user's defaults, and show all the defaults
    #[arg(long, conflicts_with_all = ["query", "session", "collection", "project", "filter", "as_of"])]
    pub save: bool,
}

#[derive(Subcommand)]
pub enum Session {
    /// List sessions, the most recently active first
    List {
        /// The maximum number of sessions to show [default: 100]
        #[arg(long, short = 'n', value_name = "N")]
        limit: Option<u64>,
    },
    /// Show a session's counts, agents and times
    Info { session: String },
    /// Delete all but a session's last turns
    Prune {
        session: String,
        /// How many turns to keep
        #[arg(long, value_name = "N")]
        keep_last: u64,
    },
    /// Clear a session's working memory, and keep its history
    End { session: String },
}

#[derive(Subcommand)]
pub enum Collection {
    /// Change and show a collection's settings. If it exceeds a new limit, memories are evicted at once
    Configure {
        collection: String,
        /// The collection's tier [default: user]
        #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true)]
        tier: Option<Tier>,
        /// The maximum number of memories; 0 means no limit
        #[arg(long, value_name = "N")]
        max_items: Option<u64>,
        /// The maximum number of bytes; 0 means no limit
        #[arg(long, value_name = "N")]
        max_bytes: Option<u64>,
        /// How long a memory is kept after its last write, such as 30d; 0 means forever
        #[arg(long, value_name = "DURATION", value_parser = |text: &str| if text == "0" { Ok(0) } else { time::parse_duration(text) })]
        max_age: Option<u64>,
        /// Which memories to evict when the collection is full
        #[arg(long, value_parser = one_of::<Evict>(Evict::WORDS), ignore_case = true)]
        evict: Option<Evict>,
        /// Set to false to exclude the collection from embedding, recall and context
        #[arg(long, value_name = "BOOL")]
        searchable: Option<bool>,
        /// Reset the settings that are not given to their defaults
        #[arg(long)]
        reset: bool,
    },
}

#[derive(Subcommand)]
pub enum Discovery {
    /// Change the rules of the discovery tier, and show them
    Configure {
        /// The minimum confidence of a discovery [default: 0.7]
        #[arg(long, value_name = "SHARE")]
        min_confidence: Option<f64>,
        /// A category that is allowed; may be repeated
        #[arg(long)]
        category: Vec<String>,
        /// A JSON file that maps categories to JSON Schemas for their values
        #[arg(long, value_name = "FILE")]
        schemas: Option<PathBuf>,
        /// A collection whose memories count as known
        #[arg(long, value_name = "COLLECTION")]
        reference_collection: Option<String>,
        /// A JSON file that lists the categories to detect, each with a name, description and examples
        #[arg(long, value_name = "FILE")]
        detect: Option<PathBuf>,
        /// Turn detection off
        #[arg(long, conflicts_with = "detect")]
        no_detect: bool,
        /// Reset the settings that are not given to their defaults
        #[arg(long)]
        reset: bool,
    },
}

#[derive(Subcommand)]
pub enum Index {
    /// Index a path, such as meta.topic or value.title, for filters
    Create {
        path: String,
        /// Make the text at that path searchable instead
        #[arg(long)]
        text: bool,
    },
    /// List the indexes
    List,
    /// Drop the indexes on a path
    Drop { path: String },
}

#[derive(Args)]
pub struct Related {
    #[command(flatten)]
    pub address: AddressFlags,
    /// Follow only links of this type
    #[arg(long)]
    pub r#type: Option<String>,
    /// Follow outgoing links, incoming links, or both [default: both]
    #[arg(long, value_parser = one_of::<Direction>(Direction::WORDS), ignore_case = true)]
    pub direction: Option<Direction>,
    /// The maximum number of links to follow in a row [default: 1]
    #[arg(long, value_name = "N")]
    pub depth: Option<u64>,
    /// The maximum number of memories to show [default: 100]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u64>,
}

#[derive(Args)]
pub struct Watch {
    /// Only events of this type; may be repeated
    #[arg(long, value_parser = one_of::<EventType>(EventType::WORDS), ignore_case = true)]
    pub event: Vec<EventType>,
    /// Continue after the event with this position
    #[arg(long)]
    pub position: Option<String>,
    /// Show every user's events, and the daemon's alerts
    #[arg(long)]
    pub all_users: bool,
    #[command(flatten)]
    pub selection: SelectionFlags,
}
