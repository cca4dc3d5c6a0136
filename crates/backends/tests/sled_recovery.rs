//! Recovery of the sled backend. The tests simulate a crash by copying the folder while the backend is open.

use std::fs;
use std::path::Path;
use std::process::Command;

use memoryd_backends::BackendSpec;
use memoryd_store::{Backend, Batch, Bytes, Error, Outcome};
use tempfile::TempDir;

const COMMITS: u8 = 50;

fn sled() -> BackendSpec {
    "sled".parse().unwrap()
}

fn value(n: u8) -> Bytes {
    Bytes::from(vec![n; if n.is_multiple_of(10) { 100_000 } else { 500 }])
}

fn fill(backend: &dyn Backend) {
    for n in 1..=COMMITS {
        let records = vec![(Bytes::from([n]), Some(value(n))), (Bytes::from("last"), Some(value(n)))];
        let batch = Batch { id: n.into(), records, keyring: Some(Bytes::from([n])), ..Batch::default() };
        assert_eq!(backend.commit(backend.head().unwrap(), &batch).unwrap(), Outcome::Committed);
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").arg(from.join(".")).arg(to).status().unwrap().success());
}

/// Returns a store that lost power before sled had written any commit.
fn crashed() -> TempDir {
    let (live, empty, crashed) = (TempDir::new().unwrap(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let backend = sled().open(live.path()).unwrap();
    copy(&live.path().join("sled"), empty.path());
    fill(&*backend);
    copy(live.path(), crashed.path());
    fs::remove_dir_all(crashed.path().join("sled")).unwrap();
    copy(empty.path(), &crashed.path().join("sled"));
    crashed
}

fn closed() -> TempDir {
    let folder = TempDir::new().unwrap();
    fill(&*sled().open(folder.path()).unwrap());
    folder
}

fn edit(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn assert_intact(folder: &Path) {
    let backend = sled().open(folder).unwrap();
    let keys: Vec<_> = (1..=COMMITS).map(|n| Bytes::from([n])).chain([Bytes::from("last")]).collect();
    let values: Vec<_> = (1..=COMMITS).chain([COMMITS]).map(|n| Some(value(n))).collect();
    assert!(backend.get_many(&keys).unwrap() == values);
    assert_eq!(backend.keyring().unwrap(), Some(Bytes::from([COMMITS])));
    assert_eq!(fs::read_dir(folder.join("large")).unwrap().count(), 6);
}

fn assert_corrupt(folder: &Path) {
    assert!(matches!(sled().open(folder), Err(Error::Corrupt(_))));
}

#[test]
fn the_journal_alone_restores_every_commit() {
    assert_intact(crashed().path());
}

#[test]
fn values_that_never_reached_the_disk_are_restored_from_the_journal() {
    let (live, crashed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let backend = sled().open(live.path()).unwrap();
    fill(&*backend);
    // This many keys make sled write out its buffers by itself.
    let keys: Vec<_> = (0..60_000).map(|n| Bytes::from(format!("x{n}"))).collect();
    for (id, keys) in (100..).zip(keys.chunks(5000)) {
        let records = keys.iter().map(|key| (key.clone(), Some(key.clone()))).collect();
        backend.commit(backend.head().unwrap(), &Batch { id, records, ..Batch::default() }).unwrap();
    }
    copy(live.path(), crashed.path());
    assert!(crashed.path().join("sled/db").metadata().unwrap().len() > 1 << 20);
    edit(&crashed.path().join("sled/values"), |bytes| bytes.truncate(700));
    assert_intact(crashed.path());
    let found = sled().open(crashed.path()).unwrap().get_many(&keys).unwrap();
    assert!(found.into_iter().flatten().eq(keys));
}

#[test]
fn a_damaged_value_is_corrupt_and_the_others_stay_readable() {
    let folder = closed();
    edit(&folder.path().join("sled/values"), |bytes| bytes[100] ^= 1);
    let backend = sled().open(folder.path()).unwrap();
    assert!(matches!(backend.get_many(&[Bytes::from([1])]), Err(Error::Corrupt(_))));
    assert_eq!(backend.get_many(&[Bytes::from([2])]).unwrap(), [Some(value(2))]);
}

#[test]
fn a_keyring_that_was_committed_but_not_yet_renamed_is_installed() {
    let folder = crashed();
    let keyring = folder.path().join("keyring");
    fs::rename(&keyring, folder.path().join(format!("keyring.{COMMITS:032x}"))).unwrap();
    fs::write(&keyring, [COMMITS - 1]).unwrap();
    assert_intact(folder.path());
}

#[test]
fn files_of_a_commit_that_never_happened_are_removed() {
    let folder = crashed();
    let staged = folder.path().join(format!("keyring.{:032x}", 999));
    fs::write(&staged, "never committed").unwrap();
    fs::write(folder.path().join("large/orphan"), "never committed").unwrap();
    assert_intact(folder.path());
    assert!(!staged.exists());
}

#[test]
fn a_torn_entry_after_the_last_commit_is_dropped() {
    let folder = crashed();
    edit(&folder.path().join("journal"), |bytes| {
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
        bytes.extend_from_within(..200);
    });
    assert_intact(folder.path());
}

#[test]
fn damage_to_the_journal_is_corrupt_rather_than_fewer_commits() {
    let flipped = crashed();
    edit(&flipped.path().join("journal"), |bytes| bytes[5000] ^= 1);
    assert_corrupt(flipped.path());

    let cut = crashed();
    edit(&cut.path().join("journal"), |bytes| bytes.truncate(5000));
    assert_corrupt(cut.path());
}

#[test]
fn a_cut_or_missing_file_is_corrupt_rather_than_an_empty_store() {
    let cut = closed();
    edit(&cut.path().join("sled/db"), |bytes| bytes.truncate(10_000));
    assert_corrupt(cut.path());

    for name in ["sled/db", "sled/values", "head"] {
        let folder = closed();
        fs::remove_file(folder.path().join(name)).unwrap();
        assert_corrupt(folder.path());
    }

    let keyless = closed();
    fs::remove_file(keyless.path().join("keyring")).unwrap();
    assert!(matches!(sled().stored_keyring(keyless.path()), Err(Error::Corrupt(_))));
}

#[test]
fn a_crash_at_any_step_of_swapping_in_a_copy_loses_nothing() {
    for step in ["copying", "old moved away", "new moved in"] {
        let folder = closed();
        let [sled, new, old] = ["sled", "sled.new", "sled.old"].map(|name| folder.path().join(name));
        if step == "old moved away" {
            fs::rename(&sled, &new).unwrap();
        }
        let junk = if step == "copying" { &new } else { &old };
        fs::create_dir(junk).and_then(|()| fs::write(junk.join("db"), "junk")).unwrap();
        assert_intact(folder.path());
        assert!(!new.exists() && !old.exists());
    }
}

#[test]
fn the_file_shrinks_once_most_of_its_records_are_gone() {
    let folder = closed();
    let backend = sled().open(folder.path()).unwrap();
    let commit = |id: u32, keys: std::ops::Range<u32>, size: Option<usize>| {
        let records =
            keys.map(|key| (Bytes::from(format!("x{key:06}")), size.map(|size| Bytes::from(vec![1; size]))));
        let batch = Batch { id: (1000 + id).into(), records: records.collect(), ..Batch::default() };
        assert_eq!(backend.commit(backend.head().unwrap(), &batch).unwrap(), Outcome::Committed);
    };
    let file_mb = || {
        ["db", "values"]
            .map(|name| folder.path().join("sled").join(name).metadata().unwrap().len())
            .iter()
            .sum::<u64>()
            >> 20
    };
    commit(0, 0..100_000, Some(1000));
    assert!(file_mb() > 100);
    commit(1, 0..99_000, None);
    backend.trim(backend.head().unwrap().revision).unwrap();
    (2..12).for_each(|id| commit(id, 99_000..100_000, Some(1000)));
    assert!(file_mb() < 20, "{} MB", file_mb());
    assert_eq!(backend.scan(b"x", Some(b"x099990"), 100).unwrap().len(), 9);
    drop(backend);
    assert_intact(folder.path());
}

#[test]
fn one_bad_byte_in_the_keyring_loses_nothing() {
    for position in 0..10 {
        let folder = closed();
        edit(&folder.path().join("keyring"), |bytes| bytes[position] ^= 1);
        assert_intact(folder.path());
    }
}

#[test]
fn a_salvage_needs_no_sled_and_never_gives_an_older_value_for_a_lost_one() {
    let folder = closed();
    let backend = sled().open(folder.path()).unwrap();
    backend.reclaim().unwrap();
    let records = vec![(Bytes::from([1]), Some(Bytes::from("replaced"))), (Bytes::from([2]), None)];
    backend.commit(backend.head().unwrap(), &Batch { id: 99, records, ..Batch::default() }).unwrap();
    drop(backend);
    fs::remove_file(folder.path().join("sled/db")).unwrap();
    edit(&folder.path().join("sled/values"), |bytes| {
        let at = bytes.windows(8).position(|window| window == b"replaced").unwrap();
        // This destroys the value and the deletion after it.
        bytes[at..at + 20].fill(0);
    });
    let salvaged = memoryd_backends::salvage(folder.path()).unwrap();
    (1..=COMMITS).for_each(|n| assert!(salvaged.get(&[n]) == (n > 2).then(|| value(n)), "{n}"));
    assert_eq!(salvaged.losses().len(), 1);
}
