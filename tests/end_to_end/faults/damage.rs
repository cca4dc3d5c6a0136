//! Flipped bits, swapped records and truncated files.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::rounds;
use crate::support::*;

const KEYS: usize = 240;
const VALUES_FILE: &str = "data/sled/values";

/// One `put` or `delete`, which is one commit.
struct Write {
    /// This is `None` for a delete.
    value: Option<Pack>,
    /// The bytes that the values file gained during the request.
    bytes: Range<usize>,
}

/// The writes to each key, in order.
type History = BTreeMap<String, Vec<Write>>;

/// Every third memory is replaced and every fifth is deleted, so that stale data would show.
fn fill(home: &Home, wire: &mut Wire) -> History {
    let file_length = || home.path(VALUES_FILE).metadata().unwrap().len() as usize;
    let mut history = History::new();
    let mut write = |key: String, value: Option<Pack>| {
        let start = file_length();
        match &value {
            Some(value) => _ = wire.put(map([("key", key.as_str().into()), ("value", value.clone())])),
            None => _ = wire.ok("delete", json!({"key": key})),
        }
        history.entry(key).or_default().push(Write { value, bytes: start..file_length() });
    };
    for n in (0..KEYS).chain((0..KEYS).step_by(3)) {
        write(n.to_string(), Some(noise(if n % 100 == 1 { 70_000 } else { 200 })));
    }
    for n in (0..KEYS).step_by(5) {
        write(n.to_string(), None);
    }
    history
}

/// Returns each key's value at the time when the values file had this length.
fn values_at(history: &History, file_length: usize) -> BTreeMap<String, Pack> {
    let value = |writes: &[Write]| writes.iter().rfind(|write| write.bytes.end <= file_length)?.value.clone();
    history.iter().filter_map(|(key, writes)| Some((key.clone(), value(writes)?))).collect()
}

fn damage(bytes: &mut Vec<u8>, random: &mut StdRng) {
    // Most of sled's file and of the journal is zeros that nothing reads.
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let [a, b] = [(); 2].map(|()| *used.choose(random).unwrap());
    match random.random_range(0..4) {
        0 => bytes.truncate(a),
        1 => (0..a.abs_diff(b).min(bytes.len() - a.max(b)).min(600)).for_each(|n| bytes.swap(a + n, b + n)),
        _ => bytes[a] ^= 1 << random.random_range(0..8),
    }
}

