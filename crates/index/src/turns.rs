//! Links each session's turns in time order, so that a turn's neighbours are found in constant time.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::HashMap;
use memoryd_protocol::{Name, Tier};

use crate::slot::DEAD;
use crate::{Row, Slot, TimePosition};

/// The turns just before and just after one.
type Links = [Slot; 2];

#[derive(Clone, Copy)]
struct TurnNode {
    /// Identifies the session by the slot of the first turn that was added to it.
    session: Slot,
    links: Links,
}

#[derive(Default)]
pub struct Turns {
    sessions: HashMap<Name, (Slot, BTreeMap<TimePosition, Slot>)>,
    /// Indexed by slot.
    nodes: Vec<Option<TurnNode>>,
}

fn session_of(row: &Row) -> Option<&Name> {
    row.session.as_ref().filter(|_| row.tier == Tier::Session)
}

impl Turns {
    /// Slots must be pushed in ascending order.
    pub fn push(&mut self, slot: Slot, row: &Row) {
        let Some(name) = session_of(row) else { return };
        let (session, order) = self.sessions.entry(name.clone()).or_insert((slot, BTreeMap::new()));
        let before = order.range(..row.position()).next_back();
        let after = order.range((Excluded(row.position()), Unbounded)).next();
        let links = [before, after].map(|turn| turn.map_or(DEAD, |(_, &slot)| slot));
        order.insert(row.position(), slot);
        self.nodes.resize(slot as usize, None);
        self.nodes.push(Some(TurnNode { session: *session, links }));
        self.relink(links, [slot, slot]);
    }

    pub fn remove(&mut self, slot: Slot, row: &Row) {
        let Some((name, TurnNode { links, .. })) = session_of(row).zip(self.node(slot)) else { return };
        self.relink(links, links);
        if let Some((_, order)) = self.sessions.get_mut(name) {
            order.remove(&row.position());
            if order.is_empty() {
                self.sessions.remove(name);
            }
        }
    }

    /// Makes `next` the successor of the turn `before`, and `previous` the predecessor of the turn `after`.
    fn relink(&mut self, [before, after]: Links, [previous, next]: Links) {
        for (turn, side, target) in [(before, 1, next), (after, 0, previous)] {
            if let Some(Some(node)) = self.nodes.get_mut(turn as usize) {
                node.links[side] = target;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    fn node(&self, slot: Slot) -> Option<TurnNode> {
        *self.nodes.get(slot as usize)?
    }

    /// Returns a number that identifies the memory's session, or `None` if the memory is not a turn.
    pub fn session(&self, slot: Slot) -> Option<u32> {
        Some(self.node(slot)?.session)
    }

    /// Returns the previous turn, the next turn, the second previous and the second next.
    pub fn around(&self, slot: Slot) -> [Option<Slot>; 4] {
        let step =
            |from: Option<Slot>, side: usize| Some(self.node(from?)?.links[side]).filter(|&to| to != DEAD);
        let [before, after] = [0, 1].map(|side| step(Some(slot), side));
        [before, after, step(before, 0), step(after, 1)]
    }
}
