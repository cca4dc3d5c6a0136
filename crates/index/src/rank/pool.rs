//! Gathers the memories that any one signal puts forward, and finds every signal for each of them.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::Probe;
use super::relevance::Signals;
use crate::best::Best;
use crate::vectors::{Bounds, Search};
use crate::words::{ASKS, Holders, Matches, TELLS_TIME, worths_of};
use crate::{Index, Query, Slot};

/// Each signal puts forward twice as many memories as are wanted, and at least this many.
const LEAST_NOMINEES: usize = 64;
/// Of a longer period, only the latest memories are put forward for their date alone.
const MOST_DATED: usize = 4096;

/// How much the words of the turns around one count for it, in the order of [`crate::Turns::around`].
///
/// An answer often lacks the words of the question before it.
const SHARES_AROUND: [f32; 4] = [0.7, 0.3, 0.3, 0.15];
/// How much of what the query's words leave open those of its background can add.
const BACKGROUND_SHARE: f32 = 0.5;

pub struct Pool<'a> {
    index: &'a Index,
    probe: &'a Probe,
    within: &'a RoaringBitmap,
    matches: Matches<'a>,
    background: Option<Matches<'a>>,
    search: Option<Search<'a>>,
    /// For each author whom the query names: their memories, and those that mention them.
    authors: Vec<[Holders<'a>; 2]>,
    /// Each form of the query's names and codes, with its share of the query.
    literals: Vec<(Holders<'a>, f32)>,
    time_tellers: Option<Holders<'a>>,
    askers: Holders<'a>,
}

fn literal_shares<'a>(index: &'a Index, query: &Query, matches: &Matches<'_>) -> Vec<(Holders<'a>, f32)> {
    let (rarities, mut shares) = (matches.rarities().collect::<Vec<_>>(), Vec::new());
    let mut whole: f32 = rarities.iter().sum();
    // Those who mention an author are mostly others, talking to them.
    for literal in query.literals.iter().filter(|literal| !index.words.holders(&literal.author).any()) {
        let forms: Vec<_> = literal.forms.iter().map(|form| index.words.holders(form)).collect();
        // A code says more than its words do, so it outweighs the sentence around it.
        let beyond_words: f32 = forms.iter().filter(|_| literal.is_code).map(|form| form.rarity()).sum();
        let weight = beyond_words + literal.words.iter().map(|&word| rarities[word]).sum::<f32>();
        whole += beyond_words;
        let worths = worths_of(&literal.forms);
        shares.extend(
            forms.iter().zip(&worths).map(|(&form, it)| (form, weight * it / worths.iter().sum::<f32>())),
        );
    }
    shares.into_iter().map(|(form, weight)| (form, weight / whole)).collect()
}

impl<'a> Pool<'a> {
    pub fn new(
        index: &'a Index,
        probe: &'a Probe,
        query: &Query,
        search: Option<Search<'a>>,
        within: &'a RoaringBitmap,
    ) -> Self {
        let (words, matches) = (&index.words, Matches::new(&index.words, query));
        let names = query.names.iter().map(|(mark, term)| (words.holders(mark), term));
        Self {
            index,
            probe,
            within,
            background: probe.background.as_ref().map(|background| Matches::new(words, background)),
            search,
            authors: names
                .filter(|(own, _)| own.any())
                .map(|(own, term)| [own, words.holders(term)])
                .collect(),
            literals: literal_shares(index, query, &matches),
            time_tellers: query.asks_when.then(|| words.holders(TELLS_TIME)),
            askers: words.holders(ASKS),
            matches,
        }
    }

    fn around(&self, slot: Slot) -> [Option<Slot>; 4] {
        self.index.turns.around(slot).map(|turn| turn.filter(|&turn| self.within.contains(turn)))
    }

    fn goes_by_words_alone(&self) -> bool {
        let has_circumstances =
            self.probe.period.is_some() || self.time_tellers.is_some() || !self.authors.is_empty();
        self.search.is_none()
            && self.background.is_none()
            && self.index.turns.is_empty()
            && !has_circumstances
    }

