//! The inverted index, which maps each term to the passages that contain it.

use std::borrow::Cow;
use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::language::Language;
use super::postings::{Postings, SavedPostings};
use super::profile::{PackedProfile, Profile};
use super::query::Word;
use super::segment::{MAX_COUNT, Posting, hash_of, passage_of};
use super::terms::{self, NOT_ENGLISH, Terms};
use super::{english, literals, script};
use crate::column::Column;
use crate::part::{PartId, PartReader, Snapshot};
use crate::slot::{DEAD, Slot};

/// A term that is in more passages than this is common.
const COMMON_POSTINGS: usize = 1024;
/// The live passages of a longer list are counted in a sample of about this size.
const COUNTED_POSTINGS: usize = 16_384;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub live_passages: usize,
    pub live_length: usize,
    dead_length: usize,
    /// The number of live memories that have text.
    texts: u64,
}

#[derive(Default)]
pub struct KeywordIndex {
    /// Each list is sorted by passage. The postings of dead passages stay until the index is compacted.
    postings: Postings,
    /// Each passage's length in words, which is 0 once the passage is dead. `owners` has each passage's slot.
    pub(super) lengths: Column<u16>,
    pub(super) owners: Column<Slot>,
    /// Where each slot's passages end.
    ends: Column<u32>,
    /// Indexed by slot.
    profiles: Column<PackedProfile>,
    pub(super) totals: Totals,
    /// The live memories that are not English.
    not_english: RoaringBitmap,
    /// The languages, other than English, whose stems are in the index.
    pub(super) languages: Vec<Language>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedKeywords {
    postings: SavedPostings,
    lengths: Vec<PartId>,
    owners: Vec<PartId>,
    ends: Vec<PartId>,
    profiles: Vec<PartId>,
    totals: Totals,
}

impl KeywordIndex {
    pub fn save(&self, snapshot: &mut Snapshot) -> SavedKeywords {
        SavedKeywords {
            postings: self.postings.save(snapshot),
            lengths: self.lengths.save(snapshot),
            owners: self.owners.save(snapshot),
            ends: self.ends.save(snapshot),
            profiles: self.profiles.save(snapshot),
            totals: self.totals,
        }
    }

    pub fn restore(saved: SavedKeywords, reader: PartReader<'_>) -> Option<Self> {
        let mut words = Self {
            postings: Postings::restore(saved.postings, reader)?,
            lengths: Column::restore(&saved.lengths, reader)?,
            owners: Column::restore(&saved.owners, reader)?,
            ends: Column::restore(&saved.ends, reader)?,
            profiles: Column::restore(&saved.profiles, reader)?,
            totals: saved.totals,
            ..Self::default()
        };
        words.read_markers();
        Some(words)
    }

    fn read_markers(&mut self) {
        self.not_english = self.posting_list(NOT_ENGLISH).live().map(|it| self.owners.get(it)).collect();
        self.languages = Language::all().filter(|language| self.has_term(&language.marker())).collect();
    }

    pub fn profile(&self, slot: Slot) -> Profile {
        self.profiles.get(slot as usize).into()
    }

    pub fn not_english(&self) -> &RoaringBitmap {
        &self.not_english
    }

    pub fn is_mostly_not_english(&self) -> bool {
        2 * self.not_english.len() > self.totals.texts
    }

    /// Returns the postings of a word's stems in all the index's languages, as one list.
    pub(super) fn postings_of(&self, word: &Word) -> PostingList<'_> {
        let mut terms: Vec<_> = word.terms(self.languages.iter().copied()).map(|it| hash_of(&it)).collect();
        terms.sort_unstable();
        terms.dedup();
        let mut lists: Vec<_> = terms.into_iter().map(|term| self.postings.get(term)).collect();
        lists.retain(|list| !list.is_empty());
        if lists.len() < 2 {
            return PostingList { words: self, postings: lists.pop().unwrap_or_default() };
        }
        let mut merged = lists.concat();
        // Within a passage, the posting with the highest count sorts first and is kept.
        merged.sort_by_key(|&posting| posting ^ MAX_COUNT);
        merged.dedup_by_key(|posting| passage_of(*posting));
        PostingList { words: self, postings: Cow::Owned(merged) }
    }

    pub(super) fn passages(&self, slot: Slot) -> Range<usize> {
        let end_of = |slot: Slot| self.ends.get(slot as usize) as usize;
        slot.checked_sub(1).map_or(0, end_of)..end_of(slot)
    }

    fn lengths_of(&self, slot: Slot) -> impl Iterator<Item = u16> {
        self.passages(slot).map(|passage| self.lengths.get(passage))
    }

    pub fn has_length_of(&self, slot: Slot, terms: &Terms) -> bool {
        self.lengths_of(slot).eq(terms.passages.iter().map(|passage| passage.length))
    }

