//! Counts how often each memory is read, and when. The counts are kept in RAM and saved periodically, so a
//! read costs no disk sync.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use memoryd_index::Table;
use memoryd_protocol::{Id, Millis, frame};
use memoryd_records::{DAY_MS, HOUR_MS, RecordKind, UserRecords, numbered};
use parking_lot::Mutex;
use serde::Deserialize;

/// Every time zone's offset is a multiple of a quarter of an hour.
const QUARTER_MS: Millis = HOUR_MS / 4;
const QUARTERS_KEPT: i64 = 400 * DAY_MS / QUARTER_MS;

/// The number of reads, and the time of the last one.
type Uses = (u64, Millis);

#[derive(Clone, Default)]
struct Counts {
    uses: HashMap<Id, Uses>,
    /// The number of requests in each quarter of an hour since 1970.
    reads: BTreeMap<i64, u64>,
    is_unsaved: bool,
}

impl Counts {
    /// Bounds the entries by number as well as by age, because the clock may go back.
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
    /// If the saved counts cannot be read, counting starts again from zero.
    pub(crate) fn read(user_records: UserRecords<'_>, table: &Table) -> Self {
        let usage = Self::default();
        let saved = user_records.plain(RecordKind::Usage, numbered(0)).ok().flatten();
        usage.merge(&saved.unwrap_or_default(), table);
        usage
    }

    /// Keeps the higher of each count and time, so that one daemon's save loses none of another's counts.
    pub(crate) fn merge(&self, saved: &[u8], table: &Table) {
        let mut saved = rmp_serde::Deserializer::from_read_ref(saved);
        let uses = HashMap::<Id, Uses>::deserialize(&mut saved).unwrap_or_default();
        let reads = BTreeMap::<i64, u64>::deserialize(&mut saved);
        let mut counts = self.0.lock();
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

    /// Returns the start of each quarter of an hour that overlaps `period`, with its number of requests.
    pub fn reads_within(&self, period: Range<Millis>) -> Vec<(Millis, u64)> {
        let counts = self.0.lock();
        let quarters = counts.reads.iter().map(|(quarter, &reads)| (quarter * QUARTER_MS, reads));
        quarters.filter(|&(start, _)| start < period.end && start + QUARTER_MS > period.start).collect()
    }

    /// Drops a memory's counts. Removing the user's last memory also drops the history of their reads.
    pub(crate) fn forget(&self, id: Id, table: &Table) {
        let mut counts = self.0.lock();
        counts.is_unsaved |= counts.uses.remove(&id).is_some();
        if table.stored() == 0 {
            counts.is_unsaved |= !std::mem::take(&mut counts.reads).is_empty();
        }
    }

    /// Counts one request that returned these memories. `counts_request` also adds it to the activity over time.
    pub(crate) fn count_use(
        &self,
        ids: impl IntoIterator<Item = Id>,
        now: Millis,
        counts_request: impl FnOnce() -> bool,
    ) {
        let mut counts = self.0.lock();
        let mut is_read = false;
        for id in ids {
            let uses = counts.uses.entry(id).or_default();
            *uses = (uses.0 + 1, now);
            is_read = true;
        }
        counts.is_unsaved |= is_read;
        if is_read && counts_request() {
            *counts.reads.entry(now / QUARTER_MS).or_default() += 1;
        }
    }

    /// Returns whether the counts have changed since the last call.
    pub(crate) fn take_unsaved(&self) -> bool {
        std::mem::take(&mut self.0.lock().is_unsaved)
    }

    pub(crate) fn mark_unsaved(&self) {
        self.0.lock().is_unsaved = true;
    }

    /// Returns the record to store, or `None` if there is nothing to keep.
    pub(crate) fn encode(&self, has_memories: bool, now: Millis) -> Option<Vec<u8>> {
        let mut counts = self.0.lock();
        counts.drop_old_reads(now);
        if !has_memories {
            // A read may have been counted just after its memory was deleted.
            *counts = Counts::default();
        }
        let Counts { uses, reads, .. } = counts.clone();
        drop(counts);
        let has_counts = !uses.is_empty() || !reads.is_empty();
        has_counts.then(|| [frame::to_bytes(&uses), frame::to_bytes(&reads)].concat())
    }
}
