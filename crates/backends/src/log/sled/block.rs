//! A block holds a few dozen neighbouring keys in one of sled's values, since sled's costs are mostly per value.
//!
//! ```text
//! for each key: bytes shared with the key before (1) | number of other bytes (1) | those bytes | pointer (16)
//! ```

use std::ops::ControlFlow;

use memoryd_store::{Error, Result};

use crate::log::keys::Key;
use crate::log::position::ValuePointer;

/// `entries` must be sorted, and no key may be longer than 255 bytes.
pub fn encode(entries: &[(Key, ValuePointer)]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32 * entries.len());
    let mut previous: &[u8] = &[];
    for (key, pointer) in entries {
        let shared = key.iter().zip(previous).take_while(|(a, b)| a == b).count();
        bytes.extend([shared as u8, (key.len() - shared) as u8]);
        bytes.extend(&key[shared..]);
        bytes.extend(pointer.to_bytes());
        previous = key;
    }
    bytes
}

pub fn first_key(bytes: &[u8]) -> Option<&[u8]> {
    let (&[_, length], rest) = bytes.split_first_chunk()?;
    rest.get(..length.into())
}

/// Visits the entries in order, until `visit` breaks.
pub fn each_entry(
    mut bytes: &[u8],
    mut visit: impl FnMut(&[u8], ValuePointer) -> ControlFlow<()>,
) -> Result<()> {
    let unknown = || Error::Corrupt("sled holds an unknown kind of value".into());
    let mut key = Vec::with_capacity(64);
    while !bytes.is_empty() {
        let (&[shared, length], rest) = bytes.split_first_chunk().ok_or_else(unknown)?;
        let (end, rest) = rest.split_at_checked(length.into()).ok_or_else(unknown)?;
        let (pointer, rest) = rest.split_first_chunk().ok_or_else(unknown)?;
        key.truncate(shared.into());
        key.extend(end);
        if visit(&key, ValuePointer::from_bytes(*pointer)).is_break() {
            break;
        }
        bytes = rest;
    }
    Ok(())
}

pub fn find(bytes: &[u8], key: &[u8]) -> Result<Option<ValuePointer>> {
    let mut found = None;
    each_entry(bytes, |other, pointer| {
        // Neighbouring keys mostly differ at their end.
        found = (other.last() == key.last() && other == key).then_some(pointer);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found)
}

pub fn decode(bytes: &[u8]) -> Result<Vec<(Key, ValuePointer)>> {
    let mut entries = Vec::new();
    each_entry(bytes, |key, pointer| {
        entries.push((Key::from_slice(key), pointer));
        ControlFlow::Continue(())
    })?;
    Ok(entries)
}
