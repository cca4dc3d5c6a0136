//! The master key.

use crate::secret::Secret;

/// Identifies a master key without revealing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub(crate) [u8; 8]);

impl std::fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// The key that encrypts a store's keyring. It seals nothing else.
#[derive(Clone)]
pub struct MasterKey(pub(crate) Secret);

impl MasterKey {
    pub fn generate() -> Self {
        Self(Secret::generate())
    }

    pub fn id(&self) -> KeyId {
        let hash = blake3::derive_key("memoryd master key id", &self.0.0);
        KeyId(std::array::from_fn(|index| hash[index]))
    }

    /// Returns a token that only a holder of the key can compute, and that reveals nothing about the key.
    pub fn owner_token(&self) -> String {
        hex::encode(blake3::derive_key("memoryd owner token", &self.0.0))
    }
}
