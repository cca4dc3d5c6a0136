//! Stores the rows by slot, with every index over them except the keyword and vector indexes.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use memoryd_protocol::{Digest, FullKey, Id, Millis, Name, SUPERSEDES, Tier};
use roaring::RoaringBitmap;

use crate::cached_value::{CachedValue, index_key};
use crate::filter::{Facets, Rows};
use crate::groups::{Groups, SparseGroups};
use crate::{Criteria, ExpiryCause, Row, Scope, Selected, Slot};

/// A memory's position in time order.
pub type TimePosition = (Millis, Id);

/// A kind of timestamp that some memories have, and by which the table keeps them sorted.
#[derive(Clone, Copy, PartialEq)]
pub enum Timeline {
    /// The time at which a TTL hides the memory.
    Ttl,
    /// The time at which retention or the collection's `max_age_ms` hides the memory.
    Retention,
    Due,
    /// The due time of a memory for which no `due` event has been sent yet.
    DueEventPending,
}

#[derive(Default)]
pub struct Table {
    /// An entry is `None` where a memory was replaced or deleted. Slots are not reused until the index is
    /// compacted.
    rows: Vec<Option<Row>>,
    live: RoaringBitmap,
    unsearchable: RoaringBitmap,
    unjudged: RoaringBitmap,
    pinned: RoaringBitmap,
    ids: HashMap<Id, Slot>,
    keys: HashMap<Digest, Slot>,
    contents: SparseGroups<Digest>,
    sources: SparseGroups<Digest>,
    calls: SparseGroups<Digest>,
    /// Maps a link's target to the memories that link to it.
    link_sources: SparseGroups<Id>,
    /// The paths that have a field index. `postings` maps each path and value to its memories.
    indexed_paths: Vec<Name>,
    postings: SparseGroups<Digest>,
    tiers: Groups<Tier>,
    collections: Groups<Name>,
    sessions: Groups<Name>,
    note_files: Groups<Name>,
    scopes: Groups<Scope>,
    scope_bytes: HashMap<Scope, u64>,
    bytes: u64,
    /// The memories with a caller's vector, by collection.
    own_vectors: Groups<(Tier, Name)>,
    order: BTreeMap<TimePosition, Slot>,
    timelines: [BTreeSet<(Millis, Slot)>; 4],
    /// Interns the names that rows repeat.
    names: HashSet<Name>,
    facets: Facets,
}

impl Table {
    /// Every row that is added later must have been built with the same `indexed_paths`.
    pub fn new(indexed_paths: Vec<Name>) -> Self {
        Self { indexed_paths, ..Self::default() }
    }

    /// The table must not already have a row with the same id.
    pub fn push(&mut self, mut row: Row) -> Slot {
        let optional = [&mut row.session, &mut row.author, &mut row.agent, &mut row.model];
        for name in optional.into_iter().flatten().chain([&mut row.collection]) {
            match self.names.get(name) {
                Some(shared) => name.clone_from(shared),
                None => drop(self.names.insert(name.clone())),
            }
        }
        let slot = self.rows.len() as Slot;
        self.ids.insert(row.id, slot);
        self.keys.extend(row.full_key().map(|key| (key.digest(), slot)));
        self.order.insert(row.position(), slot);
        *self.scope_bytes.entry(row.scope()).or_default() += u64::from(row.derived.bytes);
        self.bytes += u64::from(row.derived.bytes);
        self.set_membership(&row, slot, true);
        self.rows.push(Some(row));
        slot
    }

    pub fn remove(&mut self, id: Id) -> Option<Slot> {
        let slot = self.ids.remove(&id)?;
        let row = self.rows[slot as usize].take()?;
        // Within one commit, another memory may have taken the key already.
        if let Some(Entry::Occupied(holder)) = row.full_key().map(|key| self.keys.entry(key.digest()))
            && *holder.get() == slot
        {
            holder.remove();
        }
        self.order.remove(&row.position());
        self.scope_bytes.entry(row.scope()).and_modify(|bytes| *bytes -= u64::from(row.derived.bytes));
        self.bytes -= u64::from(row.derived.bytes);
        self.set_membership(&row, slot, false);
        Some(slot)
    }

