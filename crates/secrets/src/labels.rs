//! Finds the credentials that can be told by a name before them, as in `DB_PASSWORD=…` or "the token is …".

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::value::{is_expression, is_location, is_placeholder, looks_generated, looks_like_password};

/// Every name below has one of these. Most texts have none, and then no pattern is compiled.
const HINTS: &str =
    "pass pw secret token key auth credential salt pat sig cookie bearer curl mysql redis-cli login";
/// The words that make a `…_KEY` something other than a credential.
const OTHER_KEYS: [&str; 14] = [
    "public",
    "publishable",
    "primary",
    "foreign",
    "sort",
    "partition",
    "cache",
    "hash",
    "idempotency",
    "object",
    "storage",
    "project",
    "routing",
    "request",
];
const LONGEST_VALUE: usize = 4096;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// A name, and what separates it from its value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(--[A-Za-z][A-Za-z-]*)[ =]|([A-Za-z_][A-Za-z0-9_.-]*)(?:\\?["'`*\]]{0,2})([ \t]*(?:=>|:=|=|:)\**[ \t]*)"#,
    )
});
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(password|passphrase|secret|token|key)((?: [\w'-]+){0,5}?(?: is| was| to| is now|:))? ")
});
/// An HTTP header, a URL's signature, a command's short flag or an XML element that holds a credential.
static SCHEME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i-u:bearer +|authorization["':= ]+(?:basic|token) +|cookie: *[\w.-]+=|[?&](?:x-amz-)?sig(?:nature)?=)"#,
        r#"([A-Za-z0-9._~+/=%-]{12,})"#,
        r#"|curl [^\n]*?(?:-u|--user) *["']?[A-Za-z0-9._@-]+:([^ \t\r\n"']+)"#,
        r#"|(?:mysql[a-z]* (?:[^\n]*? )?-p|(?:sshpass|docker login) (?:[^\n]*? )??-p *|redis-cli (?:[^\n]*? )?-a +)"#,
        r#"["']?([^ \t\r\n"']+)"#,
        r#"|<(?i-u:password|passphrase|secret|token|apikey)>([^<\s]+)</"#,
    ))
});

#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// People choose these, so any text may be one.
    Password,
    /// Services generate these.
    Token,
    /// A `key` with no more said about it, which is usually a map's key.
    Key,
}

/// Splits a name at its punctuation and capitals, and returns the words in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, c) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if c.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

fn label_of(name: &str) -> Option<Label> {
    const SUFFIXES: [&str; 9] =
        ["base", "value", "prod", "production", "staging", "dev", "test", "live", "old"];
    let words = words_of(name);
    let mut words = words.iter().map(String::as_str).rev().skip_while(|word| SUFFIXES.contains(word));
    let (last, before) = (words.next()?, words.next());
    let ends_with = |ends: &[&str]| ends.iter().any(|end| last.ends_with(end));
    match (last, before) {
        ("pass" | "pwd" | "pw", Some(_)) => Some(Label::Password),
        _ if ends_with(&["password", "passwd", "passphrase", "secret"]) => Some(Label::Password),
        ("key", Some(kind)) if OTHER_KEYS.contains(&kind) => None,
        ("key", None) => Some(Label::Key),
        ("key" | "auth" | "salt" | "pat" | "credential" | "credentials" | "pwd" | "pass", _) => {
            Some(Label::Token)
        }
        _ => ends_with(&["token", "apikey", "accesskey", "secretkey", "accountkey"]).then_some(Label::Token),
    }
}

/// Returns the value that starts at `start`, and whether it is in quotes. A word ends at any of `stops`.
fn value_at(text: &str, start: usize, stops: &str) -> (Range<usize>, bool) {
    let rest = &text[start..text.floor_char_boundary(start + LONGEST_VALUE)];
    let line = rest.lines().next().unwrap_or_default();
    for quote in ["\"", "'", "`", "\\\""] {
        if let Some(length) = line.strip_prefix(quote).and_then(|inside| inside.find(quote)) {
            return (start + quote.len()..start + quote.len() + length, true);
        }
    }
    let word = line.split(|c: char| c.is_whitespace() || stops.contains(c)).next().unwrap_or_default();
    (start..start + word.trim_end_matches(['.', ',', ':', ';', ')', '}', '*', '"', '\'', '`']).len(), false)
}

