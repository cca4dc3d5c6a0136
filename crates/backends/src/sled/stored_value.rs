//! How the journal and sled represent a value.

use memoryd_store::{Bytes, Error, Result};

use super::pointer::ValuePointer;

/// A value of this size or more gets its own file.
const LARGE_BYTES: usize = 64 << 10;

pub enum StoredValue<'a> {
    /// The value itself. The journal and the values file use this form, and sled does not.
    Inline(&'a [u8]),
    /// The name of the file that holds a large value. The file is removed as soon as the value is.
    File(&'a str),
    /// The value's position in the values file. Only sled uses this form.
    Pointer(ValuePointer),
}

impl<'a> StoredValue<'a> {
    pub fn fits_inline(value: &[u8]) -> bool {
        value.len() < LARGE_BYTES
    }

    pub fn inline(bytes: &[u8]) -> Option<&[u8]> {
        bytes.strip_prefix(&[0])
    }

    pub fn encode(self) -> Bytes {
        Bytes::from(match self {
            Self::Inline(value) => [&[0], value].concat(),
            Self::File(name) => [&[1], name.as_bytes()].concat(),
            Self::Pointer(pointer) => [&[2], &pointer.to_bytes()[..]].concat(),
        })
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        match bytes {
            [0, value @ ..] => Some(Self::Inline(value)),
            [1, name @ ..] => str::from_utf8(name).ok().map(Self::File),
            [2, pointer @ ..] => pointer.try_into().ok().map(ValuePointer::from_bytes).map(Self::Pointer),
            _ => None,
        }
        .ok_or_else(|| Error::Corrupt("sled holds a value with an unknown encoding".into()))
    }
}
