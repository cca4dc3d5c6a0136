//! Scores passages against a query's words with BM25.

use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashMap;
use roaring::RoaringBitmap;
use smallvec::{SmallVec, smallvec};

use super::keyword_index::{KeywordIndex, PostingList};
use super::query::Query;
use super::segment::{MAX_COUNT, Posting, passage_of};
use crate::Slot;
use crate::top_k::TopK;

const K1: f32 = 0.9;
const B: f32 = 0.5;

/// A passage of average length that has each query word once gets evidence 1 − exp(−STEEPNESS), or 0.8.
const STEEPNESS: f32 = 1.6;

/// A rough search takes common words until about this many passages would have all its words by chance.
const ROUGH_MATCHES: f32 = 4.0;

/// One query's scores.
pub struct Bm25Scores<'a> {
    words: &'a KeywordIndex,
    /// The posting list and the IDF of each query word.
    terms: Vec<(PostingList<'a>, f32)>,
    /// The sum of the IDFs. It includes words that no memory has, so a query about something else scores low.
    total_idf: f32,
    per_length: f32,
    /// The score of each passage that has any of the words, sorted by passage.
    scores: Vec<(u32, f32)>,
    found: RefCell<FoundWords>,
}

/// The query's words in the best passage of each memory that has been looked at. A turn is looked at again for
/// each of its neighbours, and searching every posting list each time would dominate a recall.
#[derive(Default)]
struct FoundWords {
    /// Each memory's part of `frequencies`.
    by_slot: HashMap<Slot, Range<usize>>,
    /// A word's position in the query, and its frequency.
    frequencies: Vec<(usize, f32)>,
}

fn saturated(frequency: f32) -> f32 {
    frequency * (K1 + 1.0) / (frequency + K1)
}

impl<'a> Bm25Scores<'a> {
    /// With `is_rough`, a common word counts only if the rarer words do not single out a few passages.
    pub fn new(words: &'a KeywordIndex, query: &Query, is_rough: bool) -> Self {
        let totals = words.totals;
        let mut matches = Self {
            words,
            total_idf: 0.0,
            per_length: B * totals.live_passages as f32 / totals.live_length.max(1) as f32,
            scores: Vec::new(),
            terms: Vec::new(),
            found: RefCell::default(),
        };
        let mut terms: Vec<_> = query.words.iter().map(|word| (words.postings_of(word), 0.0)).collect();
        let mut by_size: Vec<_> = terms.iter_mut().collect();
        by_size.sort_by_key(|(list, _)| list.postings.len());
        let mut missing_idf = (totals.live_passages as f32 / ROUGH_MATCHES).ln();
        for (list, idf) in by_size {
            if is_rough && list.is_common() && missing_idf < 0.0 {
                break;
            }
            *idf = list.idf();
            missing_idf -= *idf;
            matches.scores = matches.merged_with(&list.postings, *idf);
        }
        Self { total_idf: terms.iter().map(|(_, idf)| idf).sum(), terms, ..matches }
    }

    fn merged_with(&self, postings: &[Posting], idf: f32) -> Vec<(u32, f32)> {
        let mut merged = Vec::with_capacity(self.scores.len() + postings.len());
        let mut earlier = &self.scores[..];
        for &posting in postings {
            let passage = passage_of(posting) as u32;
            let mut score = idf * saturated(self.frequency(posting));
            while let Some((&(other, so_far), rest)) =
                earlier.split_first().filter(|(first, _)| first.0 <= passage)
            {
                if other == passage {
                    score += so_far
                } else {
                    merged.push((other, so_far))
                }
                earlier = rest;
            }
            merged.push((passage, score));
        }
        merged.extend(earlier);
        merged
    }

    fn frequency(&self, posting: Posting) -> f32 {
        let length = f32::from(self.words.lengths.get(passage_of(posting)));
        (posting & MAX_COUNT) as f32 / (1.0 - B + self.per_length * length)
    }

    pub fn idfs(&self) -> impl Iterator<Item = f32> {
        self.terms.iter().map(|(_, idf)| *idf)
    }

    /// Returns the `count` memories of `within` that match best.
    pub fn best(&self, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        self.best_weighted(within, count, |_| 1.0)
    }

