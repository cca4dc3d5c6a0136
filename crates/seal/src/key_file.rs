//! The key file: the master key in use, then the retired ones.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::cipher::Secret;
use crate::{Error, Keyring, MasterKey};

const LINE_PREFIX: &str = "memoryd-key-1:";
/// Room for a rotation each day for twenty years.
const FILE_BYTES: u64 = 1 << 20;

/// Never empty.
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

    /// These, then those of `older` that are not among them.
    pub fn before(mut self, older: &Self) -> Self {
        for key in &older.0 {
            if !self.0.iter().any(|known| known.id() == key.id()) {
                self.0.push(key.clone());
            }
        }
        self
    }

    /// Opens a wrapped keyring with whichever key it needs, and gives that key too.
    pub fn unwrap(&self, wrapped: &[u8]) -> Result<(Keyring, &MasterKey), Error> {
        let needed = Keyring::key_needed(wrapped)?;
        let key = self.0.iter().find(|key| key.id() == needed).ok_or(Error::WrongKey { needed })?;
        Ok((Keyring::unwrap(wrapped, key)?, key))
    }

    /// Takes the lines that hold a key, so an editor's marks and a password manager's notes do no harm.
    pub fn read_from(source: impl Read) -> io::Result<Self> {
        let mut bytes = Zeroizing::new(Vec::new());
        source.take(FILE_BYTES).read_to_end(&mut bytes)?;
        let (text, mut keys) = (Zeroizing::new(String::from_utf8_lossy(&bytes).to_lowercase()), Vec::new());
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let (line, mut secret) = (line.trim_start_matches('\u{feff}').trim(), Secret([0; 32]));
            match hex::decode_to_slice(line.trim_start_matches(LINE_PREFIX).trim(), &mut secret.0) {
                Ok(()) => keys.push(MasterKey(secret)),
                Err(_) if line.starts_with(LINE_PREFIX) => {
                    return Err(unreadable(&format!("line {number} is not")));
                }
                Err(_) => {}
            }
        }
        if keys.is_empty() { Err(unreadable("it has no UTF-8 line of")) } else { Ok(Self(keys)) }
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

    /// Makes the file (0600), whole and durable, and never over an existing one.
    pub fn create(&self, path: &Path) -> io::Result<()> {
        self.write(path, |draft| draft.persist_noclobber(path))
    }

    /// After a crash the file is the old one or the new one. A link to it stays a link.
    pub fn replace(&self, path: &Path) -> io::Result<()> {
        let path = path.canonicalize()?;
        self.write(&path, |draft| draft.persist(&path))
    }

    fn write(
        &self,
        path: &Path,
        publish: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
    ) -> io::Result<()> {
        let (folder, text) = (path.parent().ok_or(ErrorKind::InvalidInput)?, self.to_text());
        if text.len() as u64 > FILE_BYTES {
            return Err(io::Error::other("it has too many retired keys; move the oldest to another file"));
        }
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        publish(draft)?;
        File::open(folder)?.sync_all()
    }
}
