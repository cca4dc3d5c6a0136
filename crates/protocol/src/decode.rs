//! The strict reader of arguments and replies.
//!
//! Encoding uses serde, but decoding does not. serde accepts a list for a struct, a number for an enum and
//! binary for text, and it cannot give an exceeded limit its own error code.

use crate::{Code, Error, Raw, Result, Token, limits};

pub trait Decode: Sized {
    /// Whether nil is a value of this type, rather than a way to leave a field out.
    const TAKES_NIL: bool = false;

    fn decode(raw: Raw<'_>) -> Result<Self>;
}

/// A map's entries that no field has claimed yet.
pub struct Entries<'a>(Vec<(&'a str, Raw<'a>)>);

impl<'a> Entries<'a> {
    /// No struct has this many fields.
    const MAX_FIELDS: u32 = 256;

    pub fn of(raw: Raw<'a>) -> Result<Self> {
        let Token::Map(length) = raw.token() else { return Err(raw.wrong_type("a map")) };
        if length > Self::MAX_FIELDS {
            return Err(Error::too_large(format!("has {length} fields; the limit is {}", Self::MAX_FIELDS)));
        }
        let mut entries: Vec<(&str, Raw<'_>)> = Vec::with_capacity(length as usize);
        for (key, value) in raw.entries() {
            let name = key.as_str().ok_or_else(|| Error::invalid("must have text keys"))?;
            if entries.iter().any(|(earlier, _)| *earlier == name) {
                return Err(Error::invalid("is given twice").in_field(name));
            }
            entries.push((name, value));
        }
        Ok(Self(entries))
    }

    #[inline]
    pub fn take_raw(&mut self, name: &str) -> Option<Raw<'a>> {
        let position = self.0.iter().position(|(key, _)| *key == name)?;
        Some(self.0.swap_remove(position).1)
    }

    pub fn take<T: Member>(&mut self, name: &str) -> Result<T> {
        // `where` is a Rust keyword, so its field is spelt `r#where`.
        let name = name.strip_prefix("r#").unwrap_or(name);
        T::from_entry(self.take_raw(name)).map_err(|error| error.in_field(name))
    }

    pub fn refuse_unknown(self) -> Result<()> {
        match self.0.first() {
            Some((name, _)) => Err(Error::invalid("is an unknown field").in_field(name)),
            None => Ok(()),
        }
    }
}

/// A struct's field: required, or optional when it is an `Option`.
pub trait Member: Sized {
    fn from_entry(entry: Option<Raw<'_>>) -> Result<Self>;

    fn is_unset(&self) -> bool {
        false
    }
}

impl<T: Decode> Member for T {
    fn from_entry(entry: Option<Raw<'_>>) -> Result<Self> {
        T::decode(entry.ok_or_else(|| Error::invalid("is required"))?)
    }
}

impl<T: Decode> Member for Option<T> {
    fn from_entry(entry: Option<Raw<'_>>) -> Result<Self> {
        entry.filter(|raw| T::TAKES_NIL || raw.token() != Token::Nil).map(T::decode).transpose()
    }

    fn is_unset(&self) -> bool {
        self.is_none()
    }
}

impl Decode for bool {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        match raw.token() {
            Token::Bool(value) => Ok(value),
            _ => Err(raw.wrong_type("true or false")),
        }
    }
}

/// Some encoders write every large number as a float, so a whole float is accepted as an integer.
pub(crate) fn integer(raw: Raw<'_>) -> Option<i128> {
    match raw.token() {
        Token::Int(number) => Some(number),
        other => other.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i128),
    }
}

impl Decode for u64 {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let number = integer(raw).ok_or_else(|| raw.wrong_type("an integer"))?;
        number.try_into().map_err(|_| Error::invalid("must be 0 or more, and fit in 64 bits"))
    }
}

impl Decode for f64 {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let number = raw.token().as_f64().ok_or_else(|| raw.wrong_type("a number"))?;
        if number.is_finite() { Ok(number) } else { Err(Error::invalid("must be a finite number")) }
    }
}

