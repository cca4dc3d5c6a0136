//! Key material.

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

/// A key of 256 random bits, which is zeroed when it is dropped.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secret(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Secret {
    pub fn generate() -> Self {
        Self(rand::random())
    }

    /// Returns a key that reveals nothing about this one, or about the key for any other `name`.
    pub fn derive(&self, name: &[u8]) -> Self {
        Self(blake3::keyed_hash(&self.0, name).into())
    }

    pub fn hash(&self, name: &[u8]) -> [u8; 16] {
        let hash = self.derive(name);
        std::array::from_fn(|index| hash.0[index])
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}
