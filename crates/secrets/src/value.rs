//! Tests that tell a credential from the other things that can stand in its place.

/// Whether the value only stands for a credential, as a variable, a template or an example does.
pub fn is_placeholder(value: &str) -> bool {
    const WORDS: [&str; 16] = [
        "optional",
        "missing",
        "true",
        "false",
        "null",
        "none",
        "nil",
        "undefined",
        "yes",
        "no",
        "string",
        "password",
        "pass",
        "secret",
        "token",
        "required",
    ];
    const PARTS: [&str; 10] =
        ["xxxx", "****", "...", "…", "your_", "your-", "_here", "-here", "redacted", "placeholder"];
    let lower = value.to_lowercase();
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    });
    let is_enclosed = [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%')]
        .iter()
        .any(|&(open, close)| value.starts_with(open) && (value.ends_with(close) || value.starts_with("{{")));
    !value.contains(char::is_alphanumeric)
        || is_variable
        || is_enclosed
        || WORDS.contains(&&*lower)
        || PARTS.iter().any(|part| lower.contains(part))
}

/// Whether the value is a path or a URL, which says where a credential is.
pub fn is_location(value: &str) -> bool {
    // Base64 may start with a slash too.
    let is_path = value.contains('/') && !value.split(['/', '.', '-', '_']).any(looks_generated);
    value.contains("://")
        || (is_path && (value.starts_with(['/', '~', '.']) || !value.contains(['+', '='])) && is_wordy(value))
}

/// Whether capitals are as rare as in names that people write.
fn is_wordy(value: &str) -> bool {
    value.bytes().filter(u8::is_ascii_uppercase).count() * 5 <= value.len()
}

/// Whether the value is code, such as `process.env.KEY`, `read_v2()` or the type `&[u8]`.
pub fn is_expression(value: &str) -> bool {
    let target = value.trim_start_matches(['&', '*']);
    let name = target.split(['(', '[', '<', '\'']).next().unwrap_or_default();
    let is_word = |word: &str| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '!' || c == '?');
        word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    let is_call = target[name.len()..].starts_with('(') && name.contains('_');
    is_call
        || ((name.len() < value.len() || name.contains(['.', ':'])) && name.split(['.', ':']).all(is_word))
}

/// Whether the value changes between digits, capitals and small letters more often than names do.
pub fn looks_generated(value: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let symbols: Vec<u8> = value.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let changes = symbols.windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    let has_digit = symbols.iter().any(u8::is_ascii_digit);
    // Each word of a name in camel case makes two changes.
    symbols.len() >= 12 && changes * if has_digit { 4 } else { 2 } >= symbols.len()
}

/// Whether the value is more than a plain word or number, as most passwords are.
pub fn looks_like_password(value: &str) -> bool {
    let is_unusual = |c: char| c.is_ascii_digit() || "!@#$%^&*+=".contains(c);
    value.len() >= 6 && value.contains(char::is_alphabetic) && value.contains(is_unusual)
        || looks_generated(value)
}
