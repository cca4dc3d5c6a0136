//! SIGKILL at random moments, while eight writers and one maintenance operation run.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::rounds;
use crate::support::*;

const WRITERS: u64 = 8;
const PARTS: u64 = 4;
/// Each batch deletes the parts of the batch this many before it.
const WINDOW: u64 = 8;
const IN_BACKUP: u64 = 1200;

fn user_of(writer: u64) -> String {
    format!("user {}", writer % 2)
}

/// Some parts are large enough to be stored in records of their own.
fn value_of(batch: u64, part: u64) -> Pack {
    let mut bytes = vec![0; if (batch + part).is_multiple_of(29) { 70_000 } else { 600 }];
    StdRng::seed_from_u64(batch * PARTS + part).fill(&mut bytes[..]);
    bytes.into()
}

fn write_until_killed(mut wire: Wire, writer: u64, acknowledged: &AtomicU64) -> Option<()> {
    let step = |op: &str, batch: u64, part: u64| {
        let mut args = vec![
            ("session".into(), writer.to_string().into()),
            ("key".into(), format!("{batch}.{part}").into()),
        ];
        args.extend((op == "put").then(|| ("value".into(), value_of(batch, part))));
        map([("op", op.into()), ("args", Pack::Map(args))])
    };
    loop {
        let batch = acknowledged.load(Ordering::Relaxed);
        let deletes = (0..PARTS).filter_map(|part| Some(step("delete", batch.checked_sub(WINDOW)?, part)));
        let ops = (0..PARTS).map(|part| step("put", batch, part)).chain(deletes).collect();
        wire.ok_unless_killed("batch", map([("ops", Pack::Array(ops))]))?;
        acknowledged.fetch_add(1, Ordering::Relaxed);
    }
}

/// The store must be as it was after the last batch that was acknowledged, or after the one that followed.
fn check_writer(home: &Home, writer: u64, acknowledged: &AtomicU64) {
    let listed = home.connect(&user_of(writer)).ok_packed("list", json!({"session": writer.to_string()}));
    let found: Vec<_> = listed["memories"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["key"].clone(), it["value"].clone()))
        .collect();
    let after = |batches: u64| {
        let parts = (batches.saturating_sub(WINDOW)..batches)
            .flat_map(|batch| (0..PARTS).map(move |part| (batch, part)));
        parts
            .map(|(batch, part)| (Pack::from(format!("{batch}.{part}")), value_of(batch, part)))
            .collect::<Vec<_>>()
    };
    let promised = acknowledged.load(Ordering::Relaxed);
    let stored = [promised, promised + 1].into_iter().find(|&batches| found == after(batches));
    let keys: Vec<_> = found.iter().map(|(key, _)| key.to_string()).collect();
    acknowledged
        .store(stored.unwrap_or_else(|| panic!("after {promised} batches: {keys:?}")), Ordering::Relaxed);
}

fn do_until_killed(mut wire: Wire, operation: &str, backup: &[u8], done: &AtomicU64) -> Option<()> {
    loop {
        match operation {
            "restore" => {
                wire.ok_unless_killed("forget", json!({"all": true}))?;
                assert_eq!(wire.restore(json!({"revive": true}), backup)?["restored"], IN_BACKUP);
            }
            _ => drop(wire.ok_unless_killed(operation, json!({}))?),
        }
        done.fetch_add(1, Ordering::Relaxed);
    }
}

/// Kills and restarts the daemon, and returns the counts. `after_kill` may do further damage.
///
/// With a `stretch` above 1 the daemon runs that much longer, so that kills also reach the last steps of an operation.
pub fn kill_repeatedly(
    home: &mut Home,
    kills: u64,
    stretch: u64,
    mut after_kill: impl FnMut(&Home, &mut StdRng),
) -> String {
    home.serve();
    let mut restored = home.connect("restored");
    let ids = restored.put_all((0..IN_BACKUP).map(|n| json!({"text": format!("memory {n}")})));
    restored.ok("link", json!({"from": ids[0], "to": ids.last(), "type": "forward"}));
    restored.ok("backup.begin", json!({"users": ["restored"]}));
    let (backup, whole) = (restored.read_backup(), restored.everything());

    let operations = ["count", "compact", "key.rotate", "restore"];
    let (batches, operations_done) = ([0; WRITERS as usize].map(AtomicU64::new), [0; 4].map(AtomicU64::new));
    let mut random = StdRng::seed_from_u64(kills);
    for round in 0..kills as usize {
        let (operation, done) = (operations[round % 4], &operations_done[round % 4]);
        std::thread::scope(|scope| {
            for (writer, acknowledged) in (0..).zip(&batches) {
                let wire = home.connect(&user_of(writer));
                scope.spawn(move || write_until_killed(wire, writer, acknowledged));
            }
            let (wire, backup) = (home.connect("restored"), &backup);
            scope.spawn(move || do_until_killed(wire, operation, backup, done));
            // The pause only picks the moment of the kill. It does not wait for any event.
            let longest_us = if operation == "compact" {
                250_000
            } else if operation == "restore" {
                120_000
            } else {
                30_000
            };
            std::thread::sleep(Duration::from_micros(random.random_range(0..stretch * longest_us)));
            home.signal(Signal::KILL);
        });
        after_kill(home, &mut random);

        home.serve().assert_verifies();
        (0..).zip(&batches).for_each(|(writer, acknowledged)| check_writer(home, writer, acknowledged));
        let mut restored = home.connect("restored");
        if operation == "restore" {
            restored.restore(json!({"revive": true}), &backup).unwrap();
        }
        assert!(restored.everything() == whole, "after a kill during {operation}");
    }
    let batches: u64 = batches.iter().map(|it| it.load(Ordering::Relaxed)).sum();
    let [_, compactions, rotations, restores] = operations_done.map(AtomicU64::into_inner);
    assert!(batches > kills);
    format!(
        "{kills} kills, {batches} batches, {compactions} compactions, {rotations} rotations, {restores} restores"
    )
}

#[test]
fn no_kill_loses_a_write_halves_a_batch_or_brings_anything_back() {
    std::thread::scope(|scope| {
        for (backend, kills) in [("sled", rounds(12, 6000)), ("file", rounds(8, 4000))] {
            let mut home = Home::offline().on(backend);
            scope.spawn(move || {
                println!("SIGKILL, {backend}: {}", kill_repeatedly(&mut home, kills, 1, |_, _| ()))
            });
        }
    });
}
