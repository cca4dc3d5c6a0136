//! The behaviour that every backend must show. [`conformance_tests!`](crate::conformance_tests) runs it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::{Backend, Batch, Bytes, Durability, Guard, GuardedOutcome, Head, Outcome, WRITE_LEASE};

/// Opens the same store each time. The store is empty at first, and is open twice at once only if it is
/// shared.
pub type Open<'a> = &'a dyn Fn() -> Box<dyn Backend>;

/// Declares one test for each promise. `$fixture` evaluates to a closure that serves as an [`Open`].
#[macro_export]
macro_rules! conformance_tests {
    ($fixture:expr $(, #[$attribute:meta])*) => {
        $crate::conformance_tests!($fixture $(, #[$attribute])* =>
            a_new_store_is_empty
            records_are_put_replaced_and_deleted
            a_stale_head_is_a_conflict_that_changes_nothing
            scans_page_through_a_prefix_in_key_order
            the_change_log_is_ordered_and_reports_trimming
            the_keyring_is_replaced_with_its_commit
            the_largest_memory_and_batch_fit
            readers_never_see_half_a_batch
            one_of_several_racing_commits_wins
            reclaiming_keeps_every_commit_made_meanwhile
            reopening_keeps_what_the_durability_promises
            a_store_is_shared_by_leases_or_not_at_all
            guarded_commits_conflict_only_over_their_records
        );
    };
    ($fixture:expr $(, #[$attribute:meta])* => $promise:ident $($others:ident)*) => {
        #[test]
        $(#[$attribute])*
        fn $promise() {
            $crate::conformance::$promise(&$fixture);
        }
        $crate::conformance_tests!($fixture $(, #[$attribute])* => $($others)*);
    };
    ($fixture:expr $(, #[$attribute:meta])* =>) => {};
}

fn bytes(data: impl AsRef<[u8]>) -> Bytes {
    Bytes::from(data.as_ref())
}

fn batch(id: u128, records: &[(&str, Option<&str>)]) -> Batch {
    let records = records.iter().map(|(key, value)| (bytes(key), value.map(bytes))).collect();
    Batch { id, records, ..Batch::default() }
}

fn commit(backend: &dyn Backend, batch: &Batch) -> Head {
    let before = backend.head().unwrap();
    assert_eq!(backend.commit(before, batch).unwrap(), Outcome::Committed);
    assert_eq!(backend.head().unwrap(), before.after(batch));
    before.after(batch)
}

fn get(backend: &dyn Backend, keys: &[&str]) -> Vec<Option<Bytes>> {
    backend.get_many(&keys.iter().map(bytes).collect::<Vec<_>>()).unwrap()
}

fn scan_all(backend: &dyn Backend, prefix: &[u8], limit: usize) -> Vec<(Bytes, Bytes)> {
    let mut records: Vec<(Bytes, Bytes)> = Vec::new();
    loop {
        let page = backend.scan(prefix, records.last().map(|(key, _)| key.as_slice()), limit).unwrap();
        assert!(page.len() <= limit);
        if page.is_empty() {
            return records;
        }
        records.extend(page);
    }
}

pub fn a_new_store_is_empty(open: Open<'_>) {
    let backend = open();
    assert_eq!(backend.head().unwrap(), Head::default());
    assert_eq!(backend.keyring().unwrap(), None);
    assert_eq!(scan_all(&*backend, b"", 10), []);
    assert_eq!(backend.changes(0, 10).unwrap(), Some(vec![]));
}

pub fn records_are_put_replaced_and_deleted(open: Open<'_>) {
    let backend = &*open();
    commit(backend, &batch(1, &[("a", Some("1")), ("b", Some("2")), ("empty", Some(""))]));
    commit(backend, &batch(2, &[("a", Some("3")), ("b", None), ("never", None)]));
    let expected = [Some(bytes("")), Some(bytes("3")), None, None, Some(bytes("3"))];
    assert_eq!(get(backend, &["empty", "a", "b", "never", "a"]), expected);
}

pub fn a_stale_head_is_a_conflict_that_changes_nothing(open: Open<'_>) {
    let backend = &*open();
    let head = commit(backend, &batch(1, &[("a", Some("1"))]));
    let late = Batch { keyring: Some(bytes("keys")), ..batch(2, &[("a", None), ("b", Some("2"))]) };
    for stale in [Head::default(), Head { commit: 99, ..head }, Head { revision: 2, ..head }] {
        assert_eq!(backend.commit(stale, &late).unwrap(), Outcome::Conflict);
    }
    assert_eq!(backend.head().unwrap(), head);
    assert_eq!(get(backend, &["a", "b"]), [Some(bytes("1")), None]);
    assert_eq!(backend.keyring().unwrap(), None);
}

pub fn scans_page_through_a_prefix_in_key_order(open: Open<'_>) {
    let backend = &*open();
    let alphabet = [0u8, b'%', b'*', b'_', b'a', 0x80, 0xff];
    let keys = alphabet.iter().flat_map(|&a| alphabet.iter().flat_map(move |&b| [vec![a, b], vec![a, b, a]]));
    let expected: BTreeMap<Bytes, Bytes> = keys.map(|key| (bytes(&key), bytes(key.repeat(2)))).collect();
    let records = expected.iter().rev().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    commit(backend, &Batch { id: 1, records, ..Batch::default() });
    for prefix in [&b""[..], b"\0", b"%", b"*", b"a_", b"\xff", b"\xff\xff", b"none"] {
        let within: Vec<_> =
            expected.clone().into_iter().filter(|(key, _)| key.starts_with(prefix)).collect();
        for limit in [1, 5, 1000] {
            assert_eq!(scan_all(backend, prefix, limit), within, "prefix {prefix:?}, pages of {limit}");
        }
    }
}

pub fn the_change_log_is_ordered_and_reports_trimming(open: Open<'_>) {
    let backend = &*open();
    let log: Vec<_> = (1..=300u64)
        .map(|n| {
            let events = vec![bytes(n.to_string()), bytes("second")];
            let next = Batch { events, ..batch(1000 - u128::from(n), &[("a", Some("1")), ("b", None)]) };
            next.change(commit(backend, &next).revision)
        })
        .collect();
    assert_eq!(backend.changes(0, 1000).unwrap().unwrap(), log);
    assert_eq!(backend.changes(254, 3).unwrap().unwrap(), log[254..257]);
    backend.trim(200).unwrap();
    assert_eq!(backend.changes(199, 10).unwrap(), None);
    assert_eq!(backend.changes(200, 1000).unwrap().unwrap(), log[200..]);
    backend.trim(300).unwrap();
    assert_eq!(backend.changes(299, 10).unwrap(), None);
    assert_eq!(backend.changes(300, 10).unwrap(), Some(vec![]));
    assert_eq!(get(backend, &["a"]), [Some(bytes("1"))]);
}

pub fn the_keyring_is_replaced_with_its_commit(open: Open<'_>) {
    let backend = &*open();
    for (id, keyring, expected) in [(1, Some("old"), "old"), (2, None, "old"), (3, Some("new"), "new")] {
        commit(backend, &Batch { keyring: keyring.map(bytes), ..batch(id, &[]) });
        assert_eq!(backend.keyring().unwrap(), Some(bytes(expected)));
    }
}

pub fn the_largest_memory_and_batch_fit(open: Open<'_>) {
    let backend = &*open();
    let large: Vec<u8> = (0..17u32 << 20).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut records: Vec<_> =
        (0..30_000u32).map(|n| (bytes(n.to_be_bytes()), Some(bytes([7; 100])))).collect();
    records.push((bytes("large"), Some(bytes(&large))));
    commit(backend, &Batch { id: 1, records, ..Batch::default() });
    assert!(get(backend, &["large"]) == [Some(bytes(&large))]);
    assert_eq!(scan_all(backend, b"", 4096).len(), 30_001);
    commit(backend, &batch(2, &[("large", Some("small now"))]));
    assert_eq!(get(backend, &["large"]), [Some(bytes("small now"))]);
}

pub fn readers_never_see_half_a_batch(open: Open<'_>) {
    let backend = &*open();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let pair = get(backend, &["a", "z"]);
                assert!(pair[0] == pair[1]);
            }
        });
        for n in 1..=100 {
            let value = n.to_string().repeat(if n % 10 == 0 { 100_000 } else { 1 });
            commit(backend, &batch(n, &[("a", Some(&value)), ("z", Some(&value))]));
        }
        done.store(true, Ordering::Relaxed);
    });
}

pub fn one_of_several_racing_commits_wins(open: Open<'_>) {
    let backend = &*open();
    let race =
        |id: u128| backend.commit(Head::default(), &batch(id, &[("a", Some(&id.to_string()))])).unwrap();
    let winners: Vec<u128> = std::thread::scope(|scope| {
        let racers: Vec<_> = (1..=8).map(|id| scope.spawn(move || (id, race(id)))).collect();
        let outcomes = racers.into_iter().map(|racer| racer.join().unwrap());
        outcomes.filter(|(_, outcome)| *outcome == Outcome::Committed).map(|(id, _)| id).collect()
    });
    assert_eq!(winners, [backend.head().unwrap().commit]);
    assert_eq!(get(backend, &["a"]), [Some(bytes(winners[0].to_string()))]);
}

pub fn reopening_keeps_what_the_durability_promises(open: Open<'_>) {
    let backend = open();
    let large = "x".repeat(1 << 20);
    commit(&*backend, &batch(1, &[("a", Some("1")), ("gone", Some(&large)), ("large", Some(&large))]));
    let last = Batch { keyring: Some(bytes("keys")), ..batch(2, &[("gone", None)]) };
    let head = commit(&*backend, &last);
    drop(backend);

    let backend = open();
    if matches!(backend.info().durability, Durability::Volatile(_)) {
        return assert_eq!(backend.head().unwrap(), Head::default());
    }
    assert_eq!(backend.head().unwrap(), head);
    assert!(get(&*backend, &["a", "gone", "large"]) == [Some(bytes("1")), None, Some(bytes(large))]);
    assert_eq!(backend.keyring().unwrap(), Some(bytes("keys")));
    assert_eq!(backend.changes(1, 10).unwrap(), Some(vec![last.change(2)]));
}

pub fn reclaiming_keeps_every_commit_made_meanwhile(open: Open<'_>) {
    let backend = open();
    let mut expected = BTreeMap::new();
    let mut write = |id: u128, keys: &mut dyn Iterator<Item = u128>| {
        let value = |key: u128| Some(bytes(format!("{id} {key}"))).filter(|_| !(id + key).is_multiple_of(3));
        let records: Vec<_> = keys.map(|key| (bytes(format!("{key:05}")), value(key))).collect();
        expected.extend(records.iter().cloned());
        commit(&*backend, &Batch { id, records, ..Batch::default() });
    };
    write(1, &mut (0..20_000));
    std::thread::scope(|scope| {
        let reclaiming = scope.spawn(|| (0..3).for_each(|_| backend.reclaim().unwrap()));
        for id in (2..).take_while(|_| !reclaiming.is_finished()) {
            write(id, &mut (id % 500..21_000).step_by(500));
        }
    });
    let expected: Vec<_> = expected.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    assert!(scan_all(&*backend, b"", 1000) == expected);
    let revision = backend.head().unwrap().revision;
    assert_eq!(backend.changes(0, usize::MAX).unwrap().unwrap().len() as u64, revision);
}

pub fn a_store_is_shared_by_leases_or_not_at_all(open: Open<'_>) {
    let first = &*open();
    let long = Duration::from_secs(600);
    let is_shared = ["postgres", "redis", "mongodb"].contains(&first.info().name);
    assert_eq!(first.leases().is_some(), is_shared);
    if !is_shared {
        return;
    }
    let second = &*open();
    let lease = |backend: &dyn Backend, name, time| backend.leases().unwrap().lease(name, time).unwrap();
    for name in ["work", WRITE_LEASE] {
        assert!(lease(first, name, long) && lease(first, name, long));
        assert!(!lease(second, name, Duration::ZERO) && !lease(second, name, long));
        lease(first, name, Duration::ZERO);
        assert!(lease(second, name, Duration::from_millis(1)));
        assert!((0..10_000).any(|_| lease(first, name, long)), "the lease never ran out");
    }
    assert_eq!(second.commit(Head::default(), &batch(1, &[])).unwrap(), Outcome::Conflict);
    commit(first, &batch(2, &[("a", Some("1"))]));
    commit(second, &batch(3, &[]));
    assert_eq!(get(second, &["a"]), [Some(bytes("1"))]);
    assert!(!lease(second, "work", long));
}

pub fn guarded_commits_conflict_only_over_their_records(open: Open<'_>) {
    let first = &*open();
    assert_eq!(first.guarded().is_some(), ["postgres", "redis"].contains(&first.info().name));
    if first.guarded().is_none() {
        return;
    }
    commit(first, &batch(1, &[("a", Some("0")), ("b", Some("0"))]));
    // Four daemons race to raise two counters, through every width that a small revision is encoded in.
    let raise = |racer: u128, backend: Box<dyn Backend>| {
        let key = ["a", "b"][racer as usize % 2];
        let mut raised = 0;
        for attempt in 1.. {
            let (head, old) = (backend.head().unwrap(), get(&*backend, &[key]).remove(0).unwrap());
            let new = (str::from_utf8(&old).unwrap().parse::<u32>().unwrap() + 1).to_string();
            let batch = batch(racer << 32 | attempt, &[(key, Some(&new))]);
            let guard = Guard { revision: head.revision, records: vec![(bytes(key), old)] };
            raised += match backend.guarded().unwrap().commit_guarded(&guard, &batch).unwrap() {
                GuardedOutcome::CommittedAfter(before) => {
                    let logged = backend.changes(before.revision - 1, 2).unwrap().unwrap();
                    assert_eq!((logged[0].head, &logged[1]), (before, &batch.change(before.revision + 1)));
                    1
                }
                _ => u32::from(backend.commit(head, &batch).unwrap() == Outcome::Committed),
            };
            if raised == 75 {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for (racer, backend) in (1..=4).map(|racer| (racer, open())) {
            scope.spawn(move || raise(racer, backend));
        }
    });
    assert_eq!(get(first, &["a", "b"]), [Some(bytes("150")), Some(bytes("150"))]);
    assert_eq!(first.head().unwrap().revision, 301);

    let try_commit = |revision, key: &str| {
        let guard = Guard { revision, records: vec![(bytes(key), bytes("150"))] };
        first.guarded().unwrap().commit_guarded(&guard, &batch(2, &[("b", None)])).unwrap()
    };
    assert_eq!([try_commit(302, "a"), try_commit(301, "absent")], [GuardedOutcome::Conflict; 2]);
    let second = open();
    second.leases().unwrap().lease(WRITE_LEASE, Duration::from_secs(600)).unwrap();
    assert_eq!(try_commit(301, "a"), GuardedOutcome::Conflict);
    let head = commit(&*second, &batch(3, &[]));
    assert_eq!(try_commit(260, "a"), GuardedOutcome::CommittedAfter(head));
    assert_eq!(get(first, &["b"]), [None]);
}
