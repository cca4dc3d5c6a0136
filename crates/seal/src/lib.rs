//! Keys, compression and AES-256-GCM. To seal a record is to compress and encrypt it for a backend.
//!
//! This crate depends on no other memoryd crate. Start at [`Keyring`], which the [`MasterKey`] encrypts and
//! which holds the [`Keys`] that seal each owner's records.

mod cipher;
mod error;
mod key_file;
mod keyring;
mod keys;
mod master;
mod secret;

pub use cipher::{Compression, Sealed};
pub use error::Error;
pub use key_file::MasterKeys;
pub use keyring::{Keyring, Prefix};
pub use keys::{Keys, RECORD_OVERHEAD_BYTES};
pub use master::{KeyId, MasterKey};
