//! Opens a backup's chunks away from the async worker threads.

use std::sync::Arc;

use memoryd_backup::{Chunk, Kind, Origin, Reader};
use memoryd_protocol::{Error, Result};
use memoryd_seal::MasterKeys;
use parking_lot::Mutex;

use crate::failure::{blocking, internal};

pub struct Intake {
    reader: Arc<Mutex<Reader>>,
    /// The fingerprint of the one backup that it takes.
    expected: Option<[u8; 16]>,
}

impl Intake {
    pub fn new(keys: MasterKeys, expected: Option<[u8; 16]>) -> Self {
        Self { reader: Arc::new(Mutex::new(Reader::new(keys))), expected }
    }

    /// Takes `bytes`, and gives the next chunk that is whole.
    pub async fn next(&self, bytes: &mut Vec<u8>) -> Result<Option<Chunk>> {
        let (reader, bytes) = (Arc::clone(&self.reader), std::mem::take(bytes));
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
                Err(Error::invalid("this is another backup than the one that came before"))
            }
            _ => Ok(chunk),
        }
    }

    /// Known once there has been a chunk.
    pub fn identity(&self) -> Result<(Kind, Origin, [u8; 16])> {
        self.reader.lock().identity().ok_or_else(internal)
    }

    pub fn finish(&self) -> Result<()> {
        self.reader.lock().finish()
    }
}
