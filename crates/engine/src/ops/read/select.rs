//! Evaluates a selection, and reads the records of the memories that the index cannot decide.

use foldhash::HashMap;
use memoryd_db::{PREFETCH_RECORDS, ReadResult, Reader};
use memoryd_index::{Criteria, Index, Selected, VersionRef};
use memoryd_protocol::{Millis, Result, Selection};
use memoryd_records::Parts;
use roaring::RoaringBitmap;

/// Returns whether the current version of each memory matches.
pub fn evaluate(
    reader: &Reader<'_>,
    criteria: &Criteria,
    refs: &[VersionRef],
) -> Result<HashMap<VersionRef, bool>> {
    let parts = Parts::value_if(criteria.reads_value());
    let mut matched = HashMap::default();
    reader.each_record(refs, parts, |record| {
        _ = matched.insert(record.version_ref(), criteria.holds(&record.memory))
    })?;
    Ok(matched)
}

pub struct Selector {
    pub criteria: Criteria,
    /// The results are kept across attempts, so that a second attempt reads only what has changed.
    matched: HashMap<VersionRef, bool>,
}

impl Selector {
    pub fn new(selection: &Selection) -> Result<Self> {
        Ok(Self { criteria: Criteria::new(selection)?, matched: HashMap::default() })
    }

    /// Calls `then` with the index and the selection's slots in it.
    pub fn select<T>(
        &mut self,
        reader: &Reader<'_>,
        now: Millis,
        then: impl FnOnce(&Index, RoaringBitmap) -> Result<T>,
    ) -> ReadResult<T> {
        let parts = Parts::value_if(self.criteria.reads_value());
        let mut index = reader.index();
        let mut selected = index.table().select(&self.criteria, now);

        if self.matched.is_empty() && !selected.undecided.is_empty() {
            // These reads may take long, so the writer must not wait behind them.
            let refs: Vec<VersionRef> =
                selected.undecided.iter().map(|slot| index.table().version_ref(slot)).collect();
            drop(index);
            for refs in refs.chunks(PREFETCH_RECORDS) {
                self.matched.extend(evaluate(reader, &self.criteria, refs)?);
            }
            index = reader.index();
            selected = index.table().select(&self.criteria, now);
        }

        let Selected { matches: mut slots, undecided } = selected;
        for slot in undecided {
            let version_ref = index.table().version_ref(slot);
            let holds = match self.matched.get(&version_ref) {
                Some(&holds) => holds,
                None => self.criteria.holds(&reader.fetch(version_ref, parts)?.memory),
            };
            if holds {
                slots.insert(slot);
            }
        }
        Ok(then(&index, slots)?)
    }
}
