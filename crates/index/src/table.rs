//! The rows by slot, and every way to find them but by words and vectors.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::{HashMap, HashSet};
use memoryd_protocol::{Digest, FullKey, Id, Millis, Name, Tier};
use roaring::RoaringBitmap;

use crate::{Criteria, Row, Slot};

/// Where a memory stands in time order.
pub type Position = (Millis, Id);

/// The visible memories that a selection holds.
#[derive(Debug, Default)]
pub struct Selected {
    pub matches: RoaringBitmap,
    /// Those whose records must be read to tell.
    pub undecided: RoaringBitmap,
}

/// The slots that share a name.
struct Groups<K>(HashMap<K, RoaringBitmap>);

impl<K> Default for Groups<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq> Groups<K> {
    fn set(&mut self, name: K, slot: Slot, is_member: bool) {
        match self.0.entry(name) {
            entry if is_member => drop(entry.or_default().insert(slot)),
            Entry::Occupied(mut group) => {
                group.get_mut().remove(slot);
                if group.get().is_empty() {
                    group.remove();
                }
            }
            Entry::Vacant(_) => {}
        }
    }

    fn any_of<'a>(&self, names: impl IntoIterator<Item = &'a K>) -> RoaringBitmap
    where
        K: 'a,
    {
        roaring::MultiOps::union(names.into_iter().filter_map(|name| self.0.get(name)))
    }
}

/// The slots with a digest. Nearly always there is one, which then needs no set of its own.
#[derive(Default)]
struct Digests {
    first: HashMap<Digest, Slot>,
    others: Groups<Digest>,
}

impl Digests {
    fn set(&mut self, digest: Option<Digest>, slot: Slot, is_member: bool) {
        let Some(digest) = digest else { return };
        match self.first.entry(digest) {
            Entry::Vacant(first) if is_member => drop(first.insert(slot)),
            Entry::Occupied(first) if !is_member && *first.get() == slot => drop(first.remove()),
            _ => self.others.set(digest, slot, is_member),
        }
    }

    fn get(&self, digest: &Digest) -> impl Iterator<Item = Slot> + use<'_> {
        self.first.get(digest).copied().into_iter().chain(self.others.0.get(digest).into_iter().flatten())
    }
}

#[derive(Default)]
pub struct Table {
    /// `None` where a memory was replaced or deleted. Slots are not reused until the index is compacted.
    rows: Vec<Option<Row>>,
    live: RoaringBitmap,
    ids: HashMap<Id, Slot>,
    keys: HashMap<Digest, Slot>,
    contents: Digests,
    sources: Digests,
    tiers: Groups<Tier>,
    collections: Groups<Name>,
    sessions: Groups<Name>,
    /// The memories with a caller's vector, by collection.
    own_vectors: Groups<(Tier, Name)>,
    order: BTreeMap<Position, Slot>,
    /// Those that retention sets, then those that a TTL sets.
    deadlines: [BTreeSet<(Millis, Slot)>; 2],
    /// One copy of each name that rows repeat.
    names: HashSet<Name>,
}

impl Table {
    /// No row with its id may be in the table.
    pub fn push(&mut self, mut row: Row) -> Slot {
        let optional = [&mut row.session, &mut row.author, &mut row.agent, &mut row.model];
        for name in optional.into_iter().flatten().chain([&mut row.collection]) {
            match self.names.get(name) {
                Some(shared) => name.clone_from(shared),
                None => drop(self.names.insert(name.clone())),
            }
        }
        let slot = self.rows.len() as Slot;
        self.live.insert(slot);
        self.ids.insert(row.id, slot);
        self.keys.extend(row.full_key().map(|key| (key.digest(), slot)));
        self.order.insert((row.observed_at, row.id), slot);
        self.deadlines_of(&row).extend(row.books.hidden_at.map(|deadline| (deadline, slot)));
        self.set_groups(&row, slot, true);
        self.rows.push(Some(row));
        slot
    }

    pub fn remove(&mut self, id: Id) -> Option<Slot> {
        let slot = self.ids.remove(&id)?;
        let row = self.rows[slot as usize].take()?;
        self.live.remove(slot);
        // Within one commit, another memory may have taken the key already.
        if let Some(Entry::Occupied(holder)) = row.full_key().map(|key| self.keys.entry(key.digest()))
            && *holder.get() == slot
        {
            holder.remove();
        }
        self.order.remove(&(row.observed_at, row.id));
        if let Some(deadline) = row.books.hidden_at {
            self.deadlines_of(&row).remove(&(deadline, slot));
        }
        self.set_groups(&row, slot, false);
        Some(slot)
    }

