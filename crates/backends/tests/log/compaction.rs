//! Compaction, checkpoints and trims, beside reads and commits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use memoryd_store::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn wait_until_log_is_below(store: &Store, megabytes: u64) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while store.bytes("log") >> 20 >= megabytes {
        assert!(Instant::now() < deadline, "the log still has {} bytes", store.bytes("log"));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn the_store_agrees_with_a_plain_map_through_checkpoints_compactions_and_restarts() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let mut open = store.open();
        let mut expected = Records::new();
        let mut random = StdRng::seed_from_u64(2);
        for round in 0..60u32 {
            let first = random.random_range(0..20_000);
            let deletes = random.random_bool(0.3);
            let keys =
                (first..first + random.random_range(1..9000)).step_by(random.random_range(1..4)).map(key);
            let value = (!deletes).then(|| Bytes::from(round.to_string()));
            let edits: Vec<_> = keys.map(|key| (key, value.clone())).collect();
            for (key, value) in edits.iter().cloned() {
                match value {
                    Some(value) => expected.insert(key, value),
                    None => expected.remove(&key),
                };
            }
            commit(&*open, edits);
            match random.random_range(0..8) {
                0 => open.reclaim().unwrap(),
                1 => open.trim(round.into()).unwrap(),
                2 => {
                    drop(open);
                    open = store.open();
                }
                3 => assert!(everything(&*open) == expected, "{backend}, round {round}"),
                _ => {}
            }
            let sample: Vec<_> = (0..29_000).step_by(23).map(key).collect();
            let values: Vec<_> = sample.iter().map(|key| expected.get(key).cloned()).collect();
            assert!(open.get_many(&sample).unwrap() == values, "{backend}, round {round}");
        }
        assert!(everything(&*open) == expected);
    }
}

#[test]
fn garbage_is_freed_in_the_background_and_reads_stay_right() {
    for backend in BACKENDS {
        let store = Store::new(backend);
        let open = store.open();
        let value = |n: u32| Bytes::from(vec![n as u8; 20_000]);
        commit(&*open, (0..200).map(|n| (key(n), Some(value(n)))));
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for n in (0..200).cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    assert!(open.get_many(&[key(n)]).unwrap() == [Some(value(n))]);
                }
            });
            (0..75).for_each(|_| commit(&*open, (100..200).map(|n| (key(n), Some(value(n))))));
            wait_until_log_is_below(&store, 58);
            is_done.store(true, Ordering::Relaxed);
        });
    }
}

#[test]
fn deleting_large_values_frees_their_space_with_no_further_write() {
    let store = Store::new("sled");
    let open = store.open();
    (0..8).for_each(|n| commit(&*open, [(key(n), Some(Bytes::from(vec![1; 10 << 20])))]));
    commit(&*open, (0..8).map(|n| (key(n), None)));
    wait_until_log_is_below(&store, 33);
}

#[test]
fn reclaiming_shrinks_the_log_and_the_index() {
    let store = Store::new("sled");
    commit(&*store.open(), (0..100_000).map(|n| (key(n), Some(Bytes::from([1; 50])))));
    let open = store.open();
    assert!(store.bytes("index") > 4 << 20);
    commit(&*open, (0..99_990).map(|n| (key(n), None)));
    open.trim(2).unwrap();
    open.reclaim().unwrap();
    assert!(open.stored_bytes().unwrap() < 2 << 20, "{}", open.stored_bytes().unwrap());
    drop(open);
    assert_eq!(everything(&*store.open()).len(), 10);
}

#[test]
fn a_reader_of_the_change_log_never_sees_a_gap_while_it_is_trimmed() {
    let store = Store::new("sled");
    let open = store.open();
    (0..300).for_each(|n| commit(&*open, [(key(n), None)]));
    std::thread::scope(|scope| {
        let trimming = scope.spawn(|| (1..=250).for_each(|revision| open.trim(revision).unwrap()));
        for after in (0..250).cycle().take_while(|_| !trimming.is_finished()) {
            if let Some(changes) = open.changes(after, usize::MAX).unwrap() {
                assert!(changes.iter().map(|change| change.head.revision).eq(after + 1..=300));
            }
        }
    });
    open.reclaim().unwrap();
    let rebuilt = store.copy();
    std::fs::remove_dir_all(rebuilt.path("index")).unwrap();
    for backend in [open, rebuilt.open()] {
        assert_eq!(backend.changes(249, 10).unwrap(), None);
        assert_eq!(backend.changes(250, 100).unwrap().unwrap().len(), 50);
    }
}