    /// Indexes the terms of the next slot.
    pub fn push(&mut self, terms: Terms) {
        if terms.contains(NOT_ENGLISH) {
            self.not_english.insert(self.ends.len() as Slot);
        }
        for (number, passage) in (self.lengths.len() as u32..).zip(&terms.passages) {
            self.postings.push(number, &passage.counts);
            self.languages.extend(passage.language.filter(|language| !self.languages.contains(language)));
        }
        self.push_memory(terms.profile.into(), terms.passages.iter().map(|passage| passage.length));
    }

    fn push_memory(&mut self, profile: PackedProfile, lengths: impl Iterator<Item = u16>) {
        let first = self.lengths.len();
        for length in lengths {
            self.lengths.push(length);
            self.owners.push(self.ends.len() as Slot);
            self.totals.live_passages += 1;
            self.totals.live_length += usize::from(length);
        }
        self.totals.texts += u64::from(self.lengths.len() > first);
        self.ends.push(self.lengths.len() as u32);
        self.profiles.push(profile);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.totals.texts -= u64::from(!self.passages(slot).is_empty());
        self.not_english.remove(slot);
        for passage in self.passages(slot) {
            let length = usize::from(self.lengths.get(passage));
            self.lengths.set(passage, 0);
            self.totals.live_passages -= 1;
            self.totals.live_length -= length;
            self.totals.dead_length += length;
        }
    }

    pub fn needs_compaction(&self) -> bool {
        self.totals.dead_length > self.totals.live_length.max(1 << 18)
    }

    pub fn compact(&mut self, new_slots: &[Slot]) {
        let old = std::mem::take(self);
        for (slot, _) in (0..).zip(new_slots).filter(|(_, to)| **to != DEAD) {
            self.push_memory(old.profiles.get(slot as usize), old.lengths_of(slot));
        }
        let mut next = 0..;
        let renumber = |length| if length == 0 { DEAD } else { next.next().unwrap_or(DEAD) };
        self.postings = old.postings.renumbered(&old.lengths.iter().map(renumber).collect::<Vec<_>>());
        self.read_markers();
    }

    pub fn posting_list(&self, term: &str) -> PostingList<'_> {
        PostingList { words: self, postings: self.postings.get(hash_of(term)) }
    }

    /// Whether a live memory has the term.
    pub fn has_term(&self, term: &str) -> bool {
        self.postings.stretches(hash_of(term)).flatten().any(|&posting| self.is_live(posting))
    }

    fn is_live(&self, posting: Posting) -> bool {
        self.lengths.get(passage_of(posting)) > 0
    }

    /// Returns `query` without the capitalised names of authors, unless only stop words would remain.
    pub fn without_authors(&self, query: &str) -> String {
        let is_author = |word: &&str| {
            let mut tokens = literals::tokens(word).filter(|token| *token != "s");
            tokens.next().filter(|_| tokens.next().is_none()).is_some_and(|name| {
                name.starts_with(char::is_uppercase)
                    && self.has_term(&terms::author_term(&script::fold(name)))
            })
        };
        let rest = query.split_whitespace().filter(|word| !is_author(word)).collect::<Vec<_>>().join(" ");
        let has_content_word =
            script::runs(&script::fold(&rest)).any(|(word, _)| !english::is_stop_word(word));
        if has_content_word { rest } else { query.into() }
    }
}

/// The passages that contain one term.
pub struct PostingList<'a> {
    words: &'a KeywordIndex,
    pub(super) postings: Cow<'a, [Posting]>,
}

impl PostingList<'_> {
    fn live(&self) -> impl Iterator<Item = usize> {
        self.postings
            .iter()
            .filter(|&&posting| self.words.is_live(posting))
            .map(|&posting| passage_of(posting))
    }

    pub fn is_common(&self) -> bool {
        self.postings.len() > COMMON_POSTINGS
    }

    /// Returns the term's inverse document frequency.
    pub fn idf(&self) -> f32 {
        let Totals { live_passages, dead_length, .. } = self.words.totals;
        let mut count = self.postings.len();
        if dead_length > 0 && count > 0 {
            let sample = self.postings.iter().step_by(count.div_ceil(COUNTED_POSTINGS));
            let size = sample.len();
            count = live_passages.min(count * sample.filter(|&&it| self.words.is_live(it)).count() / size);
        }
        ((live_passages as f32 - count as f32 + 0.5) / (count as f32 + 0.5)).ln_1p()
    }

    pub(super) fn first_in(&self, passages: Range<usize>) -> Option<Posting> {
        let at = self.postings.partition_point(|&posting| passage_of(posting) < passages.start);
        self.postings.get(at).copied().filter(|&posting| passage_of(posting) < passages.end)
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.first_in(self.words.passages(slot)).is_some()
    }
}
