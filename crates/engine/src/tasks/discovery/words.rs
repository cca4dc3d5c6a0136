//! Splits a finding's text into sentences and words, in a form that hides only spelling and inflection.
//!
//! The keyword index ignores case, symbols and suffixes, which suits a search. Here they are kept, because
//! they tell `mW` from `MW`, `<` from `>`, and `resistance` from `resistivity`.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::vocabulary::is_function_word;

/// The word that stands for a comma, a bracket or a dash.
pub const PAUSE: &str = ",";
pub const POSSESSIVE: &str = "'s";

pub fn is_number(word: &str) -> bool {
    word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || is_combining_mark(c)
}

fn normalise(text: &str) -> String {
    // Normalisation alone would turn 10² into 102.
    let is_superscript = |c: char| matches!(c, '²' | '³' | '¹' | '\u{2070}'..='\u{207b}');
    let mut marked = String::with_capacity(text.len());
    for c in text.chars() {
        if is_superscript(c) && !marked.ends_with(is_superscript) {
            marked.push('^');
        }
        marked.push(c);
    }
    let text = marked.nfkc().collect::<String>().replace(['−', '–', '‐'], "-").replace('’', "'");
    text.replace("can't", "cannot").replace("won't", "will not").replace("n't", " not")
}

/// Returns the length of the word or number at the start of `text`. A unit is not part of its number.
fn word_length(text: &str) -> usize {
    let starts_with_digit = is_number(text);
    let continues = |c: char| if starts_with_digit { c.is_ascii_digit() } else { is_letter(c) };
    let inner_marks = if starts_with_digit { ".,:" } else { "._/" };
    let is_end = |&(at, c): &(usize, char)| {
        !(continues(c) || inner_marks.contains(c) && text[at + 1..].starts_with(continues))
    };
    text.char_indices().skip(1).find(is_end).map_or(text.len(), |(at, _)| at)
}

/// Splits a text into sentences of words, numbers and symbols, as they are written.
fn tokenise(text: &str) -> Vec<Vec<&str>> {
    let (mut sentences, mut sentence) = (Vec::new(), Vec::new());
    let mut at = 0;
    while let Some(c) = text[at..].chars().next() {
        let (before, rest, after) = (&text[..at], &text[at..], &text[at + c.len_utf8()..]);
        let follows_word = before.ends_with(is_letter);
        let is_last = after.chars().next().is_none_or(char::is_whitespace);
        let mut length = c.len_utf8();
        match c {
            _ if is_letter(c) || (c == '-' && !follows_word && is_number(rest)) => {
                length = word_length(rest);
                sentence.push(&rest[..length]);
            }
            '\'' if follows_word && after.starts_with('s') && word_length(after) == 1 => {
                length = POSSESSIVE.len();
                sentence.push(POSSESSIVE);
            }
            '\n' | '。' => sentences.push(std::mem::take(&mut sentence)),
            '.' | '!' | ';' if is_last => sentences.push(std::mem::take(&mut sentence)),
            ',' | '(' | ')' | '—' | '、' => sentence.push(PAUSE),
            ':' if is_last => sentence.push(PAUSE),
            // A hyphen between words is spelling. Elsewhere it is a sign, a charge or a range.
            '-' if follows_word && after.starts_with(char::is_alphabetic) => {}
            '"' | '“' | '”' | '`' | '\'' | '‘' => {}
            _ if c.is_whitespace() => {}
            _ => sentence.push(&rest[..length]),
        }
        at += length;
    }
    sentences.push(sentence);
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

/// Removes the endings of English plurals and verb forms.
fn stem(word: &str) -> String {
    let strip =
        |word: &str, suffix: &str| word.strip_suffix(suffix).filter(|it| it.len() >= 3).map(String::from);
    if !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.into();
    }
    if let Some(stem) = strip(word, "ies").or_else(|| strip(word, "ied")) {
        return stem + "y";
    }
    let is_singular = ["ss", "us", "is"].iter().any(|ending| word.ends_with(ending));
    let word = strip(word, "s").filter(|_| !is_singular).unwrap_or_else(|| word.into());
    let Some(mut stem) = strip(&word, "ing").or_else(|| strip(&word, "ed")) else {
        return strip(&word, "e").unwrap_or(word);
    };
    if matches!(stem.as_bytes(), [_, _, .., one, other] if one == other && !b"lsz".contains(one)) {
        stem.pop();
    }
    stem
}

fn normal_number(number: &str, is_measurement: bool) -> String {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let has_thousands = !whole.starts_with('0') && whole.split(',').skip(1).all(|group| group.len() == 3);
    let whole = if has_thousands { whole.replace(',', "") } else { whole.into() };
    // 1.50 eV is 1.5 eV, but version 3.10 is not version 3.1.
    let fraction = if is_measurement { fraction.trim_end_matches('0') } else { fraction };
    if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") }
}

fn normal_word(sentence: &[&str], at: usize) -> String {
    let (word, previous, next) = (sentence[at], sentence[..at].last(), sentence.get(at + 1));
    let is_short = |word: &str, most: usize| word.chars().count() <= most;
    if is_number(word) {
        let has_unit =
            next.is_some_and(|next| is_short(next, 3) && *next != PAUSE && !is_function_word(next));
        return normal_number(word, has_unit && previous.is_none_or(|previous| is_function_word(previous)));
    }
    let lower = word.to_lowercase();
    let is_symbol = word.chars().skip(1).any(|c| c.is_uppercase() || c.is_numeric())
        || is_short(word, if previous.is_some_and(|previous| is_number(previous)) { 3 } else { 2 });
    match is_function_word(&lower) {
        true if at == 0 || !is_symbol => lower,
        _ if is_symbol => word.into(),
        _ => stem(&lower.replace("iz", "is")),
    }
}

pub fn sentences(text: &str) -> Vec<Vec<String>> {
    let words = |sentence: &Vec<&str>| (0..sentence.len()).map(|at| normal_word(sentence, at)).collect();
    tokenise(&normalise(text)).iter().map(words).collect()
}
