//! The sets of memories that have the same value of an attribute.

use foldhash::HashMap;
use memoryd_protocol::{Name, Tier};
use roaring::RoaringBitmap;

use crate::groups::{Groups, set_members};
use crate::packed_rows::{Attributes, PackedRows};
use crate::sessions::Sessions;
use crate::{Scope, Slot};

#[derive(Default)]
pub struct AttributeGroups {
    pub unsearchable: RoaringBitmap,
    pub unjudged: RoaringBitmap,
    pub pinned: RoaringBitmap,
    pub tiers: Groups<Tier>,
    pub collections: Groups<Name>,
    pub agents: Groups<Name>,
    pub sessions: Sessions,
    pub scopes: Groups<Scope>,
    pub scope_bytes: HashMap<Scope, u64>,
    pub bytes: u64,
    /// The memories with a caller's vector, by collection.
    pub own_vectors: Groups<(Tier, Name)>,
}

impl AttributeGroups {
    pub fn set(&mut self, rows: &PackedRows, shared: &Attributes, slots: &[Slot], are_members: bool) {
        for (set, applies) in [
            (&mut self.unsearchable, shared.is_superseded || shared.is_unsearchable),
            (&mut self.unjudged, shared.needs_novelty_check),
            (&mut self.pinned, shared.pinned == Some(true)),
        ] {
            if applies {
                set_members(set, slots, are_members);
            }
        }
        self.tiers.set_all(&shared.tier, slots, are_members);
        self.collections.set_all(&shared.collection, slots, are_members);
        if let Some(agent) = &shared.agent {
            self.agents.set_all(agent, slots, are_members);
        }
        if let Some(session) = &shared.session {
            self.sessions.set(rows, session, shared.tier, slots, are_members);
        }
        if shared.model.is_some() {
            self.own_vectors.set_all(&(shared.tier, shared.collection.clone()), slots, are_members);
        }
        let scope = shared.scope();
        self.scopes.set_all(&scope, slots, are_members);
        let size: u64 = slots.iter().map(|&slot| u64::from(rows.get(slot).size())).sum();
        for bytes in [self.scope_bytes.entry(scope).or_default(), &mut self.bytes] {
            *bytes = if are_members { *bytes + size } else { *bytes - size };
        }
    }
}
