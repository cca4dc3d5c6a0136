//! Reads MessagePack in place.
//!
//! A decoded tree can be forty times the size of its bytes, so callers' values are never decoded into one.

use rmp::Marker;

use crate::{Error, Result, limits};

/// A scalar, or the start of a list or map with its length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    F32(f32),
    F64(f64),
    /// [`Raw::parse`] has checked that the bytes are UTF-8.
    Text(&'a [u8]),
    Binary(&'a [u8]),
    Extension(i8, &'a [u8]),
    List(u32),
    Map(u32),
}

impl<'a> Token<'a> {
    /// Takes one token off the front of `input`. Returns `None` if it is cut short or is not MessagePack.
    #[inline]
    pub(crate) fn read(input: &mut &'a [u8]) -> Option<Self> {
        fn fixed<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
            input.split_off(..N)?.try_into().ok()
        }
        fn unsigned(input: &mut &[u8], width: usize) -> Option<u64> {
            Some(input.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
        }
        fn sized<'a>(input: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
            let length = unsigned(input, width)? as usize;
            input.split_off(..length)
        }
        fn extension<'a>(input: &mut &'a [u8], length: u64) -> Option<Token<'a>> {
            Some(Token::Extension(i8::from_be_bytes(fixed(input)?), input.split_off(..length as usize)?))
        }

        Some(match Marker::from_u8(*input.split_off_first()?) {
            Marker::Null => Self::Nil,
            Marker::True => Self::Bool(true),
            Marker::False => Self::Bool(false),
            Marker::FixPos(number) => Self::Int(number.into()),
            Marker::FixNeg(number) => Self::Int(number.into()),
            Marker::U8 => Self::Int(unsigned(input, 1)?.into()),
            Marker::U16 => Self::Int(unsigned(input, 2)?.into()),
            Marker::U32 => Self::Int(unsigned(input, 4)?.into()),
            Marker::U64 => Self::Int(unsigned(input, 8)?.into()),
            Marker::I8 => Self::Int(i8::from_be_bytes(fixed(input)?).into()),
            Marker::I16 => Self::Int(i16::from_be_bytes(fixed(input)?).into()),
            Marker::I32 => Self::Int(i32::from_be_bytes(fixed(input)?).into()),
            Marker::I64 => Self::Int(i64::from_be_bytes(fixed(input)?).into()),
            Marker::F32 => Self::F32(f32::from_be_bytes(fixed(input)?)),
            Marker::F64 => Self::F64(f64::from_be_bytes(fixed(input)?)),
            Marker::FixStr(length) => Self::Text(input.split_off(..usize::from(length))?),
            Marker::Str8 => Self::Text(sized(input, 1)?),
            Marker::Str16 => Self::Text(sized(input, 2)?),
            Marker::Str32 => Self::Text(sized(input, 4)?),
            Marker::Bin8 => Self::Binary(sized(input, 1)?),
            Marker::Bin16 => Self::Binary(sized(input, 2)?),
            Marker::Bin32 => Self::Binary(sized(input, 4)?),
            Marker::FixArray(length) => Self::List(length.into()),
            Marker::Array16 => Self::List(unsigned(input, 2)? as u32),
            Marker::Array32 => Self::List(unsigned(input, 4)? as u32),
            Marker::FixMap(length) => Self::Map(length.into()),
            Marker::Map16 => Self::Map(unsigned(input, 2)? as u32),
            Marker::Map32 => Self::Map(unsigned(input, 4)? as u32),
            Marker::FixExt1 => extension(input, 1)?,
            Marker::FixExt2 => extension(input, 2)?,
            Marker::FixExt4 => extension(input, 4)?,
            Marker::FixExt8 => extension(input, 8)?,
            Marker::FixExt16 => extension(input, 16)?,
            Marker::Ext8 => unsigned(input, 1).and_then(|length| extension(input, length))?,
            Marker::Ext16 => unsigned(input, 2).and_then(|length| extension(input, length))?,
            Marker::Ext32 => unsigned(input, 4).and_then(|length| extension(input, length))?,
            Marker::Reserved => return None,
        })
    }

    /// Returns how many values follow as part of this one.
    fn children(self) -> u64 {
        match self {
            Self::List(length) => length.into(),
            Self::Map(length) => 2 * u64::from(length),
            _ => 0,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => None,
        }
    }

    /// Names the type, for error messages.
    pub fn description(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::F32(_) | Self::F64(_) => "a float",
            Self::Text(_) => "text",
            Self::Binary(_) => "binary",
            Self::Extension(..) => "an extension",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

/// Exactly one well-formed MessagePack value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw<'a>(pub(crate) &'a [u8]);

impl<'a> Raw<'a> {
    pub const EMPTY_MAP: Raw<'static> = Raw(&[0x80]);

    /// Checks that `bytes` hold one whole value, whose texts are all UTF-8.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut rest = bytes;
        let mut expected = 1u64;
        while expected > 0 {
            let token =
                Token::read(&mut rest).ok_or_else(|| Error::invalid("is cut short or is not MessagePack"))?;
            if matches!(token, Token::Text(text) if str::from_utf8(text).is_err()) {
                return Err(Error::invalid("holds text that is not UTF-8"));
            }
            expected = expected - 1 + token.children();
        }
        if !rest.is_empty() {
            return Err(Error::invalid("has bytes after its MessagePack value"));
        }
        Ok(Self(bytes))
    }

    /// `bytes` must be those of an earlier [`Raw`].
    #[inline]
    pub fn from_checked(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Takes one whole value off the front of `input`.
    pub(crate) fn split_off(input: &mut &'a [u8]) -> Option<Self> {
        let start = *input;
        let mut expected = 1u64;
        while expected > 0 {
            expected = expected - 1 + Token::read(input)?.children();
        }
        Some(Self(&start[..start.len() - input.len()]))
    }

    /// Refuses a value that is too deep for code that recurses over it.
    pub(crate) fn check_nesting(self) -> Result<()> {
        let mut rest = self.0;
        // For each open list or map, this holds the number of its values that are still to come.
        let mut open = Vec::<u64>::new();
        while let Some(token) = Token::read(&mut rest) {
            if let Some(left) = open.last_mut() {
                *left -= 1;
            }
            if matches!(token, Token::List(_) | Token::Map(_)) {
                open.push(token.children());
            }
            if open.len() > limits::NESTING {
                return Err(Error::too_large(format!("is nested deeper than {} levels", limits::NESTING)));
            }
            while open.pop_if(|left| *left == 0).is_some() {}
        }
        Ok(())
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn token(self) -> Token<'a> {
        Token::read(&mut { self.0 }).unwrap_or(Token::Nil)
    }

    pub fn as_str(self) -> Option<&'a str> {
        match self.token() {
            Token::Text(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    /// Returns a list's items, or a map's keys and values alternately. A scalar has no children.
    pub fn children(self) -> impl Iterator<Item = Raw<'a>> {
        let mut rest = self.0;
        Token::read(&mut rest);
        std::iter::from_fn(move || Self::split_off(&mut rest))
    }

    /// Returns a map's keys and values. Any other type has no entries.
    pub fn entries(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        let mut children = matches!(self.token(), Token::Map(_)).then(|| self.children());
        std::iter::from_fn(move || children.as_mut().and_then(|rest| Some((rest.next()?, rest.next()?))))
    }

    pub fn get(self, key: &str) -> Option<Raw<'a>> {
        self.entries().find(|(name, _)| name.token() == Token::Text(key.as_bytes())).map(|(_, value)| value)
    }

    pub fn wrong_type(self, wanted: &str) -> Error {
        Error::invalid(format!("must be {wanted}, not {}", self.token().description()))
    }
}
