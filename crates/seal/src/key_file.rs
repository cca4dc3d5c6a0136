//! The key file, which lists the current master key and then the retired ones.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::secret::Secret;
use crate::{Error, KeyId, Keyring, MasterKey};

const LINE_PREFIX: &str = "memoryd-key-1:";
/// This is enough for a rotation each day for twenty years.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The current master key, followed by the retired ones. The list is never empty.
#[derive(Clone)]
pub struct MasterKeys(Vec<MasterKey>);

impl From<MasterKey> for MasterKeys {
    fn from(key: MasterKey) -> Self {
        Self(vec![key])
    }
}

fn unreadable(problem: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{problem} `{LINE_PREFIX}` and 64 hexadecimal digits"))
}

impl MasterKeys {
    pub fn current(&self) -> &MasterKey {
        &self.0[0]
    }

    pub fn contains(&self, id: KeyId) -> bool {
        self.0.iter().any(|key| key.id() == id)
    }

    /// Appends the keys of `older` that are not in this list yet.
    pub fn before(mut self, older: &Self) -> Self {
        for key in &older.0 {
            if !self.contains(key.id()) {
                self.0.push(key.clone());
            }
        }
        self
    }

    /// Opens a wrapped keyring with the key that it needs, and also returns that key.
    pub fn unwrap(&self, wrapped: &[u8]) -> Result<(Keyring, &MasterKey), Error> {
        let needed = Keyring::key_needed(wrapped)?;
        let key = self.0.iter().find(|key| key.id() == needed).ok_or(Error::WrongKey { needed })?;
        Ok((Keyring::unwrap(wrapped, key)?, key))
    }

    /// Reads only the lines that hold a key, so an editor's byte order mark or a password manager's notes do
    /// no harm.
    pub fn read_from(source: impl Read) -> io::Result<Self> {
        let mut bytes = Zeroizing::new(Vec::new());
        source.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let text = Zeroizing::new(String::from_utf8_lossy(&bytes).to_lowercase());
        let mut keys = Vec::new();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let line = line.trim_start_matches('\u{feff}').trim();
            let mut secret = Secret([0; 32]);
            match hex::decode_to_slice(line.trim_start_matches(LINE_PREFIX).trim(), &mut secret.0) {
                Ok(()) => keys.push(MasterKey(secret)),
                Err(_) if line.starts_with(LINE_PREFIX) => {
                    return Err(unreadable(&format!("line {number} is not")));
                }
                Err(_) => {}
            }
        }
        if keys.is_empty() { Err(unreadable("it has no UTF-8 line with")) } else { Ok(Self(keys)) }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        Self::read_from(File::open(path)?)
    }

    pub fn to_text(&self) -> Zeroizing<String> {
        let mut text = Zeroizing::new(String::with_capacity(256 * self.0.len()));
        for (position, key) in self.0.iter().enumerate() {
            let about = match position {
                0 => "Keep a copy: the store cannot be opened without it.",
                _ => "Retired: it opens older backups.",
            };
            let digits = Zeroizing::new(hex::encode(key.0.0));
            _ = writeln!(text, "# memoryd key {}. {about}\n{LINE_PREFIX}{}", key.id(), *digits);
        }
        text
    }

    /// Creates the file atomically and durably, with mode 0600. It fails if the file exists.
    pub fn create(&self, path: &Path) -> io::Result<()> {
        self.write(path, |temporary| temporary.persist_noclobber(path))
    }

    /// Replaces the file atomically. If `path` is a symbolic link, the link's target is replaced.
    pub fn replace(&self, path: &Path) -> io::Result<()> {
        let path = path.canonicalize()?;
        self.write(&path, |temporary| temporary.persist(&path))
    }

    fn write(
        &self,
        path: &Path,
        publish: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
    ) -> io::Result<()> {
        let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
        let text = self.to_text();
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("it has too many retired keys; move the oldest to another file"));
        }
        let mut temporary = NamedTempFile::new_in(folder)?;
        temporary.write_all(text.as_bytes())?;
        temporary.as_file().sync_all()?;
        publish(temporary)?;
        File::open(folder)?.sync_all()
    }
}
