//! JSON as JavaScript and Python write it.

use std::borrow::Cow;

use serde_json::Value;

const ESCAPE_BYTES: usize = r"\u0000".len();

/// The UTF-16 code unit that a `\uXXXX` escape at `at` stands for.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}

/// Replaces each escape for half of a surrogate pair with one for U+FFFD, which has the same length.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let (mut repaired, mut next) = (Cow::Borrowed(text), 0);
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match (code_unit(text, at), code_unit(text, at + ESCAPE_BYTES)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at + 2 * ESCAPE_BYTES,
            (Some(0xd800..=0xdfff), _) => {
                repaired.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                at + ESCAPE_BYTES
            }
            // The escaped character may be another backslash.
            _ => at + 2,
        };
    }
    repaired
}

/// Parses JSON in which a text may have been cut in the middle of an emoji. That half becomes U+FFFD.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_lone_surrogates(text)))
}
