//! The inverted index, which maps each term to the passages that contain it.

use std::borrow::Cow;
use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::dictionary::{COUNT_BITS, Dictionary};
pub use super::dictionary::{MAX_COUNT, Posting, passage_of};
use super::language::Language;
use super::profile::Profile;
use super::query::Word;
use super::terms::{self, NOT_ENGLISH, Terms};
use super::{english, literals, script};
use crate::slot::{DEAD, Slot};

pub struct KeywordIndex {
    /// Each list is sorted by passage. The postings of dead passages stay until the index is compacted.
    postings: Dictionary,
    /// Each passage's length in words, which is 0 once the passage is dead. `owners` has each passage's slot.
    pub(super) lengths: Vec<u16>,
    pub(super) owners: Vec<Slot>,
    /// The first passage of each slot, followed by one entry that marks the end.
    starts: Vec<u32>,
    /// Indexed by slot.
    profiles: Vec<Profile>,
    pub(super) live_passages: usize,
    pub(super) live_length: usize,
    dead_length: usize,
    /// The number of live memories that have text, and those of them that are not English.
    texts: u64,
    not_english: RoaringBitmap,
}

impl Default for KeywordIndex {
    fn default() -> Self {
        Self::from_parts(&[], Dictionary::default(), Vec::new())
    }
}

/// The first list has the lengths of each memory's passages, with a 0 after each memory. The second is the
/// dictionary, and the third has each memory's profile.
#[derive(Serialize, Deserialize)]
pub struct SavedKeywords<'a>(Vec<u16>, #[serde(borrow)] Cow<'a, Bytes>, Vec<Profile>);

impl KeywordIndex {
    /// Returns each passage's number once the dead ones are gone.
    fn new_numbers(&self) -> Vec<u32> {
        let mut next = 0..;
        self.lengths
            .iter()
            .map(|&length| if length == 0 { DEAD } else { next.next().unwrap_or(DEAD) })
            .collect()
    }

    fn live_lengths(&self, new_slots: &[Slot]) -> Vec<u16> {
        let live = (0..).zip(new_slots).filter(|(_, to)| **to != DEAD);
        live.flat_map(|(slot, _)| self.lengths[self.passages(slot)].iter().copied().chain([0])).collect()
    }

    fn live_profiles(&self, new_slots: &[Slot]) -> Vec<Profile> {
        self.profiles
            .iter()
            .zip(new_slots)
            .filter(|(_, to)| **to != DEAD)
            .map(|(profile, _)| *profile)
            .collect()
    }

