//! SIGKILL in the middle of writing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

use crate::support::*;

const PARTS: usize = 5;

/// Each batch stores its parts and deletes the marker of the batch before. Gives the batches acknowledged.
fn write_until_killed(mut wire: Wire, writer: &str, acknowledged: &AtomicUsize) -> usize {
    for batch in 0.. {
        let size = if batch % 16 == 0 { 70_000 } else { 400 };
        let noise = || (0..size).map(|_| rand::random_range('!'..='~')).collect::<String>();
        let part =
            |_| json!({"op": "put", "args": {"session": writer, "value": noise(), "meta": {"batch": batch}}});
        let marker = |batch: i64| json!({"collection": "markers", "key": format!("{writer}/{batch}")});
        let markers = [
            json!({"op": "delete", "args": marker(batch - 1)}),
            json!({"op": "put", "args": with(&marker(batch), json!({"value": writer}))}),
        ];
        let ops: Vec<_> = (0..PARTS).map(part).chain(markers).collect();
        match wire.send("batch", json!({"ops": ops})).and_then(|_| wire.receive()) {
            Some(reply) => assert!(reply.get("ok").is_some(), "{reply}"),
            None => return batch as usize,
        }
        acknowledged.fetch_add(1, Ordering::Relaxed);
    }
    unreachable!()
}

#[test]
fn eight_writers_lose_no_acknowledged_write_and_no_half_batch_stays() {
    let (mut home, _) = start();
    let mut promised = HashMap::new();
    for (round, kill_after) in [3, 40, 450, 90].into_iter().enumerate() {
        let acknowledged = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            let writers = (0..8).map(|writer| {
                let (wire, name) =
                    (home.connect(&format!("user{}", writer % 2)), format!("{round}.{writer}"));
                scope.spawn(move || {
                    ((writer % 2, name.clone()), write_until_killed(wire, &name, acknowledged))
                })
            });
            let writers: Vec<_> = writers.collect();
            eventually("enough is written", || acknowledged.load(Ordering::Relaxed) >= kill_after);
            home.signal(Signal::KILL);
            promised.extend(writers.into_iter().map(|writer| writer.join().unwrap()));
        });

        home.serve();
        for ((user, writer), &batches) in &promised {
            let mut wire = home.connect(&format!("user{user}"));
            let stored = wire.listed(json!({"session": writer, "limit": 10_000}), "meta");
            let whole = stored.len() / PARTS;
            assert!((batches..=batches + 1).contains(&whole), "{whole} of {batches} batches");
            assert_eq!(
                stored,
                (0..whole * PARTS).map(|part| json!({"batch": part / PARTS})).collect::<Vec<_>>()
            );
            let markers = wire.listed(json!({"collections": ["markers"], "where": {"value": writer}}), "key");
            assert_eq!(markers, Vec::from_iter(whole.checked_sub(1).map(|last| format!("{writer}/{last}"))));
        }
    }
}

#[test]
fn a_store_that_has_lost_commits_refuses_to_start() {
    let (mut home, mut wire) = start();
    wire.put_all((0..100).map(|n| json!({"value": n})));
    home.stop();
    std::fs::File::options().write(true).open(home.path("data/sled/db")).unwrap().set_len(2000).unwrap();
    let output = home.command(&["serve"]).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8(output.stderr).unwrap().contains("the store is damaged"));
}

#[test]
fn a_swapped_record_is_corrupt_and_never_another_memorys_data() {
    let (home, mut wire) = start();
    for key in ["a", "b"] {
        wire.put(map([
            ("key", key.into()),
            ("value", (0..100_000).map(|_| rand::random()).collect::<Vec<u8>>().into()),
        ]));
    }
    let files: Vec<_> =
        home.data().into_iter().filter(|(path, _)| path.starts_with(home.path("data/large"))).collect();
    std::fs::write(&files[0].0, &files[1].1).unwrap();
    std::fs::remove_file(&files[1].0).unwrap();
    for key in ["a", "b"] {
        wire.refused("get", json!({"key": key}), "corrupt", "damaged");
    }
}
