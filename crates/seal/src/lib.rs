//! Keys, compression and AES-256-GCM: all that stands between a memory and a backend.
//!
//! Depends on no other memoryd crate. Start at [`Keyring`], which the [`MasterKey`] wraps and which
//! holds the [`Keys`] that seal each owner's records.

mod cipher;
mod key_file;
mod keyring;
mod master;

pub use cipher::Compression;
pub use key_file::MasterKeys;
pub use keyring::{Keyring, Keys, Prefix};
pub use master::{KeyId, MasterKey};

/// What sealing adds to a record: its header, nonce, mark of compression and tag.
pub const RECORD_OVERHEAD_BYTES: usize = 5 + 12 + 1 + 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it needs key {needed}")]
    WrongKey { needed: KeyId },
    #[error("it has format {0}, which a newer memoryd wrote or damage made")]
    UnknownFormat(u8),
    #[error("it fails its integrity check")]
    Damaged,
}

/// Bytes that a backend may see. Only sealing makes them, and only a backend gives them back.
#[derive(Debug)]
pub struct Sealed(Vec<u8>);

impl Sealed {
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}
