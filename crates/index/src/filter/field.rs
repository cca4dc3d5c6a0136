//! The fields that a filter can name, and how to find them in a row or a memory.

use memoryd_protocol::{
    DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE, Id, Memory, Millis, Name, Packed, Raw, Result, Token, text_enum,
};

use super::value::Value;
use super::{invalid, wrong_type};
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

#[derive(Clone, Debug)]
pub enum Field {
    Column(Column),
    /// With a dotted path into it, or `None` for the whole.
    Meta(Option<Name>),
    Value(Option<Name>),
}

impl Field {
    pub fn parse(name: &str) -> Result<Self> {
        let (head, path) =
            name.split_once('.').map_or((name, None), |(head, path)| (head, Some(path.into())));
        match head {
            "meta" => Ok(Self::Meta(path)),
            "value" => Ok(Self::Value(path)),
            _ => name.parse().map(Self::Column).map_err(|_| {
                let columns = Column::WORDS.join(", ");
                invalid(format!(
                    "is not a field; use meta.PATH, value.PATH, $and, $or, $not, or one of {columns}"
                ))
            }),
        }
    }

    /// Refuses an operand that this field could never equal, such as a date in text for a time.
    pub fn check_operand(&self, operand: Raw<'_>) -> Result<()> {
        use Column::*;

        let token = operand.token();
        if token.as_f64().is_some_and(f64::is_nan) {
            return Err(invalid("cannot be NaN"));
        }
        let (fits, wanted) = match self {
            Self::Meta(_) | Self::Value(_) => return Ok(()),
            Self::Column(Pinned) => (matches!(token, Token::Bool(_)), "true or false"),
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

fn inside<'a>(whole: Option<&'a Packed>, path: Option<&str>) -> Found<'a> {
    let part = whole.and_then(|whole| path.map_or(Some(whole.raw()), |path| descend(whole.raw(), path)));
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
    raw.entries().find_map(|(key, child)| onwards(child, path.strip_prefix(key.as_str()?)?))
}

impl Source for Row {
    fn find(&self, field: &Field) -> Found<'_> {
        let column = match field {
            Field::Column(column) => column,
            Field::Meta(path) if !self.has_large_meta => {
                return inside(self.meta.as_deref(), path.as_deref());
            }
            Field::Meta(_) | Field::Value(_) => return Found::Unknown,
        };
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
            Column::Novelty => Found::Missing,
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
        Self(Row::new(memory, Bookkeeping::default()), memory)
    }
}

impl Source for Whole<'_> {
    fn find(&self, field: &Field) -> Found<'_> {
        let content = &self.1.content;
        match field {
            Field::Column(Column::Text) => text(content.text.as_deref()),
            Field::Meta(path) => inside(content.meta.as_deref(), path.as_deref()),
            Field::Value(path) => inside(content.value.as_ref(), path.as_deref()),
            Field::Column(_) => self.0.find(field),
        }
    }
}
