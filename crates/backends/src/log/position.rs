//! Places in the log, and the state of the store at such a place.

use memoryd_store::Head;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub segment: u32,
    pub offset: u32,
}

impl Position {
    pub fn start_of(segment: u32) -> Self {
        Self { segment, offset: 0 }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes.try_into().unwrap_or(u32::MAX)), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValuePointer {
    pub position: Position,
    pub length: u32,
    pub checksum: u32,
}

impl ValuePointer {
    pub fn to_bytes(self) -> [u8; 16] {
        let fields = [self.position.segment, self.position.offset, self.length, self.checksum];
        fields.into_iter().fold(0, |bits, field| bits << 32 | u128::from(field)).to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        let [segment, offset, length, checksum] = [96, 64, 32, 0].map(|shift| (bits >> shift) as u32);
        Self { position: Position { segment, offset }, length, checksum }
    }

    /// Returns about how many bytes of the log the value needs, with its key in both copies of a table.
    pub fn stored_bytes(self, key: &[u8]) -> u64 {
        u64::from(self.length) + 2 * (key.len() as u64 + 12)
    }
}

/// What each entry records about the store after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogState {
    /// Entries are numbered from 1, so that a lost one is noticed.
    pub sequence: u64,
    /// Whether the entry made `head`. A compaction's entries repeat the head of the last commit.
    pub is_commit: bool,
    pub head: Head,
    /// The checksum of the keyring that belongs to `head`.
    pub keyring_checksum: Option<u32>,
    /// The change log is trimmed up to and including this revision.
    pub trimmed: u64,
    /// Earlier segments hold nothing that is still needed.
    pub first_segment: u32,
}

/// The part of the log that an index covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub start: Position,
    pub end: Position,
    pub state: LogState,
}
