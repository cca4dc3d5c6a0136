//! A trim that overtakes a reader of sled's change log.
//!
//! A large entry of the log has its own file. These tests replace that file with a named pipe, which stops
//! the reader in the middle of `changes` until the trim has finished.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use memoryd_backends::BackendSpec;
use memoryd_store::{Backend, Batch, Bytes, Error, Outcome, Result};
use tempfile::TempDir;

const COMMITS: u64 = 300;

struct Store {
    backend: Box<dyn Backend>,
    folder: TempDir,
}

impl Store {
    /// The first `large_entries` commits have events that are large enough to get their own files.
    fn new(large_entries: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let backend = "sled".parse::<BackendSpec>().unwrap().open(folder.path()).unwrap();
        for revision in 1..=COMMITS {
            let event = Bytes::from(vec![7; if revision <= large_entries { 100_000 } else { 10 }]);
            let batch = Batch { id: revision.into(), events: vec![event], ..Batch::default() };
            assert_eq!(backend.commit(backend.head().unwrap(), &batch).unwrap(), Outcome::Committed);
        }
        Self { backend, folder }
    }

    fn file_of(&self, revision: u64) -> PathBuf {
        self.folder.path().join(format!("large/{revision:032x}-0"))
    }

    fn revisions_after(&self, after: u64) -> Result<Option<Vec<u64>>> {
        let changes = self.backend.changes(after, usize::MAX)?;
        Ok(changes.map(|changes| changes.iter().map(|change| change.head.revision).collect()))
    }

    /// Reads the log after `after`, and trims up to `trimmed` while the reader is loading its first entry.
    fn read_during_trim(&self, after: u64, trimmed: u64) -> Result<Option<Vec<u64>>> {
        let path = self.file_of(after + 1);
        let entry = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| self.revisions_after(after));
            // This call blocks until the reader has opened the other end.
            let mut pipe = File::options().write(true).open(&path).unwrap();
            self.backend.trim(trimmed).unwrap();
            pipe.write_all(&entry).unwrap();
            drop(pipe);
            reader.join().unwrap()
        })
    }
}

#[test]
fn an_overtaken_reader_gets_no_list_with_a_gap() {
    let store = Store::new(1);
    assert_eq!(store.read_during_trim(0, 200).unwrap(), None);
    assert_eq!(store.revisions_after(200).unwrap(), Some((201..=COMMITS).collect()));
}

#[test]
fn an_overtaken_reader_gets_no_list_that_ends_early() {
    assert_eq!(Store::new(1).read_during_trim(0, COMMITS).unwrap(), None);
}

#[test]
fn a_large_entry_that_the_trim_removed_is_not_corruption() {
    assert_eq!(Store::new(2).read_during_trim(0, 2).unwrap(), None);
}

#[test]
fn a_trim_that_stays_behind_the_reader_does_not_disturb_it() {
    assert_eq!(Store::new(3).read_during_trim(2, 2).unwrap(), Some((3..=COMMITS).collect()));
}

#[test]
fn a_large_entry_that_is_missing_without_a_trim_is_corruption() {
    let store = Store::new(2);
    fs::remove_file(store.file_of(2)).unwrap();
    assert!(matches!(store.revisions_after(0), Err(Error::Corrupt(_))));
}
