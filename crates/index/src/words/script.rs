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
    let mut previous = ' ';
    // The Cyrillic й is a letter of its own, which the Russian stemmer needs.
    let is_kept = |&c: &char| (std::mem::replace(&mut previous, c), c) == ('и', '\u{306}') || !is_accent(c);
    for c in text.nfkd().flat_map(char::to_lowercase).filter(is_kept).nfc() {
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

/// Converts a text to lower case and keeps its accents, as the stemmers of most languages expect.
pub fn lower_case(text: &str) -> String {
    text.nfkc().flat_map(char::to_lowercase).collect()
}

pub fn is_latin(c: char) -> bool {
    c.is_alphabetic() && matches!(c, '\0'..='\u{24f}' | '\u{1e00}'..='\u{1eff}')
}

/// Skin tones are left out, because they only modify the emoji before them.
pub fn is_emoji(c: char) -> bool {
    matches!(c, '\u{231a}'..='\u{23ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}')
        || matches!(c, '\u{1f000}'..='\u{1f3fa}' | '\u{1f400}'..='\u{1faff}')
}

fn is_half_of_flag(c: char) -> bool {
    matches!(c, '\u{1f1e6}'..='\u{1f1ff}')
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

/// Returns the runs of letters and digits, each with whether its script is unspaced. Each emoji is a run
/// of its own.
pub fn runs(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    let script = |c: char| is_letter(c).then(|| is_unspaced(c));
    std::iter::from_fn(move || {
        // Most text is ASCII, whose bytes need no decoding.
        let start = text.bytes().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())?;
        text = &text[start..];
        let end = text.bytes().position(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(text.len());
        if text.as_bytes().get(end).is_none_or(u8::is_ascii) {
            let run;
            (run, text) = text.split_at(end);
            return Some((run, false));
        }
        let (start, first) = text.char_indices().find(|&(_, c)| is_letter(c) || is_emoji(c))?;
        let rest = &text[start..];
        let end = if is_emoji(first) {
            let is_flag = is_half_of_flag(first) && rest[first.len_utf8()..].starts_with(is_half_of_flag);
            first.len_utf8() * (1 + usize::from(is_flag))
        } else {
            let own = script(first);
            rest.find(|c| script(c) != own).unwrap_or(rest.len())
        };
        let run;
        (run, text) = rest.split_at(end);
        Some((run, is_unspaced(first)))
    })
}

/// Splits a name such as `getUserProfile` or `HTTPServer` into its words. Any other run has none, and nor has
/// a formula such as `LiFePO4`, whose parts are too short to be words.
pub fn camel_case_words(run: &str) -> Vec<&str> {
    let bytes = run.as_bytes();
    let starts_word = |&at: &usize| {
        let is_before_lower_case =
            || bytes.get(at + 1..at + 3).is_some_and(|it| it.iter().all(u8::is_ascii_lowercase));
        bytes[at].is_ascii_uppercase() && (bytes[at - 1].is_ascii_lowercase() || is_before_lower_case())
    };
    let mut words = Vec::new();
    let mut start = 0;
    for end in (1..bytes.len()).filter(starts_word) {
        words.push(&run[start..end]);
        start = end;
    }
    words.extend((start > 0).then(|| &run[start..]));
    if !words.iter().any(|word| word.len() >= 3 && word.bytes().skip(1).all(|it| it.is_ascii_lowercase())) {
        words.clear();
    }
    words
}

/// Returns the n-grams of `size` characters. Bigrams find words without a dictionary.
pub fn ngrams(run: &str, size: usize) -> impl Iterator<Item = CompactString> {
    let starts = || run.char_indices().map(|(at, _)| at);
    starts().zip(starts().chain([run.len()]).skip(size)).map(|(start, end)| run[start..end].into())
}
