//! The log's segment files, and reading from them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use lru::LruCache;
use memoryd_store::{Bytes, Result};
use parking_lot::Mutex;

use super::position::{Position, ValuePointer};
use crate::disk::{self, IoResult};

/// The most segments that are kept open for reading.
const OPEN_FILES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub struct Segments {
    pub folder: PathBuf,
    /// The number of bytes in use in each segment that exists.
    lengths: Mutex<BTreeMap<u32, u64>>,
    open_files: Mutex<LruCache<u32, Arc<File>>>,
}

impl Segments {
    pub fn list(folder: PathBuf) -> Result<Self> {
        let mut lengths = BTreeMap::new();
        for path in disk::list(&folder)? {
            if let Some(Ok(number)) = path.file_name().and_then(|name| name.to_str()).map(str::parse) {
                lengths.insert(number, path.metadata().at(&path)?.len());
            }
        }
        Ok(Self { folder, lengths: Mutex::new(lengths), open_files: Mutex::new(LruCache::new(OPEN_FILES)) })
    }

    pub fn path(&self, segment: u32) -> PathBuf {
        self.folder.join(format!("{segment:010}"))
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.lengths.lock().keys().copied().collect()
    }

    pub fn total_bytes(&self) -> u64 {
        self.lengths.lock().values().sum()
    }

    /// Returns whether the segment of `position` exists and is at least that long.
    pub fn reach(&self, position: Position) -> bool {
        self.lengths.lock().get(&position.segment).is_some_and(|&length| length >= position.offset.into())
    }

    pub fn set_end(&self, end: Position) {
        self.lengths.lock().insert(end.segment, end.offset.into());
    }

    /// The folder is synced each time, so that no crash leaves a gap between the segments that remain.
    pub fn remove(&self, segment: u32) -> Result<()> {
        let path = self.path(segment);
        self.open_files.lock().pop(&segment);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error).at(&path),
            _ => self.lengths.lock().remove(&segment),
        };
        disk::sync(&self.folder)
    }

    fn file(&self, segment: u32) -> io::Result<Arc<File>> {
        self.open_files
            .lock()
            .try_get_or_insert(segment, || File::open(self.path(segment)).map(Arc::new))
            .cloned()
    }

    /// Returns `None` if the segment is missing or too short.
    pub fn read(&self, from: Position, length: usize) -> Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; length];
        match self.file(from.segment).and_then(|file| file.read_exact_at(&mut bytes, from.offset.into())) {
            Ok(()) => Ok(Some(bytes)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => Ok(None),
            Err(error) => Err(error).at(&self.path(from.segment)),
        }
    }

    /// Returns the rest of a segment.
    pub fn read_rest(&self, from: Position) -> Result<Vec<u8>> {
        let length = self.path(from.segment).metadata().map_or(0, |file| file.len());
        Ok(self.read(from, length.saturating_sub(from.offset.into()) as usize)?.unwrap_or_default())
    }

    /// Returns `None` if the value is damaged.
    pub fn value(&self, pointer: ValuePointer) -> Result<Option<Bytes>> {
        let value = self.read(pointer.position, pointer.length as usize)?;
        Ok(value.filter(|value| crc32fast::hash(value) == pointer.checksum).map(Bytes::from))
    }
}
