//! How well passages match a query's words, by BM25.

use roaring::RoaringBitmap;

use super::{Holders, MOST_COUNT, Posting, Query, Words, passage_of};
use crate::Slot;
use crate::best::Best;

const K1: f32 = 0.9;
const B: f32 = 0.4;

/// A passage of ordinary length with each word of the query once has evidence 1 − e⁻ˢᵗᵉᵉᵖⁿᵉˢˢ, or 0.8.
const STEEPNESS: f32 = 1.6;

/// One query's scores.
pub struct Matches<'a> {
    words: &'a Words,
    /// For each of the query's words, who has it and its rarity.
    terms: Vec<(Holders<'a>, f32)>,
    /// The sum of the rarities. A word that no memory has counts, so a query about something else scores low.
    whole: f32,
    per_length: f32,
    /// By passage.
    scores: Vec<f32>,
    matched: Vec<u32>,
}

fn saturated(frequency: f32) -> f32 {
    frequency * (K1 + 1.0) / (frequency + K1)
}

impl<'a> Matches<'a> {
    pub fn new(words: &'a Words, query: &Query) -> Self {
        let holders = query.words.iter().map(|word| words.holders(&word.term));
        let terms: Vec<_> = holders.map(|holders| (holders, holders.rarity())).collect();
        let mut matches = Self {
            words,
            whole: terms.iter().map(|(_, rarity)| rarity).sum(),
            per_length: B * words.live_passages as f32 / words.live_length.max(1) as f32,
            scores: vec![0.0; words.lengths.len()],
            matched: Vec::new(),
            terms: Vec::new(),
        };
        for (holders, rarity) in &terms {
            for &posting in holders.postings {
                let (passage, frequency) = (passage_of(posting), matches.frequency(posting));
                if matches.scores[passage] == 0.0 {
                    matches.matched.push(passage as u32);
                }
                matches.scores[passage] += rarity * saturated(frequency);
            }
        }
        Self { terms, ..matches }
    }

    fn frequency(&self, posting: Posting) -> f32 {
        let length = f32::from(self.words.lengths[passage_of(posting)]);
        (posting & MOST_COUNT) as f32 / (1.0 - B + self.per_length * length)
    }

    pub fn rarities(&self) -> impl Iterator<Item = f32> {
        self.terms.iter().map(|(_, rarity)| *rarity)
    }

    /// The `count` memories of `within` that match best.
    pub fn best(&self, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        self.best_of(self.matched.iter().map(|&passage| passage as usize), within, count)
    }

    /// The same, among those that have a term.
    pub fn best_holders(&self, holders: Holders<'_>, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        self.best_of(holders.postings.iter().map(|&posting| passage_of(posting)), within, count)
    }

    fn best_of(
        &self,
        passages: impl Iterator<Item = usize>,
        within: &RoaringBitmap,
        count: usize,
    ) -> Vec<Slot> {
        let mut best = Best::new(count);
        for passage in passages.filter(|&passage| self.scores[passage] > 0.0) {
            let score = self.scores[passage];
            if score >= best.floor() && within.contains(self.words.owners[passage]) {
                best.offer(score, self.words.owners[passage]);
            }
        }
        best.slots()
    }

    fn best_passage(&self, slot: Slot) -> Option<usize> {
        let matched = self.words.passages(slot).filter(|&passage| self.scores[passage] > 0.0);
        matched.max_by(|&a, &b| self.scores[a].total_cmp(&self.scores[b]))
    }

    fn as_evidence(&self, score: f32) -> f32 {
        if score > 0.0 { -(-STEEPNESS * score / self.whole).exp_m1() } else { 0.0 }
    }

    /// From 0 to 1: its best passage's score, as a share of what the query's words could earn.
    pub fn evidence(&self, slot: Slot) -> f32 {
        self.as_evidence(self.best_passage(slot).map_or(0.0, |passage| self.scores[passage]))
    }

    /// The evidence of several memories read as one text, in which each one's words count by its share.
    pub fn joint_evidence(&self, shares: impl Iterator<Item = (Slot, f32)>) -> f32 {
        let passages: Vec<_> =
            shares.filter_map(|(slot, share)| Some((self.best_passage(slot)?, share))).collect();
        let score = |&(holders, rarity): &(Holders<'_>, f32)| {
            let frequency = |&(passage, share): &(usize, f32)| {
                holders.first_in(passage..passage + 1).map_or(0.0, |posting| share * self.frequency(posting))
            };
            rarity * saturated(passages.iter().map(frequency).sum())
        };
        self.as_evidence(self.terms.iter().map(score).sum())
    }
}