    fn set_membership(&mut self, row: &Row, slot: Slot, is_member: bool) {
        let derived = &row.derived;
        for (set, applies) in [
            (&mut self.live, true),
            (&mut self.unsearchable, row.is_superseded || derived.is_unsearchable),
            (&mut self.unjudged, derived.needs_novelty_check),
            (&mut self.pinned, row.is_pinned()),
        ] {
            if applies && is_member {
                set.insert(slot);
            } else if applies {
                set.remove(slot);
            }
        }
        for (timeline, time) in [
            (
                if derived.expiry_cause == ExpiryCause::Ttl { Timeline::Ttl } else { Timeline::Retention },
                derived.hidden_at,
            ),
            (Timeline::Due, row.due_at()),
            (Timeline::DueEventPending, row.due_at().filter(|_| !derived.is_due_event_sent)),
        ] {
            let Some(time) = time else { continue };
            let set = &mut self.timelines[timeline as usize];
            if is_member {
                set.insert((time, slot));
            } else {
                set.remove(&(time, slot));
            }
        }
        self.contents.set(derived.content, slot, is_member);
        self.sources.set(derived.source, slot, is_member);
        self.calls.set(row.call(), slot, is_member);
        self.link_sources.set(row.links().iter().map(|link| link.to), slot, is_member);
        let postings = row.rare().indexed.iter().filter_map(|(path, cached)| match cached {
            CachedValue::Here(value) => index_key(path, value.raw()),
            _ => None,
        });
        self.postings.set(postings, slot, is_member);
        self.tiers.set(row.tier, slot, is_member);
        self.collections.set(row.collection.clone(), slot, is_member);
        self.scopes.set(row.scope(), slot, is_member);
        if row.model.is_some() {
            self.own_vectors.set((row.tier, row.collection.clone()), slot, is_member);
        }
        if let Some(session) = &row.session {
            self.sessions.set(session.clone(), slot, is_member);
        }
        if let Some(note) = row.note() {
            self.note_files.set(note.file.clone(), slot, is_member);
        }
    }

    /// Empties the table, and returns its rows by slot.
    pub(crate) fn take_rows(&mut self) -> Vec<Option<Row>> {
        std::mem::replace(self, Self::new(self.indexed_paths.clone())).rows
    }

    pub(crate) fn slots(&self) -> &[Option<Row>] {
        &self.rows
    }

    pub fn indexed_paths(&self) -> &[Name] {
        &self.indexed_paths
    }

    pub fn slot(&self, id: Id) -> Option<Slot> {
        self.ids.get(&id).copied()
    }

    /// Counts all memories, including hidden ones. The lookups below include hidden memories too.
    pub fn stored(&self) -> usize {
        self.ids.len()
    }

    /// `slot` must come from this table, and the table must not have changed since.
    pub fn row(&self, slot: Slot) -> &Row {
        self.rows[slot as usize].as_ref().expect("only live slots are handed out")
    }

