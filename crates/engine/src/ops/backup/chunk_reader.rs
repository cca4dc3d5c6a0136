//! Opens a backup's chunks away from the async worker threads.

use std::sync::Arc;

use memoryd_backup::{Chunk, Kind, Origin, Reader};
use memoryd_db::blocking;
use memoryd_protocol::{Error, Result};
use memoryd_records::internal;
use memoryd_seal::MasterKeys;
use parking_lot::Mutex;

pub struct ChunkReader {
    reader: Arc<Mutex<Reader>>,
    /// If set, the only backup that is accepted is the one with this fingerprint.
    expected: Option<[u8; 16]>,
}

impl ChunkReader {
    pub fn new(keys: MasterKeys, expected: Option<[u8; 16]>) -> Self {
        Self { reader: Arc::new(Mutex::new(Reader::new(keys))), expected }
    }

    /// Consumes `bytes`, and returns the next complete chunk.
    pub async fn next(&self, bytes: &mut Vec<u8>) -> Result<Option<Chunk>> {
        let reader = Arc::clone(&self.reader);
        let bytes = std::mem::take(bytes);
        let chunk = blocking(move || {
            let mut reader = reader.lock();
            if !bytes.is_empty() {
                reader.give(&bytes);
            }
            reader.next_chunk()
        });
        let chunk = chunk.await?;
        match self.reader.lock().identity().zip(self.expected) {
            Some(((.., found), expected)) if found != expected => {
                Err(Error::invalid("these bytes belong to another backup than the earlier ones"))
            }
            _ => Ok(chunk),
        }
    }

    /// Fails until the first chunk has been read.
    pub fn identity(&self) -> Result<(Kind, Origin, [u8; 16])> {
        self.reader.lock().identity().ok_or_else(internal)
    }

    pub fn finish(&self) -> Result<()> {
        self.reader.lock().finish()
    }
}
