//! The reasons why a sealed record or a keyring does not open.

use crate::KeyId;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it needs key {needed}")]
    WrongKey { needed: KeyId },
    #[error("it has the unknown format {0}, so it is damaged or was written by a newer memoryd")]
    UnknownFormat(u8),
    #[error("it fails its integrity check")]
    Damaged,
}
