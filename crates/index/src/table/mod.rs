//! Stores the rows by slot, with every index over them except the keyword and vector indexes.

mod attribute_groups;
mod eviction_order;
mod lookups;
mod slot_maps;
mod timeline;

use std::collections::BTreeSet;
use std::ops::Range;

use memoryd_protocol::{Digest, Evict, FullKey, Id, Millis, Name, SUPERSEDES, Tier};
use roaring::RoaringBitmap;

use self::attribute_groups::AttributeGroups;
use self::eviction_order::EvictionOrders;
pub use self::eviction_order::{EvictionRank, Priority};
use self::lookups::{Lookups, key_of};
pub use self::timeline::Timeline;
use crate::filter::{Facets, Rows};
use crate::groups::set_members;
use crate::packed_rows::PackedRows;
use crate::sessions::Sessions;
use crate::sorted_slots::SortedSlots;
use crate::{Criteria, Row, Scope, Selected, Slot, TimePosition, VersionRef};

#[derive(Default)]
pub struct Table {
    /// Slots are not reused until the index is compacted.
    pub(crate) packed: PackedRows,
    /// The slots of the memories that have not been replaced or deleted.
    pub(crate) live: RoaringBitmap,
    /// The paths that have a field index.
    indexed_paths: Vec<Name>,
    groups: AttributeGroups,
    lookups: Lookups,
    order: SortedSlots,
    facets: Facets,
    eviction_orders: EvictionOrders,
}

impl Table {
    /// Every row that is added later must have been built with the same `indexed_paths`.
    pub fn new(indexed_paths: Vec<Name>) -> Self {
        Self { indexed_paths, ..Self::default() }
    }

    /// Builds the indexes over the `live` rows.
    pub(crate) fn of_rows(packed: PackedRows, live: RoaringBitmap, indexed_paths: Vec<Name>) -> Self {
        let mut slots: Vec<Slot> = live.iter().collect();
        let lookups = Lookups::of(&packed, &slots);
        let mut groups = AttributeGroups::default();
        packed.by_attributes(&slots, |shared, slots| groups.set(&packed, shared, slots, true));
        slots.sort_by_key(|&slot| packed.get(slot).position());
        let order = SortedSlots::from_sorted(&slots);
        Self { packed, live, indexed_paths, groups, lookups, order, ..Self::default() }
    }

    /// Returns a table of the live rows, in the order of their slots.
    pub(crate) fn compacted(self) -> Self {
        let mut packed = PackedRows::default();
        let live = self.all().map(|row| packed.push(&row)).collect();
        let indexed_paths = self.indexed_paths.clone();
        drop(self);
        Self::of_rows(packed, live, indexed_paths)
    }

    /// The table must not already have a row with the same id.
    pub fn push(&mut self, row: &Row) -> Slot {
        let slot = self.packed.push(row);
        self.order.insert(slot, |slot| self.packed.get(slot).position());
        self.set_membership(slot, true);
        slot
    }

    pub fn remove(&mut self, id: Id) -> Option<Slot> {
        let slot = self.slot(id)?;
        self.order.remove(slot, |slot| self.packed.get(slot).position());
        self.set_membership(slot, false);
        Some(slot)
    }

    fn set_membership(&mut self, slot: Slot, is_member: bool) {
        set_members(&mut self.live, &[slot], is_member);
        self.groups.set(&self.packed, self.packed.get(slot).attributes(), &[slot], is_member);
        self.lookups.set(&self.packed, slot, is_member);
    }

    pub fn indexed_paths(&self) -> &[Name] {
        &self.indexed_paths
    }

    pub fn slot(&self, id: Id) -> Option<Slot> {
        self.lookups.ids.get(&id, |slot| self.packed.get(slot).id())
    }

    /// Counts all memories, including hidden ones. The lookups below include hidden memories too.
    pub fn stored(&self) -> usize {
        self.live.len() as usize
    }

    /// `slot` must come from this table, and the table must not have changed since.
    pub fn row(&self, slot: Slot) -> Row {
        self.packed.get(slot).unpack()
    }

    /// This is quicker than [`Self::row`].
    pub fn version_ref(&self, slot: Slot) -> VersionRef {
        self.packed.get(slot).version_ref()
    }

