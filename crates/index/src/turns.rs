//! The order of each session's turns, so that a turn's neighbours are one step away.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use foldhash::HashMap;
use memoryd_protocol::{Name, Tier};

use crate::{DEAD, Position, Row, Slot};

/// The turns just before and just after one.
type Links = [Slot; 2];

#[derive(Clone, Copy)]
struct Place {
    /// The same for all turns of a session: the slot of the first that was added.
    session: Slot,
    links: Links,
}

#[derive(Default)]
pub struct Turns {
    sessions: HashMap<Name, (Slot, BTreeMap<Position, Slot>)>,
    /// By slot.
    places: Vec<Option<Place>>,
}

fn session_of(row: &Row) -> Option<&Name> {
    row.session.as_ref().filter(|_| row.tier == Tier::Session)
}

impl Turns {
    /// Slots come in rising order.
    pub fn push(&mut self, slot: Slot, row: &Row) {
        let Some(name) = session_of(row) else { return };
        let (session, order) = self.sessions.entry(name.clone()).or_insert((slot, BTreeMap::new()));
        let before = order.range(..row.position()).next_back();
        let after = order.range((Excluded(row.position()), Unbounded)).next();
        let links = [before, after].map(|turn| turn.map_or(DEAD, |(_, &slot)| slot));
        order.insert(row.position(), slot);
        self.places.resize(slot as usize, None);
        self.places.push(Some(Place { session: *session, links }));
        self.point(links, [slot, slot]);
    }

    pub fn remove(&mut self, slot: Slot, row: &Row) {
        let Some((name, Place { links, .. })) = session_of(row).zip(self.place(slot)) else { return };
        self.point(links, links);
        if let Some((_, order)) = self.sessions.get_mut(name) {
            order.remove(&row.position());
            if order.is_empty() {
                self.sessions.remove(name);
            }
        }
    }

    /// Has the turn before point on to `next`, and the turn after back to `previous`.
    fn point(&mut self, [before, after]: Links, [previous, next]: Links) {
        for (turn, side, target) in [(before, 1, next), (after, 0, previous)] {
            if let Some(Some(place)) = self.places.get_mut(turn as usize) {
                place.links[side] = target;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    fn place(&self, slot: Slot) -> Option<Place> {
        *self.places.get(slot as usize)?
    }

    /// A number for its session, if it is a turn.
    pub fn session(&self, slot: Slot) -> Option<u32> {
        Some(self.place(slot)?.session)
    }

    /// The turn before, the one after, the second before and the second after.
    pub fn around(&self, slot: Slot) -> [Option<Slot>; 4] {
        let step =
            |from: Option<Slot>, side: usize| Some(self.place(from?)?.links[side]).filter(|&to| to != DEAD);
        let [before, after] = [0, 1].map(|side| step(Some(slot), side));
        [before, after, step(before, 0), step(after, 1)]
    }
}
