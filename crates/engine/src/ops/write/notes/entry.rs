//! A note of a request, with the text and the digests that its memory is to have.

use foldhash::HashSet;
use memoryd_protocol::{Destination, Digest, FileNote, Fingerprint, NoteFile};

pub struct Entry<'a> {
    pub file: &'a NoteFile,
    pub note: &'a FileNote,
    pub destination: &'a Destination,
    pub text: String,
    pub fingerprint: Fingerprint,
    /// Identifies the note by its words and headings, in any file.
    pub source: Digest,
}

impl<'a> Entry<'a> {
    /// Returns a file's notes. One that is repeated under the same headings is returned once.
    pub fn all_of(file: &'a NoteFile, destination: &'a Destination) -> Vec<Self> {
        let shared = Fingerprint {
            destination: destination.digest(),
            file_meta: Fingerprint::part(&file.meta),
            file_date: Fingerprint::part(&file.observed_at),
            body: 0,
            text: 0,
        };
        let entries = file.notes.0.iter().map(|note| {
            let text = note.full_text(file.title.as_ref());
            let fingerprint =
                Fingerprint { body: note.body_digest(), text: Fingerprint::part(&text), ..shared };
            let words: Vec<&str> = note.text.split_whitespace().collect();
            let source = Digest::of(&(shared.destination, note.headings(), words));
            Self { file, note, destination, text, fingerprint, source }
        });
        let mut seen = HashSet::default();
        entries.filter(|entry| seen.insert(entry.source)).collect()
    }
}
