//! Keeps each session's memories in time order, and the sessions in the order of their last activity.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;
use memoryd_protocol::{Millis, Name, Tier};
use roaring::RoaringBitmap;

use crate::Slot;
use crate::groups::set_members;
use crate::packed_rows::PackedRows;
use crate::sorted_slots::SortedSlots;

#[derive(Default)]
pub struct Session {
    pub members: RoaringBitmap,
    by_tier: [SortedSlots; Tier::ALL.len()],
    last_activity: Option<Millis>,
}

impl Session {
    pub fn in_tier(&self, tier: Tier) -> &SortedSlots {
        &self.by_tier[tier as usize]
    }

    /// Returns the dates of the first and the last wanted memory.
    pub fn span(&self, rows: &PackedRows, is_wanted: impl Fn(&Slot) -> bool) -> Option<(Millis, Millis)> {
        let date = |slot| rows.get(slot).observed_at();
        let firsts = self.by_tier.iter().filter_map(|slots| slots.iter().find(&is_wanted));
        let lasts = self.by_tier.iter().filter_map(|slots| slots.iter().rfind(&is_wanted));
        firsts.map(date).min().zip(lasts.map(date).max())
    }
}

#[derive(Default)]
pub struct Sessions {
    by_name: HashMap<Name, Session>,
    by_activity: BTreeSet<(Reverse<Millis>, Name)>,
}

impl Sessions {
    /// Adds or removes memories that all have the session `name` and one tier.
    pub fn set(&mut self, rows: &PackedRows, name: &Name, tier: Tier, slots: &[Slot], are_members: bool) {
        let session = self.by_name.entry(name.clone()).or_default();
        set_members(&mut session.members, slots, are_members);
        let order = &mut session.by_tier[tier as usize];
        let position = |slot| rows.get(slot).position();
        for &slot in slots {
            if are_members { order.insert(slot, position) } else { order.remove(slot, position) }
        }
        let last = session.span(rows, |_| true).map(|(_, last)| last);
        let before = std::mem::replace(&mut session.last_activity, last);
        if before != last {
            if let Some(time) = before {
                self.by_activity.remove(&(Reverse(time), name.clone()));
            }
            match last {
                Some(time) => drop(self.by_activity.insert((Reverse(time), name.clone()))),
                None => drop(self.by_name.remove(name)),
            }
        }
    }

    pub fn get(&self, name: &Name) -> Option<&Session> {
        self.by_name.get(name)
    }

    /// Returns the members of a session that are in `within`.
    pub fn members_within(&self, name: &Name, within: &RoaringBitmap) -> RoaringBitmap {
        self.get(name).map(|session| &session.members & within).unwrap_or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = &Session> {
        self.by_name.values()
    }

    pub fn latest_first(&self) -> impl Iterator<Item = (Millis, &Name)> {
        self.by_activity.iter().map(|(Reverse(time), name)| (*time, name))
    }
}
