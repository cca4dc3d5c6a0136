//! Follows a dotted path, such as `meta.tags.0`, into a memory's `meta` or `value`.

use memoryd_protocol::{Memory, Raw, Token};

/// Follows `path` from `root`, which is the `meta` or `value` that the path starts with.
pub fn follow_path<'a>(root: Raw<'a>, path: &str) -> Option<Raw<'a>> {
    path.split_once('.').map_or(Some(root), |(_, rest)| descend(root, rest))
}

/// Returns what a memory has at a path that starts with `meta` or `value`.
pub fn at_path<'a>(memory: &'a Memory, path: &str) -> Option<Raw<'a>> {
    let content = &memory.content;
    follow_path(
        if path.starts_with("meta") { content.meta.as_deref() } else { content.value.as_ref() }?.raw(),
        path,
    )
}

/// Each step of the path is a list's index or a map's key. A key may itself contain dots.
fn descend<'a>(raw: Raw<'a>, path: &str) -> Option<Raw<'a>> {
    let onwards = |child: Raw<'a>, rest: &str| match rest.strip_prefix('.') {
        Some(rest) => descend(child, rest),
        None => rest.is_empty().then_some(child),
    };
    if let Token::List(_) = raw.token() {
        let (index, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
        return onwards(raw.children().nth(index.parse().ok()?)?, rest);
    }
    raw.entries().find_map(|(key, child)| match key.token() {
        Token::Text(key) if path.as_bytes().starts_with(key) => onwards(child, path.get(key.len()..)?),
        _ => None,
    })
}