/// Commit hashes and UUIDs are generated too, so they count only under a name that says what they are.
fn is_hexadecimal(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn is_credential(label: Label, value: &str) -> bool {
    let is_generated = looks_generated(value) && !value.contains(' ');
    match label {
        Label::Password => looks_like_password(value),
        Label::Token => {
            is_generated || (value.len() >= 16 && !value.contains(' ') && looks_like_password(value))
        }
        Label::Key => is_generated && value.len() >= 20 && !is_hexadecimal(value),
    }
}

fn may_be_credential(value: &str, is_quoted: bool) -> bool {
    !is_placeholder(value) && !is_location(value) && (is_quoted || !is_expression(value))
}

fn assigned(text: &str) -> impl Iterator<Item = Range<usize>> {
    ASSIGNMENT.captures_iter(text).filter_map(|found| {
        let name = found.get(1).or(found.get(2))?;
        let label = label_of(name.as_str())?;
        let separator = found.get(3).map(|separator| separator.as_str());
        let is_variable = !name.as_str().contains(|c: char| c.is_ascii_lowercase());
        let is_in_url = text[..name.start()].ends_with(['?', '&', ';']);
        let (range, is_quoted) =
            value_at(text, found.get_match().end(), if is_in_url { "&;\"'" } else { "" });
        let value = &text[range.clone()];
        // A line of a `.env` file holds no code, so even a plain word is the value itself.
        let is_setting = is_variable && separator == Some("=") && label != Label::Key;
        // The same goes for a variable in a Compose file. In code, a capitalised value is a type or a constant.
        let is_in_yaml = is_variable
            && name.as_str().contains('_')
            && !value.starts_with(char::is_uppercase)
            && separator == Some(": ")
            && text[range.end..].lines().next().is_none_or(|rest| rest.trim().is_empty());
        let is_literal = is_in_yaml
            || is_setting
            || is_in_url
            || separator.is_none()
            || (is_quoted && !value.contains(' '));
        let is_short_credential = match label {
            // A flag with a plain word after it may just be mentioned in a sentence.
            Label::Password => {
                is_literal && value.len() >= 4 && !(separator.is_none() && found[0].ends_with(' '))
            }
            _ => is_setting && value.len() >= 6 && name.as_str() != "PWD",
        };
        let is_found = is_short_credential || is_credential(label, value);
        (is_found && may_be_credential(value, is_quoted || (is_setting && !value.contains("env"))))
            .then_some(range)
    })
}

fn stated(text: &str) -> impl Iterator<Item = Range<usize>> {
    SENTENCE.captures_iter(text).filter_map(|found| {
        let before = &text[..found.get_match().start()];
        let kind = before.trim_end_matches(' ').rsplit([' ', '\n']).next().unwrap_or_default().to_lowercase();
        let label = match &*found[1].to_lowercase() {
            "password" | "passphrase" => Label::Password,
            "key" if OTHER_KEYS.contains(&&*kind) => return None,
            "key" if !["api", "access", "secret", "license", "licence"].contains(&&*kind) => Label::Key,
            _ => Label::Token,
        };
        let (range, is_quoted) = value_at(text, found.get_match().end(), "");
        let value = &text[range.clone()];
        // "Password" is also followed by words such as "v2-reset" and "bcrypt12".
        let is_found = match (label, found.get(2)) {
            (Label::Password, None) => looks_like_password(value) && !value.contains(['-', ' ']),
            (Label::Password, Some(_)) => looks_like_password(value),
            _ => looks_generated(value) && is_credential(label, value),
        };
        (is_found && may_be_credential(value, is_quoted)).then_some(range)
    })
}

fn after_schemes(text: &str) -> impl Iterator<Item = Range<usize>> {
    SCHEME.captures_iter(text).filter_map(|found| {
        let header = found.get(1).filter(|value| looks_like_password(value.as_str()));
        let value = header.or(found.get(2)).or(found.get(3)).or(found.get(4))?;
        (!is_placeholder(value.as_str())).then(|| value.range())
    })
}

pub fn find(text: &str) -> Vec<Range<usize>> {
    let lower = text.to_ascii_lowercase();
    if !HINTS.split_whitespace().any(|hint| lower.contains(hint)) {
        return Vec::new();
    }
    assigned(text).chain(stated(text)).chain(after_schemes(text)).collect()
}
