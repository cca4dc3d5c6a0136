//! Decides, memory by memory, what a restore stores.

use foldhash::HashMap;
use memoryd_backup::{Saved, SavedMemory};
use memoryd_index::{Row, Scope};
use memoryd_protocol::{Edge, EventType, Id, Memory, Quota, Restored, Result};

use crate::record::{Record, VectorRecord};
use crate::transaction::{Embedded, Removal, Transaction};
use crate::write::{add_edge, is_within};

#[derive(Clone, Copy)]
pub struct Terms {
    pub overwrites: bool,
    pub is_dry: bool,
    /// What was archived would otherwise come back only to be forgotten.
    pub restarts_retention: bool,
}

#[derive(Default)]
pub struct Admitted {
    pub counts: Restored,
    /// Those that are left to make.
    pub links: Vec<(Id, Edge)>,
    pub embedded: Vec<Embedded>,
}

/// Of the bounded collections that have been looked at, how many memories and bytes each holds.
type Sizes = HashMap<Scope, (u64, u64)>;

impl Transaction<'_> {
    pub(super) fn admit_saved(&mut self, memories: Vec<Saved>, terms: Terms) -> Result<Admitted> {
        let (mark, mut admitted, mut sizes) = (self.mark(), Admitted::default(), Sizes::default());
        self.quota = Quota::default();
        memories.into_iter().for_each(|saved| self.admit_one(saved, terms, &mut sizes, &mut admitted));
        if terms.is_dry {
            self.roll_back(mark);
            return Ok(Admitted { counts: admitted.counts, ..Admitted::default() });
        }
        // Later memories must sort after these, even if the clock where they were made ran ahead.
        let mut last = self.core.last_id.lock();
        *last = self.staged.changes[mark..].iter().map(|change| change.row.id).fold(*last, Id::max);
        Ok(admitted)
    }

    fn admit_one(&mut self, saved: Saved, terms: Terms, sizes: &mut Sizes, admitted: &mut Admitted) {
        let Saved { memory: SavedMemory(memory), written_at, source, announced, unjudged, embedding } = saved;
        let (id, counts) = (memory.id, &mut admitted.counts);
        let written_at = if terms.restarts_retention { self.now } else { written_at };
        let (now_links, later_links): (Vec<_>, Vec<_>) =
            memory.edges().iter().cloned().partition(|edge| self.by_id(edge.to).is_some());
        let (novelty, links) = (memory.novelty, Some(now_links).filter(|links| !links.is_empty()));
        let mut record = Record {
            source,
            announced,
            ..Record::new(Memory { links, ..memory }, self.stamp, written_at, None)
        };
        if novelty.is_some() && record.memory.novelty.is_some() {
            (record.memory.novelty, record.unjudged) = (novelty, unjudged);
        }
        let row = record.row(&self.policy);
        let is_visible = |row: &Row| row.is_visible(self.now);
        let same = self.by_id(id);
        let holder = row.full_key().and_then(|key| self.by_key(&key)).filter(|holder| holder.id != id);
        let age = |row: &Row| (row.version, row.updated_at);
        let is_newer = same.as_ref().is_some_and(|same| {
            is_visible(same) && (same.version > row.version || same.updated_at > row.updated_at)
        }) || holder
            .as_ref()
            .is_some_and(|holder| is_visible(holder) && holder.updated_at >= row.updated_at);

        if !is_visible(&row) {
            counts.expired += 1;
        } else if let Some(same) = same.as_ref().filter(|same| is_visible(same) && age(same) == age(&row)) {
            counts.unchanged += 1;
            // Its links went with their targets, or an earlier restore was cut off before it made them.
            let missing =
                row.links().iter().cloned().chain(later_links).filter(|it| !same.links().contains(it));
            admitted.links.extend(missing.map(|edge| (id, edge)));
        } else if is_newer && !terms.overwrites {
            counts.newer += 1;
        } else if [&same, &holder].into_iter().flatten().any(|old| !self.is_here(old))
            || self.check_space(&record).is_err()
            || !self.claim_room(&row, [&same, &holder], sizes)
        {
            counts.unfit += 1;
        } else {
            counts.restored += 1;
            holder.into_iter().for_each(|holder| self.remove(holder, Removal::Clear));
            // A version never goes back under one id, or a stale `if_version` could pass.
            record.memory.version = row.version.max(same.map_or(0, |same| same.version + 1));
            self.put(record, Some(EventType::Put));
            admitted.links.extend(later_links.into_iter().map(|edge| (id, edge)));
            let embedding = embedding.filter(|it| &*it.model == self.core.embedder.name());
            admitted.embedded.extend(embedding.map(|it| Embedded {
                id,
                text: it.text,
                vectors: VectorRecord::from_backup(&it),
            }));
        }
    }

    /// False if `row` would pass its collection's bounds. A restore evicts nothing.
    fn claim_room(&self, row: &Row, replaced: [&Option<Row>; 2], sizes: &mut Sizes) -> bool {
        let (settings, scope) = (self.policy.collection(row.tier, &row.collection), row.scope());
        if settings.max_items.is_none() && settings.max_bytes.is_none() {
            return true;
        }
        let add = |(items, bytes): (u64, u64), row: &Row| (items + 1, bytes + u64::from(row.books.bytes));
        let size = sizes
            .entry(scope.clone())
            .or_insert_with(|| self.rows(|table| table.in_scope(&scope)).fold((0, 0), add));
        let freed = replaced.into_iter().flatten().filter(|old| old.scope() == scope).fold((0, 0), add);
        let after = add((size.0 - freed.0, size.1 - freed.1), row);
        is_within(&settings, after).then(|| *size = after).is_some()
    }

    /// Makes those that start in this store and whose targets are there.
    pub(super) fn restore_links(&mut self, links: Vec<(Id, Edge)>) -> Result<()> {
        for (from, edge) in links {
            if self.by_id(from).is_some_and(|row| self.is_here(&row)) && self.by_id(edge.to).is_some() {
                // A memory that has its limit of links keeps those.
                self.touch(from, None, |record| drop(add_edge(&mut record.memory, edge)))?;
            }
        }
        Ok(())
    }
}
