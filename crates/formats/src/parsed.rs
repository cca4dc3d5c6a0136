//! The output that every format's parser shares.

use anyhow::Result;
use serde_json::Value;

use crate::position::Position;

/// The result of parsing one record, before its fields are checked.
pub(crate) enum Parsed {
    Memory { fields: Value, user: Option<String> },
    Skipped(&'static str),
}

impl From<Value> for Parsed {
    fn from(fields: Value) -> Self {
        Self::Memory { fields, user: None }
    }
}

pub(crate) const NO_TEXT: Parsed = Parsed::Skipped("with no text");

pub(crate) type ParsedRecords<'a> = Box<dyn Iterator<Item = Result<(Position, Parsed)>> + 'a>;