pub(crate) fn text_within(raw: Raw<'_>, max_bytes: usize) -> Result<&str> {
    let text = raw.as_str().ok_or_else(|| raw.wrong_type("text"))?;
    if text.len() > max_bytes {
        return Err(Error::too_large(format!("is {} bytes; the limit is {max_bytes}", text.len())));
    }
    Ok(text)
}

impl Decode for String {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        text_within(raw, limits::TEXT_BYTES).map(str::to_owned)
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        list_within(raw, limits::BATCH_OPERATIONS)
    }
}

pub(crate) fn list_within<T: Decode>(raw: Raw<'_>, limit: usize) -> Result<Vec<T>> {
    let Token::List(length) = raw.token() else { return Err(raw.wrong_type("a list")) };
    if length as usize > limit {
        return Err(Error::too_large(format!("has {length} items; the limit is {limit}")));
    }
    let item = |(index, raw): (usize, Raw<'_>)| {
        T::decode(raw).map_err(|error| error.in_field(&index.to_string()).at_index(index))
    };
    raw.children().enumerate().map(item).collect()
}

impl Decode for Error {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        let mut entries = Entries::of(raw)?;
        Ok(Self {
            code: entries.take("code")?,
            message: entries.take("message")?,
            index: entries.take("index")?,
        })
    }
}

/// Declares arguments: unset fields are not written, and unknown ones are refused by name.
///
/// A field after `..` is another such struct, whose fields are flattened into the same map. The function
/// after `checked by` checks the rules that involve several fields.
#[macro_export]
macro_rules! arguments {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(checked by $check:path)? {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
            $(..$part:ident: $part_type:ty,)*
        }
    ) => {
        $crate::wire_struct! {
            $(#[$attribute])*
            $visibility struct $name {
                $(
                    $(#[$field_attribute])*
                    #[serde(skip_serializing_if = "Member::is_unset")]
                    pub $field: $type,
                )*
                $(..$part: $part_type,)*
            }
        }

        impl $crate::Decode for $name {
            fn decode(raw: $crate::Raw<'_>) -> $crate::Result<Self> {
                let mut entries = $crate::Entries::of(raw)?;
                let arguments = Self::take_from(&mut entries)?;
                entries.refuse_unknown()?;
                $($check(&arguments)?;)?
                Ok(arguments)
            }
        }
    };
}

/// Declares a reply: `None` is written as nil, and unknown fields are ignored.
#[macro_export]
macro_rules! reply {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident $fields:tt) => {
        $crate::wire_struct! { $(#[$attribute])* $visibility struct $name $fields }

        impl $crate::Decode for $name {
            fn decode(raw: $crate::Raw<'_>) -> $crate::Result<Self> {
                Self::take_from(&mut $crate::Entries::of(raw)?)
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! wire_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
            $(..$part:ident: $part_type:ty,)*
        }
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
            $(#[serde(flatten)] pub $part: $part_type,)*
        }

        impl $name {
            #[doc(hidden)]
            pub fn take_from(_entries: &mut $crate::Entries<'_>) -> $crate::Result<Self> {
                Ok(Self {
                    $($field: _entries.take(stringify!($field))?,)*
                    $($part: <$part_type>::take_from(_entries)?,)*
                })
            }
        }
    };
}

/// Declares an enum that is written as one of a few fixed words.
#[macro_export]
macro_rules! text_enum {
    ($(#[$attribute:meta])* $visibility:vis enum $name:ident $variants:tt) => {
        $crate::word_enum! { $(#[$attribute])* $visibility enum $name $variants }
        $crate::decode_word_enum!($name);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! decode_word_enum {
    ($name:ident) => {
        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                Self::from_word(word).ok_or_else(|| {
                    $crate::Error::invalid(format!(
                        "must be one of {}, not {:?}",
                        Self::WORDS.join(", "),
                        $crate::Error::excerpt(word),
                    ))
                })
            }
        }

        impl $crate::Decode for $name {
            fn decode(raw: $crate::Raw<'_>) -> $crate::Result<Self> {
                raw.as_str().ok_or_else(|| raw.wrong_type("text"))?.parse()
            }
        }
    };
}

decode_word_enum!(Code);
