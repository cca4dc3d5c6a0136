//! Decides whether two texts state the same finding.
//!
//! A model rates "CaTiO3 is stable" very close to "BaTiO3 is stable" and to "CaTiO3 is not stable". So
//! similar meaning is not enough, and the details must agree as well.

use std::collections::BTreeSet;

use memoryd_index::Query;
use unicode_normalization::UnicodeNormalization;

/// Paraphrases reach this cosine. Texts that share an identifier, and so a subject, need less.
const LEAST_COSINE: f64 = 0.8;
const LEAST_COSINE_WITH_IDENTIFIERS: f64 = 0.75;
/// If there are no vectors to compare, the texts must share this fraction of their words.
const LEAST_OVERLAP: f64 = 0.7;

const NEGATIONS: [&str; 13] = [
    "not", "no", "never", "none", "neither", "nor", "cannot", "without", "non", "fails", "failed", "lacks",
    "unable",
];
const NEGATING_PREFIXES: [&str; 6] = ["un", "in", "im", "ir", "non", "dis"];
const NUMBERS: [&str; 11] =
    ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];

/// Pairs of opposite directions. Each direction lists the prefixes of the words that express it.
const OPPOSITES: [[&[&str]; 2]; 4] = [
    [
        &[
            "increas", "rais", "rise", "rising", "rose", "higher", "more", "improv", "boost", "enhanc",
            "grow", "faster", "speed", "better",
        ],
        &[
            "decreas", "reduc", "lower", "less", "fewer", "worse", "drop", "fall", "fell", "shrink", "slow",
            "cut", "degrad",
        ],
    ],
    [&["above", "over", "exceed"], &["below", "under"]],
    [&["before", "earlier"], &["after", "later"]],
    [&["high", "positive", "enabl"], &["low", "negative", "disabl"]],
];

struct Particulars {
    /// All the words, in lower case.
    words: Vec<String>,
    /// Formulas, codes and paths as they are written, and numbers in a normal form.
    identifiers: BTreeSet<String>,
    /// The words that are capitalised in the middle of a sentence, in lower case.
    names: BTreeSet<String>,
}

/// Splits a word such as "3.50eV" into the number 3.5 and the rest.
fn leading_number(word: &str) -> Option<(f64, &str)> {
    let end = word.find(|c: char| !c.is_ascii_digit() && !"-.,".contains(c)).unwrap_or(word.len());
    Some((word[..end].replace(',', "").parse().ok()?, &word[end..]))
}

impl Particulars {
    fn of(text: &str) -> Self {
        let text = text.nfkc().collect::<String>().replace('−', "-").replace('’', "'").replace("n't", " not");
        let mut found = Self { words: Vec::new(), identifiers: BTreeSet::new(), names: BTreeSet::new() };
        let mut starts_sentence = true;
        for written in text.split_whitespace() {
            let word = written.trim_end_matches(|c: char| !c.is_alphanumeric()).trim_end_matches("'s");
            let word = word.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '-');
            match leading_number(word) {
                Some((number, unit)) => {
                    found.identifiers.insert(number.to_string());
                    found.identifiers.extend(
                        Some(unit.to_owned()).filter(|unit| unit.contains(|c: char| c.is_ascii_digit())),
                    );
                }
                None => word.split('-').for_each(|part| found.add_word(part, starts_sentence)),
            }
            starts_sentence = written.ends_with(['.', '!', '?', ':']);
        }
        found
    }

    fn add_word(&mut self, word: &str, starts_sentence: bool) {
        let lower = word.to_lowercase();
        let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
        if let Some(position) = NUMBERS.iter().position(|number| *number == lower) {
            self.identifiers.insert((position + 2).to_string());
        } else if word.contains(|c: char| c.is_ascii_digit() || "_/.".contains(c)) || has_inner_capital {
            self.identifiers.insert(word.to_owned());
        } else if word.starts_with(char::is_uppercase) && !starts_sentence && word.len() > 1 {
            self.names.insert(lower.clone());
        }
        self.words.push(lower);
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|ours| ours == word)
    }

    /// Counts "unstable" as a negation where the other text says "stable".
    fn is_negated_beside(&self, other: &Self) -> bool {
        let negates_theirs = |word: &str| {
            let mut stems = NEGATING_PREFIXES.iter().filter_map(|prefix| word.strip_prefix(prefix));
            !other.has(word) && stems.any(|stem| stem.len() > 3 && other.has(stem))
        };
        self.words.iter().filter(|word| NEGATIONS.contains(&word.as_str()) || negates_theirs(word)).count()
            % 2
            == 1
    }

    fn opposes(&self, other: &Self) -> bool {
        let sides = |text: &Self, pair: &[&[&str]; 2]| {
            pair.map(|starts| {
                text.words.iter().any(|word| {
                    starts.iter().any(|start| word.starts_with(start) && word.len() <= start.len() + 4)
                })
            })
        };
        OPPOSITES.iter().any(|pair| {
            matches!(
                (sides(self, pair), sides(other, pair)),
                ([true, false], [false, true]) | ([false, true], [true, false])
            )
        })
    }

    /// Returns whether only the first word differs. It may be a name, though its capital does not show that.
    fn has_other_subject(&self, other: &Self) -> bool {
        matches!((&self.words[..], &other.words[..]), ([ours, rest @ ..], [theirs, same @ ..]) if ours != theirs && rest == same)
    }
}

/// Only the start of a long text is compared word by word.
const COMPARED_BYTES: usize = 4096;

pub fn is_same_finding(first: &str, second: &str, cosine: Option<f64>) -> bool {
    let [a, b] =
        [first, second].map(|text| Particulars::of(&text[..text.floor_char_boundary(COMPARED_BYTES)]));
    let is_near = match cosine {
        Some(cosine) => {
            cosine >= if a.identifiers.is_empty() { LEAST_COSINE } else { LEAST_COSINE_WITH_IDENTIFIERS }
        }
        None => Query::new(first).overlap(&Query::new(second)) >= LEAST_OVERLAP,
    };
    is_near
        && a.identifiers == b.identifiers
        && a.names.iter().all(|name| b.has(name))
        && b.names.iter().all(|name| a.has(name))
        && a.is_negated_beside(&b) == b.is_negated_beside(&a)
        && !a.opposes(&b)
        && !a.has_other_subject(&b)
}
