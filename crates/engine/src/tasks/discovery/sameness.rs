//! Decides whether two texts state the same finding.
//!
//! A model rates a sentence as close to its opposite as to its paraphrase, and no list could hold every word
//! that makes a difference. So the burden of proof is reversed: the texts must have the same terms in the same
//! order, apart from a few rewordings that are known to keep the meaning.

use super::statement::{Joiner, Statement, Term};

/// A longer text repeats only an identical one.
const COMPARED_BYTES: usize = 8192;
/// A phrase with more terms than this must stay in its place.
const PHRASE_TERMS: usize = 12;

/// Joins "band gap" into one term if the other sentence has "bandgap".
fn join_compounds(terms: &[Term], other: &[Term]) -> Vec<Term> {
    let is_plain =
        |term: &Term| term.word.len() > 2 && term.word.bytes().all(|byte| byte.is_ascii_lowercase());
    let mut joined: Vec<Term> = Vec::with_capacity(terms.len());
    for term in terms {
        let is_compound = |first: &Term| {
            let is_whole = |whole: &Term| whole.word.strip_prefix(&*first.word) == Some(&*term.word);
            term.joiner == Joiner::Nothing && is_plain(first) && is_plain(term) && other.iter().any(is_whole)
        };
        match joined.last_mut() {
            Some(first) if is_compound(first) => first.word.push_str(&term.word),
            _ => joined.push(term.clone()),
        }
    }
    joined
}

/// "A of B" is neither "A's B" nor "A has B", and "A is B" is not "A has B".
fn joiners_agree(ours: Joiner, theirs: Joiner) -> bool {
    !matches!(
        (ours.min(theirs), ours.max(theirs)),
        (Joiner::Of, Joiner::Possessive | Joiner::Have) | (Joiner::Have, Joiner::Be)
    )
}

fn is_same_phrase(ours: &[Term], theirs: &[Term]) -> bool {
    ours.iter().zip(theirs).all(|(a, b)| a.word == b.word)
        && ours.iter().zip(theirs).skip(1).all(|(a, b)| joiners_agree(a.joiner, b.joiner))
}

/// Two adjacent phrases of a sentence: one from `start` to `middle`, and the other from there to `end`.
#[derive(Clone, Copy)]
struct PhrasePair<'a> {
    terms: &'a [Term],
    start: usize,
    middle: usize,
    end: usize,
}

impl<'a> PhrasePair<'a> {
    fn phrases(self) -> [&'a [Term]; 2] {
        [&self.terms[self.start..self.middle], &self.terms[self.middle..self.end]]
    }

    /// Whether this is "the latency of the service" where `other` is "the service's latency", "the service
    /// latency" or "the service has a latency".
    fn is_genitive_of(self, other: Self) -> bool {
        let [property, owner] = self.phrases();
        let is_noun_phrase = |phrase: &[Term]| {
            phrase.iter().all(|term| !term.is_preposition() && !term.is_connective())
                && phrase[1..].iter().all(|term| term.joiner == Joiner::Nothing)
        };
        // Without an article, the first of several words may be a verb.
        let is_whole = property.len() == 1 || property[0].joiner != Joiner::Nothing;
        owner[0].joiner == Joiner::Of
            && matches!(other.terms[other.middle].joiner, Joiner::Possessive | Joiner::Have | Joiner::Nothing)
            && is_whole
            && is_noun_phrase(property)
            && is_noun_phrase(owner)
    }

    /// Whether one is a phrase such as "in air", which applies to the same thing on either side of the other.
    fn can_change_places(self) -> bool {
        let is_boundary = |at: usize| {
            let Some(term) = self.terms.get(at) else { return true };
            let is_bound =
                self.terms[..at].last().is_some_and(|it| it.is_preposition() || it.is_connective());
            let is_start = term.is_preposition()
                || matches!(term.joiner, Joiner::Article | Joiner::Pause | Joiner::Have | Joiner::Be);
            is_start && !is_bound
        };
        self.phrases().iter().any(|phrase| phrase[0].is_preposition())
            && !self.terms[self.start..self.end].iter().any(Term::is_connective)
            && [self.start, self.middle, self.end].into_iter().all(is_boundary)
    }
}

/// If two phrases at `start` have changed places without changing the meaning, returns where they end.
fn end_of_exchange(ours: &[Term], theirs: &[Term], start: usize) -> Option<usize> {
    let mut lengths =
        (1..=PHRASE_TERMS).flat_map(|first| (1..=PHRASE_TERMS).map(move |second| (first, second)));
    lengths.find_map(|(first, second)| {
        let end = Some(start + first + second).filter(|&end| end <= ours.len())?;
        let a = PhrasePair { terms: ours, start, middle: start + first, end };
        let b = PhrasePair { terms: theirs, start, middle: start + second, end };
        let ([a_first, a_second], [b_first, b_second]) = (a.phrases(), b.phrases());
        let is_exchange = is_same_phrase(a_first, b_second)
            && is_same_phrase(a_second, b_first)
            && (a.is_genitive_of(b)
                || b.is_genitive_of(a)
                || (a.can_change_places() && b.can_change_places()));
        is_exchange.then_some(end)
    })
}

fn is_same_sentence(ours: &[Term], theirs: &[Term]) -> bool {
    let (ours, theirs) = (join_compounds(ours, theirs), join_compounds(theirs, ours));
    if ours.len() != theirs.len() {
        return false;
    }
    let mut at = 0;
    while at < ours.len() {
        if ours[at].word == theirs[at].word && joiners_agree(ours[at].joiner, theirs[at].joiner) {
            at += 1;
        } else if let Some(end) = end_of_exchange(&ours, &theirs, at) {
            at = end;
        } else {
            return false;
        }
    }
    true
}

pub fn is_same_finding(first: &str, second: &str) -> bool {
    if first.trim() == second.trim() {
        return true;
    }
    if first.len().max(second.len()) > COMPARED_BYTES {
        return false;
    }
    let [ours, theirs] = [first, second].map(Statement::each_of);
    let agree = |(Statement(ours), Statement(theirs)): (&Statement, &Statement)| {
        ours.iter().any(|ours| !ours.is_empty() && theirs.iter().any(|theirs| is_same_sentence(ours, theirs)))
    };
    !ours.is_empty() && ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree)
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{SeedableRng, rngs::StdRng};

    use super::is_same_finding;

    #[test]
    fn any_text_repeats_itself_and_never_a_text_with_one_more_word() {
        let pieces: Vec<_> =
            "GaN|is|by|of|the|in|than|not|,|-|-5|1,0|3.50|'s|'|²|µm|é|。|. |that|we|un|缓存|(|\u{301}| | | "
                .split('|')
                .collect();
        let mut random = StdRng::seed_from_u64(1);
        for length in (0..4000).map(|round| round % 16) {
            let text = Vec::from_iter((0..length).map(|_| *pieces.choose(&mut random).unwrap())).concat();
            let text = format!("Iron {text} rusts");
            assert!(is_same_finding(&text, &format!("{text} .")) || text.contains(['。', '.']), "{text}");
            assert!(!is_same_finding(&text, &format!("{text} slowly")), "{text}");
        }
    }
}
