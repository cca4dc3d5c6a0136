//! The output that every format's parser shares.

use anyhow::Result;
use serde_json::Value;

use crate::position::Position;

pub(crate) struct ParsedMemory {
    pub fields: Value,
    pub user: Option<String>,
    /// The fields by which later imports recognise the memory, if those are not all of them.
    pub identity: Option<Value>,
}

/// The result of parsing one record, before its fields are checked.
pub(crate) enum Parsed {
    Memory(ParsedMemory),
    Settings(Value),
    Skipped(&'static str),
    Warning(String),
    Redacted(usize),
}

impl From<Value> for Parsed {
    fn from(fields: Value) -> Self {
        Self::Memory(ParsedMemory { fields, user: None, identity: None })
    }
}

pub(crate) const NO_TEXT: Parsed = Parsed::Skipped("with no text");

pub(crate) type ParsedRecords<'a> = Box<dyn Iterator<Item = Result<(Position, Parsed)>> + 'a>;
