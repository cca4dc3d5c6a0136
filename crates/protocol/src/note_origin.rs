//! Where a memory that was read from a file of notes came from. It is kept in the memory's `meta`.

use serde::{Deserialize, Serialize};

use crate::{Decode, Digest, Memory, Millis, Name};

/// The keys of `meta` that `notes.sync` sets.
pub mod note_keys {
    pub const FILE: &str = "file";
    pub const LINE: &str = "line";
    pub const HEADINGS: &str = "headings";
    pub const FINGERPRINT: &str = "fingerprint";
    pub const REMOVED_AT: &str = "removed_at";
    pub const ALL: [&str; 5] = [FILE, LINE, HEADINGS, FINGERPRINT, REMOVED_AT];
}

/// Short digests of a note as it was last read. They tell a change in the file from an edit in the store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The collection and session that the file was imported into.
    pub destination: u64,
    /// The note's own words, without its title and headings.
    pub body: u64,
    /// The memory's whole text.
    pub text: u64,
    pub file_meta: u64,
    pub file_date: u64,
}

impl Fingerprint {
    /// Returns 40 bits of a value's digest. A part alone is compared only among the notes of one file.
    pub fn part(value: &(impl Serialize + ?Sized)) -> u64 {
        (Digest::of(value).bits() >> 88) as u64
    }

    /// Returns the digest that identifies the note by its whole text, in any file.
    pub fn digest_of_text(self) -> Digest {
        Digest::of(&(self.destination, self.body, self.text))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-').map(|part| u64::from_str_radix(part, 16).ok());
        let mut next = || parts.next().flatten();
        Some(Self {
            destination: next()?,
            body: next()?,
            text: next()?,
            file_meta: next()?,
            file_date: next()?,
        })
    }
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { destination, body, text, file_meta, file_date } = self;
        write!(formatter, "{destination:x}-{body:x}-{text:x}-{file_meta:x}-{file_date:x}")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoteOrigin {
    pub file: Name,
    pub line: Option<u64>,
    pub fingerprint: Fingerprint,
    /// When the note was found to be no longer in its file.
    pub removed_at: Option<Millis>,
}

impl NoteOrigin {
    /// Returns the digest that identifies the note within its file, under any heading.
    pub fn digest_in_file(file: &str, fingerprint: Fingerprint) -> Digest {
        Digest::of(&(file, fingerprint.destination, fingerprint.body))
    }
}

impl Memory {
    fn meta_field<T: Decode>(&self, key: &str) -> Option<T> {
        T::decode(self.content.meta.as_ref()?.raw().get(key)?).ok()
    }

    pub fn note_origin(&self) -> Option<NoteOrigin> {
        Some(NoteOrigin {
            fingerprint: Fingerprint::parse(&self.meta_field::<Name>(note_keys::FINGERPRINT)?)?,
            file: self.meta_field(note_keys::FILE)?,
            line: self.meta_field(note_keys::LINE),
            removed_at: self.meta_field(note_keys::REMOVED_AT),
        })
    }

    /// Returns the headings that a note was under when it was last read.
    pub fn note_headings(&self) -> Vec<Name> {
        self.meta_field(note_keys::HEADINGS).unwrap_or_default()
    }

    /// Returns the file and line of a note, as `path:line`. A note that has left its file has only the path.
    pub fn citation(&self) -> Option<String> {
        let NoteOrigin { file, line, .. } = self.note_origin()?;
        Some(line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}
