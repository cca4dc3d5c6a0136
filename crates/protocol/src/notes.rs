//! The operations that keep memories in step with files of notes.

use serde::Serialize;

use crate::checks::check_count;
use crate::decode::list_within;
use crate::{
    Decode, Error, Fingerprint, Incoming, Member, Meta, Millis, Name, Place, Raw, Result, arguments, limits,
    reply,
};

/// The size that a note adds to a request or a commit, besides its texts.
const NOTE_OVERHEAD_BYTES: usize = 128;

arguments! {
    /// A bullet or a paragraph.
    #[derive(Default)]
    pub struct FileNote {
        pub line: u64,
        /// The headings that the note is under, outermost first.
        pub headings: Option<Vec<Name>>,
        pub text: String,
        /// The form in which `import` may have stored the note. That memory is taken over, and not doubled.
        pub imported_as: Option<Incoming>,
    }
}

impl FileNote {
    pub fn headings(&self) -> &[Name] {
        self.headings.as_deref().unwrap_or_default()
    }

    /// Returns the text of its memory. "Peanuts" means little without "Alice" and "Allergies".
    pub fn full_text(&self, title: Option<&Name>) -> String {
        let path: Vec<&str> = title.into_iter().chain(self.headings()).map(|name| &**name).collect();
        if path.is_empty() { self.text.clone() } else { format!("{}: {}", path.join(" > "), self.text) }
    }

    /// Returns a digest of its words, which stays the same if its lines are wrapped differently.
    pub fn body_digest(&self) -> u64 {
        Fingerprint::part(&self.text.split_whitespace().collect::<Vec<_>>())
    }
}

/// A file's notes. There may be more of them than other lists allow, because a file is synced as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct FileNotes(pub Vec<FileNote>);

impl Decode for FileNotes {
    fn decode(raw: Raw<'_>) -> Result<Self> {
        list_within(raw, limits::FILE_NOTES).map(Self)
    }
}

arguments! {
    /// All that a file now holds. A file that is gone has no notes.
    pub struct NoteFile checked by NoteFile::check {
        pub path: Name,
        /// The path that the file had when it was last synced.
        pub renamed_from: Option<Name>,
        /// What the notes are about, if their headings do not say so.
        pub title: Option<Name>,
        /// The fields for the `meta` of each of its memories.
        pub meta: Option<Meta>,
        /// The date that the file states.
        pub observed_at: Option<Millis>,
        pub modified_at: Option<Millis>,
        pub notes: FileNotes,
    }
}

impl NoteFile {
    pub fn empty(path: Name) -> Self {
        let notes = FileNotes::default();
        Self {
            path,
            renamed_from: None,
            title: None,
            meta: None,
            observed_at: None,
            modified_at: None,
            notes,
        }
    }

    /// Returns an upper bound on its size, both in a request and as memories.
    pub fn size(&self) -> usize {
        let shared = NOTE_OVERHEAD_BYTES
            + self.path.len()
            + self.title.as_ref().map_or(0, |title| title.len())
            + self.meta.as_ref().map_or(0, |meta| meta.size());
        let size_of = |note: &FileNote| {
            let headings: usize = note.headings().iter().map(|heading| heading.len()).sum();
            let earlier = note.imported_as.as_ref().map_or(0, |it| it.fields.content.size());
            shared + note.text.len() + 2 * headings + earlier
        };
        shared + self.notes.0.iter().map(size_of).sum::<usize>()
    }

    pub fn check(&self) -> Result<()> {
        if self.path.len() > limits::NAME_BYTES {
            return Err(Error::too_large(format!("its path is longer than {} bytes", limits::NAME_BYTES)));
        }
        if self.notes.0.len() > limits::FILE_NOTES || self.size() > limits::NOTES_BYTES {
            let (notes, bytes) = (limits::FILE_NOTES, limits::NOTES_BYTES);
            return Err(Error::too_large(format!(
                "it has more than {notes} notes or {bytes} bytes; split it"
            )));
        }
        let is_unfit = |note: &&FileNote| {
            note.text.trim().is_empty() || note.full_text(self.title.as_ref()).len() > limits::TEXT_BYTES
        };
        self.notes.0.iter().find(is_unfit).map_or(Ok(()), |FileNote { line, .. }| {
            Err(Error::invalid(format!("the note of line {line} is blank, or longer than a text may be")))
        })
    }
}

arguments! {
    /// Where notes are stored. A file that is synced to two destinations has its own memories in each.
    #[derive(Default)]
    pub struct Destination {
        pub collection: Option<Name>,
        pub session: Option<Name>,
    }
}

impl Destination {
    pub fn place(&self) -> Place {
        Place { collection: self.collection.clone(), session: self.session.clone(), ..Place::default() }
    }

    pub fn digest(&self) -> u64 {
        Fingerprint::part(&(self.place().collection(), &self.session))
    }
}

arguments! {
    #[derive(Default)]
    pub struct SyncNotes checked by SyncNotes::check {
        pub files: Vec<NoteFile>,
        /// Stores the notes that the user has forgotten, too.
        pub revive: Option<bool>,
        pub request_key: Option<Name>,
        ..destination: Destination,
    }
}

impl SyncNotes {
    fn check(&self) -> Result<()> {
        if self.files.iter().map(NoteFile::size).sum::<usize>() > limits::NOTES_BYTES {
            return Err(Error::too_large(format!(
                "`files` exceeds the limit of {} bytes",
                limits::NOTES_BYTES
            )));
        }
        let mut seen = std::collections::HashSet::new();
        let mut paths = self.files.iter().flat_map(|file| file.renamed_from.iter().chain([&file.path]));
        if paths.all(|path| seen.insert(path)) {
            Ok(())
        } else {
            Err(Error::invalid("`files` names a path twice"))
        }
    }
}

reply! {
    #[derive(Default)]
    pub struct NotesSynced {
        /// The number of new memories, including those that supersede an earlier version.
        pub stored: u64,
        /// The number of notes that kept their memory, or that repeat another note of their file.
        pub unchanged: u64,
        /// The number of memories whose note has changed or is gone.
        pub superseded: u64,
        /// The number of notes that were left out because the user has forgotten them.
        pub forgotten: u64,
    }
}

impl std::ops::AddAssign for NotesSynced {
    fn add_assign(&mut self, more: Self) {
        self.stored += more.stored;
        self.unchanged += more.unchanged;
        self.superseded += more.superseded;
        self.forgotten += more.forgotten;
    }
}

arguments! {
    #[derive(Default)]
    pub struct ListNoteFiles checked by ListNoteFiles::check {
        pub limit: Option<u64>,
        pub cursor: Option<Name>,
        ..destination: Destination,
    }
}

impl ListNoteFiles {
    fn check(&self) -> Result<()> {
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}

reply! {
    pub struct SyncedFile {
        pub path: Name,
        /// The lowest digests of its notes, by which the file is recognised under another path.
        pub sample: Vec<u64>,
    }
}

impl SyncedFile {
    const SAMPLE_NOTES: usize = 32;

    pub fn new(path: Name, body_digests: impl Iterator<Item = u64>) -> Self {
        let sorted: std::collections::BTreeSet<u64> = body_digests.collect();
        Self { path, sample: sorted.into_iter().take(Self::SAMPLE_NOTES).collect() }
    }
}

reply! {
    pub struct SyncedFiles {
        pub files: Vec<SyncedFile>,
        pub cursor: Option<Name>,
    }
}
