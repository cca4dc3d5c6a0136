//! The indexes over the fields in which one memory differs from the next.

use memoryd_protocol::{Digest, Id, Name, Tier};

use super::slot_maps::{DigestMap, SlotMap};
use super::timeline::Timeline;
use crate::Slot;
use crate::cached_value::{CachedValue, index_key};
use crate::groups::{Groups, SparseGroups};
use crate::packed_rows::{PackedRow, PackedRows};
use crate::sorted_slots::SortedSlots;

/// A `FullKey` that borrows its parts.
type KeyRef<'a> = (Tier, Option<&'a Name>, &'a Name, Option<&'a [u8]>);

pub fn key_of(row: PackedRow<'_>) -> KeyRef<'_> {
    let attributes = row.attributes();
    (attributes.tier, attributes.own_session(), &attributes.collection, row.key())
}

#[derive(Default)]
pub struct Lookups {
    pub ids: SlotMap,
    pub keys: SlotMap,
    pub contents: DigestMap,
    pub sources: DigestMap,
    pub calls: SparseGroups<Digest>,
    /// Maps a link's target to the memories that link to it.
    pub link_sources: SparseGroups<Id>,
    /// Maps each indexed path and value to its memories.
    pub postings: SparseGroups<Digest>,
    pub note_files: Groups<Name>,
    pub timelines: [SortedSlots; Timeline::ALL.len()],
}

impl Lookups {
    pub fn of(rows: &PackedRows, slots: &[Slot]) -> Self {
        let keyed: Vec<Slot> = slots.iter().copied().filter(|&slot| rows.get(slot).key().is_some()).collect();
        let mut lookups = Self {
            ids: SlotMap::of(slots, |slot| rows.get(slot).id(), drop),
            keys: SlotMap::of(&keyed, |slot| key_of(rows.get(slot)), drop),
            ..Self::default()
        };
        slots.iter().for_each(|&slot| lookups.set_rare(rows, slot, true));
        lookups
    }

    pub fn set(&mut self, rows: &PackedRows, slot: Slot, is_member: bool) {
        let row = rows.get(slot);
        self.ids.set(slot, is_member, |slot| rows.get(slot).id());
        if row.key().is_some() {
            self.keys.set(slot, is_member, |slot| key_of(rows.get(slot)));
        }
        self.contents.set(slot, is_member, |slot| rows.get(slot).content());
        self.sources.set(slot, is_member, |slot| rows.get(slot).source());
        self.set_rare(rows, slot, is_member);
    }

    /// Updates the indexes over the fields that most memories lack.
    fn set_rare(&mut self, rows: &PackedRows, slot: Slot, is_member: bool) {
        let row = rows.get(slot);
        if row.hidden_at().is_none() && row.own_rare().is_none() {
            return;
        }
        for timeline in Timeline::ALL.into_iter().filter(|timeline| timeline.time_of(row).is_some()) {
            let (slots, key) =
                (&mut self.timelines[timeline as usize], |it| (timeline.time_of(rows.get(it)), it));
            if is_member { slots.insert(slot, key) } else { slots.remove(slot, key) }
        }
        let rare = row.rare();
        self.calls.set(rare.call, slot, is_member);
        self.link_sources.set(rare.links.iter().map(|link| link.to), slot, is_member);
        let postings = rare.indexed.iter().filter_map(|(path, cached)| match cached {
            CachedValue::Here(value) => index_key(path, value.raw()),
            _ => None,
        });
        self.postings.set(postings, slot, is_member);
        if let Some(note) = &rare.note {
            self.note_files.set(&note.file, slot, is_member);
        }
    }
}
