//! Reduces a sentence to the terms that carry its meaning, in their order.

use std::sync::LazyLock;

use super::vocabulary::{
    APPROXIMATIONS, ARTICLES, CONNECTIVES, CONVERSES, FORMS_OF_BE, FORMS_OF_DO, FORMS_OF_HAVE, GENERIC_NOUNS,
    PREPOSITIONS, REPORTING, SUBORDINATORS, SYNONYMS,
};
use super::words::{PAUSE, POSSESSIVE, is_number, sentences};

/// The most words of a passive verb, as in "not strongly affected".
const VERB_TERMS: usize = 3;

/// What stands between a term and the one before it. If there are several, the last in this list counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Joiner {
    Nothing,
    Article,
    Pause,
    Of,
    Possessive,
    Have,
    Be,
}

#[derive(Clone)]
pub struct Term {
    pub word: String,
    pub joiner: Joiner,
}

impl Term {
    pub fn is_preposition(&self) -> bool {
        PREPOSITIONS.contains(&&*self.word)
    }

    pub fn is_connective(&self) -> bool {
        CONNECTIVES.contains(&&*self.word) || SUBORDINATORS.contains(&&*self.word)
    }
}

/// The vocabulary's lists, in the form that [`sentences`] gives to words.
struct Lexicon {
    reporting: Vec<String>,
    generic_nouns: Vec<String>,
    approximations: Vec<String>,
    converses: Vec<Vec<String>>,
    /// Each expression with the one that stands for it, longest first.
    synonyms: Vec<(Vec<String>, Vec<String>)>,
}

static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let words = |text: &str| sentences(text).concat();
    let mut synonyms = Vec::new();
    for line in SYNONYMS {
        let expressions: Vec<_> = line.split(", ").map(words).collect();
        synonyms.extend(expressions.iter().map(|expression| (expression.clone(), expressions[0].clone())));
    }
    synonyms.sort_by_key(|(expression, _)| std::cmp::Reverse(expression.len()));
    let [reporting, generic_nouns, approximations] = [REPORTING, GENERIC_NOUNS, APPROXIMATIONS].map(words);
    let usual = |word: String| {
        let synonym = synonyms.iter().find(|(expression, _)| *expression == [word.as_str()]);
        synonym.map_or(word, |(_, usual)| usual.concat())
    };
    let converses = CONVERSES.split(", ").map(|pair| words(pair).into_iter().map(usual).collect()).collect();
    Lexicon { reporting, generic_nouns, approximations, converses, synonyms }
});

fn without_reporting(words: &[String]) -> &[String] {
    match words.iter().position(|word| !LEXICON.reporting.contains(word)) {
        Some(at @ 1..) if words[at] == "that" || words[at] == PAUSE => &words[at + 1..],
        _ => words,
    }
}

fn replace_synonyms(mut words: &[String]) -> Vec<&str> {
    let mut replaced = Vec::new();
    while let [word, rest @ ..] = words {
        match LEXICON.synonyms.iter().find(|(expression, _)| words.starts_with(expression)) {
            Some((expression, usual)) => {
                replaced.extend(usual.iter().map(String::as_str));
                words = &words[expression.len()..];
            }
            None => {
                let precedes_number = rest.first().is_some_and(|next| is_number(next));
                if !(precedes_number && LEXICON.approximations.contains(word)) {
                    replaced.push(word.as_str());
                }
                words = rest;
            }
        }
    }
    replaced
}

fn joiner_of(word: &str) -> Option<Joiner> {
    match word {
        PAUSE => Some(Joiner::Pause),
        POSSESSIVE => Some(Joiner::Possessive),
        "of" => Some(Joiner::Of),
        _ if ARTICLES.contains(&word) => Some(Joiner::Article),
        _ if FORMS_OF_BE.contains(&word) => Some(Joiner::Be),
        _ if FORMS_OF_HAVE.contains(&word) => Some(Joiner::Have),
        _ => FORMS_OF_DO.contains(&word).then_some(Joiner::Nothing),
    }
}

