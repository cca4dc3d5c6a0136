//! Parses a query into the terms to look up in the keyword index.

use std::cmp::Reverse;

use compact_str::CompactString;

use super::english::{asks_for_several, asks_what_you_said, asks_when, is_stop_word};
use super::language::{Language, detect, stem};
use super::literals;
use super::script::{camel_case_words, fold, is_han, lower_case, ngrams, runs, truncated};
use super::segment::hash_of;
use super::stem_cache::stem_hash;
use super::terms::{Terms, author_term, passages};

/// Only a query's first `MAX_WORDS` distinct words count, and only its first `MAX_TOKENS` tokens can be
/// literals.
const MAX_WORDS: usize = 512;
const MAX_TOKENS: usize = 64;

#[derive(Debug)]
pub struct Word {
    pub term: CompactString,
    /// The word as the query spells it, after folding.
    pub spelling: CompactString,
    /// The word in lower case, with its accents.
    accented: CompactString,
}

impl Word {
    /// Returns the terms that find the word in English and in each of `languages`.
    pub fn terms(&self, languages: impl Iterator<Item = Language>) -> impl Iterator<Item = CompactString> {
        [self.term.clone()].into_iter().chain(languages.map(|language| language.stem_term(&self.accented)))
    }
}

/// A token that matches as it is written.
#[derive(Debug)]
pub struct Literal {
    pub forms: Vec<CompactString>,
    /// The positions of its words among the query's.
    pub words: Vec<usize>,
    pub is_code: bool,
    /// The term that would mark an author of this name.
    pub author: CompactString,
}

#[derive(Debug)]
pub struct Query {
    /// The distinct words.
    pub(crate) words: Vec<Word>,
    pub(crate) literals: Vec<Literal>,
    /// Each token that could name an author has an entry: the author's term and the token's first term.
    pub(crate) names: Vec<(CompactString, CompactString)>,
    pub(crate) asks_when: bool,
    pub(crate) asks_for_several: bool,
    pub(crate) asks_what_you_said: bool,
}

/// Stop words count only in a text that has no other words.
fn words_of(text: &str, language: Option<Language>) -> Vec<Word> {
    let (mut content_words, mut stop_words) = (Vec::new(), Vec::new());
    let gram = |term: CompactString| Word { spelling: term.clone(), accented: term.clone(), term };
    // A name such as `JavaScript` is one word, but `getUserProfile` also stands for its parts.
    let identifiers = runs(text).filter(|(run, _)| run.starts_with(char::is_lowercase));
    let inner_words = identifiers.flat_map(|(run, _)| camel_case_words(truncated(run)));
    let lower_case = lower_case(&[text].into_iter().chain(inner_words).collect::<Vec<_>>().join(" "));
    for (accented, _) in runs(&lower_case) {
        for (run, is_unspaced) in runs(&fold(accented)) {
            let spelling = truncated(run);
            let word = || Word {
                term: stem(spelling),
                spelling: spelling.into(),
                accented: truncated(accented).into(),
            };
            match (is_unspaced, run.chars().count()) {
                (true, 1 | 2) => content_words.push(gram(run.into())),
                // In a phrase, a Chinese character may be a word by itself.
                (true, _) => content_words.extend(
                    ngrams(run, 2).chain(ngrams(run, 1).filter(|one| one.starts_with(is_han))).map(gram),
                ),
                (false, _) if language.map_or(is_stop_word(run), |it| it.is_stop_word(run)) => {
                    stop_words.push(word())
                }
                (false, _) => content_words.push(word()),
            }
        }
    }
    let mut words = if content_words.is_empty() { stop_words } else { content_words };
    let mut seen = foldhash::HashSet::default();
    words.retain(|word| seen.len() < MAX_WORDS && seen.insert(word.term.clone()));
    words
}

