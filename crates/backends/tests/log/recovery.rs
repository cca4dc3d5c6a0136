//! What a crash leaves behind.

use std::fs;

use memoryd_store::{Bytes, Error};

use crate::support::*;

#[test]
fn the_log_alone_restores_every_commit() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let (_open, records) = store.fill();
        let crashed = store.copy();
        assert!(crashed.files("index").is_empty());
        assert!(everything(&*crashed.open()) == records);
    }
}

#[test]
fn a_commit_that_was_cut_off_anywhere_is_whole_or_absent() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let (open, before) = store.fill();
        let earlier = store.copy();
        let segment = &store.files("log")[0];
        let start = used_length(segment);
        commit(&*open, (0..3).map(|n| (key(n), Some(Bytes::from([7; 30])))));
        let after = everything(&*open);
        let written = fs::read(segment).unwrap();

        let mut outcomes = Vec::new();
        for end in (start..used_length(segment)).step_by(11) {
            let crashed = earlier.copy();
            fs::write(&crashed.files("log")[0], &written[..end]).unwrap();
            let reopened = crashed.open();
            let found = everything(&*reopened);
            assert!(found == before || found == after, "{end}");
            outcomes.push(found == after);
            commit(&*reopened, [(key(9), Some(Bytes::from("later")))]);
            assert_eq!(everything(&*crashed.copy().open()).len(), found.len() + 1);
        }
        outcomes.dedup();
        assert_eq!(outcomes, [false, true]);
    }
}

#[test]
fn a_keyring_that_was_committed_but_not_yet_renamed_is_installed() {
    let store = Store::new("sled");
    drop(store.fill());
    fs::rename(store.path("keyring"), store.path(&format!("keyring.{:032x}", 30))).unwrap();
    fs::write(store.path("keyring"), [29]).unwrap();
    assert_eq!(store.open().keyring().unwrap(), Some(Bytes::from([30; 9])));
}

#[test]
fn a_keyring_whose_commit_never_happened_is_removed() {
    let store = Store::new("sled");
    drop(store.fill());
    let staged = store.path(&format!("keyring.{:032x}", 999));
    fs::write(&staged, "never committed").unwrap();
    assert_eq!(store.open().keyring().unwrap(), Some(Bytes::from([30; 9])));
    assert!(!staged.exists());
}

#[test]
fn an_index_that_is_behind_catches_up_and_one_that_is_ahead_is_built_again() {
    let store = Store::new("sled");
    let old_records = store.fill().1;
    let old = store.copy();
    commit(&*store.open(), [(Bytes::from("last"), None), (key(1), Some(Bytes::from("new")))]);
    let new_records = everything(&*store.open());

    let [behind, ahead] = [store.copy(), old];
    fs::rename(behind.path("index"), behind.path("swapped")).unwrap();
    fs::rename(ahead.path("index"), behind.path("index")).unwrap();
    fs::rename(behind.path("swapped"), ahead.path("index")).unwrap();
    assert!(everything(&*behind.open()) == new_records);
    assert!(everything(&*ahead.open()) == old_records);
}

#[test]
fn a_store_of_a_later_format_is_refused_and_left_alone() {
    let store = Store::new("sled");
    drop(store.fill());
    edit(&store.path("head"), |bytes| {
        bytes[0] = 3;
        let checksum = crc32fast::hash(&bytes[..25]);
        bytes[25..].copy_from_slice(&checksum.to_be_bytes());
    });
    assert!(
        matches!(store.try_open(), Err(Error::Unavailable(message)) if message.contains("newer memoryd"))
    );
    assert_eq!(fs::read(store.path("head")).unwrap()[0], 3);
}
