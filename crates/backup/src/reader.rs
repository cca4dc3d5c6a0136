//! Turns a backup's bytes, which arrive in parts of any size, into authenticated chunks.

use memoryd_protocol::{Code, Error, Result, frame};
use memoryd_seal::{Keyring, MasterKeys};

use crate::format::{FORMAT, HEADER_BYTES, Kind, MAGIC, MAX_CHUNK_BYTES, chunk_context};
use crate::{Chunk, Origin};

pub struct Reader {
    keys: MasterKeys,
    bytes: Vec<u8>,
    /// How much of `bytes` has been read.
    read: usize,
    header: Vec<u8>,
    kind: Option<Kind>,
    keyring: Option<Keyring>,
    origin: Option<Origin>,
    chunks: u64,
    has_ended: bool,
}

fn altered(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::Corrupt, format!("the backup is damaged or was altered: {problem}"))
}

fn read_header(header: &[u8]) -> Result<Kind> {
    Kind::of(header).ok_or_else(|| match header.strip_prefix(MAGIC) {
        Some([..=FORMAT, ..]) => altered("its header names an unknown format or kind of backup"),
        Some([format, ..]) => Error::new(
            Code::Unsupported,
            format!("the backup has format {format}, which needs a newer memoryd"),
        ),
        _ => Error::invalid("it is not a memoryd backup; for an export, use `import`"),
    })
}

impl Reader {
    pub fn new(keys: MasterKeys) -> Self {
        Self {
            keys,
            bytes: Vec::new(),
            read: 0,
            header: Vec::new(),
            kind: None,
            keyring: None,
            origin: None,
            chunks: 0,
            has_ended: false,
        }
    }

    /// Adds more bytes. The caller must first have taken every chunk that is ready.
    pub fn give(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.read));
        self.bytes.extend_from_slice(bytes);
    }

    fn next_block(&mut self) -> Result<Option<std::ops::Range<usize>>> {
        let Some((length, rest)) = self.bytes[self.read..].split_first_chunk() else { return Ok(None) };
        let start = self.read + length.len();
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_CHUNK_BYTES {
            return Err(altered("a part is larger than any that memoryd writes"));
        }
        if length > rest.len() {
            return Ok(None);
        }
        self.read = start + length;
        Ok(Some(start..self.read))
    }

    /// Returns the next chunk that is about a user, or `None` if more bytes are needed or the backup has
    /// ended.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if self.kind.is_none() {
            let Some(header) = self.bytes.get(..HEADER_BYTES) else { return Ok(None) };
            self.kind = Some(read_header(header)?);
            self.header = header.to_vec();
            self.read = HEADER_BYTES;
        }
        while !self.has_ended {
            let Some(block) = self.next_block()? else { return Ok(None) };
            let Some(keyring) = &self.keyring else {
                self.keyring = Some(self.unwrap(&self.bytes[block])?);
                continue;
            };
            let number = self.chunks;
            let sealed = &self.bytes[block];
            let plain =
                keyring.store().open_within(&chunk_context(&self.header, number), sealed, MAX_CHUNK_BYTES);
            let plain =
                plain.map_err(|_| altered(format_args!("part {number} fails its integrity check")))?;
            let chunk: Chunk = frame::from_bytes(&plain)
                .map_err(|error| altered(format_args!("in part {number}, {}", error.message)))?;
            self.chunks += 1;
            match (self.origin, &chunk) {
                (None, Chunk { origin: origin @ Some(_), .. }) => self.origin = *origin,
                (Some(_), Chunk { end: Some(true), .. }) => self.has_ended = true,
                (Some(_), Chunk { user: Some(_), .. }) => return Ok(Some(chunk)),
                _ => return Err(altered(format_args!("part {number} is out of order"))),
            }
        }
        if self.read < self.bytes.len() { Err(altered("it has more bytes after its end")) } else { Ok(None) }
    }

    fn unwrap(&self, wrapped: &[u8]) -> Result<Keyring> {
        self.keys.unwrap(wrapped).map(|(keyring, _)| keyring).map_err(|error| match error {
            memoryd_seal::Error::WrongKey { needed } => Error::new(
                Code::Unauthorized,
                format!("the backup needs key {needed}; give the key file that has it, with --key-file"),
            ),
            _ => altered("its keyring cannot be decrypted"),
        })
    }

    /// Returns the backup's kind, origin and fingerprint, once the first chunk has been read.
    pub fn identity(&self) -> Option<(Kind, Origin, [u8; 16])> {
        Some((self.kind?, self.origin?, self.keyring.as_ref()?.store().hash(b"")))
    }

    /// Checks that the backup was complete. Call this when there are no more bytes.
    pub fn finish(&self) -> Result<()> {
        match self.kind {
            _ if self.has_ended => Ok(()),
            None if self.bytes.is_empty() => Err(Error::invalid("the backup is empty")),
            None if !self.bytes.starts_with(&MAGIC[..self.bytes.len().min(MAGIC.len())]) => {
                read_header(&self.bytes).map(drop)
            }
            _ => Err(Error::new(Code::Corrupt, "the backup is cut off before its end")),
        }
    }
}
