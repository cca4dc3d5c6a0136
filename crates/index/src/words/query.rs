//! What a query asks of the keyword index.

use std::cmp::Reverse;

use compact_str::CompactString;

use super::english::{asks_when, is_common, stem};
use super::literals;
use super::script::{clipped, fold, grams, is_han, runs};
use super::terms::{Terms, author_mark, passages};

/// Only this many different words of a query count, and of its tokens this many as names and codes.
const MOST_WORDS: usize = 512;
const MOST_TOKENS: usize = 64;

#[derive(Debug)]
pub struct Word {
    pub term: CompactString,
    /// As the query has it, folded.
    pub spelling: CompactString,
}

/// A token that counts as it is written.
#[derive(Debug)]
pub struct Literal {
    pub forms: Vec<CompactString>,
    /// The positions of its words among the query's.
    pub words: Vec<usize>,
    pub is_code: bool,
    /// The mark of an author of this name.
    pub author: CompactString,
}

#[derive(Debug)]
pub struct Query {
    /// Each once.
    pub(crate) words: Vec<Word>,
    pub(crate) literals: Vec<Literal>,
    /// For each token that could name an author, that author's mark and the token's first term.
    pub(crate) names: Vec<(CompactString, CompactString)>,
    pub(crate) asks_when: bool,
}

/// Common words count only in a text that has no others.
fn words_of(folded: &str) -> Vec<Word> {
    let (mut telling, mut common) = (Vec::new(), Vec::new());
    let gram = |term: CompactString| Word { spelling: term.clone(), term };
    for (run, is_unspaced) in runs(folded) {
        let word = || Word { term: stem(clipped(run)), spelling: clipped(run).into() };
        match (is_unspaced, run.chars().count()) {
            (true, 1 | 2) => telling.push(gram(run.into())),
            // In a phrase, a Chinese character may be a word by itself.
            (true, _) => telling
                .extend(grams(run, 2).chain(grams(run, 1).filter(|one| one.starts_with(is_han))).map(gram)),
            (false, _) if is_common(run) => common.push(word()),
            (false, _) => telling.push(word()),
        }
    }
    let (mut words, mut seen) =
        (if telling.is_empty() { common } else { telling }, foldhash::HashSet::default());
    words.retain(|word| seen.len() < MOST_WORDS && seen.insert(word.term.clone()));
    words
}

impl Query {
    pub fn new(text: &str) -> Self {
        let folded = fold(text);
        let opening: Vec<&str> = runs(&folded).map(|(run, _)| run).take(3).collect();
        let mut query = Self {
            words: words_of(&folded),
            literals: Vec::new(),
            names: Vec::new(),
            asks_when: asks_when(&opening),
        };
        let tokens: Vec<&str> = literals::tokens(text).take(MOST_TOKENS).collect();
        for (position, &token) in
            tokens.iter().enumerate().filter(|(at, token)| !tokens[..*at].contains(token))
        {
            let folded = fold(token);
            let place = |(run, _)| query.words.iter().position(|word| word.spelling == run);
            let words: Vec<usize> = runs(&folded).filter_map(place).collect();
            let Some(first) = words.first().map(|&word| query.words[word].term.clone()) else { continue };
            let (mut forms, is_code) = (literals::forms(token), literals::is_code(token));
            // A sentence's first capital does not make a name.
            if position == 0 && tokens.len() > 1 && !is_code && !token.chars().skip(1).any(char::is_uppercase)
            {
                forms.clear();
            }
            // A code of one word needs no term of its own to be found in another case.
            let is_number = token.chars().all(char::is_numeric);
            if is_code
                && words.len() == 1
                && query.words[words[0]].spelling == folded
                && (!is_number || tokens.len() == 1)
            {
                forms.push(first.clone());
            }
            let author = author_mark(&folded);
            query.names.push((author.clone(), first));
            if !forms.is_empty() {
                query.literals.push(Literal { forms, words, is_code, author });
            }
        }
        query
    }

    /// Those of its words that a memory with these terms has, as the query spells them.
    pub fn found_in(&self, terms: &Terms) -> Vec<String> {
        self.words
            .iter()
            .filter(|word| terms.include(&word.term))
            .map(|word| word.spelling.to_string())
            .collect()
    }

    /// The first of the passages of `text` that have most of its words.
    pub fn best_passage<'a>(&self, text: &'a str) -> &'a str {
        let found = |passage: &&str| Reverse(self.found_in(&Terms::of_memory(None, passage)).len());
        passages(text).min_by_key(found).unwrap_or(text)
    }

    /// From 0 to 1: the share of their words that both have.
    pub fn overlap(&self, other: &Self) -> f64 {
        let is_in_other = |word: &&Word| other.words.iter().any(|theirs| theirs.term == word.term);
        let shared = self.words.iter().filter(is_in_other).count();
        shared as f64 / (self.words.len() + other.words.len() - shared).max(1) as f64
    }
}