    pub fn rows<I: IntoIterator<Item = Slot>>(&self, slots: I) -> impl Iterator<Item = Row> + use<'_, I> {
        slots.into_iter().map(|slot| self.row(slot))
    }

    pub fn all(&self) -> impl Iterator<Item = Row> {
        self.rows(&self.live)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.live.iter().map(|slot| self.packed.get(slot).id())
    }

    pub fn version_of(&self, id: Id) -> Option<VersionRef> {
        Some(self.version_ref(self.slot(id)?))
    }

    pub fn by_id(&self, id: Id) -> Option<Row> {
        Some(self.row(self.slot(id)?))
    }

    pub fn by_key(&self, FullKey { tier, session, collection, key }: &FullKey) -> Option<Row> {
        let key = (*tier, session.as_ref(), collection, Some(key.as_bytes()));
        Some(self.row(self.lookups.keys.get(&key, |slot| key_of(self.packed.get(slot)))?))
    }

    pub fn by_content(&self, digest: &Digest) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.lookups.contents.get(*digest, &self.live, |slot| self.packed.get(slot).content()))
    }

    pub fn by_source(&self, digest: &Digest) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.lookups.sources.get(*digest, &self.live, |slot| self.packed.get(slot).source()))
    }

    /// Returns a tool call and its results.
    pub fn by_call(&self, call: &Digest) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.lookups.calls.get(call))
    }

    pub fn linking_to(&self, id: Id) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.lookups.link_sources.get(&id))
    }

    /// Returns the ids that links lead to, and that this table lacks. An id may be returned twice.
    pub fn outside_targets(&self) -> impl Iterator<Item = Id> {
        self.lookups.link_sources.keys().filter(|id| self.slot(*id).is_none())
    }

    /// Returns the timeline's slots with their times, earliest first.
    pub fn timeline(&self, timeline: Timeline) -> impl Iterator<Item = (Millis, Slot)> {
        let slots = self.lookups.timelines[timeline as usize].iter();
        slots.filter_map(move |slot| Some((timeline.time_of(self.packed.get(slot))?, slot)))
    }

    /// Returns the collection's memories that have a caller's vector, most recently written first.
    pub fn with_own_vector(&self, tier: Tier, collection: &Name) -> impl Iterator<Item = Row> + use<'_> {
        let slots = self.groups.own_vectors.get(&(tier, collection.clone()));
        self.rows(slots.into_iter().flat_map(|slots| slots.iter().rev()))
    }

    pub fn in_tier(&self, tier: Tier) -> Option<&RoaringBitmap> {
        self.groups.tiers.get(&tier)
    }

    /// Counts the memories of `within` in each tier, in the order of [`Tier::ALL`].
    pub fn tier_sizes(&self, within: &RoaringBitmap) -> [u64; Tier::ALL.len()] {
        std::array::from_fn(|at| {
            self.in_tier(Tier::ALL[at]).map_or(0, |slots| slots.intersection_len(within))
        })
    }

    pub(crate) fn sessions(&self) -> &Sessions {
        &self.groups.sessions
    }

    pub fn in_session(&self, session: &Name, tier: Tier) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.sessions().get(session).into_iter().flat_map(move |it| it.in_tier(tier).iter()))
    }

    /// Returns each session with the date of its latest memory, latest first and then by name.
    pub fn sessions_by_activity(&self) -> impl Iterator<Item = (Millis, &Name)> {
        self.sessions().latest_first()
    }

    /// Returns a session's slots in `within`, with their first and last date, unless it has none.
    pub fn session_within(
        &self,
        session: &Name,
        within: &RoaringBitmap,
    ) -> Option<(RoaringBitmap, (Millis, Millis))> {
        let slots = Some(self.sessions().members_within(session, within)).filter(|it| !it.is_empty())?;
        let span = self.sessions().get(session)?.span(&self.packed, |&slot| slots.contains(slot))?;
        Some((slots, span))
    }

    /// Returns the agents that wrote these memories. It goes through the agents or the memories, whichever are
    /// fewer.
    pub fn agents_of(&self, slots: &RoaringBitmap) -> BTreeSet<&Name> {
        let agents = &self.groups.agents;
        if (agents.len() as u64) < slots.len() {
            agents.iter().filter(|(_, written)| !written.is_disjoint(slots)).map(|(agent, _)| agent).collect()
        } else {
            slots.iter().filter_map(|slot| self.packed.get(slot).attributes().agent.as_ref()).collect()
        }
    }

    pub fn in_note_file(&self, path: &Name) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.lookups.note_files.get(path).into_iter().flatten())
    }

    pub fn note_files(&self) -> impl Iterator<Item = &Name> {
        self.lookups.note_files.iter().map(|(path, _)| path)
    }

    pub fn collections(&self) -> impl Iterator<Item = (&Name, &RoaringBitmap)> {
        self.groups.collections.iter()
    }

    pub fn in_scope(&self, scope: &Scope) -> impl Iterator<Item = Row> + use<'_> {
        self.rows(self.groups.scopes.get(scope).into_iter().flatten())
    }

    pub fn hidden_in_scope(&self, scope: &Scope, now: Millis) -> impl Iterator<Item = Row> + use<'_> {
        let members = self.groups.scopes.get(scope);
        self.rows(self.hidden(now).filter(move |&slot| members.is_some_and(|members| members.contains(slot))))
    }

    /// Returns the scope's unpinned memory that is evicted next after the one with the rank `after`.
    ///
    /// Every call with the same rule must pass the same `priority`.
    pub fn next_to_evict(
        &self,
        scope: &Scope,
        rule: Evict,
        after: Option<EvictionRank>,
        priority: impl Fn(&Row) -> Priority,
    ) -> Option<(EvictionRank, Row)> {
        let members = self.groups.scopes.get(scope)?;
        self.eviction_orders.next(&self.packed, (scope.clone(), rule), members, after, priority)
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.groups.scopes.iter().map(|(scope, _)| scope)
    }

    pub fn bytes(&self) -> u64 {
        self.groups.bytes
    }

    /// Returns the number of memories in the scope, and their size in bytes.
    pub fn size_of(&self, scope: &Scope) -> (u64, u64) {
        (
            self.groups.scopes.get(scope).map_or(0, RoaringBitmap::len),
            self.groups.scope_bytes.get(scope).copied().unwrap_or(0),
        )
    }

    /// Returns the memories that recall and context leave out.
    pub fn unsearchable(&self) -> &RoaringBitmap {
        &self.groups.unsearchable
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
        let Some(time) = as_of else { return slots - self.unsearchable() };
        for slot in self.observed_in(time.saturating_add(1)..Millis::MAX) {
            slots.remove(slot);
        }
        let doubtful = &slots & self.unsearchable();
        for slot in doubtful.iter().filter(|&slot| !self.is_searchable(&self.row(slot), as_of)) {
            slots.remove(slot);
        }
        slots
    }

    /// Returns the slots that were searchable at a time, or all of them if no time is given.
    pub fn current_at(&self, slots: RoaringBitmap, as_of: Option<Millis>) -> RoaringBitmap {
        if as_of.is_some() { self.searchable(slots, as_of) } else { slots }
    }

    pub fn unjudged(&self) -> &RoaringBitmap {
        &self.groups.unjudged
    }

    pub fn pinned(&self) -> &RoaringBitmap {
        &self.groups.pinned
    }

    fn hidden(&self, now: Millis) -> impl Iterator<Item = Slot> {
        let past = move |timeline| self.timeline(timeline).take_while(move |(time, _)| *time <= now);
        [Timeline::Ttl, Timeline::Retention].into_iter().flat_map(past).map(|(_, slot)| slot)
    }

    pub fn visible(&self, now: Millis) -> RoaringBitmap {
        let mut visible = self.live.clone();
        self.hidden(now).for_each(|slot| _ = visible.remove(slot));
        visible
    }

    pub fn select(&self, criteria: &Criteria, now: Millis) -> Selected {
        let mut scope = self.visible(now);
        if let Some(session) = &criteria.session {
            scope = self.sessions().members_within(session, &scope);
        }
        if let Some(tiers) = &criteria.tiers {
            scope &= self.groups.tiers.any_of(tiers);
        }
        if let Some(collections) = &criteria.collections {
            scope &= self.groups.collections.any_of(collections);
        }
        let Some(filter) = &criteria.filter else {
            return Selected { matches: scope, undecided: RoaringBitmap::new() };
        };
        for alternatives in filter.required_index_keys(&self.indexed_paths) {
            scope &= alternatives
                .iter()
                .flat_map(|index_key| self.lookups.postings.get(index_key))
                .collect::<RoaringBitmap>();
        }
        let Self { packed, live, indexed_paths, .. } = self;
        filter.select(Rows { packed, live, indexed_paths, sessions: self.sessions() }, &self.facets, scope)
    }

    /// Returns the slots of the memories that were observed in `span`, in time order.
    pub(crate) fn observed_in(&self, span: Range<Millis>) -> impl DoubleEndedIterator<Item = Slot> {
        let is_before = |time: Millis| move |slot| self.packed.get(slot).observed_at() < time;
        self.order.range(is_before(span.start), is_before(span.end))
    }

    /// Returns the slots of `within` in time order, starting just after `cursor`.
    pub fn in_order<'a>(
        &'a self,
        within: &'a RoaringBitmap,
        cursor: Option<TimePosition>,
        newest_first: bool,
    ) -> Box<dyn Iterator<Item = Slot> + 'a> {
        let position = |slot| self.packed.get(slot).position();
        let is_before_start = move |slot| !newest_first && cursor.is_some_and(|it| position(slot) <= it);
        let is_before_end = move |slot| !newest_first || cursor.is_none_or(|it| position(slot) < it);
        let slots: Box<dyn DoubleEndedIterator<Item = Slot>> = if within.len() * 64 < self.live.len() {
            // Sorting a small selection is faster than scanning the whole order.
            let mut few: Vec<_> =
                within.iter().filter(|&it| !is_before_start(it) && is_before_end(it)).collect();
            few.sort_by_key(|&slot| position(slot));
            Box::new(few.into_iter())
        } else {
            Box::new(self.order.range(is_before_start, is_before_end).filter(|&slot| within.contains(slot)))
        };
        if newest_first { Box::new(slots.rev()) } else { slots }
    }
}