/// Returns whether every request succeeded. Each answer must be either correct or the error `corrupt`.
fn answers_correctly(wire: &mut Wire, expected: &BTreeMap<String, Pack>) -> bool {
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

struct Salvaged {
    values: BTreeMap<String, Pack>,
    /// The number of commits that the salvage reported as lost.
    lost_commits: usize,
}

/// Salvages `home`, and reads the result through the daemon of `into`. Returns `None` if the keyring is lost.
fn salvage(home: &Home, into: &Home) -> Option<Salvaged> {
    let before = home.data();
    let file = home.place("salvaged");
    let output = home.command(&["salvage", &home.place("data"), &file, "--json"]).output().unwrap();
    assert!(home.data() == before);
    if !output.status.success() {
        assert!(String::from_utf8_lossy(&output.stderr).contains("keyring"));
        return None;
    }
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut losses = report["losses"].as_array().unwrap().iter().map(|loss| loss.as_str().unwrap());
    let lost = losses.find_map(|loss| loss.split_once(" commits are lost"));
    let lost_commits = lost.map_or(0, |(count, _)| count.parse().unwrap());

    into.run(&["restore", &file, "--key-file", &home.place("key"), "--revive"]);
    fs::remove_file(file).unwrap();
    let mut values = BTreeMap::new();
    for user in into.json(&["user", "list"])["users"].as_array().unwrap() {
        let mut wire = into.connect(user.as_str().unwrap());
        for memory in wire.everything().as_array().unwrap() {
            let key = memory["key"].as_str().unwrap();
            assert!(
                values.insert(key.to_owned(), memory["value"].clone()).is_none(),
                "{key} came back twice"
            );
        }
        wire.ok("forget", json!({"tiers": ["user"]}));
    }
    Some(Salvaged { values, lost_commits })
}

/// Checks every salvaged value, and returns how many are current.
///
/// A value must be one that was written to its key. It may be an earlier one only if the damage hit every
/// later write to that key, and the salvage must report at least that many lost commits.
fn count_current(salvaged: &Salvaged, history: &History, is_damaged: impl Fn(&Write) -> bool) -> usize {
    let mut current = 0;
    let mut undone_writes = 0;
    for (key, value) in &salvaged.values {
        let writes = &history[key];
        let version = writes.iter().position(|write| write.value.as_ref() == Some(value));
        let later = &writes[version.unwrap_or_else(|| panic!("{key} has a value that it never had")) + 1..];
        assert!(later.iter().all(&is_damaged), "{key} is stale, although a later write is intact");
        current += usize::from(later.is_empty());
        undone_writes += later.len();
    }
    let reported = salvaged.lost_commits;
    assert!(undone_writes <= reported, "{undone_writes} writes are undone, but {reported} were reported");
    current
}

#[test]
fn damage_is_reported_and_never_gives_wrong_or_missing_data() {
    let (into, _) = start();
    let mut outcomes = BTreeMap::<_, u64>::new();
    let mut percents_salvaged = Vec::new();
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut home, mut wire) = start();
        let history = fill(&home, &mut wire);
        let expected = values_at(&history, usize::MAX);
        let mut random = StdRng::seed_from_u64(signal.as_raw() as u64);
        home.signal(signal);
        let intact = home.data();
        let targets: Vec<_> =
            intact.iter().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)).collect();
        for &(path, bytes) in targets.iter().cycle().take(rounds(20, 500) as usize) {
            home.data().keys().try_for_each(fs::remove_file).unwrap();
            intact.iter().try_for_each(|(path, bytes)| fs::write(path, bytes)).unwrap();
            let mut damaged = bytes.clone();
            damage(&mut damaged, &mut random);
            fs::write(path, &damaged).unwrap();
            eprintln!("{signal:?}, {}", path.display());

            // The values file has every commit, so damage to another file cannot bring back an earlier value.
            let is_damaged = |write: &Write| {
                *path == home.path(VALUES_FILE)
                    && damaged.get(write.bytes.clone()) != bytes.get(write.bytes.clone())
            };
            if let Some(salvaged) = salvage(&home, &into) {
                percents_salvaged.push(100 * count_current(&salvaged, &history, is_damaged) / expected.len());
            }
            let outcome = match home.try_serve().map(|mut wire| answers_correctly(&mut wire, &expected)) {
                Some(is_correct) => {
                    home.signal(Signal::KILL);
                    if is_correct { "right answers" } else { "corrupt" }
                }
                None => {
                    assert!(home.log().lines().last().unwrap().contains("damaged"), "{}", home.log());
                    "refused to start"
                }
            };
            *outcomes.entry(outcome).or_default() += 1;
        }
    }
    let salvages = percents_salvaged.len();
    let nearly_whole = percents_salvaged.iter().filter(|&&percent| percent >= 98).count();
    assert!(outcomes.len() == 3 && nearly_whole > salvages * 3 / 4, "{outcomes:?} {percents_salvaged:?}");
    println!("damage: {outcomes:?}; {salvages} salvages, {nearly_whole} with 98% or more");
}

#[test]
fn a_salvage_of_a_truncated_values_file_gives_the_values_as_of_its_last_commit() {
    let (into, _) = start();
    let (mut home, mut wire) = start();
    let history = fill(&home, &mut wire);
    home.signal(Signal::TERM);
    // This loses the replacements from key 210 on, and all the deletes.
    let length = history["210"][1].bytes.start;
    let file = fs::File::options().write(true).open(home.path(VALUES_FILE)).unwrap();
    file.set_len(length as u64).unwrap();

    let salvaged = salvage(&home, &into).unwrap();
    assert!(salvaged.values == values_at(&history, length));
    let is_lost = |write: &Write| write.bytes.end > length;
    let untouched_keys = history.values().filter(|writes| !writes.iter().any(is_lost)).count();
    assert_eq!(count_current(&salvaged, &history, is_lost), untouched_keys);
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
