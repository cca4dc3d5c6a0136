//! Names that callers choose. They are opaque, and are never treated as a prefix, pattern or path.

use arcstr::ArcStr;
use serde::{Serialize, Serializer};

use crate::decode::text_within;
use crate::{Decode, Error, Raw, Result, limits};

/// The name of a session or a collection, a key, or other short text. It is the size of a pointer, and its
/// clones share the bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(ArcStr);

impl<T: Into<ArcStr>> From<T> for Name {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(self)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Decode for Name {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        text_within(raw, limits::NAME_BYTES).map(Self::from)
    }
}

/// The user whose memories a request is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct UserId(Name);

impl UserId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for UserId {
    fn default() -> Self {
        Self("default".into())
    }
}

impl std::str::FromStr for UserId {
    type Err = Error;

    /// An empty name is refused. It usually comes from an unset variable, and would mix several users'
    /// memories.
    fn from_str(name: &str) -> Result<Self> {
        if name.is_empty() { Err(Error::invalid("must not be empty")) } else { Ok(Self(name.into())) }
    }
}

impl Decode for UserId {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        text_within(raw, limits::NAME_BYTES)?.parse()
    }
}