impl Query {
    pub fn new(text: &str) -> Self {
        let folded = fold(text);
        let opening: Vec<&str> = runs(&folded).map(|(run, _)| run).take(MAX_TOKENS).collect();
        let detected = detect(text);
        let mut query = Self {
            words: words_of(text, detected.language.filter(|_| detected.is_not_english)),
            literals: Vec::new(),
            names: Vec::new(),
            asks_when: asks_when(&opening),
            asks_for_several: asks_for_several(&opening),
            asks_what_you_said: asks_what_you_said(&opening),
        };
        let tokens: Vec<&str> = literals::tokens(text).take(MAX_TOKENS).collect();
        for (position, &token) in
            tokens.iter().enumerate().filter(|(at, token)| !tokens[..*at].contains(token))
        {
            let folded = fold(token);
            let position_of = |(run, _)| query.words.iter().position(|word| word.spelling == run);
            let words: Vec<usize> = runs(&folded).filter_map(position_of).collect();
            let Some(first) = words.first().map(|&word| query.words[word].term.clone()) else { continue };
            let mut forms = literals::forms(token);
            let is_code = literals::is_code(token);
            // A capital at the start of a sentence does not indicate a name.
            if position == 0 && tokens.len() > 1 && !is_code && !token.chars().skip(1).any(char::is_uppercase)
            {
                forms.clear();
            }
            // A one-word code uses its ordinary term, which finds it in upper or lower case.
            let is_number = token.chars().all(char::is_numeric);
            if is_code
                && words.len() == 1
                && query.words[words[0]].spelling == folded
                && (!is_number || tokens.len() == 1)
            {
                forms.push(first.clone());
            }
            let author = author_term(&folded);
            query.names.push((author.clone(), first));
            if !forms.is_empty() {
                query.literals.push(Literal { forms, words, is_code, author });
            }
        }
        query
    }

    /// Returns the query's words that occur in `terms`, as the query spells them.
    pub fn found_in(&self, terms: &Terms) -> Vec<String> {
        let languages: Vec<_> = Language::all().filter(|it| terms.contains(&it.marker())).collect();
        self.words
            .iter()
            .filter(|word| word.terms(languages.iter().copied()).any(|term| terms.contains(&term)))
            .map(|word| word.spelling.to_string())
            .collect()
    }

    /// Returns the share of the query's words that `terms` has.
    pub fn share_in(&self, terms: &Terms) -> f64 {
        self.found_in(terms).len() as f64 / self.words.len().max(1) as f64
    }

    /// Returns the passage of `text` that has the most query words. On a tie, the first one wins.
    pub fn best_passage<'a>(&self, text: &'a str) -> &'a str {
        let found = |passage: &&str| Reverse(self.found_in(&Terms::of_memory(None, passage)).len());
        passages(text).min_by_key(found).unwrap_or(text)
    }

    /// Returns which of the query's first 64 words a sentence has, with one bit for each. This is much quicker
    /// than finding its terms, and takes a long common beginning for a common stem.
    pub(super) fn words_in(&self, sentence: &str) -> u64 {
        let mut found = 0;
        let mut look_up = |run: &str, is_unspaced: bool| {
            let mut term = None;
            for (bit, word) in self.words.iter().take(u64::BITS as usize).enumerate() {
                let common = run.bytes().zip(word.spelling.bytes()).take_while(|(a, b)| a == b).count();
                let is_match = if is_unspaced {
                    run.contains(word.term.as_str())
                } else {
                    common >= 5 && common + 2 >= run.len().max(word.spelling.len())
                        || common >= 1
                            && *term.get_or_insert_with(|| stem_hash(truncated(run))) == hash_of(&word.term)
                };
                found |= u64::from(is_match) << bit;
            }
        };
        runs(&fold(sentence)).for_each(|(run, is_unspaced)| look_up(run, is_unspaced));
        runs(sentence)
            .flat_map(|(run, _)| camel_case_words(run))
            .for_each(|word| look_up(&fold(word), false));
        found
    }
}
