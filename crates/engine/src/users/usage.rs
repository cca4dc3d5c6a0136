//! How often each memory is read, and when. It is kept in RAM and saved now and then, so a read costs no sync.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use memoryd_index::Table;
use memoryd_protocol::{Id, Millis, Result, frame};
use parking_lot::Mutex;
use serde::Deserialize;

use super::User;
use crate::Engine;
use crate::lifetime::{DAY_MS, HOUR_MS};
use crate::read::Reader;
use crate::vault::{Shelf, Vault, numbered};

/// Every time zone's hours begin on a quarter.
const QUARTER_MS: Millis = HOUR_MS / 4;
const QUARTERS_KEPT: i64 = 400 * DAY_MS / QUARTER_MS;

/// How many times, and when last.
type Uses = (u64, Millis);

#[derive(Clone, Default)]
struct Counts {
    uses: HashMap<Id, Uses>,
    /// Requests, by quarter of an hour since 1970.
    reads: BTreeMap<i64, u64>,
    is_unsaved: bool,
}

impl Counts {
    /// Its bound is a number too, since the clock may go back.
    fn drop_old_reads(&mut self, now: Millis) {
        self.reads = self.reads.split_off(&(now / QUARTER_MS - QUARTERS_KEPT));
        while self.reads.len() > QUARTERS_KEPT as usize {
            self.reads.pop_first();
        }
    }
}

#[derive(Default)]
pub struct Usage(Mutex<Counts>);

impl Usage {
    /// Counts that cannot be read start again from nothing.
    pub(super) fn read(vault: Option<Vault<'_>>, table: &Table) -> Self {
        let (usage, saved) =
            (Self::default(), vault.and_then(|vault| vault.plain(Shelf::Usage, numbered(0)).ok()?));
        usage.merge(&saved.unwrap_or_default(), table);
        usage
    }

    /// Of each count and time it keeps the higher, so one daemon's save loses nothing of another's.
    pub fn merge(&self, saved: &[u8], table: &Table) {
        let mut saved = rmp_serde::Deserializer::from_read_ref(saved);
        let uses = HashMap::<Id, Uses>::deserialize(&mut saved).unwrap_or_default();
        let (reads, mut counts) = (BTreeMap::<i64, u64>::deserialize(&mut saved), self.0.lock());
        for (id, (count, last)) in uses.into_iter().filter(|(id, _)| table.slot(*id).is_some()) {
            let own = counts.uses.entry(id).or_default();
            *own = (own.0.max(count), own.1.max(last));
        }
        for (quarter, count) in reads.into_iter().flatten().filter(|_| table.stored() > 0) {
            let own = counts.reads.entry(quarter).or_default();
            *own = count.max(*own);
        }
    }

    pub fn of(&self, id: Id) -> Uses {
        self.0.lock().uses.get(&id).copied().unwrap_or_default()
    }

    pub fn all(&self) -> HashMap<Id, Uses> {
        self.0.lock().uses.clone()
    }

    /// The start of each quarter of an hour that overlaps `period`, with its requests.
    pub fn reads_within(&self, period: Range<Millis>) -> Vec<(Millis, u64)> {
        let counts = self.0.lock();
        let quarters = counts.reads.iter().map(|(quarter, &reads)| (quarter * QUARTER_MS, reads));
        quarters.filter(|&(start, _)| start < period.end && start + QUARTER_MS > period.start).collect()
    }

    /// The times of the reads go with the last memory.
    pub fn forget(&self, id: Id, table: &Table) {
        let mut counts = self.0.lock();
        counts.is_unsaved |= counts.uses.remove(&id).is_some();
        if table.stored() == 0 {
            counts.is_unsaved |= !std::mem::take(&mut counts.reads).is_empty();
        }
    }
}

impl Reader<'_> {
    /// One request has given these memories.
    pub fn note_use(&self, ids: impl IntoIterator<Item = Id>, now: Millis) {
        let (mut counts, mut is_read) = (self.user.usage.0.lock(), false);
        for id in ids {
            let entry = counts.uses.entry(id).or_default();
            (*entry, is_read) = ((entry.0 + 1, now), true);
        }
        counts.is_unsaved |= is_read;
        if is_read && self.core.collects_figures() {
            *counts.reads.entry(now / QUARTER_MS).or_default() += 1;
        }
    }
}

impl Engine {
    pub(crate) async fn save_usage(&self, user: &Arc<User>) -> Result<()> {
        if !std::mem::take(&mut user.usage.0.lock().is_unsaved) {
            return Ok(());
        }
        let encode = self.read(user, |Reader { core, user }| {
            let (is_empty, now) = (user.index.read().table().stored() == 0, core.clock.now());
            let mut counts = user.usage.0.lock();
            counts.drop_old_reads(now);
            if is_empty {
                // A read may have been counted just after its memory went.
                *counts = Counts::default();
            }
            let Counts { uses, reads, .. } = counts.clone();
            drop(counts);
            let has_counts = !uses.is_empty() || !reads.is_empty();
            Ok(has_counts.then(|| [frame::to_bytes(&uses), frame::to_bytes(&reads)].concat()))
        });
        let saved = encode.await?;
        let save = self.transact(self.core.store_of_preferences(), user, |transaction| {
            transaction.set_record(Shelf::Usage, numbered(0), saved);
            Ok(())
        });
        save.await
    }
}