    /// Works like [`Self::best`], but multiplies each memory's score by a weight of at most 1.
    pub fn best_weighted(
        &self,
        within: &RoaringBitmap,
        count: usize,
        weight: impl Fn(Slot) -> f32,
    ) -> Vec<Slot> {
        self.best_of(self.scores.iter(), within, count, weight)
    }

    /// Works like [`Self::best`], but considers only the passages in `list`.
    pub fn best_in_list(&self, list: &PostingList<'_>, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        let passages = list.postings.iter().map(|&posting| passage_of(posting));
        self.best_of(passages.flat_map(|passage| self.scores_in(passage..passage + 1)), within, count, |_| {
            1.0
        })
    }

    fn best_of<'s>(
        &self,
        scores: impl Iterator<Item = &'s (u32, f32)>,
        within: &RoaringBitmap,
        count: usize,
        weight: impl Fn(Slot) -> f32,
    ) -> Vec<Slot> {
        let mut best = TopK::new(count);
        for &(passage, score) in scores {
            if score >= best.threshold()
                && let slot = self.words.owners.get(passage as usize)
                && within.contains(slot)
            {
                best.offer(score * weight(slot), slot);
            }
        }
        best.slots()
    }

    fn scores_in(&self, passages: Range<usize>) -> impl Iterator<Item = &(u32, f32)> {
        let first = self.scores.partition_point(|&(passage, _)| (passage as usize) < passages.start);
        self.scores[first..].iter().take_while(move |&&(passage, _)| (passage as usize) < passages.end)
    }

    /// Returns the memory's best passage and its score.
    fn best_passage(&self, slot: Slot) -> Option<(u32, f32)> {
        self.scores_in(self.words.passages(slot)).copied().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn as_evidence(&self, score: f32) -> f32 {
        if score > 0.0 { -(-STEEPNESS * score / self.total_idf).exp_m1() } else { 0.0 }
    }

    /// Returns the score of the memory's best passage, relative to what the query's words could earn, from 0
    /// to 1.
    pub fn evidence(&self, slot: Slot) -> f32 {
        self.as_evidence(self.best_passage(slot).map_or(0.0, |(_, score)| score))
    }

    /// Visits the position and the frequency of each query word that the memory's best passage has.
    fn for_each_word(&self, slot: Slot, mut visit: impl FnMut(usize, f32)) {
        let FoundWords { by_slot, frequencies } = &mut *self.found.borrow_mut();
        let part = by_slot.entry(slot).or_insert_with(|| {
            let start = frequencies.len();
            if let Some((passage, _)) = self.best_passage(slot) {
                frequencies.extend(self.terms.iter().enumerate().filter_map(|(position, (list, _))| {
                    Some((position, self.frequency(list.first_in(passage as usize..passage as usize + 1)?)))
                }));
            }
            start..frequencies.len()
        });
        for &(position, frequency) in &frequencies[part.clone()] {
            visit(position, frequency);
        }
    }

    /// Returns which of the query's first 64 words the memory's best passage has, with one bit for each.
    pub fn words_in(&self, slot: Slot) -> u64 {
        let mut words = 0;
        self.for_each_word(slot, |position, _| words |= 1u64.checked_shl(position as u32).unwrap_or(0));
        words
    }

    /// Returns the share of the query that some of its words make up, where a rare word counts for more.
    pub fn share_of(&self, words: u64) -> f32 {
        let present = (0..u64::BITS).zip(self.idfs()).filter(|(bit, _)| words >> bit & 1 == 1);
        if words == 0 { 0.0 } else { (present.map(|(_, idf)| idf).sum::<f32>() / self.total_idf).min(1.0) }
    }

    /// Returns the evidence of several memories read as one text. Each memory has a weight, and each word
    /// counts by its highest weighted frequency.
    pub fn joint_evidence(&self, shares: impl Iterator<Item = (Slot, f32)>) -> f32 {
        let mut best: SmallVec<[f32; 32]> = smallvec![0.0; self.terms.len()];
        for (slot, share) in shares {
            self.for_each_word(slot, |position, frequency| {
                best[position] = best[position].max(share * frequency)
            });
        }
        let present = self.idfs().zip(best).filter(|&(_, frequency)| frequency > 0.0);
        self.as_evidence(present.map(|(idf, frequency)| idf * saturated(frequency)).sum())
    }
}
