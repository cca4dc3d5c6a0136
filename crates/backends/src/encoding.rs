//! The encoding of a backend's own metadata: heads, and entries of the change log.

use memoryd_store::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u8 = 1;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![FORMAT];
    rmp_serde::encode::write(&mut bytes, value).expect("heads and log entries always encode into a Vec");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = bytes.strip_prefix(&[FORMAT]).and_then(|rest| rmp_serde::from_slice(rest).ok());
    decoded
        .ok_or_else(|| Error::Corrupt("its metadata is unreadable, or was written by a newer memoryd".into()))
}
