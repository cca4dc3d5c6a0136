//! Converts the protocol's types to and from MessagePack.

use serde::Serialize;

use crate::{Decode, Raw, Result};

pub(crate) fn write<T: Serialize + ?Sized>(bytes: &mut Vec<u8>, value: &T) {
    rmp_serde::encode::write_named(bytes, value).expect("protocol types always encode into a Vec");
}

/// Encodes one of the protocol's types.
pub fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    write(&mut bytes, value);
    bytes
}

pub fn from_bytes<T: Decode>(bytes: &[u8]) -> Result<T> {
    T::decode(Raw::parse(bytes)?)
}
