//! Links each session's turns in time order, so that a turn's neighbours are found in constant time.

use memoryd_protocol::Tier;

use crate::slot::DEAD;
use crate::{Slot, Table};

/// The turns just before and just after one.
type Links = [Slot; 2];

#[derive(Clone, Copy)]
struct TurnNode {
    /// Identifies the session by the slot of one of its turns. It is [`DEAD`] for a memory that is no turn.
    session: Slot,
    links: Links,
}

#[derive(Default)]
pub struct Turns {
    /// Indexed by slot.
    nodes: Vec<TurnNode>,
    count: usize,
}

impl Turns {
    pub fn of(table: &Table) -> Self {
        let mut turns = Self::default();
        for session in table.sessions().all() {
            session.in_tier(Tier::Session).iter().fold(DEAD, |before, slot| {
                turns.insert(slot, [before, DEAD]);
                slot
            });
        }
        turns
    }

    /// Links a memory that has just been added to the table, if it is a turn.
    pub fn push(&mut self, slot: Slot, table: &Table) {
        let row = table.packed.get(slot);
        let name = row.attributes().session.as_ref().filter(|_| row.attributes().tier == Tier::Session);
        let Some(session) = name.and_then(|name| table.sessions().get(name)) else { return };
        let order = session.in_tier(Tier::Session);
        let position = |slot| table.packed.get(slot).position();
        let before = order.range(|_| false, |it| position(it) < row.position()).next_back();
        let after = order.range(|it| position(it) <= row.position(), |_| true).next();
        self.insert(slot, [before, after].map(|turn| turn.unwrap_or(DEAD)));
    }

    fn insert(&mut self, slot: Slot, links: Links) {
        let session = links.into_iter().find_map(|turn| self.session(turn)).unwrap_or(slot);
        let no_turn = TurnNode { session: DEAD, links: [DEAD; 2] };
        self.nodes.resize(self.nodes.len().max(slot as usize + 1), no_turn);
        self.nodes[slot as usize] = TurnNode { session, links };
        self.relink(links, [slot, slot]);
        self.count += 1;
    }

    pub fn remove(&mut self, slot: Slot) {
        if let Some(TurnNode { links, .. }) = self.node(slot) {
            self.relink(links, links);
            self.count -= 1;
        }
    }

    /// Makes `next` the successor of the turn `before`, and `previous` the predecessor of the turn `after`.
    fn relink(&mut self, [before, after]: Links, [previous, next]: Links) {
        for (turn, side, target) in [(before, 1, next), (after, 0, previous)] {
            if let Some(node) = self.nodes.get_mut(turn as usize) {
                node.links[side] = target;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn node(&self, slot: Slot) -> Option<TurnNode> {
        self.nodes.get(slot as usize).copied().filter(|node| node.session != DEAD)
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
