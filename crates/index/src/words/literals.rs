//! Literals are names, paths, ids and codes. They match as written, as well as by their words.

use compact_str::{CompactString, format_compact};
use unicode_normalization::UnicodeNormalization;

use super::script::{fold, is_letter, is_unspaced, truncated};

/// Only this many pairs of a token's adjacent parts are indexed.
const MAX_PAIRS: usize = 8;
const WHOLE_FORM_WEIGHT: f32 = 0.1;

fn joins(c: char) -> bool {
    matches!(c, '_' | '-' | '.' | '/' | '\\' | ':' | '@' | '#' | '+')
}

/// Splits a text into tokens of letters and joining signs, such as `src/db.rs`, `C++` or `word`.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let stretches = text.split(|c| !(joins(c) || is_letter(c) && !is_unspaced(c)));
    let trimmed = stretches
        .map(|it| it.trim_start_matches(joins).trim_end_matches(|c| joins(c) && !matches!(c, '+' | '#')));
    trimmed.filter(|token| !token.is_empty()).map(truncated)
}

/// Whether the token has a digit or a joining sign, and so is more than a capitalised word.
pub fn is_code(token: &str) -> bool {
    token.contains(|c: char| joins(c) || c.is_numeric())
}

/// Returns the terms that find a token as written. Only a token with a capital or a joining sign has any.
///
/// The neighbouring pairs find `src/db.rs` within a longer path, or before a line number.
pub fn forms(token: &str) -> Vec<CompactString> {
    let mut forms = Vec::new();
    if token.contains(char::is_uppercase) {
        forms.push("=".chars().chain(token.nfkc()).collect());
    }
    if token.contains(joins) {
        let folded = fold(token);
        let parts = || folded.split(joins).filter(|part| !part.is_empty());
        let pairs = parts().zip(parts().skip(1)).take(MAX_PAIRS);
        forms.extend(pairs.map(|(first, second)| format_compact!("={first} {second}")));
        forms.push(format_compact!("={folded}"));
    }
    forms
}

/// Returns the weight of each of a token's forms. If there are pairs, the whole form weighs little, because a
/// text with all the pairs already contains the token, possibly inside a longer one.
pub fn form_weights(forms: &[CompactString]) -> Vec<f32> {
    let mut weights = vec![1.0; forms.len()];
    if let (Some(whole), true) = (weights.last_mut(), forms.iter().any(|form| form.contains(' '))) {
        *whole = WHOLE_FORM_WEIGHT;
    }
    weights
}
