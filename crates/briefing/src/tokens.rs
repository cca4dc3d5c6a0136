//! Estimates tokens. Each host has a tokenizer of its own, and loading any would take longer than a whole hook.

/// Returns a character's usual share of a token, in quarters.
fn quarters(c: char) -> usize {
    match c {
        'a'..='z' | ' ' => 1,
        _ if c.is_ascii() => 3,
        _ => [0, 0, 2, 4, 8][c.len_utf8()],
    }
}

pub fn count(text: &str) -> usize {
    text.chars().map(quarters).sum::<usize>().div_ceil(4)
}

/// Returns the number of bytes at the start of `text` that fit in `tokens`.
pub fn bytes_within(text: &str, tokens: usize) -> usize {
    let mut used = 0;
    let over = text.char_indices().find(|&(_, c)| {
        used += quarters(c);
        used > 4 * tokens
    });
    over.map_or(text.len(), |(at, _)| at)
}