    pub fn rows<I: IntoIterator<Item = Slot>>(&self, slots: I) -> impl Iterator<Item = &Row> + use<'_, I> {
        slots.into_iter().map(|slot| self.row(slot))
    }

    pub fn all(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().flatten()
    }

    pub fn by_id(&self, id: Id) -> Option<&Row> {
        Some(self.row(self.slot(id)?))
    }

    pub fn by_key(&self, key: &FullKey) -> Option<&Row> {
        Some(self.row(*self.keys.get(&key.digest())?))
    }

    pub fn by_content(&self, digest: &Digest) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.contents.get(digest))
    }

    pub fn by_source(&self, digest: &Digest) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.sources.get(digest))
    }

    /// Returns a tool call and its results.
    pub fn by_call(&self, call: &Digest) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.calls.get(call))
    }

    pub fn linking_to(&self, id: Id) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.link_sources.get(&id))
    }

    /// Returns the memories that have a link to one that this table lacks.
    pub fn with_outside_links(&self) -> impl Iterator<Item = &Row> {
        self.link_sources.keys().filter(|id| self.by_id(*id).is_none()).flat_map(|id| self.linking_to(id))
    }

    /// Returns the timeline's memories with their times, earliest first.
    pub fn timeline(&self, timeline: Timeline) -> impl Iterator<Item = (Millis, &Row)> {
        self.timelines[timeline as usize].iter().map(|&(time, slot)| (time, self.row(slot)))
    }

    /// Returns the collection's memories that have a caller's vector, most recently written first.
    pub fn with_own_vector(&self, tier: Tier, collection: &Name) -> impl Iterator<Item = &Row> + use<'_> {
        let slots = self.own_vectors.get(&(tier, collection.clone()));
        self.rows(slots.into_iter().flat_map(|slots| slots.iter().rev()))
    }

    pub fn in_tier(&self, tier: Tier) -> Option<&RoaringBitmap> {
        self.tiers.get(&tier)
    }

    /// Counts the memories of `within` in each tier, in the order of [`Tier::ALL`].
    pub(crate) fn tier_sizes(&self, within: &RoaringBitmap) -> [u64; Tier::ALL.len()] {
        std::array::from_fn(|at| {
            self.in_tier(Tier::ALL[at]).map_or(0, |slots| slots.intersection_len(within))
        })
    }

    pub fn in_session(&self, session: &Name) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.sessions.get(session).into_iter().flatten())
    }

    pub fn in_note_file(&self, path: &Name) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.note_files.get(path).into_iter().flatten())
    }

    pub fn note_files(&self) -> impl Iterator<Item = &Name> {
        self.note_files.iter().map(|(path, _)| path)
    }

    pub fn collections(&self) -> impl Iterator<Item = (&Name, &RoaringBitmap)> {
        self.collections.iter()
    }

    pub fn in_scope(&self, scope: &Scope) -> impl Iterator<Item = &Row> + use<'_> {
        self.rows(self.scopes.get(scope).into_iter().flatten())
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().map(|(scope, _)| scope)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns the number of memories in the scope, and their size in bytes.
    pub fn size_of(&self, scope: &Scope) -> (u64, u64) {
        (
            self.scopes.get(scope).map_or(0, RoaringBitmap::len),
            self.scope_bytes.get(scope).copied().unwrap_or(0),
        )
    }

    /// Returns the memories that recall and context leave out.
    pub fn unsearchable(&self) -> &RoaringBitmap {
        &self.unsearchable
    }

    /// Whether recall and context may use the memory, as they stand now or as they stood at `as_of`.
    ///
    /// If the memory that superseded it is gone, the time of that change is unknown, so it stays left out.
    /// Only a note that has left its file records that time itself.
    pub fn is_searchable(&self, row: &Row, as_of: Option<Millis>) -> bool {
        let is_superseded_after = |time| {
            self.linking_to(row.id)
                .filter(|other| other.has_link(SUPERSEDES, row.id))
                .map(|it| it.observed_at)
                .min()
                .or_else(|| row.note()?.removed_at)
                .is_some_and(|at| at > time)
        };
        !row.derived.is_unsearchable
            && as_of.is_none_or(|time| row.observed_at <= time)
            && (!row.is_superseded || as_of.is_some_and(is_superseded_after))
    }

    /// Returns the slots that pass [`Self::is_searchable`].
    pub fn searchable(&self, mut slots: RoaringBitmap, as_of: Option<Millis>) -> RoaringBitmap {
        let Some(time) = as_of else { return slots - &self.unsearchable };
        let doubtful =
            self.observed_in(time.saturating_add(1)..Millis::MAX).chain(&slots & &self.unsearchable);
        for slot in doubtful.filter(|&slot| !self.is_searchable(self.row(slot), as_of)) {
            slots.remove(slot);
        }
        slots
    }

    /// Returns the slots that were searchable at a time, or all of them if no time is given.
    pub fn current_at(&self, slots: RoaringBitmap, as_of: Option<Millis>) -> RoaringBitmap {
        if as_of.is_some() { self.searchable(slots, as_of) } else { slots }
    }

    pub fn unjudged(&self) -> &RoaringBitmap {
        &self.unjudged
    }

    pub fn pinned(&self) -> &RoaringBitmap {
        &self.pinned
    }

    pub fn visible(&self, now: Millis) -> RoaringBitmap {
        let mut visible = self.live.clone();
        for timeline in [Timeline::Ttl, Timeline::Retention] {
            for &(_, slot) in self.timelines[timeline as usize].range(..=(now, Slot::MAX)) {
                visible.remove(slot);
            }
        }
        visible
    }

    pub fn select(&self, criteria: &Criteria, now: Millis) -> Selected {
        let mut scope = self.visible(now);
        if let Some(tiers) = &criteria.tiers {
            scope &= self.tiers.any_of(tiers);
        }
        if let Some(collections) = &criteria.collections {
            scope &= self.collections.any_of(collections);
        }
        if let Some(session) = &criteria.session {
            scope &= self.sessions.any_of(std::slice::from_ref(session));
        }
        let Some(filter) = &criteria.filter else {
            return Selected { matches: scope, undecided: RoaringBitmap::new() };
        };
        for alternatives in filter.required_index_keys(&self.indexed_paths) {
            scope &= alternatives
                .iter()
                .flat_map(|index_key| self.postings.get(index_key))
                .collect::<RoaringBitmap>();
        }
        let rows = Rows { by_slot: &self.rows, indexed_paths: &self.indexed_paths, sessions: &self.sessions };
        filter.select(rows, &self.facets, scope)
    }

    /// Returns the slots of the memories that were observed in `span`, in time order.
    pub(crate) fn observed_in(&self, span: Range<Millis>) -> impl DoubleEndedIterator<Item = Slot> {
        self.order.range((span.start, Id::default())..(span.end, Id::default())).map(|(_, &slot)| slot)
    }

    /// Returns the slots of `within` in time order, starting just after `cursor`.
    pub fn in_order<'a>(
        &'a self,
        within: &'a RoaringBitmap,
        cursor: Option<TimePosition>,
        newest_first: bool,
    ) -> Box<dyn Iterator<Item = Slot> + 'a> {
        let past = cursor.map_or(Unbounded, Excluded);
        let range = if newest_first { (Unbounded, past) } else { (past, Unbounded) };
        let slots: Box<dyn DoubleEndedIterator<Item = Slot>> = if within.len() * 64 < self.live.len() {
            // Sorting a small selection is faster than scanning the whole order.
            let few: BTreeMap<TimePosition, Slot> =
                within.iter().map(|slot| (self.row(slot).position(), slot)).collect();
            Box::new(few.range(range).map(|(_, &slot)| slot).collect::<Vec<_>>().into_iter())
        } else {
            Box::new(self.order.range(range).map(|(_, &slot)| slot).filter(|&slot| within.contains(slot)))
        };
        if newest_first { Box::new(slots.rev()) } else { slots }
    }
}
