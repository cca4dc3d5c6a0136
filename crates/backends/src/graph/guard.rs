//! Keeps a person's Cypher to reading the graph.
//!
//! A read-only transaction is not enough: some servers ignore it, and it lets a query reach files and procedures.

const OPENINGS: [&str; 5] = ["MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN"];
const FORBIDDEN: [&str; 14] = [
    "ALTER", "CALL", "COPY", "CREATE", "DELETE", "DETACH", "DROP", "FOREACH", "INSERT", "LOAD", "MERGE",
    "REMOVE", "SET", "USE",
];

/// The query without its comments and quoted parts.
fn bare(cypher: &str) -> Result<String, String> {
    let (mut rest, mut bare) = (cypher, String::new());
    while let Some(first) = rest.chars().next() {
        let (opening, closings): (usize, &[&str]) = match first {
            '\'' => (1, &["'"]),
            '"' => (1, &["\""]),
            '`' => (1, &["`"]),
            '/' if rest.starts_with("//") => (2, &["\n", "\r"]),
            '/' if rest.starts_with("/*") => (2, &["*/"]),
            other => {
                bare.push(other);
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
        // What is quoted can still name a function.
        bare.push_str(if first == '`' { "`" } else { " " });
    }
    Ok(bare)
}

pub fn only_reads(cypher: &str) -> Result<(), String> {
    // Databases differ in where an escape ends a quoted part.
    if cypher.contains('\\') {
        return Err("it may have no backslash".into());
    }
    let bare = bare(cypher)?.to_uppercase();
    let bare = bare.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    let words: Vec<_> =
        bare.split(|c: char| !c.is_ascii_alphabetic() && c != '_').filter(|it| !it.is_empty()).collect();
    if let Some(word) = words.iter().find(|word| FORBIDDEN.contains(word)) {
        return Err(format!("it is read-only, so it may have no {word}; a name like that goes in backticks"));
    }
    if bare.contains(';') || !words.first().is_some_and(|word| OPENINGS.contains(word)) {
        return Err(format!(
            "it is read-only, so it must be one statement that starts with {}",
            OPENINGS.join(", ")
        ));
    }
    let names_plug_in = |before: &str| {
        let name =
            before.rsplit(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next().unwrap_or_default();
        before.ends_with('`') || name.contains('.')
    };
    let spaced = bare.split_whitespace().collect::<Vec<_>>().join(" ").replace(" .", ".").replace(". ", ".");
    let mut calls = spaced.split('(').rev().skip(1).map(str::trim_end);
    match calls.any(names_plug_in) {
        true => Err("it is read-only, so it may call only functions with no dot in their name".into()),
        false => Ok(()),
    }
}