fn terms_of(words: &[String]) -> Vec<Term> {
    let mut terms = Vec::new();
    let mut joiner = Joiner::Pause;
    for word in replace_synonyms(without_reporting(words)) {
        // "Doping with nitrogen" is "nitrogen doping", as if it had "of".
        let is_opening_with = word == "with" && terms.len() == 1 && joiner == Joiner::Nothing;
        if let Some(next) = joiner_of(if is_opening_with { "of" } else { word }) {
            joiner = joiner.max(next);
            continue;
        }
        let joiner = std::mem::replace(&mut joiner, Joiner::Nothing);
        // "is unstable" means "is not stable", but "unlocks" does not mean "does not lock".
        match word.strip_prefix("un").or_else(|| word.strip_prefix("non")) {
            Some(rest) if joiner == Joiner::Be && rest.len() > 3 => terms.extend([
                Term { word: "not".into(), joiner },
                Term { word: rest.into(), joiner: Joiner::Nothing },
            ]),
            _ => terms.push(Term { word: word.into(), joiner }),
        }
    }
    if let [.., adjective, noun] = &terms[..]
        && (adjective.joiner, noun.joiner) == (Joiner::Be, Joiner::Nothing)
        && LEXICON.generic_nouns.contains(&noun.word)
    {
        terms.pop();
    }
    terms
}

/// Turns "In air, X is stable" into "X is stable in air".
fn move_opening_to_end(terms: &mut [Term]) {
    let has_opening =
        terms.first().is_some_and(|it| it.is_preposition() || SUBORDINATORS.contains(&&*it.word));
    if let Some(end) = (1..terms.len()).find(|&at| has_opening && terms[at].joiner == Joiner::Pause) {
        terms.rotate_left(end);
    }
}

/// Turns "B is caused by A" into "A causes B". A phrase after A may belong to it or not, which gives two forms.
fn active_forms(terms: &[Term]) -> Option<[Vec<Term>; 2]> {
    let next_preposition = |from: usize| (from..terms.len()).find(|&at| terms[at].is_preposition());
    let verb = (1..terms.len()).find(|&at| terms[at].joiner == Joiner::Be)?;
    let after_verb = next_preposition(verb).filter(|end| (1..=VERB_TERMS).contains(&(end - verb)))?;
    let agent = (after_verb + 1..terms.len())
        .find(|&at| terms[at - 1].word == "by" && !is_number(&terms[at].word))?;
    Some([next_preposition(agent + 1).unwrap_or(terms.len()), terms.len()].map(|end| {
        let mut active = [
            &terms[agent..end],
            &terms[verb..after_verb],
            &terms[..verb],
            &terms[after_verb..agent - 1],
            &terms[end..],
        ]
        .concat();
        active[0].joiner = Joiner::Pause;
        active[end - agent].joiner = Joiner::Nothing;
        active[end - agent + after_verb - verb].joiner = Joiner::Article;
        active
    }))
}

/// Turns "A is softer than B" into "B is harder than A".
fn converse_form(terms: &[Term]) -> Option<Vec<Term>> {
    let comparative = (1..terms.len()).find(|&at| matches!(terms[at].joiner, Joiner::Be | Joiner::Have))?;
    // In "A in water is softer than B", the phrase is about A alone. At the end it would be about both.
    if terms[..comparative].iter().any(Term::is_preposition) {
        return None;
    }
    let converse = LEXICON.converses.iter().find(|pair| pair[0] == terms[comparative].word)?.last()?;
    let other = (comparative + 2..terms.len()).find(|&at| terms[at - 1].word == "than")?;
    let end = (other + 1..terms.len()).find(|&at| terms[at].is_preposition()).unwrap_or(terms.len());
    let mut turned =
        [&terms[other..end], &terms[comparative..other], &terms[..comparative], &terms[end..]].concat();
    turned[0].joiner = Joiner::Pause;
    turned[end - other].word.clone_from(converse);
    turned[end - comparative].joiner = Joiner::Article;
    Some(turned)
}

/// One sentence, in each of the forms that it may be compared in.
pub struct Statement(pub Vec<Vec<Term>>);

impl Statement {
    pub fn each_of(text: &str) -> Vec<Self> {
        let statement = |words: &Vec<String>| {
            let mut terms = terms_of(words);
            move_opening_to_end(&mut terms);
            let other_forms = active_forms(&terms).into_iter().flatten().chain(converse_form(&terms));
            Self(other_forms.chain([terms]).collect())
        };
        sentences(text).iter().map(statement).collect()
    }
}
