//! Names, paths, ids and codes, which count as they are written and not only by their words.

use compact_str::{CompactString, format_compact};
use unicode_normalization::UnicodeNormalization;

use super::script::{clipped, fold, is_letter, is_unspaced};

/// Of a longer chain, only the first links are indexed.
const MOST_PAIRS: usize = 8;
const WHOLE_BESIDE_PAIRS: f32 = 0.1;

fn joins(c: char) -> bool {
    matches!(c, '_' | '-' | '.' | '/' | '\\' | ':' | '@' | '#' | '+')
}

/// The stretches of letters and of the signs that join them, as `src/db.rs`, `C++` or `word`.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let stretches = text.split(|c| !(joins(c) || is_letter(c) && !is_unspaced(c)));
    let trimmed = stretches
        .map(|it| it.trim_start_matches(joins).trim_end_matches(|c| joins(c) && !matches!(c, '+' | '#')));
    trimmed.filter(|token| !token.is_empty()).map(clipped)
}

/// Whether it is more than a word with a capital.
pub fn is_code(token: &str) -> bool {
    token.contains(|c: char| joins(c) || c.is_numeric())
}

/// The terms by which a token is found as written, if it has a capital or joins words.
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
        let pairs = parts().zip(parts().skip(1)).take(MOST_PAIRS);
        forms.extend(pairs.map(|(first, second)| format_compact!("={first} {second}")));
        forms.push(format_compact!("={folded}"));
    }
    forms
}

/// What each of a token's forms counts for. With all its pairs it is nearly there, if within a longer token.
pub fn worths_of(forms: &[CompactString]) -> Vec<f32> {
    let mut worths = vec![1.0; forms.len()];
    if let (Some(whole), true) = (worths.last_mut(), forms.iter().any(|form| form.contains(' '))) {
        *whole = WHOLE_BESIDE_PAIRS;
    }
    worths
}
