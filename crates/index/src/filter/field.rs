//! The fields that a filter can name, and how to find them in a row or a memory.

use memoryd_protocol::{
    DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE, Id, Memory, Millis, Name, Raw, Result, Token, text_enum,
};

use super::value::Value;
use super::{invalid, wrong_type};
use crate::row::Held;
use crate::{Bookkeeping, Row};

text_enum! {
    pub enum Column {
        Id = "id",
        Key = "key",
        Tier = "tier",
        Session = "session",
        Collection = "collection",
        Kind = "kind",
        Origin = "origin",
        Author = "author",
        Agent = "agent",
        Text = "text",
        Category = "category",
        Novelty = "novelty",
        Superseded = "superseded",
        Model = "model",
        Importance = "importance",
        Confidence = "confidence",
        Pinned = "pinned",
        ObservedAt = "observed_at",
        CreatedAt = "created_at",
        UpdatedAt = "updated_at",
        ExpiresAt = "expires_at",
        DueAt = "due_at",
        Version = "version",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Column(Column),
    /// `meta` or `value`, or a dotted path into one.
    Path(Name),
}

impl Field {
    pub fn parse(name: &str) -> Result<Self> {
        match name.split('.').next() {
            Some("meta" | "value") => Ok(Self::Path(name.into())),
            _ => name.parse().map(Self::Column).map_err(|_| {
                let columns = Column::WORDS.join(", ");
                invalid(format!(
                    "is not a field; use meta.PATH, value.PATH, $and, $or, $not, or one of {columns}"
                ))
            }),
        }
    }

    pub fn is_in_value(&self) -> bool {
        matches!(self, Self::Path(path) if path.starts_with("value"))
    }

    /// Refuses an operand that this field could never equal, such as a date in text for a time.
    pub fn check_operand(&self, operand: Raw<'_>) -> Result<()> {
        use Column::*;

        let token = operand.token();
        if token.as_f64().is_some_and(f64::is_nan) {
            return Err(invalid("cannot be NaN"));
        }
        let (fits, wanted) = match self {
            Self::Path(_) => return Ok(()),
            Self::Column(Pinned | Superseded) => (matches!(token, Token::Bool(_)), "true or false"),
            Self::Column(Importance | Confidence | Version) => (token.as_f64().is_some(), "a number"),
            Self::Column(ObservedAt | CreatedAt | UpdatedAt | ExpiresAt | DueAt) => {
                (token.as_f64().is_some(), "milliseconds since 1970")
            }
            Self::Column(_) => (matches!(token, Token::Text(_)), "text"),
        };
        if fits { Ok(()) } else { Err(wrong_type(operand, wanted)) }
    }
}

pub enum Found<'a> {
    Given(Value<'a>),
    /// Not set, but with a meaning all the same.
    Implied(Value<'a>),
    Id(Id),
    Missing,
    /// This source does not hold the field.
    Unknown,
}

pub trait Source {
    fn find(&self, field: &Field) -> Found<'_>;
}

/// A memory of which nothing is known.
pub struct Unseen;

impl Source for Unseen {
    fn find(&self, _: &Field) -> Found<'_> {
        Found::Unknown
    }
}

fn text(text: Option<&str>) -> Found<'_> {
    text.map_or(Found::Missing, |text| Found::Given(Value::text(text)))
}

fn time(time: Option<Millis>) -> Found<'static> {
    time.map_or(Found::Missing, |time| Found::Given(Value::Scalar(Token::Int(time.into()))))
}

fn or_implied<T>(given: Option<T>, default: T, token: fn(T) -> Token<'static>) -> Found<'static> {
    match given {
        Some(given) => Found::Given(Value::Scalar(token(given))),
        None => Found::Implied(Value::Scalar(token(default))),
    }
}

/// `whole` is the meta or value that `path` starts with.
fn inside<'a>(whole: Raw<'a>, path: &str) -> Option<Raw<'a>> {
    path.split_once('.').map_or(Some(whole), |(_, rest)| descend(whole, rest))
}

/// What a memory has at a path that starts with `meta` or `value`.
pub fn at_path<'a>(memory: &'a Memory, path: &str) -> Option<Raw<'a>> {
    let content = &memory.content;
    inside(
        if path.starts_with("meta") { content.meta.as_deref() } else { content.value.as_ref() }?.raw(),
        path,
    )
}

fn given(part: Option<Raw<'_>>) -> Found<'_> {
    part.map_or(Found::Missing, |part| Found::Given(Value::of(part)))
}

/// A step is a list's index or a map's key, which may itself hold dots.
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

/// A row, and the paths with a field index.
pub struct InRam<'a>(pub &'a Row, pub &'a [Name]);

impl Source for InRam<'_> {
    fn find(&self, field: &Field) -> Found<'_> {
        let InRam(row, indexed_paths) = self;
        let path = match field {
            Field::Column(column) => return row.column(*column),
            Field::Path(path) => path,
        };
        if indexed_paths.contains(path) {
            return match row.rare().indexed.iter().find(|(indexed, _)| indexed == path) {
                Some((_, Held::Here(value))) => given(Some(value.raw())),
                Some((_, Held::InRecord)) => Found::Unknown,
                _ => Found::Missing,
            };
        }
        match (path.starts_with("meta"), &row.meta) {
            (true, Held::Here(meta)) => given(inside(meta.raw(), path)),
            (true, Held::Missing) => Found::Missing,
            _ => Found::Unknown,
        }
    }
}

impl Row {
    fn column(&self, column: Column) -> Found<'_> {
        match column {
            Column::Id => Found::Id(self.id),
            Column::Key => text(self.key.as_deref()),
            Column::Tier => text(Some(self.tier.as_str())),
            Column::Session => text(self.session.as_deref()),
            Column::Collection => text(Some(&self.collection)),
            Column::Kind => text(Some(self.kind.as_str())),
            Column::Origin => text(self.origin.map(|origin| origin.as_str())),
            Column::Author => text(self.author.as_deref()),
            Column::Agent => text(self.agent.as_deref()),
            Column::Text => Found::Unknown,
            Column::Category => text(self.rare().category.as_deref()),
            Column::Novelty => text(self.novelty.map(|novelty| novelty.as_str())),
            Column::Superseded => or_implied(self.is_superseded.then_some(true), false, Token::Bool),
            Column::Model => text(self.model.as_deref()),
            Column::Importance => or_implied(self.rare().importance, DEFAULT_IMPORTANCE, Token::F64),
            Column::Confidence => or_implied(self.rare().confidence, DEFAULT_CONFIDENCE, Token::F64),
            Column::Pinned => or_implied(self.pinned, false, Token::Bool),
            Column::ObservedAt => time(Some(self.observed_at)),
            Column::CreatedAt => time(Some(self.created_at)),
            Column::UpdatedAt => time(Some(self.updated_at)),
            Column::ExpiresAt => time(self.rare().expires_at),
            Column::DueAt => time(self.rare().due_at),
            Column::Version => Found::Given(Value::Scalar(Token::Int(self.version.into()))),
        }
    }
}

/// A memory that has been read: its row, and the fields that rows leave out.
pub struct Whole<'a>(Row, &'a Memory);

impl<'a> Whole<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self(Row::new(memory, Bookkeeping::default(), &[]), memory)
    }
}

impl Source for Whole<'_> {
    fn find(&self, field: &Field) -> Found<'_> {
        let content = &self.1.content;
        match field {
            Field::Column(Column::Text) => text(content.text.as_deref()),
            Field::Column(column) => self.0.column(*column),
            Field::Path(path) => given(at_path(self.1, path)),
        }
    }
}
