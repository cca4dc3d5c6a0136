//! The keyword index, scored by BM25.

mod terms;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use self::terms::Terms;
use crate::{DEAD, Slot};

const K1: f32 = 0.9;
const B: f32 = 0.4;

/// A memory of ordinary length with each word of the query once has evidence 1 − e⁻ˢᵗᵉᵉᵖⁿᵉˢˢ, or 0.8.
const STEEPNESS: f32 = 1.6;

#[derive(Clone, Copy)]
struct Posting {
    slot: Slot,
    count: u32,
}

#[derive(Default)]
pub struct Words {
    /// Those of dead slots stay until the index is compacted, and count for nothing.
    postings: HashMap<CompactString, Vec<Posting>>,
    /// By slot: the length in words, or [`DEAD`].
    lengths: Vec<u32>,
    texts: usize,
    live_length: usize,
    dead_length: usize,
}

/// The lengths by slot, and each term's postings as little-endian pairs.
#[derive(Serialize, Deserialize)]
pub struct SavedWords(Vec<u32>, Vec<(String, ByteBuf)>);

impl Words {
    pub fn save(&self, moved_to: &[Slot]) -> SavedWords {
        let terms = self.postings.iter().map(|(term, postings)| {
            let moved = postings.iter().map(|posting| [moved_to[posting.slot as usize], posting.count]);
            let bytes: Vec<u8> =
                moved.filter(|[slot, _]| *slot != DEAD).flatten().flat_map(u32::to_le_bytes).collect();
            (term.to_string(), ByteBuf::from(bytes))
        });
        let lengths = self.lengths.iter().copied().filter(|&length| length != DEAD);
        SavedWords(lengths.collect(), terms.filter(|(_, bytes)| !bytes.is_empty()).collect())
    }

    pub fn restore(SavedWords(lengths, terms): SavedWords) -> Self {
        let posting = |[slot, count]: &[[u8; 4]; 2]| Posting {
            slot: u32::from_le_bytes(*slot),
            count: u32::from_le_bytes(*count),
        };
        let postings = |bytes: ByteBuf| bytes.as_chunks().0.as_chunks().0.iter().map(posting).collect();
        Self {
            postings: terms.into_iter().map(|(term, bytes)| (term.into(), postings(bytes))).collect(),
            texts: lengths.iter().filter(|&&length| length > 0).count(),
            live_length: lengths.iter().map(|&length| length as usize).sum(),
            dead_length: 0,
            lengths,
        }
    }

    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.lengths[slot as usize] == terms.length
    }

    /// Slots come in order, with no gap.
    pub fn push(&mut self, slot: Slot, terms: Terms) {
        self.lengths.push(terms.length);
        self.texts += usize::from(terms.length > 0);
        self.live_length += terms.length as usize;
        for (term, count) in terms.counts {
            self.postings.entry(term).or_insert_with(|| Vec::with_capacity(1)).push(Posting { slot, count });
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        let length = std::mem::replace(&mut self.lengths[slot as usize], DEAD) as usize;
        self.texts -= usize::from(length > 0);
        self.live_length -= length;
        self.dead_length += length;
    }

    pub fn is_wasteful(&self) -> bool {
        self.dead_length > self.live_length.max(1 << 18)
    }

    pub fn compact(&mut self, moved_to: &[Slot]) {
        self.postings.retain(|_, postings| {
            postings.retain_mut(|posting| {
                posting.slot = moved_to[posting.slot as usize];
                posting.slot != DEAD
            });
            postings.shrink_to_fit();
            !postings.is_empty()
        });
        self.postings.shrink_to_fit();
        self.lengths.retain(|&length| length != DEAD);
        self.dead_length = 0;
    }

    /// By slot, from 0 to 1: BM25 as a share of what the query's words could earn.
    ///
    /// A word that no memory has counts in that whole, so a query about something else scores low.
    pub fn evidence(&self, query: &Terms) -> Vec<f32> {
        let mut scores = vec![0.0f32; self.lengths.len()];
        let texts = self.texts as f32;
        let mean_length = self.live_length as f32 / texts;
        let mut whole = 0.0;
        for (term, _) in &query.counts {
            let postings = self.postings.get(term).map_or(&[][..], Vec::as_slice);
            let live = || postings.iter().filter(|posting| self.lengths[posting.slot as usize] != DEAD);
            let holders = live().count() as f32;
            let rarity = ((texts - holders + 0.5) / (holders + 0.5)).ln_1p();
            whole += rarity;
            for &Posting { slot, count } in live() {
                let length = 1.0 - B + B * self.lengths[slot as usize] as f32 / mean_length;
                scores[slot as usize] += rarity * count as f32 * (K1 + 1.0) / (count as f32 + K1 * length);
            }
        }
        for score in scores.iter_mut().filter(|score| **score > 0.0) {
            *score = -(-STEEPNESS * *score / whole).exp_m1();
        }
        scores
    }
}
