//! The backends, one module each.
//!
//! Depends on `memoryd-store` alone. Start at [`Choice`]; `memory` is the shortest whole backend.

mod memory;
#[cfg(feature = "sled")]
mod sled;

use std::path::Path;

pub use memory::MemoryBackend;
use memoryd_store::{Backend, Bytes, Result};

#[cfg(feature = "sled")]
pub use self::sled::salvage;

/// A backend as a setting names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    #[cfg(feature = "sled")]
    Sled,
    Memory,
}

impl std::str::FromStr for Choice {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // What follows a URL's scheme may hold a password.
        match name.split(':').next().unwrap_or(name).to_lowercase().as_str() {
            #[cfg(feature = "sled")]
            "sled" => Ok(Self::Sled),
            "memory" => Ok(Self::Memory),
            other => Err(format!("there is no backend {other:?} in this build; use sled or memory")),
        }
    }
}

impl Choice {
    /// As its backend's `info` gives it.
    pub fn name(&self) -> &'static str {
        match self {
            #[cfg(feature = "sled")]
            Self::Sled => "sled",
            Self::Memory => "memory",
        }
    }

    /// Whether what it stores is gone when the daemon stops.
    pub fn is_volatile(&self) -> bool {
        *self == Self::Memory
    }

    /// The keyring of the store in `folder`, read without writing, so that a wrong key changes nothing.
    pub fn stored_keyring(&self, folder: &Path) -> Result<Option<Bytes>> {
        match self {
            #[cfg(feature = "sled")]
            Self::Sled => sled::stored_keyring(folder),
            Self::Memory => Ok(None),
        }
    }

    /// Opens the store in `folder`, or makes one. The caller keeps other processes out of the folder.
    pub fn open(&self, folder: &Path) -> Result<Box<dyn Backend>> {
        Ok(match self {
            #[cfg(feature = "sled")]
            Self::Sled => Box::new(sled::SledBackend::open(folder)?),
            Self::Memory => Box::new(MemoryBackend::default()),
        })
    }
}
