//! Reads memories from files: memoryd's own exports, and those of other programs.
//!
//! It depends only on `memoryd-protocol`. Start at [`Format::of`] and [`read`]. Each other program's format
//! has a module that converts its records to memoryd's own JSON, which `jsonl` then checks.

mod dates;
pub mod graph;
mod json;
pub mod jsonl;
mod markdown;
mod mem0;
mod messages;
mod options;
mod parsed;
mod position;
mod prism;
mod records;
mod table;
mod text;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use memoryd_protocol::{Incoming, UserId, text_enum};

pub use crate::dates::{parse_as_of, parse_exact};
pub use crate::json::parse_json;
pub use crate::options::{DateOrder, Options};
use crate::parsed::{Parsed, ParsedRecords};
pub use crate::position::Position;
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

impl Format {
    /// Detects the format from the extension, or for JSON from the fields of the first record.
    pub fn of(path: &Path, file: impl Read) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let first = match &*extension {
            "csv" | "tsv" => return Ok(Self::Csv),
            "md" | "markdown" => return Ok(Self::Markdown),
            "json" => records::first(file)?,
            // The reader of memoryd's own format will report the error.
            _ => records::first(file).or_else(|_| anyhow::Ok(Some(records::Record::default())))?,
        };
        // The file has no records, so any format that reads lists will do.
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

#[derive(Debug)]
pub struct ImportedMemory {
    pub position: Position,
    /// The memory's user, if the file names one.
    pub user: Option<UserId>,
    pub memory: Incoming,
}

#[derive(Debug)]
pub enum ImportItem {
    Memory(Box<ImportedMemory>),
    /// A record that is not a memory. The reason is worded to follow a count, as in "3 with no text".
    Skipped(&'static str),
}

/// Parses each record with `make`, and adds the record's position to any error.
fn each_record<'a, Made: IntoIterator<Item = Parsed>>(
    file: impl Read + 'a,
    mut make: impl FnMut(records::Record) -> Result<Made> + 'a,
) -> Result<ParsedRecords<'a>> {
    Ok(Box::new(records::read(file)?.flat_map(move |record| {
        let made = record.and_then(|(position, record)| Ok((position, make(record).context(position)?)));
        match made {
            Ok((position, parsed_records)) => {
                parsed_records.into_iter().map(|parsed| Ok((position, parsed))).collect()
            }
            Err(error) => vec![Err(error)],
        }
    })))
}

/// Reads the file's records. The caller should stop at the first error.
pub fn read<'a>(
    format: Format,
    file: impl Read + 'a,
    options: &'a Options,
) -> Result<impl Iterator<Item = Result<ImportItem>> + 'a> {
    let order = options.date_order;
    let collection =
        options.collection.clone().or((format == Format::Graph).then(|| graph::COLLECTION.into()));
    let parsed_records: ParsedRecords = match format {
        Format::Jsonl => Box::new(jsonl::read(file)),
        Format::Graph => graph::read(file)?,
        Format::Mem0 => each_record(file, move |record| Ok([mem0::parse(record, order)?]))?,
        Format::Prism => each_record(file, move |record| Ok([prism::parse(record, order)?]))?,
        Format::Messages => each_record(file, |record| messages::parse(record, options))?,
        Format::Csv => table::read(text::read_all(file)?, order)?,
        Format::Markdown => markdown::read(&text::read_all(file)?),
    };
    Ok(parsed_records.map(move |parsed| match parsed? {
        (_, Parsed::Skipped(why)) => Ok(ImportItem::Skipped(why)),
        (position, Parsed::Memory { fields, user }) => {
            let user = user.map(|name| name.parse()).transpose().context("its user").context(position)?;
            let defaults = [("collection", &collection), ("session", &options.session)];
            let memory = jsonl::memory(fields, defaults).context(position)?;
            Ok(ImportItem::Memory(Box::new(ImportedMemory { position, user, memory })))
        }
    }))
}
