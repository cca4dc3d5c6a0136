//! The forms in which the journal and sled hold a value.

use memoryd_store::{Bytes, Error, Result};

use super::values::Place;

pub enum Held<'a> {
    /// Only in the journal.
    Inline(&'a [u8]),
    /// A large value has a file of its own, which goes as soon as the value does.
    File(&'a str),
    /// Only in sled.
    Placed(Place),
}

impl<'a> Held<'a> {
    pub fn fits_inline(value: &[u8]) -> bool {
        value.len() < 64 << 10
    }

    pub fn inline(bytes: &[u8]) -> Option<&[u8]> {
        bytes.strip_prefix(&[0])
    }

    pub fn encode(self) -> Bytes {
        Bytes::from(match self {
            Self::Inline(value) => [&[0], value].concat(),
            Self::File(name) => [&[1], name.as_bytes()].concat(),
            Self::Placed(place) => [&[2], &place.to_bytes()[..]].concat(),
        })
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        match bytes {
            [0, value @ ..] => Some(Self::Inline(value)),
            [1, name @ ..] => str::from_utf8(name).ok().map(Self::File),
            [2, place @ ..] => place.try_into().ok().map(Place::from_bytes).map(Self::Placed),
            _ => None,
        }
        .ok_or_else(|| Error::Corrupt("sled holds a value of no known form".into()))
    }
}
