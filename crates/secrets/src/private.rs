//! Removes the text between `<private>` and `</private>`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)<\s*(/?)\s*private(?:\s[\w\s=\x22'-]*)?>").expect("a valid pattern"));

/// Tags may be nested. A tag that is never closed hides the rest of the text.
pub fn without_private(text: &str) -> Cow<'_, str> {
    if !text.contains('<') {
        return text.into();
    }
    let (mut kept, mut end, mut depth) = (String::new(), 0, 0usize);
    for tag in TAG.captures_iter(text) {
        let whole = tag.get_match();
        if depth == 0 {
            kept.push_str(&text[end..whole.start()]);
        }
        depth = if tag[1].is_empty() { depth + 1 } else { depth.saturating_sub(1) };
        end = whole.end();
    }
    if depth == 0 {
        kept.push_str(&text[end..]);
    }
    kept.into()
}
