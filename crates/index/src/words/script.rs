//! Normalises text and splits it into words, in any script.

use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer run of letters is probably a hash or encoded data, and its start is enough to identify it.
const MAX_TERM_BYTES: usize = 128;

pub fn truncated(word: &str) -> &str {
    &word[..word.floor_char_boundary(MAX_TERM_BYTES)]
}

/// Converts a text to lower case, removes accents, and normalises widths, ligatures and subscripts.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Only these marks are accents. Others, as in Japanese and Hindi, make a different letter.
    let is_accent = |c: char| matches!(c, '\u{300}'..='\u{36f}' | '\u{fe00}'..='\u{fe0f}');
    let mut folded = String::with_capacity(text.len());
    for c in text.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_accent(c)).nfc() {
        match c {
            // Letters such as ß, ø and ł have no separate accent to remove, so they are transliterated.
            '\u{df}'..='\u{24f}' if c.is_alphabetic() => {
                folded.push_str(deunicode::deunicode_char(c).unwrap_or(""))
            }
            'ς' => folded.push('σ'),
            _ => folded.push(c),
        }
    }
    folded
}

pub fn is_han(c: char) -> bool {
    matches!(c, '々' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Whether spaces do not separate the words of the character's script. This holds for Chinese, Japanese and
/// Thai, and for Korean, which attaches its particles.
pub fn is_unspaced(c: char) -> bool {
    is_han(c) || matches!(c, '\u{3040}'..='\u{30ff}' | '\u{e00}'..='\u{e7f}' | '\u{ac00}'..='\u{d7af}')
}

/// Digits and marks are parts of words too.
pub fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))
}

/// Returns the runs of letters and digits, each with whether its script is unspaced.
pub fn runs(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    let script = |c: char| is_letter(c).then(|| is_unspaced(c));
    std::iter::from_fn(move || {
        let (start, unspaced) = text.char_indices().find_map(|(at, c)| Some((at, script(c)?)))?;
        let rest = &text[start..];
        let run;
        (run, text) = rest.split_at(rest.find(|c| script(c) != Some(unspaced)).unwrap_or(rest.len()));
        Some((run, unspaced))
    })
}

/// Returns the n-grams of `size` characters. Bigrams find words without a dictionary.
pub fn ngrams(run: &str, size: usize) -> impl Iterator<Item = CompactString> {
    let starts = || run.char_indices().map(|(at, _)| at);
    starts().zip(starts().chain([run.len()]).skip(size)).map(|(start, end)| run[start..end].into())
}
