//! The keyword index: for each term, the passages that have it.

mod bm25;
mod english;
mod literals;
mod query;
mod script;
mod terms;

use std::borrow::Cow;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use smallvec::SmallVec;

pub use self::bm25::Matches;
pub use self::literals::worths_of;
pub use self::query::Query;
pub use self::terms::{ASKS, TELLS_TIME, Terms};
use crate::{DEAD, Slot};

/// A passage's number, then in four bits how often it has the term. Higher counts would add little.
type Posting = u32;
const COUNT_BITS: u32 = 4;
const MOST_COUNT: u32 = (1 << COUNT_BITS) - 1;

fn passage_of(posting: Posting) -> usize {
    (posting >> COUNT_BITS) as usize
}

pub struct Words {
    /// In the order of their passages. Those of dead ones stay until the index is compacted.
    postings: HashMap<CompactString, SmallVec<[Posting; 4]>>,
    /// By passage: the length in words, which is 0 once it is dead, and the memory.
    lengths: Vec<u16>,
    owners: Vec<Slot>,
    /// By slot, its first passage; and one more entry for the end.
    starts: Vec<u32>,
    live_passages: usize,
    live_length: usize,
    dead_length: usize,
}

impl Default for Words {
    fn default() -> Self {
        Self::restore(SavedWords(Vec::new(), Vec::new()))
    }
}

/// The lengths of each memory's passages, with a 0 after its last; and each term's little-endian postings.
#[derive(Serialize, Deserialize)]
pub struct SavedWords<'a>(Vec<u16>, #[serde(borrow)] Vec<(&'a str, Cow<'a, Bytes>)>);

impl Words {
    pub fn save(&self, moved_to: &[Slot]) -> SavedWords<'_> {
        let mut next = 0..;
        let renumber = |&length: &u16| if length == 0 { DEAD } else { next.next().unwrap_or(DEAD) };
        let numbers: Vec<u32> = self.lengths.iter().map(renumber).collect();
        let terms = self.postings.iter().filter_map(|(term, postings)| {
            let live = postings.iter().filter(|&&posting| numbers[passage_of(posting)] != DEAD);
            let moved =
                live.map(|&posting| numbers[passage_of(posting)] << COUNT_BITS | posting & MOST_COUNT);
            let bytes: Vec<u8> = moved.flat_map(u32::to_le_bytes).collect();
            (!bytes.is_empty()).then(|| (term.as_str(), Cow::Owned(bytes.into())))
        });
        let live = (0..).zip(moved_to).filter(|(_, to)| **to != DEAD);
        let lengths = live.flat_map(|(slot, _)| self.lengths[self.passages(slot)].iter().copied().chain([0]));
        SavedWords(lengths.collect(), terms.collect())
    }

    pub fn restore(SavedWords(lengths, terms): SavedWords<'_>) -> Self {
        let postings =
            |bytes: &[u8]| bytes.as_chunks().0.iter().map(|four| u32::from_le_bytes(*four)).collect();
        let mut words = Self {
            postings: terms.iter().map(|(term, bytes)| ((*term).into(), postings(bytes))).collect(),
            lengths: Vec::new(),
            owners: Vec::new(),
            starts: vec![0],
            live_passages: 0,
            live_length: 0,
            dead_length: 0,
        };
        for of_memory in lengths.split_inclusive(|&length| length == 0) {
            words.push_lengths(of_memory.iter().copied().filter(|&length| length > 0));
        }
        words
    }

    fn passages(&self, slot: Slot) -> Range<usize> {
        self.starts[slot as usize] as usize..self.starts[slot as usize + 1] as usize
    }

    fn postings(&self, term: &str) -> &[Posting] {
        self.postings.get(term).map_or(&[], SmallVec::as_slice)
    }

    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.lengths[self.passages(slot)].iter().eq(terms.0.iter().map(|passage| &passage.length))
    }

    /// Gives the next slot its terms.
    pub fn push(&mut self, Terms(passages): Terms) {
        let first = self.lengths.len() as u32;
        self.push_lengths(passages.iter().map(|passage| passage.length));
        for (number, passage) in (first..).zip(passages) {
            for (term, count) in passage.counts {
                self.postings
                    .entry(term)
                    .or_default()
                    .push(number << COUNT_BITS | MOST_COUNT.min(count as u32));
            }
        }
    }

    fn push_lengths(&mut self, lengths: impl Iterator<Item = u16>) {
        for length in lengths {
            self.lengths.push(length);
            self.owners.push(self.starts.len() as Slot - 1);
            self.live_passages += 1;
            self.live_length += usize::from(length);
        }
        self.starts.push(self.lengths.len() as u32);
    }

    pub fn remove(&mut self, slot: Slot) {
        for passage in self.passages(slot) {
            let length = usize::from(std::mem::take(&mut self.lengths[passage]));
            self.live_passages -= 1;
            self.live_length -= length;
            self.dead_length += length;
        }
    }

    pub fn is_wasteful(&self) -> bool {
        self.dead_length > self.live_length.max(1 << 18)
    }

    pub fn compact(&mut self, moved_to: &[Slot]) {
        *self = Self::restore(self.save(moved_to));
    }

    pub fn holders(&self, term: &str) -> Holders<'_> {
        Holders { words: self, postings: self.postings(term) }
    }

    /// `query` without the capitalised names of authors, unless it has nothing else.
    pub fn without_authors(&self, query: &str) -> String {
        let is_author = |word: &&str| {
            let mut tokens = literals::tokens(word).filter(|token| *token != "s");
            tokens.next().filter(|_| tokens.next().is_none()).is_some_and(|name| {
                name.starts_with(char::is_uppercase)
                    && self.holders(&terms::author_mark(&script::fold(name))).any()
            })
        };
        let rest = query.split_whitespace().filter(|word| !is_author(word)).collect::<Vec<_>>().join(" ");
        let says_more = script::runs(&script::fold(&rest)).any(|(word, _)| !english::is_common(word));
        if says_more { rest } else { query.into() }
    }
}

/// The passages that have one term.
#[derive(Clone, Copy)]
pub struct Holders<'a> {
    words: &'a Words,
    postings: &'a [Posting],
}

impl Holders<'_> {
    fn live(self) -> impl Iterator<Item = usize> {
        self.postings.iter().map(|&posting| passage_of(posting)).filter(move |&it| self.words.lengths[it] > 0)
    }

    pub fn any(self) -> bool {
        self.live().next().is_some()
    }

    /// How much it says that a passage has the term.
    pub fn rarity(self) -> f32 {
        let holders =
            if self.words.dead_length == 0 { self.postings.len() } else { self.live().count() } as f32;
        ((self.words.live_passages as f32 - holders + 0.5) / (holders + 0.5)).ln_1p()
    }

    fn first_in(self, passages: Range<usize>) -> Option<Posting> {
        let at = self.postings.partition_point(|&posting| passage_of(posting) < passages.start);
        self.postings.get(at).copied().filter(|&posting| passage_of(posting) < passages.end)
    }

    pub fn include(self, slot: Slot) -> bool {
        self.first_in(self.words.passages(slot)).is_some()
    }
}