    /// In rising order.
    fn nominees(&self, wanted: usize) -> Vec<Slot> {
        if self.probe.exact {
            return self.within.iter().collect();
        }
        let (within, count) =
            (self.within, if self.goes_by_words_alone() { wanted } else { LEAST_NOMINEES.max(2 * wanted) });
        let mut slots = self.matches.best(within, count);
        slots.extend(self.background.iter().flat_map(|background| background.best(within, count)));
        let holders =
            self.literals.iter().map(|(form, _)| *form).chain(self.authors.iter().map(|[own, _]| *own));
        slots.extend(holders.flat_map(|holders| self.matches.best_holders(holders, within, count)));
        if let Some(search) = &self.search {
            slots.extend(Best::of(search.nearest(wanted).iter().map(Bounds::scored), count).slots());
        }
        if let Some(period) = &self.probe.period {
            let dated = period.0.iter().flat_map(|span| self.index.table.observed_in(span.clone()).rev());
            let dated = dated.take(MOST_DATED).filter(|&slot| within.contains(slot));
            let own = |slot| self.matches.evidence(slot) + self.cosine(slot).map_or(0.0, |it| it.high);
            slots.extend(Best::of(dated.map(|slot| (own(slot), slot)), count).slots());
        }
        let neighbours: Vec<Slot> = slots.iter().flat_map(|&slot| self.around(slot)).flatten().collect();
        slots.extend(neighbours);
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    fn cosine(&self, slot: Slot) -> Option<Bounds> {
        self.search.as_ref()?.cosine(slot)
    }

    fn signals(&self, slot: Slot) -> Signals {
        let row = || self.index.table.row(slot);
        let borrowed = self.background.as_ref().map_or(0.0, |it| BACKGROUND_SHARE * it.evidence(slot));
        let with_background = |own: f32| own + (1.0 - own) * borrowed;
        let is_by = |[own, mentions]: &[Holders<'_>; 2]| {
            own.include(slot) || (row().author.is_none() && mentions.include(slot))
        };
        let held = self.literals.iter().filter(|(form, _)| form.include(slot));
        let words = with_background(self.matches.evidence(slot));
        let alone = Signals {
            words,
            words_around: words,
            by_named_author: self.authors.iter().any(is_by),
            date: self.probe.period.as_ref().map_or(0.0, |period| period.nearness(row().observed_at)),
            tells_when: self.time_tellers.is_some_and(|tellers| tellers.include(slot)),
            exact: held.map(|(_, share)| share).sum::<f32>().clamp(0.0, 1.0),
            is_hybrid: self.search.is_some(),
            ..Signals::default()
        };
        let around = self.around(slot);
        if around == [None; 4] {
            return alone;
        }
        let shares = around.into_iter().zip(SHARES_AROUND).filter_map(|(turn, share)| Some((turn?, share)));
        let beside = around[..2].iter().flatten().filter_map(|&turn| self.cosine(turn));
        Signals {
            words_around: with_background(self.matches.joint_evidence(shares.chain([(slot, 1.0)])))
                .max(words),
            meaning_beside: beside.map(|cosine| cosine.middle()).fold(0.0, f32::max),
            asks: self.askers.include(slot),
            ..alone
        }
    }

    /// Each nominee in rising order, with its signals and what its cosine lies between.
    pub fn weigh(&self, wanted: usize) -> Vec<(Slot, Signals, Option<Bounds>)> {
        let weigh = |slot| (slot, self.signals(slot), self.cosine(slot));
        let mut weighed: Vec<_> = self.nominees(wanted).into_iter().map(weigh).collect();
        let mut sessions = HashMap::<u32, f32>::default();
        for (slot, signals, cosine) in &weighed {
            if let Some(session) = self.index.turns.session(*slot) {
                // The lower bound, so that the best turn gains nothing from its own rounding.
                let best = sessions.entry(session).or_default();
                *best = best.max(signals.own(cosine.map(|cosine| cosine.low.into())) as f32 - f32::EPSILON);
            }
        }
        for (slot, signals, _) in &mut weighed {
            signals.session = self.index.turns.session(*slot).map_or(0.0, |session| sessions[&session]);
        }
        weighed
    }
}
