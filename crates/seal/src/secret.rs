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
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}
