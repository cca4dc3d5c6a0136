//! The form in which the change log keeps events.

use memoryd_protocol::{EventType, Id, Name, Result, Tier};
use memoryd_seal::Keyring;
use memoryd_store::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::unreadable;
use crate::user_records::UserRecords;

/// Events have no backend key, so this is authenticated with them instead.
const CONTEXT: &[u8] = b"events";

/// A logged event. It never holds a memory's content, which must disappear when the memory is deleted.
#[derive(Serialize, Deserialize)]
pub struct LoggedEvent {
    pub r#type: EventType,
    pub id: Option<Id>,
    pub tier: Option<Tier>,
    pub collection: Option<Name>,
    pub session: Option<Name>,
}

impl LoggedEvent {
    /// Returns an event that is not about one memory.
    pub fn without_memory(r#type: EventType, session: Option<Name>) -> Self {
        Self { r#type, id: None, tier: None, collection: None, session }
    }
}

/// One user's events in one commit.
#[derive(Serialize, Deserialize)]
pub struct UserEvents {
    pub user: String,
    pub events: Vec<LoggedEvent>,
}

impl UserEvents {
    /// Returns the change log's entry, or `None` if there are no events.
    pub fn seal(&self, user_records: &UserRecords<'_>) -> Option<Bytes> {
        if self.events.is_empty() {
            return None;
        }
        // The encoding omits field names, which would be most of its size.
        let plain = rmp_serde::to_vec(self).ok()?;
        let sealed = user_records.keys.seal(CONTEXT, &plain, user_records.compression).into_bytes();
        Some(Bytes::from([&user_records.prefix[..], &sealed].concat()))
    }

    /// Returns `None` if the entry's key has been destroyed.
    pub fn open(keyrings: [&Keyring; 2], entry: &[u8]) -> Result<Option<Self>> {
        let (prefix, sealed) = entry.split_first_chunk().ok_or_else(|| unreadable(()))?;
        let plain = keyrings.iter().find_map(|keyring| keyring.user(prefix).open(CONTEXT, sealed).ok());
        plain.map(|plain| rmp_serde::from_slice(&plain).map_err(unreadable)).transpose()
    }
}
