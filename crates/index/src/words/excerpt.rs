//! Chooses the parts of a long text that match a query.

use std::ops::Range;

use super::query::Query;

/// A longer sentence is split between two words.
const SENTENCE_BYTES: usize = 240;
/// A shorter sentence, such as the number of a list's item, is joined to the next one.
const MIN_SENTENCE_BYTES: usize = 24;
/// A sentence in the piece whose vector is nearest to the query gains as much as this share of the query's words.
const NEAREST_PIECE: f32 = 0.3;
/// The sentences after and before a match gain these shares of its score, because they complete it.
const BESIDE: [f32; 2] = [0.5, 0.25];
const GAP: &str = "[…]";

fn sentence_end(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(SENTENCE_BYTES)];
    let ends_sentence = |&(at, c): &(usize, char)| {
        at >= MIN_SENTENCE_BYTES
            && (matches!(c, '\n' | '。' | '！' | '？') || c == ' ' && window[..at].ends_with(['.', '!', '?']))
    };
    match window.char_indices().find(ends_sentence) {
        Some((at, c)) => at + c.len_utf8(),
        None if window.len() == text.len() => text.len(),
        None => window.rfind(' ').filter(|&at| at >= MIN_SENTENCE_BYTES).map_or(window.len(), |at| at + 1),
    }
}

/// The sentences of one text, with the best match first.
pub struct Excerpt(Vec<Range<usize>>);

impl Excerpt {
    /// `nearest_piece` returns the bytes that are nearest to the query in meaning, if that is known. It is
    /// called only if no sentence has most of the query's words.
    pub fn new(text: &str, query: &Query, nearest_piece: impl FnOnce() -> Option<Range<usize>>) -> Self {
        let mut sentences = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let end = start + sentence_end(&text[start..]);
            sentences.push((start..end, query.words_in(&text[start..end])));
            start = end;
        }
        // A word that most of the text's sentences have does not tell them apart.
        let weight = |word: usize| {
            let count = sentences.iter().filter(|(_, words)| words >> word & 1 == 1).count();
            (count.max(1) as f32).sqrt().recip()
        };
        let weights: Vec<f32> = (0..query.words.len().min(u64::BITS as usize)).map(weight).collect();
        let total = weights.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let share = |words: u64| {
            (0..).zip(&weights).filter(|(word, _)| words >> word & 1 == 1).fold(0.0, |sum, (_, it)| sum + it)
                / total
        };
        let mut own: Vec<f32> = sentences.iter().map(|(_, words)| share(*words)).collect();
        if let Some(piece) = own.iter().all(|&share| share <= 0.5).then(nearest_piece).flatten() {
            for (score, (sentence, _)) in own.iter_mut().zip(&sentences) {
                let overlap = sentence.end.min(piece.end).saturating_sub(sentence.start.max(piece.start));
                *score += NEAREST_PIECE * if 2 * overlap >= sentence.len() { 1.0 } else { 0.0 };
            }
        }
        let score = |at: usize| {
            let [before, after] = [at.wrapping_sub(1), at + 1].map(|at| own.get(at).copied().unwrap_or(0.0));
            own[at].max(BESIDE[0] * before).max(BESIDE[1] * after)
        };
        let mut ranked: Vec<_> =
            sentences.into_iter().enumerate().map(|(at, it)| (score(at), it.0)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        // If nothing matches, all sentences stay, in the order of the text.
        let has_match = ranked.first().is_some_and(|(score, _)| *score > 0.0);
        Self(ranked.into_iter().filter(|(score, _)| *score > 0.0 || !has_match).map(|(_, it)| it).collect())
    }

    /// Returns the best sentences of `text` that fit in `bytes`, in their order, with a mark for each gap.
    /// `text` must be the one that was given to [`Self::new`].
    pub fn within(&self, text: &str, mut bytes: usize) -> String {
        let mut chosen = Vec::new();
        for sentence in &self.0 {
            if sentence.len() > bytes {
                let cut = sentence.start..text.floor_char_boundary(sentence.start + bytes);
                chosen.extend((chosen.is_empty() && !cut.is_empty()).then_some(cut));
                break;
            }
            bytes -= sentence.len();
            chosen.push(sentence.clone());
        }
        chosen.sort_by_key(|sentence| sentence.start);
        let mut parts = Vec::new();
        let mut end = 0;
        for run in chosen.chunk_by(|a, b| a.end == b.start) {
            parts.extend((run[0].start > end).then_some(GAP));
            end = run[run.len() - 1].end;
            parts.push(text[run[0].start..end].trim());
        }
        parts.extend((end < text.len() && !parts.is_empty()).then_some(GAP));
        parts.join(" ")
    }
}
