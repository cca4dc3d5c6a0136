//! Events as the change log keeps them.

use memoryd_protocol::{EventType, Id, Name, Result, Tier};
use memoryd_seal::Keyring;
use memoryd_store::Bytes;
use serde::{Deserialize, Serialize};

use crate::transaction::{Change, Staged};
use crate::vault::{Vault, unreadable};

/// Events have no backend key, so they are sealed under this in its place.
const CONTEXT: &[u8] = b"events";

/// What the log keeps of an event: never a memory's content, which must go when the memory does.
#[derive(Serialize, Deserialize)]
pub struct Happening {
    pub r#type: EventType,
    pub id: Option<Id>,
    pub tier: Option<Tier>,
    pub collection: Option<Name>,
    pub session: Option<Name>,
}

/// One user's events of one commit.
#[derive(Serialize, Deserialize)]
pub struct Logged {
    pub user: String,
    pub happenings: Vec<Happening>,
}

impl Logged {
    pub fn seal(vault: &Vault<'_>, staged: &Staged) -> Option<Bytes> {
        let of_change = |Change { row, event, .. }: &Change| {
            let (id, tier, collection) = (Some(row.id), Some(row.tier), Some(row.collection.clone()));
            Some(Happening { r#type: (*event)?, id, tier, collection, session: row.session.clone() })
        };
        let mut ends = staged.ended_sessions.iter().peekable();
        let mut happenings = Vec::new();
        for position in 0..=staged.changes.len() {
            while let Some((_, session)) = ends.next_if(|(after, _)| *after == position) {
                let session = Some(session.clone());
                happenings.push(Happening {
                    r#type: EventType::SessionEnd,
                    id: None,
                    tier: None,
                    collection: None,
                    session,
                });
            }
            happenings.extend(staged.changes.get(position).and_then(of_change));
        }
        let logged = Some(Self { user: staged.user.id.as_str().into(), happenings })
            .filter(|it| !it.happenings.is_empty())?;
        // Without field names, which would be most of its size.
        let plain = rmp_serde::to_vec(&logged).ok()?;
        let sealed = vault.keys.seal(CONTEXT, &plain, vault.compression).into_bytes();
        Some(Bytes::from([&vault.prefix[..], &sealed].concat()))
    }

    /// `None` if its key has been destroyed.
    pub fn open(keyrings: [&Keyring; 2], entry: &[u8]) -> Result<Option<Self>> {
        let (prefix, sealed) = entry.split_first_chunk().ok_or_else(|| unreadable(()))?;
        let plain = keyrings.iter().find_map(|keyring| keyring.user(prefix)?.open(CONTEXT, sealed).ok());
        plain.map(|plain| rmp_serde::from_slice(&plain).map_err(unreadable)).transpose()
    }
}
