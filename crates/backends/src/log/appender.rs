//! Appends entries to the log's last segment, and starts a new segment when that one is full.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memoryd_store::Result;

use super::entry::{Entry, NewEntry};
use super::position::Position;
use super::segments::Segments;
use crate::disk::{self, IoResult};

/// A segment is larger than this only if it holds a single entry.
const SEGMENT_BYTES: usize = 8 << 20;
/// A sync is slower if it must also record a new length, so small entries are written over this many zeros.
const GROWTH_BYTES: usize = 256 << 10;

pub struct Appender {
    segments: Arc<Segments>,
    file: File,
    /// The end of the last entry that is known to be durable.
    end: Position,
    file_length: u64,
    grows_ahead: bool,
}

impl Appender {
    /// Continues the log at `end`. The caller must call [`Self::cut_off`] before it appends.
    pub fn open(segments: Arc<Segments>, end: Position, grows_ahead: bool) -> Result<Self> {
        let file = disk::open_private(&segments.path(end.segment))?;
        Ok(Self { segments, file, end, file_length: 0, grows_ahead })
    }

    pub fn end(&self) -> Position {
        self.end
    }

    fn write(&self, bytes: &[u8], at: Position) -> Result<()> {
        let written = self.file.write_all_at(bytes, at.offset.into());
        written.or_else(|error| Err(error).at(&self.segments.path(at.segment)))
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().or_else(|error| Err(error).at(&self.segments.path(self.end.segment)))
    }

    /// Durably removes whatever follows the last entry: zeros, or an entry that was never acknowledged.
    pub fn cut_off(&mut self) -> Result<()> {
        self.file_length = self.end.offset.into();
        self.file.set_len(self.file_length).at(&self.segments.path(self.end.segment))?;
        self.segments.set_end(self.end);
        self.sync()?;
        disk::sync(&self.segments.folder)
    }

    /// Adds the trailer that a crash kept from the last entry. The entry must be synced.
    pub fn complete(&self, trailer: &[u8]) -> Result<()> {
        self.write(trailer, Position { offset: self.end.offset - trailer.len() as u32, ..self.end })
    }

    /// Starts a new segment, unless the current one is empty.
    pub fn start_segment(&mut self) -> Result<()> {
        if self.end.offset > 0 {
            self.cut_off()?;
            let next = Position::start_of(self.end.segment + 1);
            *self = Self::open(Arc::clone(&self.segments), next, self.grows_ahead)?;
            self.cut_off()?;
        }
        Ok(())
    }

    /// Returns once the entry is durable. After an error, only [`Self::cut_off`] may be called.
    pub fn append(&mut self, entry: NewEntry<'_>) -> Result<Entry> {
        let size = entry.stored_bytes();
        if self.end.offset as usize + size > SEGMENT_BYTES {
            self.start_segment()?;
        }
        let (entry, body, trailer) = entry.place(self.end);
        let trailer_at = entry.start.plus(body.len());
        self.write(&body, entry.start)?;
        if self.grows_ahead && size < GROWTH_BYTES / 8 && u64::from(entry.end.offset) > self.file_length {
            self.write(&vec![0; GROWTH_BYTES], trailer_at)?;
            self.file_length = trailer_at.plus(GROWTH_BYTES).offset.into();
        }
        self.sync()?;
        self.write(&trailer, trailer_at)?;
        self.end = entry.end;
        self.segments.set_end(self.end);
        Ok(entry)
    }
}
