//! Reads memories from files: memoryd's own exports, and those of other programs.
//!
//! Depends on `memoryd-protocol` alone. Start at [`Format::of`] and [`read`]. Each other program's format
//! is a module that turns its records into the JSON of memoryd's own, which `jsonl` then checks.

mod dates;
pub mod graph;
mod json;
pub mod jsonl;
mod markdown;
mod mem0;
mod messages;
mod prism;
mod records;
mod table;
mod text;

use std::fmt;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use memoryd_protocol::{Incoming, Name, UserId, text_enum};
use serde_json::Value;

pub use crate::dates::parse_exact;
pub use crate::json::parse_json;
pub use crate::text::decoded;

text_enum! {
    pub enum Format {
        Jsonl = "jsonl",
        Graph = "graph",
        Mem0 = "mem0",
        Prism = "prism",
        Messages = "messages",
        Csv = "csv",
        Markdown = "markdown",
    }
}

text_enum! {
    /// Of a date like 01/02/2024.
    pub enum DateOrder {
        DayFirst = "dmy",
        MonthFirst = "mdy",
    }
}

impl Format {
    /// By the extension, or for JSON by the fields of the first record.
    pub fn of(path: &Path, file: impl Read) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let first = match &*extension {
            "csv" | "tsv" => return Ok(Self::Csv),
            "md" | "markdown" => return Ok(Self::Markdown),
            "json" => records::first(file)?,
            // Reading it as memoryd's own will name the fault.
            _ => records::first(file).or_else(|_| anyhow::Ok(Some(records::Record::default())))?,
        };
        // Any reader of lists finds nothing in an empty one.
        Ok(first.map_or(Self::Messages, |record| Self::of_record(&record)))
    }

    fn of_record(record: &records::Record) -> Self {
        let has = |name| record.has(name);
        if has("entitytype") || has("relationtype") {
            Self::Graph
        } else if has("memory") {
            Self::Mem0
        } else if has("content") && has("collection") {
            Self::Prism
        } else if has("role") || has("callid") {
            Self::Messages
        } else {
            Self::Jsonl
        }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// For memories that name none.
    pub collection: Option<Name>,
    pub session: Option<Name>,
    pub date_order: Option<DateOrder>,
    /// The session of a conversation, unless `session` is given.
    pub title: String,
}

/// Where in its file something is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    Line(u64),
    /// Of a JSON list.
    Item(u64),
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Item(number) => write!(formatter, "item {number}"),
        }
    }
}

#[derive(Debug)]
pub struct Entry {
    pub position: Position,
    /// If the file names one.
    pub user: Option<UserId>,
    pub memory: Incoming,
}

#[derive(Debug)]
pub enum Found {
    Memory(Box<Entry>),
    /// Something that is no memory, and why, in words that follow a count.
    Skipped(&'static str),
}

/// What a format makes of one of its records.
enum Draft {
    Memory { fields: Value, user: Option<String> },
    Skipped(&'static str),
}

impl From<Value> for Draft {
    fn from(fields: Value) -> Self {
        Self::Memory { fields, user: None }
    }
}

const NO_TEXT: Draft = Draft::Skipped("with no text");

type Drafts<'a> = Box<dyn Iterator<Item = Result<(Position, Draft)>> + 'a>;

/// The drafts of each record, with its position on any fault.
fn each_record<'a, Made: IntoIterator<Item = Draft>>(
    file: impl Read + 'a,
    mut make: impl FnMut(records::Record) -> Result<Made> + 'a,
) -> Result<Drafts<'a>> {
    Ok(Box::new(records::read(file)?.flat_map(move |record| {
        let made = record.and_then(|(position, record)| Ok((position, make(record).context(position)?)));
        match made {
            Ok((position, drafts)) => drafts.into_iter().map(|draft| Ok((position, draft))).collect(),
            Err(error) => vec![Err(error)],
        }
    })))
}

/// Everything in the file, up to the first fault.
pub fn read<'a>(
    format: Format,
    file: impl Read + 'a,
    options: &'a Options,
) -> Result<impl Iterator<Item = Result<Found>> + 'a> {
    let order = options.date_order;
    let collection =
        options.collection.clone().or((format == Format::Graph).then(|| graph::COLLECTION.into()));
    let drafts: Drafts = match format {
        Format::Jsonl => Box::new(jsonl::read(file)),
        Format::Graph => graph::read(file)?,
        Format::Mem0 => each_record(file, move |record| Ok([mem0::draft(record, order)?]))?,
        Format::Prism => each_record(file, move |record| Ok([prism::draft(record, order)?]))?,
        Format::Messages => each_record(file, |record| messages::drafts(record, options))?,
        Format::Csv => table::read(text::whole(file)?, order)?,
        Format::Markdown => markdown::read(&text::whole(file)?),
    };
    Ok(drafts.map(move |draft| match draft? {
        (_, Draft::Skipped(why)) => Ok(Found::Skipped(why)),
        (position, Draft::Memory { fields, user }) => {
            let user = user.map(|name| name.parse()).transpose().context("its user").context(position)?;
            let defaults = [("collection", &collection), ("session", &options.session)];
            let memory = jsonl::memory(fields, defaults).context(position)?;
            Ok(Found::Memory(Box::new(Entry { position, user, memory })))
        }
    }))
}
