//! The values that a row keeps in RAM for filters, and their keys in a field index.

use memoryd_protocol::{Digest, Packed, Raw, Token};
use serde::{Deserialize, Serialize};

/// A `meta` or an indexed value that is larger than this stays in its record, so a filter on it costs a read.
const MAX_CACHED_BYTES: usize = 512;

/// A part of a memory that may be too large to keep in RAM. Snapshots store the names of the variants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum CachedValue {
    Missing,
    Here(#[serde(with = "as_bytes")] Packed),
    InRecord,
}

mod as_bytes {
    use memoryd_protocol::{Packed, frame};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &Packed, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(value.raw().bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Packed, D::Error> {
        frame::from_bytes(<&[u8]>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl CachedValue {
    pub fn of(part: Option<Raw<'_>>) -> Self {
        match part {
            None => Self::Missing,
            Some(raw) if raw.bytes().len() > MAX_CACHED_BYTES => Self::InRecord,
            Some(raw) => memoryd_protocol::Decode::decode(raw).map_or(Self::InRecord, Self::Here),
        }
    }
}

/// Returns a value's key in a field index. Equal values at one path have the same key. Only numbers, booleans
/// and texts that are short enough to be always cached have a key.
pub fn index_key(path: &str, value: Raw<'_>) -> Option<Digest> {
    match value.token() {
        Token::Text(text) if text.len() <= MAX_CACHED_BYTES / 2 => Some(Digest::of(&(path, value.as_str()))),
        Token::Bool(truth) => Some(Digest::of(&(path, truth))),
        // Adding zero turns -0 into 0.
        other => other.as_f64().map(|number| Digest::of(&(path, number + 0.0))),
    }
}
