//! Cuts a memory's text into the terms that are indexed.

use compact_str::{CompactString, format_compact};

use super::english::{is_common, stem, tells_time};
use super::literals;
use super::script::{clipped, fold, grams, runs};

/// A longer text is indexed in passages, and scores by its best one.
const PASSAGE_BYTES: usize = 1536;

/// Terms that no word can be, which mark a passage that says when, and a short text that ends in a question.
pub const TELLS_TIME: &str = "#time";
pub const ASKS: &str = "#asks";

/// Marks the memories of an author whom a query can name with `word`.
pub fn author_mark(word: &str) -> CompactString {
    format_compact!("@{word}")
}

#[derive(Debug, Default)]
pub struct Terms(pub(super) Vec<Passage>);

#[derive(Debug)]
pub(super) struct Passage {
    /// Each term once, with how often it occurs.
    pub counts: Vec<(CompactString, usize)>,
    /// How many words carry meaning; at least 1.
    pub length: u16,
}

impl Terms {
    pub fn of_memory(author: Option<&str>, text: &str) -> Self {
        let asks = text.len() <= PASSAGE_BYTES && text.trim_end().ends_with(['?', '？', '؟']);
        Self(passages(text).map(|passage| Passage::new(author, passage, asks)).collect())
    }

    pub(super) fn include(&self, term: &str) -> bool {
        self.0
            .iter()
            .any(|passage| passage.counts.binary_search_by(|(held, _)| held.as_str().cmp(term)).is_ok())
    }
}

pub fn passages(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let passage;
        (passage, text) = text.split_at(passage_end(text));
        Some(passage).filter(|passage| !passage.is_empty())
    })
}

/// At the end of a sentence if one is near, or else between two words.
fn passage_end(text: &str) -> usize {
    if text.len() <= PASSAGE_BYTES {
        return text.len();
    }
    let [start, end] = [PASSAGE_BYTES / 2, PASSAGE_BYTES].map(|at| text.floor_char_boundary(at));
    let last = |mark: &str| text[start..end].rfind(mark).map(|at| start + at + mark.len());
    [". ", "\n", "。", " "].into_iter().find_map(last).unwrap_or(end)
}

/// A person is named by any word of their name, and a handle such as `build-bot` only whole.
fn author_marks(author: &str) -> Vec<CompactString> {
    let folded = fold(author);
    let is_persons = author.starts_with(char::is_uppercase);
    let names: Vec<&str> = if is_persons { literals::tokens(&folded).collect() } else { vec![&folded] };
    names.into_iter().filter(|name| !is_common(name)).map(author_mark).collect()
}

impl Passage {
    /// Common words are indexed too, so that a name made only of them can be found.
    fn new(author: Option<&str>, text: &str, asks: bool) -> Self {
        let (mut terms, mut length) = (author.map(author_marks).unwrap_or_default(), 0u16);
        for part in author.into_iter().chain([text]) {
            for (run, is_unspaced) in runs(&fold(part)) {
                if is_unspaced {
                    terms.extend(grams(run, 1).inspect(|_| length += 1).chain(grams(run, 2)));
                } else {
                    length += u16::from(!is_common(run));
                    terms.push(stem(clipped(run)));
                    terms.extend(tells_time(run).then(|| TELLS_TIME.into()));
                }
            }
        }
        terms.extend(literals::tokens(text).flat_map(literals::forms).chain(asks.then(|| ASKS.into())));
        terms.sort_unstable();
        let counts = terms.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len()));
        Self { counts: counts.collect(), length: length.max(1) }
    }
}
