//! Splits a memory's text into the terms that are indexed.

use compact_str::{CompactString, format_compact};

use super::english::{is_stop_word, mentions_time};
use super::language::{Detected, Language, detect};
use super::literals;
use super::profile::Profile;
use super::script::{camel_case_words, fold, lower_case, ngrams, runs, truncated};
use super::segment::{TermHash, hash_of};
use super::stem_cache::stem_hash;

/// A longer text is indexed in passages, and scores by its best one.
const PASSAGE_BYTES: usize = 1536;

/// These terms cannot collide with a word. The first marks a passage that mentions a time, and the second
/// marks the first passage of a memory that is mostly not English.
pub const MENTIONS_TIME: &str = "#time";
pub const NOT_ENGLISH: &str = "#foreign";

/// Returns the term that marks the memories of an author whom a query can name with `word`.
pub fn author_term(word: &str) -> CompactString {
    format_compact!("@{word}")
}

#[derive(Debug, Default)]
pub struct Terms {
    pub(super) passages: Vec<Passage>,
    pub(super) profile: Profile,
}

#[derive(Debug)]
pub(super) struct Passage {
    /// The distinct terms in sorted order, each with its frequency.
    pub counts: Vec<(TermHash, u32)>,
    /// The number of words other than stop words, and at least 1.
    pub length: u16,
    /// The language whose stems it has, besides the English ones.
    pub language: Option<Language>,
}

impl Terms {
    pub fn of_memory(author: Option<&str>, text: &str) -> Self {
        let passages: Vec<_> = passages(text).map(|passage| (passage, detect(passage))).collect();
        let not_english = passages.iter().filter(|(_, detected)| detected.is_not_english).count();
        let mut mark = (2 * not_english > passages.len()).then_some(NOT_ENGLISH);
        let index = |(passage, detected)| Passage::new(author, passage, detected, mark.take());
        let passages: Vec<_> = passages.into_iter().map(index).collect();
        let words = passages.iter().map(|passage| usize::from(passage.length)).sum();
        Self { passages, profile: Profile::of(author, text, words) }
    }

    /// Keeps the memory from counting as a copy of another, because it holds more than its text.
    pub fn never_a_copy(self) -> Self {
        Self { profile: Profile { wording: 0, ..self.profile }, ..self }
    }

    pub(super) fn contains(&self, term: &str) -> bool {
        let term = hash_of(term);
        self.passages.iter().any(|passage| passage.counts.binary_search_by_key(&term, |it| it.0).is_ok())
    }
}

pub fn passages(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let passage;
        (passage, text) = text.split_at(passage_end(text));
        Some(passage).filter(|passage| !passage.is_empty())
    })
}

/// A passage ends with a sentence if one ends nearby, and otherwise between two words.
fn passage_end(text: &str) -> usize {
    if text.len() <= PASSAGE_BYTES {
        return text.len();
    }
    let [start, end] = [PASSAGE_BYTES / 2, PASSAGE_BYTES].map(|at| text.floor_char_boundary(at));
    let last = |mark: &str| text[start..end].rfind(mark).map(|at| start + at + mark.len());
    [". ", "\n", "。", " "].into_iter().find_map(last).unwrap_or(end)
}

/// Any word of a person's name identifies them. A handle such as `build-bot` matches only as a whole.
fn author_terms(author: &str) -> Vec<CompactString> {
    let folded = fold(author);
    let is_person = author.starts_with(char::is_uppercase);
    let names: Vec<&str> = if is_person { literals::tokens(&folded).collect() } else { vec![&folded] };
    names.into_iter().filter(|name| !is_stop_word(name)).map(author_term).collect()
}

impl Passage {
    /// Stop words are indexed too, so that a name that consists only of them can be found.
    fn new(author: Option<&str>, text: &str, detected: Detected, mark: Option<&str>) -> Self {
        let mut terms = author.map(author_terms).unwrap_or_default();
        let mut hashes = Vec::with_capacity(text.len() / 4);
        let mut length = 0u16;
        for part in author.into_iter().chain([text]) {
            for (run, is_unspaced) in runs(&fold(part)) {
                if is_unspaced {
                    terms.extend(ngrams(run, 1).inspect(|_| length += 1).chain(ngrams(run, 2)));
                } else {
                    length += u16::from(!is_stop_word(run));
                    hashes.push(stem_hash(truncated(run)));
                    terms.extend(mentions_time(run).then(|| MENTIONS_TIME.into()));
                }
            }
        }
        let inner_words = runs(text).flat_map(|(run, _)| camel_case_words(truncated(run)));
        hashes.extend(inner_words.map(|word| stem_hash(&fold(word))));
        // These stems are additional, so a wrong guess of the language loses no match.
        if let Some(language) = detected.language {
            let lower_case = lower_case(text);
            let words = runs(&lower_case).filter(|(_, is_unspaced)| !is_unspaced);
            terms.extend(
                words.map(|(word, _)| language.stem_term(truncated(word))).chain([language.marker()]),
            );
        }
        terms.extend(literals::tokens(text).flat_map(literals::forms).chain(mark.map(Into::into)));
        hashes.extend(terms.iter().map(|term| hash_of(term)));
        hashes.sort_unstable();
        let mut counts = Vec::with_capacity(hashes.len());
        counts.extend(hashes.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)));
        Self { counts, length: length.max(1), language: detected.language }
    }
}
