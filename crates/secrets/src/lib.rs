//! Removes from a text what must not be stored: credentials, and whatever is marked as private.
//!
//! It depends on no other memoryd crate. Start at [`redact`]. `shapes` finds a credential by its own form, and
//! `labels` by the words that come before it.

mod labels;
mod private;
mod shapes;
mod value;

use std::borrow::Cow;

pub use crate::private::without_private;

/// The text that takes a credential's place.
pub const MARKER: &str = "[REDACTED]";

pub struct Redacted<'a> {
    pub text: Cow<'a, str>,
    /// The number of credentials that were replaced.
    pub count: usize,
}

/// Replaces each credential with [`MARKER`]. The time is linear in the text's length.
pub fn redact(text: &str) -> Redacted<'_> {
    let mut found = shapes::find(text);
    found.extend(labels::find(text));
    if found.is_empty() {
        return Redacted { text: text.into(), count: 0 };
    }
    found.sort_by_key(|range| range.start);
    let (mut kept, mut end, mut count) = (String::new(), 0, 0);
    for range in found {
        if count == 0 || range.start >= end {
            kept.extend([&text[end..range.start], MARKER]);
            count += 1;
        }
        end = end.max(range.end);
    }
    Redacted { text: (kept + &text[end..]).into(), count }
}

/// Says how many credentials were replaced, as a clause such as "1 secret was replaced with [REDACTED]".
pub fn describe(count: usize) -> String {
    format!("{count} {} replaced with {MARKER}", if count == 1 { "secret was" } else { "secrets were" })
}
