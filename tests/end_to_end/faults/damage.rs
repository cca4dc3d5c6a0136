//! Flipped bytes, swapped records and cut files.

use std::collections::BTreeMap;
use std::fs;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::rounds;
use crate::support::*;

const KEYS: usize = 240;

/// Every third memory is replaced and every fifth deleted, so that stale data would show. Gives what is left.
fn fill(wire: &mut Wire) -> BTreeMap<String, Pack> {
    let mut expected = BTreeMap::new();
    for n in (0..KEYS).chain((0..KEYS).step_by(3)) {
        let value = noise(if n % 100 == 1 { 70_000 } else { 200 });
        wire.put(map([("key", n.to_string().into()), ("value", value.clone())]));
        expected.insert(n.to_string(), value);
    }
    for key in (0..KEYS).step_by(5).map(|n| n.to_string()) {
        wire.ok("delete", json!({"key": key}));
        expected.remove(&key);
    }
    expected
}

fn harm(bytes: &mut Vec<u8>, random: &mut StdRng) {
    // Most of sled's file and of the journal is zeros that nothing reads.
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let [a, b] = [(); 2].map(|()| *used.choose(random).unwrap());
    match random.random_range(0..4) {
        0 => bytes.truncate(a),
        1 => (0..a.abs_diff(b).min(bytes.len() - a.max(b)).min(600)).for_each(|n| bytes.swap(a + n, b + n)),
        _ => bytes[a] ^= 1 << random.random_range(0..8),
    }
}

/// Says whether every answer was the right one. Any other must be `corrupt`.
fn answers_rightly(wire: &mut Wire, expected: &BTreeMap<String, Pack>) -> bool {
    let mut ask = |op: &str, args: Value| {
        let reply = wire.send(op, args).and_then(|_| wire.receive_packed()).unwrap();
        assert!(reply["error"].is_nil() || reply["error"]["code"] == "corrupt".into(), "{}", reply["error"]);
        reply["error"].is_nil().then(|| reply["ok"].clone())
    };
    let Some(counted) = ask("count", json!({})) else { return false };
    assert_eq!(counted["count"], expected.len().into());
    let found =
        (0..KEYS).map(|n| n.to_string()).filter_map(|key| Some((ask("get", json!({"key": key}))?, key)));
    found
        .inspect(|(it, key)| {
            assert!(it["memory"]["value"] == *expected.get(key).unwrap_or(&Pack::Nil), "{key}")
        })
        .count()
        == KEYS
}

/// Gives how many memories came back. All are right, unless the salvage has said that commits are lost.
fn salvage(home: &Home, expected: &BTreeMap<String, Pack>, into: &Home) -> Option<usize> {
    let (before, file) = (home.data(), home.place("salvaged"));
    let output = home.command(&["salvage", &home.place("data"), &file, "--json"]).output().unwrap();
    assert!(home.data() == before);
    if !output.status.success() {
        assert!(String::from_utf8_lossy(&output.stderr).contains("keyring"));
        return None;
    }
    into.run(&["restore", &file, "--key-file", &home.place("key"), "--revive"]);
    fs::remove_file(file).unwrap();
    let mut right = 0;
    for user in into.json(&["user", "list"])["users"].as_array().unwrap() {
        let mut wire = into.connect(user.as_str().unwrap());
        for memory in wire.everything().as_array().unwrap() {
            let is_right = expected.get(memory["key"].as_str().unwrap()) == Some(&memory["value"]);
            assert!(is_right || String::from_utf8_lossy(&output.stdout).contains("commits are lost"));
            right += usize::from(is_right);
        }
        wire.ok("forget", json!({"tiers": ["user"]}));
    }
    Some(right)
}

#[test]
fn damage_is_told_and_never_gives_wrong_or_missing_data() {
    let (mut outcomes, mut salvaged, (into, _)) = (BTreeMap::<_, u64>::new(), Vec::new(), start());
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut home, mut wire) = start();
        let (expected, mut random) = (fill(&mut wire), StdRng::seed_from_u64(signal.as_raw() as u64));
        home.signal(signal);
        let whole = home.data();
        let targets: Vec<_> = whole.iter().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)).collect();
        for &(path, bytes) in targets.iter().cycle().take(rounds(20, 500) as usize) {
            home.data().keys().try_for_each(fs::remove_file).unwrap();
            whole.iter().try_for_each(|(path, bytes)| fs::write(path, bytes)).unwrap();
            let mut harmed = bytes.clone();
            harm(&mut harmed, &mut random);
            fs::write(path, harmed).unwrap();
            eprintln!("{signal:?}, {}", path.display());

            salvaged.extend(salvage(&home, &expected, &into).map(|right| 100 * right / expected.len()));
            let outcome = match home.try_serve().map(|mut wire| answers_rightly(&mut wire, &expected)) {
                Some(is_right) => {
                    home.signal(Signal::KILL);
                    if is_right { "right answers" } else { "corrupt" }
                }
                None => {
                    assert!(home.log().lines().last().unwrap().contains("damaged"), "{}", home.log());
                    "refused to start"
                }
            };
            *outcomes.entry(outcome).or_default() += 1;
        }
    }
    let nearly_whole = salvaged.iter().filter(|&&percent| percent >= 98).count();
    assert!(outcomes.len() == 3 && nearly_whole > salvaged.len() * 3 / 4, "{outcomes:?} {salvaged:?}");
    println!("damage: {outcomes:?}; {} salvages, {nearly_whole} with 98% or more", salvaged.len());
}

#[test]
fn a_swapped_record_is_corrupt_and_never_another_memorys_data() {
    let (home, mut wire) = start();
    for key in ["a", "b"] {
        wire.put(map([("key", key.into()), ("value", noise(100_000))]));
    }
    let files: Vec<_> =
        home.data().into_iter().filter(|(path, _)| path.starts_with(home.path("data/large"))).collect();
    std::fs::write(&files[0].0, &files[1].1).unwrap();
    std::fs::remove_file(&files[1].0).unwrap();
    for key in ["a", "b"] {
        wire.refused("get", json!({"key": key}), "corrupt", "damaged");
    }
}
