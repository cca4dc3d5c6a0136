//! Checks that a user's Cypher query only reads the graph.
//!
//! A read-only transaction is not enough: some servers ignore it, and it lets a query reach files and procedures.

const FIRST_KEYWORDS: [&str; 5] = ["MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN"];
const FORBIDDEN: [&str; 14] = [
    "ALTER", "CALL", "COPY", "CREATE", "DELETE", "DETACH", "DROP", "FOREACH", "INSERT", "LOAD", "MERGE",
    "REMOVE", "SET", "USE",
];

/// Returns the query without its comments and quoted parts.
fn strip_quotes_and_comments(cypher: &str) -> Result<String, String> {
    let mut rest = cypher;
    let mut stripped = String::new();
    while let Some(first) = rest.chars().next() {
        let (opening, closings): (usize, &[&str]) = match first {
            '\'' => (1, &["'"]),
            '"' => (1, &["\""]),
            '`' => (1, &["`"]),
            '/' if rest.starts_with("//") => (2, &["\n", "\r"]),
            '/' if rest.starts_with("/*") => (2, &["*/"]),
            other => {
                stripped.push(other);
                rest = &rest[other.len_utf8()..];
                continue;
            }
        };
        let inside = &rest[opening..];
        let ends = closings.iter().filter_map(|closing| Some(inside.find(closing)? + closing.len()));
        rest = match ends.min() {
            Some(end) => &inside[end..],
            None if rest.starts_with("//") => "",
            None => return Err("a quote or a comment is not closed".into()),
        };
        // A name in backticks can still be a function's, so one backtick remains to mark it.
        stripped.push_str(if first == '`' { "`" } else { " " });
    }
    Ok(stripped)
}

/// Returns the reason if the query might do anything but read.
pub fn check(cypher: &str) -> Result<(), String> {
    // Databases differ in where an escape ends a quoted part.
    if cypher.contains('\\') {
        return Err("it must not contain a backslash".into());
    }
    let stripped = strip_quotes_and_comments(cypher)?.to_uppercase();
    let stripped = stripped.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    let words: Vec<_> =
        stripped.split(|c: char| !c.is_ascii_alphabetic() && c != '_').filter(|it| !it.is_empty()).collect();
    if let Some(word) = words.iter().find(|word| FORBIDDEN.contains(word)) {
        return Err(format!(
            "it is read-only, so it must not contain {word}; if that is a name, put it in backticks"
        ));
    }
    if stripped.contains(';') || !words.first().is_some_and(|word| FIRST_KEYWORDS.contains(word)) {
        return Err(format!(
            "it is read-only, so it must be one statement that starts with {}",
            FIRST_KEYWORDS.join(", ")
        ));
    }
    let is_plugin_function = |before: &str| {
        let name =
            before.rsplit(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next().unwrap_or_default();
        before.ends_with('`') || name.contains('.')
    };
    let spaced =
        stripped.split_whitespace().collect::<Vec<_>>().join(" ").replace(" .", ".").replace(". ", ".");
    let mut calls = spaced.split('(').rev().skip(1).map(str::trim_end);
    match calls.any(is_plugin_function) {
        true => Err("it is read-only, so it may call only functions with no dot in their name".into()),
        false => Ok(()),
    }
}
