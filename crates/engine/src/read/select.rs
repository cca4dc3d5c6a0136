//! Works out a selection, reading the records of those memories that the index cannot decide.

use foldhash::HashMap;
use memoryd_index::{Criteria, Index, Pick, Selected};
use memoryd_protocol::{Millis, Result, Selection};
use roaring::RoaringBitmap;

use super::{Attempt, Reader};
use crate::vault::Parts;

pub struct Selector {
    pub criteria: Criteria,
    /// Kept across attempts, so that a second one reads only what has changed.
    verdicts: HashMap<Pick, bool>,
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
            let picks: Vec<Pick> =
                selected.undecided.iter().map(|slot| index.table().row(slot).pick()).collect();
            drop(index);
            for pick in picks {
                let record = reader.record(pick, parts)?;
                self.verdicts
                    .extend(record.map(|record| (record.pick(), self.criteria.holds(&record.memory))));
            }
            index = reader.user.index.read();
            selected = index.table().select(&self.criteria, now);
        }

        let Selected { mut matches, undecided } = selected;
        for slot in undecided {
            let pick = index.table().row(slot).pick();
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
