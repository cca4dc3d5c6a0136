//! Reads a file in any format as a stream of checked memories.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use anyhow::{Context, Result};
use memoryd_protocol::{Digest, Incoming, Name, UserId};

use crate::chats::{chatgpt, claude, messages};
use crate::format::Format;
use crate::options::Options;
use crate::parsed::{Parsed, ParsedMemory, ParsedRecords};
use crate::position::Position;
use crate::records::{self, Record};
use crate::settings::UserSettings;
use crate::{graph, jsonl, mem0, notes, objects, prism, secrets, table, text};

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
    Settings(Box<UserSettings>),
    /// Something that is not a memory. The reason is worded to follow a count, as in "3 with no text".
    Skipped(&'static str),
    /// Something that was read in a way that the user may not expect.
    Warning(String),
    /// The number of credentials that were replaced in the next memory.
    Redacted(usize),
}

/// Parses each record with `make`, and adds the record's position to any error.
fn each_record<'a, Made: IntoIterator<Item = Parsed>>(
    file: impl BufRead + 'a,
    mut make: impl FnMut(Record) -> Result<Made> + 'a,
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

fn parse<'a>(format: Format, file: impl Read + 'a, options: &'a Options) -> Result<ParsedRecords<'a>> {
    let order = options.date_order;
    let decoded = |file| text::transcoded(file, options.encoding);
    match format {
        Format::Jsonl => Ok(Box::new(jsonl::read(decoded(file)))),
        Format::Json => each_record(decoded(file), |record| objects::parse(record, options)),
        Format::Graph => graph::read(decoded(file), order),
        Format::Mem0 => each_record(decoded(file), move |record| Ok([mem0::parse(record, order)?])),
        Format::Prism => each_record(decoded(file), move |record| Ok([prism::parse(record, order)?])),
        Format::Messages => {
            let mut reader = messages::Reader::new(options);
            each_record(decoded(file), move |record| reader.parse(record))
        }
        Format::Chatgpt => each_record(decoded(file), move |record| chatgpt::parse(record, order)),
        Format::Claude => each_record(decoded(file), move |record| claude::parse(record, order)),
        Format::Csv => table::read(text::read_all(decoded(file))?, options),
        Format::Markdown => notes::read_as_records(file, options),
    }
}

/// Turns a parser's output into memories that the daemon accepts, and can recognise later.
struct Checker {
    collection: Option<Name>,
    session: Option<Name>,
    redacts: bool,
    /// How often each memory has occurred.
    repeats: HashMap<Digest, u64>,
}

impl Checker {
    /// Identical memories are numbered. "Yes" said twice is then two turns, and a second import still skips both.
    fn number(&mut self, user: &Option<UserId>, memory: &mut Incoming) {
        if memory.id.is_none() && memory.fields.place.key.is_none() {
            let digest = Digest::of(&(user, &*memory));
            let earlier = self.repeats.entry(digest).and_modify(|count| *count += 1).or_default();
            memory.repeat = Some(*earlier).filter(|&earlier| earlier > 0);
        }
    }

    fn check(&mut self, position: Position, parsed: ParsedMemory) -> Result<Vec<ImportItem>> {
        let ParsedMemory { mut fields, user, identity } = parsed;
        let user = user.map(|name| name.parse()).transpose().context("its user")?;
        let redacted = if self.redacts { secrets::redact_texts(&mut fields) } else { 0 };
        let defaults = [("collection", &self.collection), ("session", &self.session)];
        let mut memory = jsonl::memory(fields, defaults)?;
        match identity.map(|identity| jsonl::memory(identity, defaults)).transpose()? {
            Some(mut identity) => {
                self.number(&user, &mut identity);
                memory.source_id = Some(identity.source().to_hex().into());
            }
            None => self.number(&user, &mut memory),
        }
        let memory = ImportItem::Memory(Box::new(ImportedMemory { position, user, memory }));
        Ok((redacted > 0).then_some(ImportItem::Redacted(redacted)).into_iter().chain([memory]).collect())
    }

    fn items(&mut self, position: Position, parsed: Parsed) -> Result<Vec<ImportItem>> {
        Ok(match parsed {
            Parsed::Memory(memory) => self.check(position, memory)?,
            Parsed::Settings(json) => {
                vec![ImportItem::Settings(Box::new(jsonl::decode_field("settings", &json)?))]
            }
            Parsed::Skipped(why) => vec![ImportItem::Skipped(why)],
            Parsed::Warning(warning) => vec![ImportItem::Warning(warning)],
            Parsed::Redacted(count) => vec![ImportItem::Redacted(count)],
        })
    }
}

/// Reads the file's records.
///
/// An error that has a [`Position`] as its context concerns one record, and the caller may read on. Any other
/// error ends the file.
pub fn read<'a>(
    format: Format,
    file: impl Read + 'a,
    options: &'a Options,
) -> Result<impl Iterator<Item = Result<ImportItem>> + 'a> {
    let mut checker = Checker {
        collection: options
            .collection
            .clone()
            .or((format == Format::Graph).then(|| graph::COLLECTION.into())),
        session: options.session.clone(),
        redacts: format.is_chat() && !options.keep_secrets,
        repeats: HashMap::new(),
    };
    Ok(parse(format, file, options)?.flat_map(move |parsed| {
        match parsed.and_then(|(position, parsed)| checker.items(position, parsed).context(position)) {
            Ok(items) => items.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }))
}