    pub fn save(&self, new_slots: &[Slot]) -> SavedKeywords<'_> {
        SavedKeywords(
            self.live_lengths(new_slots),
            Cow::Owned(self.postings.save(&self.new_numbers()).into()),
            self.live_profiles(new_slots),
        )
    }

    pub fn restore(SavedKeywords(lengths, terms, profiles): SavedKeywords<'_>) -> Self {
        Self::from_parts(&lengths, Dictionary::restore(&terms), profiles)
    }

    fn from_parts(lengths: &[u16], postings: Dictionary, profiles: Vec<Profile>) -> Self {
        let mut words = Self {
            postings,
            profiles,
            lengths: Vec::new(),
            owners: Vec::new(),
            starts: vec![0],
            live_passages: 0,
            live_length: 0,
            dead_length: 0,
            texts: 0,
            not_english: RoaringBitmap::new(),
        };
        for of_memory in lengths.split_inclusive(|&length| length == 0) {
            words.push_lengths(of_memory.iter().copied().filter(|&length| length > 0));
        }
        words.not_english = words.posting_list(NOT_ENGLISH).live().map(|it| words.owners[it]).collect();
        words
    }

    pub fn profile(&self, slot: Slot) -> &Profile {
        &self.profiles[slot as usize]
    }

    pub fn not_english(&self) -> &RoaringBitmap {
        &self.not_english
    }

    pub fn is_mostly_not_english(&self) -> bool {
        2 * self.not_english.len() > self.texts
    }

    /// Returns the languages, other than English, whose stems are in the index.
    pub(super) fn languages(&self) -> Vec<Language> {
        Language::all().filter(|language| !self.postings(&language.marker()).is_empty()).collect()
    }

    /// Returns the postings of a word's stems in English and in `languages`, as one list.
    pub(super) fn postings_of(&self, word: &Word, languages: &[Language]) -> Cow<'_, [Posting]> {
        let mut lists: Vec<_> =
            word.terms(languages.iter().copied()).map(|term| self.postings(&term)).collect();
        lists.retain(|list| !list.is_empty());
        lists.dedup_by_key(|list| list.as_ptr());
        if lists.len() < 2 {
            return Cow::Borrowed(lists.pop().unwrap_or_default());
        }
        let mut merged = lists.concat();
        // Within a passage, the posting with the highest count sorts first and is kept.
        merged.sort_by_key(|&posting| posting ^ MAX_COUNT);
        merged.dedup_by_key(|posting| passage_of(*posting));
        Cow::Owned(merged)
    }

    pub(super) fn passages(&self, slot: Slot) -> Range<usize> {
        self.starts[slot as usize] as usize..self.starts[slot as usize + 1] as usize
    }

    fn postings(&self, term: &str) -> &[Posting] {
        self.postings.get(term)
    }

    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.lengths[self.passages(slot)].iter().eq(terms.0.iter().map(|passage| &passage.length))
    }

    /// Indexes the terms of the next slot.
    pub fn push(&mut self, terms: Terms) {
        if terms.contains(NOT_ENGLISH) {
            self.not_english.insert(self.starts.len() as Slot - 1);
        }
        let Terms(passages, profile) = terms;
        self.profiles.push(profile);
        let first = self.lengths.len() as u32;
        self.push_lengths(passages.iter().map(|passage| passage.length));
        for (number, passage) in (first..).zip(passages) {
            for (term, count) in passage.counts {
                self.postings.push(&term, number << COUNT_BITS | MAX_COUNT.min(count as u32));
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
        let end = self.lengths.len() as u32;
        self.texts += u64::from(self.starts.last() != Some(&end));
        self.starts.push(end);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.texts -= u64::from(!self.passages(slot).is_empty());
        self.not_english.remove(slot);
        for passage in self.passages(slot) {
            let length = usize::from(std::mem::take(&mut self.lengths[passage]));
            self.live_passages -= 1;
            self.live_length -= length;
            self.dead_length += length;
        }
    }

    pub fn needs_compaction(&self) -> bool {
        self.dead_length > self.live_length.max(1 << 18)
    }

    pub fn compact(&mut self, new_slots: &[Slot]) {
        let mut postings = std::mem::take(&mut self.postings);
        postings.renumber(&self.new_numbers());
        *self = Self::from_parts(&self.live_lengths(new_slots), postings, self.live_profiles(new_slots));
    }

    pub fn posting_list(&self, term: &str) -> PostingList<'_> {
        PostingList { words: self, postings: self.postings(term) }
    }

    /// Returns `query` without the capitalised names of authors, unless only stop words would remain.
    pub fn without_authors(&self, query: &str) -> String {
        let is_author = |word: &&str| {
            let mut tokens = literals::tokens(word).filter(|token| *token != "s");
            tokens.next().filter(|_| tokens.next().is_none()).is_some_and(|name| {
                name.starts_with(char::is_uppercase)
                    && self.posting_list(&terms::author_term(&script::fold(name))).any()
            })
        };
        let rest = query.split_whitespace().filter(|word| !is_author(word)).collect::<Vec<_>>().join(" ");
        let has_content_word =
            script::runs(&script::fold(&rest)).any(|(word, _)| !english::is_stop_word(word));
        if has_content_word { rest } else { query.into() }
    }
}

/// The passages that contain one term.
#[derive(Clone, Copy)]
pub struct PostingList<'a> {
    pub(super) words: &'a KeywordIndex,
    pub(super) postings: &'a [Posting],
}

impl PostingList<'_> {
    fn live(self) -> impl Iterator<Item = usize> {
        self.postings.iter().map(|&posting| passage_of(posting)).filter(move |&it| self.words.lengths[it] > 0)
    }

    pub fn any(self) -> bool {
        self.live().next().is_some()
    }

    /// Returns the term's inverse document frequency.
    pub fn idf(self) -> f32 {
        let count =
            if self.words.dead_length == 0 { self.postings.len() } else { self.live().count() } as f32;
        ((self.words.live_passages as f32 - count + 0.5) / (count + 0.5)).ln_1p()
    }

    pub(super) fn first_in(self, passages: Range<usize>) -> Option<Posting> {
        let at = self.postings.partition_point(|&posting| passage_of(posting) < passages.start);
        self.postings.get(at).copied().filter(|&posting| passage_of(posting) < passages.end)
    }

    pub fn contains(self, slot: Slot) -> bool {
        self.first_in(self.words.passages(slot)).is_some()
    }
}
