//! Recognises a new file as one that has gone from another path, by the notes that the two share.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use memoryd_protocol::{FileNote, Name, NoteFile, SyncedFile};

use crate::folder::is_missing;

/// The share of their notes that the two files must have in common.
const MIN_SIMILARITY: f64 = 0.5;
/// A line of a template can be in thousands of files, so it leads to only this many of them.
const FILES_PER_NOTE: usize = 16;

pub struct Renames {
    /// The files that are gone. One becomes `None` when its new path is found.
    missing: Vec<Option<SyncedFile>>,
    by_note: HashMap<u64, Vec<usize>>,
    by_name: HashMap<String, Vec<usize>>,
}

fn name_of(path: &str) -> &str {
    Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn similarity(one: &[u64], other: &[u64]) -> f64 {
    2.0 * one.iter().filter(|digest| other.contains(digest)).count() as f64 / (one.len() + other.len()) as f64
}

fn may_be_unmounted(path: &str) -> bool {
    let entries = Path::new(path).parent().and_then(|folder| fs::read_dir(folder).ok());
    entries.is_none_or(|mut entries| entries.next().is_none())
}

impl Renames {
    /// `known` has the samples of the files that the store has notes from.
    pub fn new(known: &BTreeMap<Name, Vec<u64>>) -> Self {
        let mut renames = Self { missing: Vec::new(), by_note: HashMap::new(), by_name: HashMap::new() };
        for (position, (path, sample)) in
            known.iter().filter(|(path, _)| is_missing(Path::new(&***path))).enumerate()
        {
            let add =
                |files: &mut Vec<usize>| files.extend((files.len() < FILES_PER_NOTE).then_some(position));
            sample.iter().for_each(|digest| add(renames.by_note.entry(*digest).or_default()));
            add(renames.by_name.entry(name_of(path).into()).or_default());
            renames.missing.push(Some(SyncedFile { path: path.clone(), sample: sample.clone() }));
        }
        renames
    }

    /// Returns the path that a new file had before. Each path is returned once.
    pub fn take_earlier_path(&mut self, file: &NoteFile) -> Option<Name> {
        if self.missing.is_empty() {
            return None;
        }
        let new = SyncedFile::new(file.path.clone(), file.notes.0.iter().map(FileNote::body_digest));
        let by_notes = new.sample.iter().filter_map(|digest| self.by_note.get(digest));
        let candidates =
            by_notes.chain(self.by_name.get(name_of(&new.path))).flatten().filter_map(|&position| {
                let old = self.missing[position].as_ref()?;
                let (score, has_same_name) =
                    (similarity(&old.sample, &new.sample), name_of(&old.path) == name_of(&new.path));
                // A file that merely resembles one on an unmounted disk must not take over its memories.
                let is_certain = || has_same_name || old.sample == new.sample || !may_be_unmounted(&old.path);
                (score >= MIN_SIMILARITY && is_certain()).then_some((score, has_same_name, position))
            });
        let (.., position) =
            candidates.max_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)))?;
        self.missing[position].take().map(|old| old.path)
    }
}
