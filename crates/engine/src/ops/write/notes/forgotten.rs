//! Leaves out the notes that the user has forgotten.
//!
//! A forgotten note has three tombstones: for its whole text, for its words in its file, and for its words under its
//! headings. A move or a rename leaves one of them valid, and the others are then written anew.

use foldhash::HashSet;
use memoryd_db::Transaction;
use memoryd_protocol::{Digest, NoteOrigin, Result};

use super::entry::Entry;

/// The changes to tombstones. They cannot be rolled back, so they wait until nothing else can fail.
pub struct TombstoneEdits {
    revives: bool,
    digests: Vec<Digest>,
}

fn by_text(entry: &Entry<'_>) -> impl Iterator<Item = Digest> {
    let imported_as = entry.note.imported_as.as_ref().map(|memory| memory.source());
    [entry.fingerprint.digest_of_text()].into_iter().chain(imported_as)
}

fn by_file(entry: &Entry<'_>) -> impl Iterator<Item = Digest> {
    let paths = entry.file.renamed_from.iter().chain([&entry.file.path]);
    paths.map(|path| NoteOrigin::digest_in_file(path, entry.fingerprint))
}

fn digests_of(entry: &Entry<'_>) -> impl Iterator<Item = Digest> {
    by_text(entry).chain(by_file(entry)).chain([entry.source])
}

/// `imported_as` is left out, since notes of other files can have the same one.
fn renewed_digests(entry: &Entry<'_>) -> impl Iterator<Item = Digest> {
    by_file(entry).chain([entry.fingerprint.digest_of_text(), entry.source])
}

impl TombstoneEdits {
    pub fn new(revives: bool) -> Self {
        Self { revives, digests: Vec::new() }
    }

    /// Removes the forgotten notes from one file's `added`, and returns their number.
    pub fn leave_out_forgotten(
        &mut self,
        txn: &Transaction<'_>,
        added: &mut Vec<Entry<'_>>,
        is_new_file: bool,
    ) -> Result<u64> {
        let digests: Vec<Digest> = added.iter().flat_map(digests_of).collect();
        let forgotten = txn.forgotten(&digests)?;
        if self.revives {
            self.digests.extend(digests.into_iter().filter(|digest| forgotten.contains(digest)));
            return Ok(0);
        }
        let has_same_text = |entry: &Entry<'_>| by_text(entry).any(|digest| forgotten.contains(&digest));
        // While the forgotten note is still under its heading, the same words under another are a different note.
        let in_place: HashSet<u64> =
            added.iter().filter(|it| has_same_text(it)).map(|it| it.fingerprint.body).collect();
        let is_renamed = |entry: &Entry<'_>| {
            !in_place.contains(&entry.fingerprint.body)
                && by_file(entry).any(|digest| forgotten.contains(&digest))
        };
        // A file whose notes were all forgotten has no memories by which its rename could be found.
        let is_renamed_file = is_new_file && added.iter().all(|entry| forgotten.contains(&entry.source));
        let left_out: Vec<_> = added
            .extract_if(.., |entry| is_renamed_file || has_same_text(entry) || is_renamed(entry))
            .collect();
        self.digests
            .extend(left_out.iter().flat_map(renewed_digests).filter(|digest| !forgotten.contains(digest)));
        Ok(left_out.len() as u64)
    }

    pub fn apply(self, txn: &mut Transaction<'_>) {
        for digest in self.digests {
            txn.set_forgotten(digest, !self.revives);
        }
    }
}
