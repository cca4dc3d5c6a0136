//! Works out a selection, reading the records of those memories that the index cannot decide.

use foldhash::HashMap;
use memoryd_index::{Criteria, Index, Selected, VersionRef};
use memoryd_protocol::{Millis, Result, Selection};
use roaring::RoaringBitmap;

use super::{Attempt, FETCHED_AHEAD, Reader};
use crate::vault::Parts;

impl Reader<'_> {
    /// Whether each of these memories matches as it is now.
    pub(super) fn judge(
        &self,
        criteria: &Criteria,
        picks: &[VersionRef],
    ) -> Result<HashMap<VersionRef, bool>> {
        let (parts, mut verdicts) = (Parts::value_if(criteria.reads_value()), HashMap::default());
        self.each_record(picks, parts, |record| {
            _ = verdicts.insert(record.version_ref(), criteria.holds(&record.memory))
        })?;
        Ok(verdicts)
    }
}

pub struct Selector {
    pub criteria: Criteria,
    /// Kept across attempts, so that a second one reads only what has changed.
    verdicts: HashMap<VersionRef, bool>,
}

impl Selector {
    pub fn new(selection: &Selection) -> Result<Self> {
        Ok(Self { criteria: Criteria::new(selection)?, verdicts: HashMap::default() })
    }

    /// Calls `then` with the index and the selection's slots in it.
    pub fn select<T>(
        &mut self,
        reader: &Reader<'_>,
        now: Millis,
        then: impl FnOnce(&Index, RoaringBitmap) -> Result<T>,
    ) -> Attempt<T> {
        let parts = Parts::value_if(self.criteria.reads_value());
        let mut index = reader.user.index.read();
        let mut selected = index.table().select(&self.criteria, now);

        if self.verdicts.is_empty() && !selected.undecided.is_empty() {
            // These reads may take long, so the writer must not wait behind them.
            let picks: Vec<VersionRef> =
                selected.undecided.iter().map(|slot| index.table().row(slot).version_ref()).collect();
            drop(index);
            for picks in picks.chunks(FETCHED_AHEAD) {
                self.verdicts.extend(reader.judge(&self.criteria, picks)?);
            }
            index = reader.user.index.read();
            selected = index.table().select(&self.criteria, now);
        }

        let Selected { mut matches, undecided } = selected;
        for slot in undecided {
            let pick = index.table().row(slot).version_ref();
            let holds = match self.verdicts.get(&pick) {
                Some(&holds) => holds,
                None => self.criteria.holds(&reader.fetch(pick, parts)?.memory),
            };
            if holds {
                matches.insert(slot);
            }
        }
        Ok(then(&index, matches)?)
    }
}
