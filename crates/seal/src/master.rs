//! The master key and its file.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use zeroize::Zeroizing;

use crate::cipher::Secret;

const LINE_PREFIX: &str = "memoryd-key-1:";
const FILE_BYTES: u64 = 64 << 10;

/// Names a master key without revealing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub(crate) [u8; 8]);

impl std::fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

/// Wraps a store's keyring, and seals nothing else.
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

    /// Takes the first line that holds a key, so an editor's marks and line ends do no harm.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Zeroizing::new(Vec::new());
        std::fs::File::open(path)?.take(FILE_BYTES).read_to_end(&mut bytes)?;
        let text = Zeroizing::new(String::from_utf8_lossy(&bytes).to_lowercase());
        let digits = text
            .lines()
            .find_map(|line| line.trim_start_matches('\u{feff}').trim().strip_prefix(LINE_PREFIX));
        let mut secret = Secret([0; 32]);
        hex::decode_to_slice(digits.unwrap_or_default().trim(), &mut secret.0).map_err(|_| {
            let problem = format!("it has no UTF-8 line of `{LINE_PREFIX}` and 64 hexadecimal digits");
            io::Error::new(ErrorKind::InvalidData, problem)
        })?;
        Ok(Self(secret))
    }

    /// Makes a key and its file (0600), whole and durable, and never over an existing one.
    pub fn create(path: &Path) -> io::Result<Self> {
        let (key, folder) = (Self::generate(), path.parent().ok_or(ErrorKind::InvalidInput)?);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "# memoryd key {}. Keep a copy: the store cannot be opened without it.", key.id())?;
        writeln!(file, "{LINE_PREFIX}{}", *Zeroizing::new(hex::encode(key.0.0)))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        std::fs::File::open(folder)?.sync_all()?;
        Ok(key)
    }
}
