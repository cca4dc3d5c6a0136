//! Counts how many memories have each value of one field.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use memoryd_protocol::{Error, Frequency, Memory, Result, Token, frame, limits};

use crate::filter::field::{Column, Field, FieldSource, Lookup, MemorySource, RowSource};
use crate::filter::value::Value;
use crate::{Slot, Table};

/// Once the distinct values take this many bytes, new values are not counted.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;

pub struct ValueCounts {
    field: Field,
    /// The key is the value's MessagePack encoding.
    counts: HashMap<Vec<u8>, u64>,
    bytes: usize,
    pub is_truncated: bool,
}

/// Equal values get the same encoding. Binary values and long values get none.
fn encode(value: Value<'_>) -> Option<Vec<u8>> {
    match value {
        Value::Nested(raw) => (raw.bytes().len() <= limits::NAME_BYTES).then(|| raw.bytes().to_vec()),
        Value::Scalar(Token::Text(text)) if text.len() > limits::NAME_BYTES => None,
        Value::Scalar(Token::Text(text)) => Some(frame::to_bytes(&str::from_utf8(text).ok()?)),
        Value::Scalar(Token::Nil) => Some(frame::to_bytes(&())),
        Value::Scalar(Token::Bool(truth)) => Some(frame::to_bytes(&truth)),
        Value::Scalar(Token::Int(number @ ..0)) => Some(frame::to_bytes(&(number as i64))),
        Value::Scalar(Token::Int(number)) => Some(frame::to_bytes(&(number as u64))),
        Value::Scalar(other) => other.as_f64().map(|number| match number as i64 {
            whole if whole as f64 == number && whole != i64::MAX => frame::to_bytes(&whole),
            _ => frame::to_bytes(&number),
        }),
    }
}

impl ValueCounts {
    pub fn new(field: &str) -> Result<Self> {
        let field = Field::parse(field).map_err(|_| {
            let columns = Column::WORDS.join(", ");
            Error::invalid(format!("is not a field; use meta.PATH, value.PATH, or one of {columns}"))
        })?;
        Ok(Self { field, counts: HashMap::default(), bytes: 0, is_truncated: false })
    }

    pub fn reads_value(&self) -> bool {
        self.field.is_in_value()
    }

    /// Returns false if the row does not hold the field, in which case the caller must read the memory.
    pub fn add_row(&mut self, table: &Table, slot: Slot) -> bool {
        self.add(&RowSource(table.packed.get(slot), table.indexed_paths()))
    }

    pub fn add_memory(&mut self, memory: &Memory) {
        self.add(&MemorySource::new(memory));
    }

    /// A list counts once for each distinct item, which suits lists of tags.
    fn add(&mut self, source: &impl FieldSource) -> bool {
        match source.find(&self.field) {
            Lookup::Unknown => return false,
            Lookup::Missing => {}
            Lookup::Id(id) => self.count(encode(Value::text(&id.to_string()))),
            Lookup::Explicit(Value::Nested(list)) if matches!(list.token(), Token::List(_)) => {
                let mut items = list.children().map(|item| encode(Value::of(item)));
                let distinct: HashSet<_> = items.by_ref().take(limits::BATCH_OPERATIONS).collect();
                self.is_truncated |= items.next().is_some();
                distinct.into_iter().for_each(|item| self.count(item));
            }
            Lookup::Explicit(value) | Lookup::Default(value) => self.count(encode(value)),
        }
        true
    }

    fn count(&mut self, value: Option<Vec<u8>>) {
        match value {
            Some(value) if let Some(count) = self.counts.get_mut(&value) => *count += 1,
            Some(value) if self.bytes < MAX_BYTES => {
                self.bytes += value.len() + ENTRY_BYTES;
                self.counts.insert(value, 1);
            }
            _ => self.is_truncated = true,
        }
    }

    pub fn most_frequent(&self, limit: usize) -> Result<Vec<Frequency>> {
        let mut ranked: Vec<_> = self.counts.iter().map(|(value, &count)| (Reverse(count), value)).collect();
        ranked.sort_unstable();
        let best = ranked.into_iter().take(limit);
        best.map(|(Reverse(count), value)| Ok(Frequency { value: frame::from_bytes(value)?, count }))
            .collect()
    }
}
