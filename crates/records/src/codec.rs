//! Seals, opens and scans single records. A record's backend key is authenticated with its content.

use memoryd_protocol::{Decode, Result, frame};
use memoryd_seal::{Compression, Keys};
use memoryd_store::{Backend, Bytes};
use serde::Serialize;

use crate::error::{corrupt, from_store, unreadable};

pub const SCAN_PAGE: usize = 128;

/// Calls `visit` with each key and sealed record under `prefix`.
pub fn scan(
    backend: &dyn Backend,
    prefix: &[u8],
    mut visit: impl FnMut(&Bytes, &Bytes) -> Result<()>,
) -> Result<()> {
    let mut last: Option<Bytes> = None;
    loop {
        let mut page =
            backend.scan(prefix, last.as_ref().map(|key| &key[..]), SCAN_PAGE).map_err(from_store)?;
        page.iter().try_for_each(|(key, sealed)| visit(key, sealed))?;
        let Some((key, _)) = page.pop() else { return Ok(()) };
        last = Some(key);
    }
}

pub fn seal(keys: &Keys, key: &[u8], value: &impl Serialize) -> Bytes {
    Bytes::from(keys.seal(key, &frame::to_bytes(value), Compression::default()).into_bytes())
}

pub fn unseal(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
    keys.open(key, sealed).map_err(|error| corrupt(format_args!("a record does not open: {error}")))
}

pub fn open<T: Decode>(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<T> {
    frame::from_bytes(&unseal(keys, key, sealed)?).map_err(unreadable)
}
