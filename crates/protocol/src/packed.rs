//! A caller's own MessagePack value, kept as its bytes.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::ser::{Error as _, SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_bytes::Bytes;

use crate::{Decode, Error, Raw, Result, Token, limits};

/// In JSON, a map with only this key holds the base64 of a MessagePack value.
pub const JSON_ESCAPE: &str = "$msgpack";

/// JSON parsers commonly stop at 128 levels, counting those around the value.
const JSON_NESTING: usize = 100;

/// The maximum size of a string, binary or extension header, which does not count towards a memory's size.
const HEADER_BYTES: usize = 6;

/// Any well-formed value within the nesting limit. Clones share the bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed(Arc<[u8]>);

impl Packed {
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let bytes = rmp_serde::to_vec_named(value).map_err(|error| Error::invalid(error.to_string()))?;
        Self::decode(Raw::parse(&bytes)?)
    }

    /// Decodes the text under [`JSON_ESCAPE`].
    pub fn from_base64(text: &str) -> Result<Self> {
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::invalid("is not base64"))?;
        Self::decode(Raw::parse(&bytes)?)
    }

    /// Deserialises the value into the caller's type.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        rmp_serde::from_slice(&self.0).map_err(|error| Error::invalid(error.to_string()))
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(&self.0)
    }

    /// Returns the address of the bytes. Clones share it, and no two other live values do.
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// Returns the number of bytes that count against the size limit.
    pub fn size(&self) -> usize {
        match self.raw().token() {
            Token::Text(bytes) | Token::Binary(bytes) | Token::Extension(_, bytes) => bytes.len(),
            _ => self.0.len(),
        }
    }
}

impl Decode for Packed {
    const TAKES_NIL: bool = true;

    fn decode(raw: Raw<'_>) -> Result<Self> {
        let size = raw.bytes().len();
        let limit = limits::MEMORY_BYTES;
        if size > limit + HEADER_BYTES {
            return Err(Error::too_large(format!("is {size} bytes; the limit is {limit}")));
        }
        raw.check_nesting()?;
        Ok(Self(raw.bytes().into()))
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() && fits_json(&mut &*self.0, JSON_NESTING).is_none() {
            return serializer.collect_map([(JSON_ESCAPE, BASE64_STANDARD.encode(&self.0))]);
        }
        NextValue(Cell::new(&self.0)).serialize(serializer)
    }
}

/// Takes one value off `input`, and returns `Some` if it survives a round trip through JSON unchanged.
fn fits_json(input: &mut &[u8], levels: usize) -> Option<()> {
    match Token::read(input)? {
        Token::Nil | Token::Bool(_) | Token::Int(_) | Token::Text(_) => Some(()),
        Token::F64(number) => number.is_finite().then_some(()),
        Token::F32(_) | Token::Binary(_) | Token::Extension(..) => None,
        Token::List(length) => (0..length).try_for_each(|_| fits_json(input, levels.checked_sub(1)?)),
        Token::Map(length) => {
            let mut keys = HashSet::new();
            (0..length).try_for_each(|_| match Token::read(input)? {
                Token::Text(key) if keys.insert(key) && (length > 1 || key != JSON_ESCAPE.as_bytes()) => {
                    fits_json(input, levels.checked_sub(1)?)
                }
                _ => None,
            })
        }
    }
}

/// Serialises the value at the front of its bytes and moves past it, so that one pass handles any depth.
struct NextValue<'a>(Cell<&'a [u8]>);

impl Serialize for NextValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rest = self.0.get();
        let token = Token::read(&mut rest).ok_or_else(|| S::Error::custom("a value is cut short"))?;
        self.0.set(rest);
        match token {
            Token::Nil => serializer.serialize_unit(),
            Token::Bool(value) => serializer.serialize_bool(value),
            Token::Int(number) if number < 0 => serializer.serialize_i64(number as i64),
            Token::Int(number) => serializer.serialize_u64(number as u64),
            Token::F32(number) => serializer.serialize_f32(number),
            Token::F64(number) => serializer.serialize_f64(number),
            Token::Text(text) => serializer.serialize_str(str::from_utf8(text).map_err(S::Error::custom)?),
            Token::Binary(bytes) => serializer.serialize_bytes(bytes),
            Token::Extension(tag, bytes) => serializer
                .serialize_newtype_struct(rmp_serde::MSGPACK_EXT_STRUCT_NAME, &(tag, Bytes::new(bytes))),
            Token::List(length) => {
                let mut list = serializer.serialize_seq(Some(length as usize))?;
                (0..length).try_for_each(|_| list.serialize_element(self))?;
                list.end()
            }
            Token::Map(length) => {
                let mut map = serializer.serialize_map(Some(length as usize))?;
                (0..length).try_for_each(|_| map.serialize_entry(self, self))?;
                map.end()
            }
        }
    }
}

/// A [`Packed`] that is a map.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Meta(Packed);

impl Meta {
    pub fn new<T: Serialize + ?Sized>(map: &T) -> Result<Self> {
        Self::decode(Packed::new(map)?.raw())
    }
}

impl std::ops::Deref for Meta {
    type Target = Packed;

    fn deref(&self) -> &Packed {
        &self.0
    }
}

impl Decode for Meta {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        match raw.token() {
            Token::Map(_) => Packed::decode(raw).map(Self),
            _ => Err(raw.wrong_type("a map")),
        }
    }
}
