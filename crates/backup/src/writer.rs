//! Turns chunks into a backup's bytes.

use memoryd_protocol::frame;
use memoryd_seal::{Compression, Keyring, MasterKey};

use crate::format::chunk_context;
use crate::{Chunk, Kind, Origin};

pub struct Writer {
    kind: Kind,
    /// A backup has its own keyring, so that its keys and the store's keys are independent.
    keyring: Keyring,
    chunks: u64,
    bytes: Vec<u8>,
}

impl Writer {
    pub fn new(kind: Kind, master: &MasterKey, origin: Origin) -> Self {
        let mut writer = Self { kind, keyring: Keyring::generate(), chunks: 0, bytes: kind.header() };
        writer.add_block(&writer.keyring.wrap(master).into_bytes());
        writer.add(&Chunk { origin: Some(origin), ..Chunk::default() });
        writer
    }

    fn add_block(&mut self, block: &[u8]) {
        self.bytes.extend((block.len() as u32).to_be_bytes());
        self.bytes.extend(block);
    }

    pub fn add(&mut self, chunk: &Chunk) {
        self.add_encoded(&frame::to_bytes(chunk));
    }

    /// Adds a chunk that is already encoded as MessagePack.
    pub fn add_encoded(&mut self, chunk: &[u8]) {
        let sealed = self.keyring.store().seal(
            &chunk_context(&self.kind.header(), self.chunks),
            chunk,
            Compression::default(),
        );
        self.add_block(&sealed.into_bytes());
        self.chunks += 1;
    }

    pub fn end(&mut self) {
        self.add(&Chunk { end: Some(true), ..Chunk::default() });
    }

    /// Returns a value that identifies this backup.
    pub fn fingerprint(&self) -> [u8; 16] {
        self.keyring.store().hash(b"")
    }

    /// Returns the number of bytes that have not been taken yet.
    pub fn waiting(&self) -> usize {
        self.bytes.len()
    }

    pub fn take(&mut self, max_bytes: usize) -> Vec<u8> {
        self.bytes.drain(..max_bytes.min(self.bytes.len())).collect()
    }
}
