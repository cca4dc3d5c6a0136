//! Keeps the memories of full collections in the order of their eviction, so that a write need not scan them.
//!
//! An order is built when its collection first overflows. Slots only increase, so an update only has to add
//! the newer ones.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use memoryd_protocol::{Evict, Millis};
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use crate::packed_rows::PackedRows;
use crate::{Row, Scope, Slot, TimePosition};

/// Orders are kept for this many of the most recently used scopes.
const MAX_SCOPES: usize = 64;

/// A memory with a lower priority is evicted first. A row's priority may rise, but must never fall.
pub type Priority = (u64, Millis);
pub type EvictionRank = (Priority, TimePosition);

#[derive(Default)]
struct Order {
    /// The slots below this are ranked.
    ranked: Slot,
    slots: BTreeMap<EvictionRank, Slot>,
}

#[derive(Default)]
pub struct EvictionOrders(Mutex<Vec<((Scope, Evict), Order)>>);

impl EvictionOrders {
    /// Returns the unpinned member of a scope with the lowest rank above `after`.
    pub fn next(
        &self,
        rows: &PackedRows,
        key: (Scope, Evict),
        members: &RoaringBitmap,
        after: Option<EvictionRank>,
        priority: impl Fn(&Row) -> Priority,
    ) -> Option<(EvictionRank, Row)> {
        let mut orders = self.0.lock();
        let known =
            orders.iter().position(|(other, _)| *other == key).map(|position| orders.remove(position));
        orders.truncate(MAX_SCOPES - 1);
        orders.insert(0, known.unwrap_or((key, Order::default())));
        let Order { ranked, slots } = &mut orders[0].1;

        let rank = |row: &Row| (priority(row), row.position());
        for slot in members.range(*ranked..) {
            let row = rows.get(slot).unpack();
            slots.extend((!row.is_pinned()).then(|| (rank(&row), slot)));
        }
        *ranked = rows.len() as Slot;
        loop {
            let (&old, &slot) = slots.range((after.map_or(Unbounded, Excluded), Unbounded)).next()?;
            let current =
                members.contains(slot).then(|| rows.get(slot).unpack()).map(|row| (rank(&row), row));
            match current {
                Some((new, row)) if new == old => return Some((new, row)),
                _ => {
                    slots.remove(&old);
                    slots.extend(current.map(|(new, _)| (new, slot)));
                }
            }
        }
    }
}
