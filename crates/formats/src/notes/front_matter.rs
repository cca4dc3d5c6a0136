//! Reads the YAML between two `---` lines at the start of a note.

use anyhow::Result;
use memoryd_protocol::{Millis, note_keys};
use serde_json::{Map, Value};

use crate::dates;
use crate::fields::add_field;
use crate::options::DateOrder;
use crate::records::normalise_name;

/// The note's date is in the first of these that it has.
const DATE_NAMES: [&str; 8] =
    ["observedat", "date", "created", "createdat", "datecreated", "creationdate", "pubdate", "timestamp"];
/// A value with this many words is something to search for, and not only to filter by.
const PROSE_WORDS: usize = 3;

pub struct FrontMatter<'a> {
    /// The lines between the two rules, and where they start.
    pub text: &'a str,
    pub start: usize,
    /// Where the rest of the note starts.
    pub end: usize,
    pub fields: Map<String, Value>,
}

pub enum Opening<'a> {
    FrontMatter(FrontMatter<'a>),
    /// It starts like front matter, and is not valid YAML.
    Invalid,
    Text,
}

fn parse_fields(text: &str) -> Option<Map<String, Value>> {
    let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true };
    let given: Map<String, Value> = serde_saphyr::from_str_with_options(text, options).ok()?;
    let mut fields = Map::new();
    for (name, value) in given {
        let name = name.trim().to_lowercase();
        let value = match value {
            Value::String(tags) if name == "tags" => tags.split(',').map(str::trim).collect(),
            value => value,
        };
        let is_reserved = note_keys::ALL.contains(&&*name);
        add_field(&mut fields, if is_reserved { format!("note_{name}") } else { name }, value);
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

pub fn read(source: &str) -> Opening<'_> {
    let mut offset = source.len() - source.trim_start().len();
    let mut lines = source[offset..].split_inclusive('\n').map(|line| {
        offset += line.len();
        (line.trim_end(), offset - line.len(), offset)
    });
    let Some(("---", _, start)) = lines.next() else { return Opening::Text };
    let Some((_, close, end)) = lines.find(|(line, ..)| ["---", "..."].contains(line)) else {
        return Opening::Text;
    };
    let text = &source[start..close];
    match parse_fields(text) {
        Some(fields) => Opening::FrontMatter(FrontMatter { text, start, end, fields }),
        None if text.split([' ', '\n']).next().is_some_and(|word| word.ends_with(':')) => Opening::Invalid,
        None => Opening::Text,
    }
}

impl FrontMatter<'_> {
    pub fn title(&self) -> Option<&str> {
        self.fields.get("title")?.as_str().map(str::trim).filter(|title| !title.is_empty())
    }

    pub fn date(&self, order: Option<DateOrder>) -> Result<Option<Millis>> {
        let field_of = |wanted| {
            self.fields.iter().find(|(name, value)| normalise_name(name) == wanted && !value.is_null())
        };
        let field = DATE_NAMES.into_iter().find_map(field_of);
        field.map_or(Ok(None), |(name, date)| dates::read_millis(name, date, order))
    }

    /// Whether it has sentences, or what YAML takes for comments. It may then be a note between two rules.
    pub fn has_prose(&self) -> bool {
        let words =
            |text: &str| text.split_whitespace().filter(|word| !word.contains(char::is_numeric)).count();
        let is_prose = |(name, value): (&String, &Value)| {
            let mut texts = value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str);
            name != "title" && (words(name) >= PROSE_WORDS || texts.any(|text| words(text) >= PROSE_WORDS))
        };
        self.fields.iter().any(is_prose) || self.text.split_whitespace().any(|word| word.starts_with('#'))
    }
}
