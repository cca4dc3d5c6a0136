//! The groups of flags that several commands share, and the protocol values that they become.

use std::str::FromStr;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use memoryd_formats::jsonl;
pub use memoryd_formats::parse_json;
use memoryd_protocol::{Address, Content, Fields, Kind, Millis, Name, Origin, Place, Selection, Tier};
use serde_json::{Value, json};

use crate::time;

pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = memoryd_protocol::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.to_lowercase().parse::<T>())
}

/// Returns a repeated flag's values, or `None` if the flag is not given.
pub fn names(texts: &[String]) -> Option<Vec<Name>> {
    (!texts.is_empty()).then(|| texts.iter().map(|text| text.as_str().into()).collect())
}

fn name(text: &Option<String>) -> Option<Name> {
    text.as_deref().map(Name::from)
}

#[derive(Args)]
pub struct PlaceFlags {
    /// A key of your choice; storing under the same key again replaces the memory
    #[arg(long)]
    key: Option<String>,
    /// The tier, which decides how long the memory is kept [default: session with --session, else user]
    #[arg(long, value_parser = one_of::<Tier>(Tier::WORDS), ignore_case = true)]
    tier: Option<Tier>,
    /// The session that the memory belongs to
    #[arg(long)]
    session: Option<String>,
    /// The collection within the tier [default: default]
    #[arg(long)]
    pub collection: Option<String>,
    /// The project, by its name or its folder, in place of a collection
    #[arg(long, conflicts_with = "collection")]
    pub project: Option<String>,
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
    #[arg(conflicts_with = "project")]
    id: Option<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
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
    /// A number from 0 to 1
    #[arg(long)]
    importance: Option<f64>,
    /// A number from 0 to 1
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
    /// Do not embed the memory, so it is found only by keyword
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
    pub collection: Vec<String>,
    /// Only this project, by its name or its folder. A search also covers what the project's agents share
    #[arg(long, conflicts_with = "collection")]
    pub project: Option<String>,
    /// Only this session
    #[arg(long)]
    session: Option<String>,
    /// Only memories that pass a filter, such as '{"meta.topic": "billing"}'
    #[arg(long = "where", value_name = "JSON", value_parser = parse_json)]
    filter: Option<Value>,
    /// Only memories observed at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    pub since: Option<Millis>,
    /// Only memories observed before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    pub until: Option<Millis>,
}

impl SelectionFlags {
    pub fn selection(&self) -> Result<Selection> {
        let bounds = [("$gte", self.since), ("$lt", self.until)].into_iter();
        let bounds = bounds.filter_map(|(operator, time)| Some(json!({"observed_at": {operator: time?}})));
        let mut filters: Vec<Value> = self.filter.iter().cloned().chain(bounds).collect();
        let filter = if filters.len() > 1 { Some(json!({"$and": filters})) } else { filters.pop() };

        Ok(Selection {
            tiers: (!self.tier.is_empty()).then(|| self.tier.clone()),
            collections: names(&self.collection),
            session: name(&self.session),
            r#where: filter.map(|filter| jsonl::decode_field("--where", &filter)).transpose()?,
        })
    }

    /// Leaves out a collection of the working tier, unless a tier, a collection or a filter is given.
    pub fn leave_out_working(&mut self, collection: &str) {
        if self.tier.is_empty() && self.collection.is_empty() && self.filter.is_none() {
            self.filter = Some(json!({"$not": {"tier": Tier::Working, "collection": collection}}));
        }
    }

    /// Returns the place of one memory, for `forget --key`.
    pub fn place_of(&self, key: &str) -> Result<Place> {
        anyhow::ensure!(
            self.tier.len() <= 1 && self.collection.len() <= 1,
            "--key takes one --tier and one --collection"
        );
        let (tier, collection) = (self.tier.first().copied(), self.collection.first().cloned());
        Ok(Place { key: Some(key.into()), tier, session: name(&self.session), collection: name(&collection) })
    }
}
