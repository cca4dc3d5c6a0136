//! Cuts text into the terms that are indexed and searched.

use compact_str::{CompactString, ToCompactString};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer run of letters is a hash or an encoding, and its start tells it apart.
const TERM_BYTES: usize = 128;
/// Only this many different terms of a query count.
const QUERY_TERMS: usize = 512;

#[derive(Debug, Default)]
pub struct Terms {
    /// Each term once, with how often it occurs.
    pub(super) counts: Vec<(CompactString, u32)>,
    /// How many words carry meaning; at least 1 if there is any term.
    pub(super) length: u32,
}

impl Terms {
    /// Common words are indexed too, so that a name made only of them can be found.
    pub fn of_memory(author: Option<&str>, text: &str) -> Self {
        let (mut terms, mut length) = (Vec::new(), 0);
        for part in author.into_iter().chain([text]) {
            for (run, is_unspaced) in runs(&fold(part)) {
                if is_unspaced {
                    terms.extend(grams(run, 1).inspect(|_| length += 1).chain(grams(run, 2)));
                } else {
                    length += u32::from(!is_common(run));
                    terms.push(stem(run));
                }
            }
        }
        Self { length: length.max(u32::from(!terms.is_empty())), counts: count(terms) }
    }

    /// From 0 to 1: the share of their terms that both have.
    pub fn overlap(&self, other: &Self) -> f64 {
        let is_in_other = |term| other.counts.binary_search_by(|(theirs, _)| theirs.cmp(term)).is_ok();
        let shared = self.counts.iter().filter(|(term, _)| is_in_other(term)).count();
        shared as f64 / (self.counts.len() + other.counts.len() - shared).max(1) as f64
    }

    /// Common words count only in a query that has no others.
    pub fn of_query(query: &str) -> Self {
        let (mut telling, mut common) = (Vec::new(), Vec::new());
        for (run, is_unspaced) in runs(&fold(query)) {
            match (is_unspaced, run.chars().count()) {
                (true, 1 | 2) => telling.push(run.into()),
                // In a phrase, a Chinese character may be a word by itself.
                (true, _) => {
                    telling.extend(grams(run, 2).chain(grams(run, 1).filter(|one| one.starts_with(is_han))))
                }
                (false, _) if is_common(run) => common.push(stem(run)),
                (false, _) => telling.push(stem(run)),
            }
        }
        let mut terms = if telling.is_empty() { common } else { telling };
        let mut seen = foldhash::HashSet::default();
        terms.retain(|term| seen.len() < QUERY_TERMS && seen.insert(term.clone()));
        Self { length: terms.len() as u32, counts: count(terms) }
    }
}

fn count(mut terms: Vec<CompactString>) -> Vec<(CompactString, u32)> {
    terms.sort_unstable();
    terms.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len() as u32)).collect()
}

/// Lower case, without accents, and with one form for widths, ligatures and subscripts.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Only these marks are accents. Others, as in Japanese and Hindi, make a different letter.
    let is_accent = |c: char| matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}');
    let mut folded = String::with_capacity(text.len());
    for c in text.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_accent(c)).nfc() {
        match c {
            // ß, ø, ł and their like have no accent to take off.
            '\u{df}'..='\u{24f}' if c.is_alphabetic() => {
                folded.push_str(deunicode::deunicode_char(c).unwrap_or(""))
            }
            'ς' => folded.push('σ'),
            _ => folded.push(c),
        }
    }
    folded
}

fn is_han(c: char) -> bool {
    matches!(c, '々' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Scripts whose words no space sets apart: Chinese, Japanese, Thai, and Korean with its attached particles.
fn is_unspaced(c: char) -> bool {
    is_han(c) || matches!(c, '\u{3040}'..='\u{30ff}' | '\u{e00}'..='\u{e7f}' | '\u{ac00}'..='\u{d7af}')
}

/// The runs of letters and digits, each with whether its script is unspaced.
fn runs(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    let script =
        |c: char| (c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))).then(|| is_unspaced(c));
    std::iter::from_fn(move || {
        let (start, unspaced) = text.char_indices().find_map(|(at, c)| Some((at, script(c)?)))?;
        let rest = &text[start..];
        let run;
        (run, text) = rest.split_at(rest.find(|c| script(c) != Some(unspaced)).unwrap_or(rest.len()));
        Some((run, unspaced))
    })
}

/// Every `size` neighbouring characters. Pairs find words without a dictionary.
fn grams(run: &str, size: usize) -> impl Iterator<Item = CompactString> {
    let starts = || run.char_indices().map(|(at, _)| at);
    starts().zip(starts().chain([run.len()]).skip(size)).map(|(start, end)| run[start..end].into())
}

fn stem(word: &str) -> CompactString {
    let word = &word[..word.floor_char_boundary(TERM_BYTES)];
    Stemmer::create(Algorithm::English).stem(word).to_compact_string()
}

/// English words of grammar, with the pieces that an apostrophe leaves.
#[rustfmt::skip]
fn is_common(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "this" | "that" | "these" | "those" | "some" | "any" | "such"
        | "i" | "me" | "my" | "we" | "us" | "our" | "you" | "your" | "he" | "him" | "his" | "she" | "her"
        | "it" | "its" | "they" | "them" | "their" | "there"
        | "what" | "which" | "who" | "whom" | "whose" | "when" | "where" | "why" | "how"
        | "am" | "is" | "are" | "was" | "were" | "be" | "been" | "being" | "do" | "does" | "did"
        | "has" | "have" | "had" | "will" | "would" | "can" | "could" | "shall" | "should" | "might"
        | "and" | "or" | "but" | "if" | "so" | "as" | "than" | "then" | "too" | "very" | "just"
        | "of" | "in" | "on" | "at" | "to" | "for" | "from" | "by" | "with" | "about" | "into"
        | "s" | "t" | "d" | "m" | "ll" | "re" | "ve")
}
