//! The command line's grammar, and the protocol values that its flags stand for.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use memoryd_protocol::{
    Address, Content, Fields, Kind, Millis, Mode, Name, Origin, Place, Selection, Tier, Unset, UserId,
};
use serde_json::{Value, json};

use crate::{jsonl, time};

/// A shared, encrypted, lasting memory for the AI agents on this machine.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "For every command")]
pub struct Global {
    /// Whose memories to use [default: default]
    #[arg(long, global = true, env = "MEMORYD_USER")]
    pub user: Option<UserId>,
    /// Print the daemon's reply as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The daemon's socket
    #[arg(long, global = true, env = "MEMORYD_SOCKET", value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Where the daemon keeps memories: sled (on disk) or memory (lost when it stops) [default: sled]
    #[arg(long, global = true, env = "MEMORYD_BACKEND", hide_env_values = true)]
    pub backend: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground
    Serve,
    #[command(flatten)]
    Client(Box<ClientCommand>),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Store a memory
    Remember(Remember),
    /// Find the memories that best match a question
    Recall(Recall),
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
    /// Store the memories of a JSON Lines file, skipping those stored before
    Import {
        /// The file, or - for standard input
        file: PathBuf,
    },
    /// Write memories as JSON Lines, unencrypted
    Export {
        /// The file [default: standard output]
        file: Option<PathBuf>,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Show how the daemon stands
    Status,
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
    /// Every memory of the user
    #[arg(long, conflicts_with = "SelectionFlags")]
    pub all: bool,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub selection: SelectionFlags,
}

fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = memoryd_protocol::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.to_lowercase().parse::<T>())
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

fn name(text: &Option<String>) -> Option<Name> {
    text.as_deref().map(Name::from)
}

#[derive(Args)]
pub struct PlaceFlags {
    /// A name of your own; a memory stored under the same one replaces this
    #[arg(long)]
    key: Option<String>,
    /// How long it is meant to last [default: session with --session, else user]
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true)]
    tier: Option<Tier>,
    /// The conversation that it belongs to
    #[arg(long)]
    session: Option<String>,
    /// A name within the tier [default: default]
    #[arg(long)]
    collection: Option<String>,
}

impl PlaceFlags {
    pub fn place(&self) -> Place {
        Place {
            key: name(&self.key),
            tier: self.tier,
            session: name(&self.session),
            collection: name(&self.collection),
        }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("address").required(true).args(["id", "key"])))]
pub struct AddressFlags {
    /// The memory's id; or name it with --key
    id: Option<String>,
    #[command(flatten)]
    place: PlaceFlags,
}

impl AddressFlags {
    pub fn address(&self) -> Address {
        Address { id: name(&self.id), place: self.place.place() }
    }
}

#[derive(Args)]
pub struct FieldFlags {
    /// The kind of memory [default: by its tier]
    #[arg(long, value_parser = one_of::<Kind>(Kind::WORDS), ignore_case = true)]
    kind: Option<Kind>,
    /// Whether the agent saw it, or said or did it
    #[arg(long, value_parser = one_of::<Origin>(Origin::WORDS), ignore_case = true)]
    origin: Option<Origin>,
    /// Who said it
    #[arg(long)]
    author: Option<String>,
    /// A discovery's type
    #[arg(long)]
    category: Option<String>,
    /// Any data to keep with it
    #[arg(long, value_name = "JSON", value_parser = parse_json, allow_negative_numbers = true)]
    pub value: Option<Value>,
    /// An object of fields to filter by
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    meta: Option<Value>,
    /// From 0 to 1
    #[arg(long)]
    importance: Option<f64>,
    /// From 0 to 1
    #[arg(long)]
    confidence: Option<f64>,
    /// Exempt it from its tier's retention
    #[arg(long, alias = "pinned")]
    pin: bool,
    /// Forget it after this long, such as 5m, 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    ttl: Option<u64>,
    /// Forget it at this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_local, conflicts_with = "ttl")]
    expires_at: Option<Millis>,
    /// When it happened, such as 2024-05-08T13:56:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    observed_at: Option<Millis>,
    /// When a reminder is due
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    due_at: Option<Millis>,
    /// Find it by its words only
    #[arg(long)]
    no_embed: bool,
}

impl FieldFlags {
    pub fn fields(&self, text: Option<String>, place: Place) -> Result<Fields> {
        let content = Content {
            text,
            origin: self.origin,
            author: name(&self.author),
            category: name(&self.category),
            value: self.value.as_ref().map(|value| jsonl::decode_field("--value", value)).transpose()?,
            meta: self.meta.as_ref().map(|meta| jsonl::decode_field("--meta", meta)).transpose()?,
            importance: self.importance,
            confidence: self.confidence,
            pinned: self.pin.then_some(true),
            embed: self.no_embed.then_some(false),
            expires_at: self.expires_at,
            due_at: self.due_at,
            ..Content::default()
        };
        Ok(Fields { kind: self.kind, observed_at: self.observed_at, ttl_ms: self.ttl, place, content })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionFlags {
    /// Only this tier; may be repeated
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true)]
    tier: Vec<Tier>,
    /// Only this collection; may be repeated
    #[arg(long)]
    collection: Vec<String>,
    /// Only this session
    #[arg(long)]
    session: Option<String>,
    /// Only those that pass a filter, such as '{"meta.topic": "billing"}'
    #[arg(long = "where", value_name = "JSON", value_parser = parse_json)]
    filter: Option<Value>,
    /// Only those observed at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    since: Option<Millis>,
    /// Only those observed before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    until: Option<Millis>,
}

impl SelectionFlags {
    pub fn selection(&self) -> Result<Selection> {
        let bounds = [("$gte", self.since), ("$lt", self.until)].into_iter();
        let bounds = bounds.filter_map(|(operator, time)| Some(json!({"observed_at": {operator: time?}})));
        let mut filters: Vec<Value> = self.filter.iter().cloned().chain(bounds).collect();
        let filter = if filters.len() > 1 { Some(json!({"$and": filters})) } else { filters.pop() };
        let collections = self.collection.iter().map(|collection| collection.as_str().into());
        Ok(Selection {
            tiers: (!self.tier.is_empty()).then(|| self.tier.clone()),
            collections: (!self.collection.is_empty()).then(|| collections.collect()),
            session: name(&self.session),
            r#where: filter.map(|filter| jsonl::decode_field("--where", &filter)).transpose()?,
        })
    }

    /// The place of one memory, for `forget --key`.
    pub fn place_of(&self, key: &str) -> Result<Place> {
        anyhow::ensure!(
            self.tier.len() <= 1 && self.collection.len() <= 1,
            "--key takes one --tier and one --collection"
        );
        let (tier, collection) = (self.tier.first().copied(), self.collection.first().cloned());
        Ok(Place { key: Some(key.into()), tier, session: name(&self.session), collection: name(&collection) })
    }
}
