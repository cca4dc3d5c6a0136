//! The file backend's own promises: it can be copied while in use, and tells damage from a torn write.

use std::fs;

use crate::support::*;

/// Creates a home with the same key and keyring, and the given log.
fn copy_of(home: &Home, records: &[u8]) -> Home {
    let copy = Home::offline().on("file");
    fs::create_dir_all(copy.path("data/file/log")).unwrap();
    for name in ["key", "data/file/keyring"] {
        fs::copy(home.path(name), copy.path(name)).unwrap();
    }
    copy.write("data/file/log/0000000000", records);
    copy
}

#[test]
fn any_beginning_of_the_log_is_the_store_as_it_once_was() {
    let mut home = Home::offline().on("file");
    let (mut wire, records) = (home.serve(), || fs::read(home.path("data/file/log/0000000000")).unwrap());
    let mut pair = |n: u64| wire.put_all(["a", "b"].map(|key| json!({"key": key, "value": n})));
    pair(0);
    let start = records().len();
    (1..=5).for_each(|n| drop(pair(n)));
    let (whole, mut seen) = (records(), Vec::new());
    for length in (start..whole.len()).step_by(157).chain(whole.len() - 9..=whole.len()) {
        let mut copy = copy_of(&home, &whole[..length]);
        let mut wire = copy.serve();
        let values = wire.listed(json!({}), "value");
        assert_eq!(values[0], values[1]);
        seen.push(values[0].as_u64().unwrap());
        wire.put(json!({"text": "it goes on"}));
        assert_eq!(copy.crash_and_restart().count(json!({})), 3);
    }
    seen.sort();
    seen.dedup();
    assert_eq!(seen, [0, 1, 2, 3, 4, 5]);

    wire.ok("key.rotate", json!({}));
    assert!(copy_of(&home, &whole).fails(&["serve"]).contains("copy it again"));
}

#[test]
fn a_flipped_bit_is_never_taken_for_a_torn_write() {
    let mut home = Home::offline().on("file");
    let mut wire = home.serve();
    (0..3).for_each(|n| drop(wire.put(json!({"text": format!("memory {n}")}))));
    let whole = fs::read(home.path("data/file/log/0000000000")).unwrap();
    for at in (0..whole.len()).step_by(53) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        let mut copy = copy_of(&home, &damaged);
        let mut wire = copy.serve();
        let listed = wire.listed(json!({}), "text").len() as u64;
        let damaged = wire.ok("verify", json!({"repair": true}))["damaged"].as_u64().unwrap();
        assert!(damaged <= 1 && listed + damaged == 3, "{at}");
    }
}
