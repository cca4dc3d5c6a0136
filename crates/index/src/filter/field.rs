//! The fields that a filter can name, and how to find them in a row or a memory.

use memoryd_protocol::{
    DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE, Id, Memory, Millis, Name, Raw, Result, Token, text_enum,
};

use super::error::{invalid, wrong_type};
use super::value::Value;
use crate::cached_value::CachedValue;
use crate::packed_rows::{PackedRow, PackedRows};
use crate::path::{at_path, follow_path};
use crate::{DerivedFields, Row};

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
    /// The name `meta` or `value`, or a dotted path into one of them.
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

    /// Refuses an operand that this field could never equal, such as a text for a time field.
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

pub enum Lookup<'a> {
    Explicit(Value<'a>),
    /// The field is not set, and this is its default.
    Default(Value<'a>),
    Id(Id),
    Missing,
    /// This source does not hold the field.
    Unknown,
}

pub trait FieldSource {
    fn find(&self, field: &Field) -> Lookup<'_>;
}

/// A source that knows no field. A filter that is true for it is true for every memory.
pub struct UnknownSource;

impl FieldSource for UnknownSource {
    fn find(&self, _: &Field) -> Lookup<'_> {
        Lookup::Unknown
    }
}

fn text(text: Option<&str>) -> Lookup<'_> {
    text.map_or(Lookup::Missing, |text| Lookup::Explicit(Value::text(text)))
}

fn time(time: Option<Millis>) -> Lookup<'static> {
    time.map_or(Lookup::Missing, |time| Lookup::Explicit(Value::Scalar(Token::Int(time.into()))))
}

fn or_default<T>(explicit: Option<T>, default: T, token: fn(T) -> Token<'static>) -> Lookup<'static> {
    match explicit {
        Some(explicit) => Lookup::Explicit(Value::Scalar(token(explicit))),
        None => Lookup::Default(Value::Scalar(token(default))),
    }
}

fn explicit(part: Option<Raw<'_>>) -> Lookup<'_> {
    part.map_or(Lookup::Missing, |part| Lookup::Explicit(Value::of(part)))
}

/// A row, with the paths that have a field index.
pub struct RowSource<'a>(pub PackedRow<'a>, pub &'a [Name]);

impl FieldSource for RowSource<'_> {
    fn find(&self, field: &Field) -> Lookup<'_> {
        let RowSource(row, indexed_paths) = self;
        let path = match field {
            Field::Column(column) => return row.column(*column),
            Field::Path(path) => path,
        };
        if indexed_paths.contains(path) {
            return match row.rare().indexed.iter().find(|(indexed, _)| indexed == path) {
                Some((_, CachedValue::Here(value))) => explicit(Some(value.raw())),
                Some((_, CachedValue::InRecord)) => Lookup::Unknown,
                _ => Lookup::Missing,
            };
        }
        if !path.starts_with("meta") || row.is_meta_in_record() {
            return Lookup::Unknown;
        }
        explicit(row.meta().and_then(|meta| follow_path(meta, path)))
    }
}

impl<'a> PackedRow<'a> {
    fn column(self, column: Column) -> Lookup<'a> {
        let shared = self.attributes();
        match column {
            Column::Id => Lookup::Id(self.id()),
            Column::Key => {
                self.key().map_or(Lookup::Missing, |key| Lookup::Explicit(Value::Scalar(Token::Text(key))))
            }
            Column::Tier => text(Some(shared.tier.as_str())),
            Column::Session => text(shared.session.as_deref()),
            Column::Collection => text(Some(&shared.collection)),
            Column::Kind => text(Some(shared.kind.as_str())),
            Column::Origin => text(shared.origin.map(|origin| origin.as_str())),
            Column::Author => text(shared.author.as_deref()),
            Column::Agent => text(shared.agent.as_deref()),
            Column::Text => Lookup::Unknown,
            Column::Category => text(self.rare().category.as_deref()),
            Column::Novelty => text(shared.novelty.map(|novelty| novelty.as_str())),
            Column::Superseded => or_default(shared.is_superseded.then_some(true), false, Token::Bool),
            Column::Model => text(shared.model.as_deref()),
            Column::Importance => or_default(self.rare().importance, DEFAULT_IMPORTANCE, Token::F64),
            Column::Confidence => or_default(self.rare().confidence, DEFAULT_CONFIDENCE, Token::F64),
            Column::Pinned => or_default(shared.pinned, false, Token::Bool),
            Column::ObservedAt => time(Some(self.observed_at())),
            Column::CreatedAt => time(Some(self.created_at())),
            Column::UpdatedAt => time(Some(self.updated_at())),
            Column::ExpiresAt => time(self.rare().expires_at),
            Column::DueAt => time(self.rare().due_at),
            Column::Version => Lookup::Explicit(Value::Scalar(Token::Int(self.version().into()))),
        }
    }
}

/// A memory that has been read from its record, so that every field is known.
pub struct MemorySource<'a>(PackedRows, &'a Memory);

impl<'a> MemorySource<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        let mut rows = PackedRows::default();
        rows.push(&Row::new(memory, DerivedFields::default(), &[]));
        Self(rows, memory)
    }
}

impl FieldSource for MemorySource<'_> {
    fn find(&self, field: &Field) -> Lookup<'_> {
        let content = &self.1.content;
        match field {
            Field::Column(Column::Text) => text(content.text.as_deref()),
            Field::Column(column) => self.0.get(0).column(*column),
            Field::Path(path) => explicit(at_path(self.1, path)),
        }
    }
}