    fn deadlines_of(&mut self, row: &Row) -> &mut BTreeSet<(Millis, Slot)> {
        &mut self.deadlines[usize::from(row.expires_at().is_some())]
    }

    fn set_groups(&mut self, row: &Row, slot: Slot, is_member: bool) {
        self.contents.set(row.books.content, slot, is_member);
        self.sources.set(row.books.source, slot, is_member);
        self.tiers.set(row.tier, slot, is_member);
        self.collections.set(row.collection.clone(), slot, is_member);
        if row.model.is_some() {
            self.own_vectors.set((row.tier, row.collection.clone()), slot, is_member);
        }
        if let Some(session) = &row.session {
            self.sessions.set(session.clone(), slot, is_member);
        }
    }

    pub(crate) fn into_rows(self) -> Vec<Option<Row>> {
        self.rows
    }

    pub(crate) fn slots(&self) -> usize {
        self.rows.len()
    }

    pub fn slot(&self, id: Id) -> Option<Slot> {
        self.ids.get(&id).copied()
    }

    /// Counts hidden memories too.
    pub fn stored(&self) -> usize {
        self.ids.len()
    }

    /// `slot` comes from this table, which has not changed since.
    pub fn row(&self, slot: Slot) -> &Row {
        self.rows[slot as usize].as_ref().expect("only live slots are handed out")
    }

    pub fn by_id(&self, id: Id) -> Option<&Row> {
        Some(self.row(self.slot(id)?))
    }

    pub fn by_key(&self, key: &FullKey) -> Option<&Row> {
        Some(self.row(*self.keys.get(&key.digest())?))
    }

    pub fn by_content(&self, digest: &Digest) -> impl Iterator<Item = &Row> + use<'_> {
        self.contents.get(digest).map(|slot| self.row(slot))
    }

    pub fn by_source(&self, digest: &Digest) -> impl Iterator<Item = &Row> + use<'_> {
        self.sources.get(digest).map(|slot| self.row(slot))
    }

    /// The memories whose deadline a TTL sets, or else retention, soonest first.
    pub fn by_deadline(&self, by_ttl: bool) -> impl Iterator<Item = &Row> {
        self.deadlines[usize::from(by_ttl)].iter().map(|&(_, slot)| self.row(slot))
    }

    /// The collection's memories that have a caller's vector, last written first.
    pub fn with_own_vector(&self, tier: Tier, collection: &Name) -> impl Iterator<Item = &Row> + use<'_> {
        let slots = self.own_vectors.0.get(&(tier, collection.clone()));
        slots.into_iter().flat_map(|slots| slots.iter().rev()).map(|slot| self.row(slot))
    }

    pub fn in_tier(&self, tier: Tier) -> Option<&RoaringBitmap> {
        self.tiers.0.get(&tier)
    }

    pub fn visible(&self, now: Millis) -> RoaringBitmap {
        let mut visible = self.live.clone();
        for &(_, slot) in self.deadlines.iter().flat_map(|deadlines| deadlines.range(..=(now, Slot::MAX))) {
            visible.remove(slot);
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
            scope &= self.sessions.any_of([session]);
        }
        let Some(filter) = &criteria.filter else {
            return Selected { matches: scope, undecided: RoaringBitmap::new() };
        };
        let mut selected = Selected::default();
        for slot in scope {
            match filter.decide(self.row(slot)) {
                Some(true) => selected.matches.insert(slot),
                Some(false) => continue,
                None => selected.undecided.insert(slot),
            };
        }
        selected
    }

    /// The slots of `within` in time order, from just past `cursor`.
    pub fn in_order<'a>(
        &'a self,
        within: &'a RoaringBitmap,
        cursor: Option<Position>,
        newest_first: bool,
    ) -> Box<dyn Iterator<Item = Slot> + 'a> {
        let past = cursor.map_or(Unbounded, Excluded);
        let range = if newest_first { (Unbounded, past) } else { (past, Unbounded) };
        let slots: Box<dyn DoubleEndedIterator<Item = Slot>> = if within.len() * 64 < self.live.len() {
            // Sorting a few beats walking past all the others.
            let position = |slot| (self.row(slot).observed_at, self.row(slot).id);
            let few: BTreeMap<Position, Slot> = within.iter().map(|slot| (position(slot), slot)).collect();
            Box::new(few.range(range).map(|(_, &slot)| slot).collect::<Vec<_>>().into_iter())
        } else {
            Box::new(self.order.range(range).map(|(_, &slot)| slot).filter(|&slot| within.contains(slot)))
        };
        if newest_first { Box::new(slots.rev()) } else { slots }
    }
}
