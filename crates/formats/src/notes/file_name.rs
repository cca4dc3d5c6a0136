//! What a file's name says about its notes.

use memoryd_protocol::Millis;

use crate::dates;

const GENERIC_NAMES: [&str; 11] = [
    "notes", "note", "readme", "index", "untitled", "memory", "memories", "imported", "claude", "agents",
    "gemini",
];
const DATE_BYTES: usize = "2024-05-08".len();

/// Splits off the date that a name such as `2024-05-08 standup` starts with.
pub fn split_date(stem: &str) -> (Option<Millis>, &str) {
    let dated = stem.split_at_checked(DATE_BYTES).and_then(|(start, rest)| {
        let day = start.replace('_', "-").parse::<jiff::civil::Date>().ok()?;
        Some((dates::read_millis("date", &day.to_string().into(), None).ok()?, rest))
    });
    dated.unwrap_or((None, stem))
}

/// Returns the words of a name, unless they say nothing about the subject. "Peanuts" in `Alice.md` is about Alice.
pub fn subject(stem: &str) -> Option<String> {
    // Notion ends each name with an id.
    let is_id = |word: &str| word.len() == 32 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let words: Vec<&str> =
        stem.split([' ', '_', '-']).filter(|word| !word.is_empty() && !is_id(word)).collect();
    let subject = words.join(" ");
    let has_words = subject.contains(char::is_alphabetic) && subject.len() > 1;
    (has_words && !GENERIC_NAMES.contains(&&*subject.to_lowercase())).then_some(subject)
}
