//! Flipped bits, swapped records and truncated files.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use super::rounds;
use crate::support::*;

const KEYS: usize = 240;
const SEGMENT: &str = "data/log/0000000000";

/// One `put` or `delete`, which is one commit.
struct Write {
    /// This is `None` for a delete.
    value: Option<Pack>,
    /// The bytes that the log gained during the request.
    bytes: Range<usize>,
}

/// The writes to each key, in order.
type History = BTreeMap<String, Vec<Write>>;

/// Returns where a segment's last entry ends, which is before the zeros that the file has grown by.
fn used_length(segment: &[u8]) -> usize {
    let last = segment.iter().rposition(|&byte| byte != 0).unwrap();
    segment[..last].windows(4).rposition(|window| window == b"\xc1m2\x01").unwrap() + 20
}

/// Every third memory is replaced and every fifth is deleted, so that stale data would show.
fn fill(home: &Home, wire: &mut Wire) -> History {
    let file_length = || used_length(&fs::read(home.path(SEGMENT)).unwrap());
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

/// Returns each key's value at the time when the log had this length.
fn values_at(history: &History, file_length: usize) -> BTreeMap<String, Pack> {
    let value = |writes: &[Write]| writes.iter().rfind(|write| write.bytes.end <= file_length)?.value.clone();
    history.iter().filter_map(|(key, writes)| Some((key.clone(), value(writes)?))).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    FlippedBit,
    SwappedBytes,
    Truncation,
}

fn damage(bytes: &mut Vec<u8>, random: &mut StdRng) -> Fault {
    // The end of the last segment, and most of sled's file, is zeros that nothing reads.
    let mut used =
        std::iter::repeat_with(|| random.random_range(0..bytes.len())).filter(|&at| bytes[at] != 0);
    let [a, b] = [(); 2].map(|()| used.next().unwrap());
    let fault = [Fault::Truncation, Fault::SwappedBytes, Fault::FlippedBit][random.random_range(0..4).min(2)];
    match fault {
        Fault::Truncation => bytes.truncate(a),
        Fault::SwappedBytes => {
            (0..a.abs_diff(b).min(bytes.len() - a.max(b)).min(600)).for_each(|n| bytes.swap(a + n, b + n))
        }
        Fault::FlippedBit => bytes[a] ^= 1 << random.random_range(0..8),
    }
    fault
}

/// Returns how many memories are lost. Every other answer must be right, and `verify` must report each loss.
fn count_lost(wire: &mut Wire, expected: &BTreeMap<String, Pack>) -> usize {
    let is_lost = |key: &String| {
        let reply = wire.send("get", json!({"key": key})).and_then(|_| wire.receive_packed()).unwrap();
        assert!(reply["error"].is_nil() || reply["error"]["code"] == "corrupt".into(), "{}", reply["error"]);
        let value = &reply["ok"]["memory"]["value"];
        assert!(value.is_nil() || Some(value) == expected.get(key), "{key} has a wrong value");
        value.is_nil() && expected.contains_key(key)
    };
    let lost = (0..KEYS).map(|n| n.to_string()).filter(is_lost).count();
    assert_eq!(wire.count(json!({})) as usize, expected.len() - lost);
    let verified = wire.ok("verify", json!({"repair": true}));
    assert_eq!(verified["damaged"], lost, "{verified}");
    wire.put(json!({"text": "writes go on"}));
    lost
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
fn a_flipped_bit_costs_at_most_one_memory_and_no_damage_gives_a_wrong_value() {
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
        // Half of the damage goes to the log, and the rest to each of the other files in turn.
        let segment = intact.get_key_value(&home.path(SEGMENT)).unwrap();
        let others =
            intact.iter().filter(|(path, bytes)| *path != segment.0 && bytes.iter().any(|&it| it != 0));
        for (path, bytes) in others.cycle().flat_map(|other| [other, segment]).take(rounds(20, 500) as usize)
        {
            home.set_data(&intact);
            let mut damaged = bytes.clone();
            let fault = damage(&mut damaged, &mut random);
            fs::write(path, &damaged).unwrap();
            eprintln!("{signal:?}, {fault:?}, {}", path.display());

            // The log has every commit, so damage to another file cannot bring back an earlier value.
            let is_damaged = |write: &Write| {
                path == segment.0 && damaged.get(write.bytes.clone()) != bytes.get(write.bytes.clone())
            };
            let outcome = match home.try_serve().map(|mut wire| count_lost(&mut wire, &expected)) {
                Some(lost) => {
                    home.signal(Signal::KILL);
                    ["lost nothing", "lost one memory", "lost several memories"][lost.min(2)]
                }
                None => {
                    assert!(home.log().lines().last().unwrap().contains("damaged"), "{}", home.log());
                    if let Some(salvaged) = salvage(&home, &into) {
                        let current = count_current(&salvaged, &history, is_damaged);
                        percents_salvaged.push(100 * current / expected.len());
                    }
                    "refused to start"
                }
            };
            assert!(fault != Fault::FlippedBit || ["lost nothing", "lost one memory"].contains(&outcome));
            *outcomes.entry((fault, outcome)).or_default() += 1;
        }
    }
    percents_salvaged.sort();
    println!("damage: {outcomes:?}; percents salvaged after a refusal: {percents_salvaged:?}");
}

#[test]
fn a_salvage_of_a_truncated_log_gives_the_values_as_of_its_last_commit() {
    let (into, _) = start();
    let (mut home, mut wire) = start();
    let history = fill(&home, &mut wire);
    home.signal(Signal::TERM);
    // This loses the replacements from key 210 on, and all the deletes.
    let length = history["210"][1].bytes.start;
    let file = fs::File::options().write(true).open(home.path(SEGMENT)).unwrap();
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
    let middles = ["a", "b"].map(|key| {
        wire.put(map([("key", key.into()), ("value", noise(100_000))]));
        used_length(&fs::read(home.path(SEGMENT)).unwrap()) - 50_000
    });
    let mut bytes = fs::read(home.path(SEGMENT)).unwrap();
    (0..1000).for_each(|n| bytes.swap(middles[0] + n, middles[1] + n));
    fs::write(home.path(SEGMENT), bytes).unwrap();
    for key in ["a", "b"] {
        wire.refused("get", json!({"key": key}), "corrupt", "damaged");
    }
}
