//! How well passages match a query's words, by BM25.

use std::ops::Range;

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
    /// Of the passages with any of the words, in their order.
    scores: Vec<(u32, f32)>,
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
            scores: Vec::new(),
            terms: Vec::new(),
        };
        let mut by_size: Vec<_> = terms.iter().collect();
        by_size.sort_by_key(|(holders, _)| holders.postings.len());
        for (holders, rarity) in by_size {
            matches.scores = matches.merged_with(holders.postings, *rarity);
        }
        Self { terms, ..matches }
    }

    fn merged_with(&self, postings: &[Posting], rarity: f32) -> Vec<(u32, f32)> {
        let (mut merged, mut earlier) =
            (Vec::with_capacity(self.scores.len() + postings.len()), &self.scores[..]);
        for &posting in postings {
            let (passage, mut score) =
                (passage_of(posting) as u32, rarity * saturated(self.frequency(posting)));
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
        let length = f32::from(self.words.lengths[passage_of(posting)]);
        (posting & MOST_COUNT) as f32 / (1.0 - B + self.per_length * length)
    }

    pub fn rarities(&self) -> impl Iterator<Item = f32> {
        self.terms.iter().map(|(_, rarity)| *rarity)
    }

    /// The `count` memories of `within` that match best.
    pub fn best(&self, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        self.best_of(self.scores.iter(), within, count)
    }

    /// The same, among those that have a term.
    pub fn best_holders(&self, holders: Holders<'_>, within: &RoaringBitmap, count: usize) -> Vec<Slot> {
        let passages = holders.postings.iter().map(|&posting| passage_of(posting));
        self.best_of(passages.flat_map(|passage| self.scores_in(passage..passage + 1)), within, count)
    }

    fn best_of<'s>(
        &self,
        scores: impl Iterator<Item = &'s (u32, f32)>,
        within: &RoaringBitmap,
        count: usize,
    ) -> Vec<Slot> {
        let mut best = Best::new(count);
        for &(passage, score) in scores {
            if score >= best.floor() && within.contains(self.words.owners[passage as usize]) {
                best.offer(score, self.words.owners[passage as usize]);
            }
        }
        best.slots()
    }

    fn scores_in(&self, passages: Range<usize>) -> impl Iterator<Item = &(u32, f32)> {
        let first = self.scores.partition_point(|&(passage, _)| (passage as usize) < passages.start);
        self.scores[first..].iter().take_while(move |&&(passage, _)| (passage as usize) < passages.end)
    }

    /// With its score.
    fn best_passage(&self, slot: Slot) -> Option<(u32, f32)> {
        self.scores_in(self.words.passages(slot)).copied().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn as_evidence(&self, score: f32) -> f32 {
        if score > 0.0 { -(-STEEPNESS * score / self.whole).exp_m1() } else { 0.0 }
    }

    /// From 0 to 1: its best passage's score, as a share of what the query's words could earn.
    pub fn evidence(&self, slot: Slot) -> f32 {
        self.as_evidence(self.best_passage(slot).map_or(0.0, |(_, score)| score))
    }

    /// The evidence of several memories read as one text, in which a word counts by the best share that has it.
    pub fn joint_evidence(&self, shares: impl Iterator<Item = (Slot, f32)>) -> f32 {
        let passages: Vec<_> =
            shares.filter_map(|(slot, share)| Some((self.best_passage(slot)?.0 as usize, share))).collect();
        let score = |&(holders, rarity): &(Holders<'_>, f32)| {
            let frequency = |&(passage, share): &(usize, f32)| {
                holders.first_in(passage..passage + 1).map_or(0.0, |posting| share * self.frequency(posting))
            };
            rarity * saturated(passages.iter().map(frequency).fold(0.0, f32::max))
        };
        self.as_evidence(self.terms.iter().map(score).sum())
    }
}
