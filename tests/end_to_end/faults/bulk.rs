//! Crashes during a bulk load, while index snapshots and the log's checkpoints are being saved.

use std::sync::mpsc::channel;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::rounds;
use crate::support::*;

const BATCH: u64 = 250;
/// Each batch overwrites the one this many before it.
const WINDOW: u64 = 60;

fn vector_of(batch: u64, item: u64) -> Vec<f64> {
    let mut random = StdRng::seed_from_u64(batch * BATCH + item);
    (0..64).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn key_of(batch: u64, item: u64) -> String {
    format!("{}.{item}", batch % WINDOW)
}

fn batch_request(batch: u64) -> Value {
    let put = |item| {
        let (key, vector) = (key_of(batch, item), vector_of(batch, item));
        let memory = json!({"key": key, "text": format!("{batch} loaded"), "vector": vector, "model": "m"});
        json!({"op": "put", "args": memory})
    };
    json!({"ops": (0..BATCH).map(put).collect::<Vec<_>>()})
}

/// Returns the number of batches that are stored. Words and vectors must find just the last of them.
fn check(wire: &mut Wire, acknowledged: u64) -> u64 {
    wire.assert_verifies();
    let mut found = |batch: u64| {
        let ask = json!({"query": batch.to_string(), "mode": "keyword", "limit": 2 * BATCH});
        wire.recalled(ask, "key").len() as u64
    };
    let stored = acknowledged + u64::from(found(acknowledged) > 0);
    let kept = stored.saturating_sub(WINDOW)..stored;
    for batch in kept.start.saturating_sub(WINDOW)..stored {
        assert_eq!(found(batch), if kept.contains(&batch) { BATCH } else { 0 }, "batch {batch} of {stored}");
    }
    for batch in kept {
        let ask = json!({"vector": vector_of(batch, 7), "model": "m", "limit": 1});
        assert_eq!(wire.recalled(ask, "key"), [key_of(batch, 7)]);
    }
    stored
}

/// Kills and restarts the daemon, and returns the counts. `after_kill` may do further damage.
pub fn kill_repeatedly(
    home: &mut Home,
    kills: u64,
    mut after_kill: impl FnMut(&Home, &mut StdRng),
) -> String {
    let (mut stored, mut random) = (0, StdRng::seed_from_u64(kills));
    home.serve();
    for _ in 0..kills {
        let (mut wire, (acknowledge, acknowledged)) = (home.connect("default"), channel());
        let writer = std::thread::spawn(move || {
            while wire.ok_unless_killed("batch", batch_request(stored)).is_some() {
                stored += 1;
                acknowledge.send(()).unwrap();
            }
            stored
        });
        acknowledged.iter().take(random.random_range(10..100)).for_each(drop);
        // The pause only picks the moment of the kill. It does not wait for any event.
        std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
        home.signal(Signal::KILL);
        let promised = writer.join().unwrap();
        after_kill(home, &mut random);
        stored = check(&mut home.serve(), promised);
        assert!(!home.log().contains("snapshot cannot be used"));
    }
    format!("{kills} kills, {} memories", stored * BATCH)
}

#[test]
fn no_kill_during_a_bulk_load_leaves_words_or_vectors_out_of_the_index() {
    println!("SIGKILL, bulk load: {}", kill_repeatedly(&mut Home::offline(), rounds(4, 400), |_, _| ()));
}
