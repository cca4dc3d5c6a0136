//! Damage costs only what was damaged, and never gives a wrong value.

use std::fs;

use memoryd_store::{Bytes, Error};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn a_flipped_bit_anywhere_in_the_log_costs_at_most_one_record() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let (_open, records) = store.fill();
        let length = used_length(&store.files("log")[0]);
        let mut hits = 0;
        // The last entry is covered closely, because damage there could be taken for a crash.
        for at in (0..length - 400).step_by(97).chain((length - 400..length).step_by(5)) {
            let crashed = store.copy();
            edit(&crashed.files("log")[0], |bytes| bytes[at] ^= 1 << (at % 8));
            let damaged = count_damaged(&*crashed.open(), &records);
            assert!(damaged <= 1, "{at}");
            hits += damaged;
        }
        assert!(hits > 10);
    }
}

#[test]
fn a_damaged_record_stays_damaged_through_a_compaction_until_it_is_replaced() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let records = store.fill().1;
        edit(&store.files("log")[0], |bytes| {
            let at = bytes.windows(40).position(|window| window == [7; 40]).unwrap();
            bytes[at + 20] ^= 1;
        });
        let open = store.open();
        open.reclaim().unwrap();
        assert_eq!(count_damaged(&*open, &records), 1);
        commit(&*open, [(Bytes::from([7]), Some(Bytes::from([7; 40])))]);
        assert_eq!(count_damaged(&*open, &records), 0);
    }
}

#[test]
fn any_damage_to_the_index_costs_nothing() {
    let store = Store::new("sled");
    // Several checkpoints leave sled with several segments, some of which hold outdated pages.
    for round in 0..4u8 {
        let values =
            (0..12_000).step_by(usize::from(round) + 1).map(|n| (key(n), Some(Bytes::from([round + 1]))));
        commit(&*store.open(), values);
    }
    let records = everything(&*store.open());
    let mut random = StdRng::seed_from_u64(1);
    let files = store.files("index").len();
    for round in 0..6 * files {
        let damaged = store.copy();
        let path = &damaged.files("index")[round % files];
        edit(path, |bytes| {
            let at = random.random_range(0..bytes.len());
            match round / files {
                0 => bytes.truncate(at),
                1 => bytes[at..].iter_mut().take(4096).for_each(|byte| *byte = 0),
                // sled's segments have 512 KiB, and it passes over one whose header is invalid.
                2 | 3 => bytes[at >> 19 << 19] ^= 1,
                _ => bytes[at] ^= 4,
            }
        });
        let open = damaged.open();
        assert_eq!(count_damaged(&*open, &records), 0, "{}", path.display());
        commit(&*open, [(key(1), Some(records[&key(1)].clone()))]);
        drop(open);
        assert_eq!(count_damaged(&*damaged.open(), &records), 0);
    }
}

#[test]
fn an_older_sled_under_a_newer_checkpoint_is_noticed() {
    let store = Store::new("sled");
    drop(store.fill());
    let old = store.copy();
    commit(&*store.open(), [(Bytes::from("last"), Some(Bytes::from("new")))]);
    let records = everything(&*store.open());
    let checkpoint = fs::read(store.path("index/checkpoint")).unwrap();
    fs::remove_dir_all(store.path("index")).unwrap();
    fs::rename(old.path("index"), store.path("index")).unwrap();
    fs::write(store.path("index/checkpoint"), checkpoint).unwrap();
    assert_eq!(count_damaged(&*store.open(), &records), 0);
}

#[test]
fn the_index_and_the_head_file_can_be_missing() {
    let store = Store::new("sled");
    let records = store.fill().1;
    for path in [store.files("index"), store.files("head")].concat() {
        let copy = store.copy();
        fs::remove_file(copy.data().join(path.strip_prefix(store.data()).unwrap())).unwrap();
        assert_eq!(count_damaged(&*copy.open(), &records), 0, "{}", path.display());
    }
}

#[test]
fn lost_commits_keep_the_store_from_opening_as_an_older_one() {
    let store = Store::new("sled");
    let _open = store.fill();
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes[2000..3000].fill(0), |bytes| bytes[..1000].fill(0), |bytes| bytes.truncate(3000)];
    for damage in damages {
        let crashed = store.copy();
        edit(&crashed.files("log")[0], damage);
        let before = fs::read(&crashed.files("log")[0]).unwrap();
        assert!(matches!(crashed.try_open(), Err(Error::Corrupt(message)) if message.contains("salvage")));
        assert!(fs::read(&crashed.files("log")[0]).unwrap() == before);
        let salvaged = memoryd_backends::salvage(crashed.data()).unwrap();
        assert!(salvaged.lost_commits() > 0 || salvaged.has_lost_records());
    }
    let crashed = store.copy();
    fs::remove_dir_all(crashed.path("log")).unwrap();
    assert!(matches!(crashed.try_open(), Err(Error::Corrupt(_))));
}

#[test]
fn with_a_sound_index_lost_entries_cost_only_their_records_and_a_compaction_clears_them() {
    let damages: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes[2000..3000].fill(0), |bytes| bytes.truncate(bytes.len() - 900)];
    for damage in damages {
        let store = Store::new("sled");
        let records = store.fill().1;
        edit(&store.files("log")[0], damage);
        let open = store.open();
        let damaged = count_damaged(&*open, &records);
        assert!((1..6).contains(&damaged), "{damaged}");
        open.reclaim().unwrap();
        drop(open);
        fs::remove_dir_all(store.path("index")).unwrap();
        assert_eq!(count_damaged(&*store.open(), &records), damaged);
    }
}

#[test]
fn a_keyring_with_one_whole_copy_opens_and_is_mended() {
    let store = Store::new("sled");
    drop(store.fill());
    let whole = fs::read(store.path("keyring")).unwrap();
    let flipped = (0..whole.len()).map(|at| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat());
    let cut = (whole.len() / 2..whole.len()).map(|length| whole[..length].to_vec());
    for damaged in flipped.chain(cut).chain([[&whole[..], b"\n"].concat()]) {
        fs::write(store.path("keyring"), damaged).unwrap();
        assert_eq!(store.spec().stored_keyring(store.data()).unwrap(), Some(Bytes::from([30; 9])));
        drop(store.open());
        assert_eq!(fs::read(store.path("keyring")).unwrap(), whole);
    }
    fs::remove_file(store.path("keyring")).unwrap();
    assert!(matches!(store.spec().stored_keyring(store.data()), Err(Error::Corrupt(_))));
}

#[test]
fn a_salvage_needs_no_index_and_never_gives_an_older_value_for_a_damaged_one() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let (open, mut records) = store.fill();
        open.reclaim().unwrap();
        commit(&*open, [(Bytes::from([1]), Some(Bytes::from("replaced"))), (Bytes::from([3]), None)]);
        drop(open);
        edit(&store.files("log")[0], |bytes| {
            let at = bytes.windows(8).position(|window| window == b"replaced").unwrap();
            bytes[at - 30..at + 4].fill(0);
        });
        store.files("index").iter().try_for_each(fs::remove_file).unwrap();
        let salvaged = memoryd_backends::salvage(&store.path("")).unwrap();
        records.retain(|key, _| ![[1], [3]].iter().any(|gone| **key == *gone));
        (1..=30).for_each(|n| assert!(salvaged.get(&[n]).as_ref() == records.get(&Bytes::from([n])), "{n}"));
        assert_eq!((salvaged.lost_commits(), salvaged.has_lost_records()), (0, false));
    }
}
