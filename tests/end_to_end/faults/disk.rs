//! Loss of power, failed syncs and a full disk.

use std::fs;
use std::io::Write;
use std::path::Path;

use rand::RngExt;
use rand::rngs::StdRng;

use super::{durable, kills, rounds};
use crate::support::*;

/// The daemon's syncs go to the shim, which keeps what they make durable in the folder `shadow`.
fn shimmed() -> Home {
    let (mut home, source) =
        (Home::offline(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/end_to_end/faults/shim.rs"));
    let (library, flags) = (home.place("shim.so"), ["--edition=2024", "--crate-type=cdylib", "-Dwarnings"]);
    succeeded(
        std::process::Command::new("rustc").args(flags).args([source, "-o", &library]).output().unwrap(),
    );
    fs::create_dir(home.path("shadow")).unwrap();
    home.wrapper =
        vec!["env".into(), format!("LD_PRELOAD={library}"), format!("SHADOW={}", home.place("shadow"))];
    home
}

/// Simulates write-back under `path`: each file or folder reaches the disk if `is_written` returns true.
fn write_back(path: &Path, shadow: &Path, is_written: &mut impl FnMut() -> bool) {
    fs::read_dir(path)
        .into_iter()
        .flatten()
        .for_each(|entry| write_back(&entry.unwrap().path(), shadow, is_written));
    if is_written() {
        durable::record(path, shadow).unwrap();
    }
}

fn entries_of(identity: &str, shadow: &Path) -> Vec<(String, String)> {
    let listing = fs::read_to_string(shadow.join(identity)).unwrap_or_default();
    listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(it, name)| (it.into(), name.into()))
        .collect()
}

/// A file or folder that was never synced comes back empty.
fn rebuild(identity: &str, path: &Path, shadow: &Path) {
    if identity.starts_with('f') {
        return fs::write(path, fs::read(shadow.join(identity)).unwrap_or_default()).unwrap();
    }
    fs::create_dir(path).unwrap();
    entries_of(identity, shadow)
        .iter()
        .for_each(|(identity, name)| rebuild(identity, &path.join(name), shadow));
}

/// Half of the time, all unsynced data is lost. Otherwise some files and folders keep theirs.
fn cut_power(home: &Home, random: &mut StdRng) {
    let (shadow, luck) = (home.path("shadow"), if random.random() { 0.0 } else { 0.5 });
    write_back(&home.path("data"), &shadow, &mut || random.random_bool(luck));
    fs::remove_dir_all(home.path("data")).and_then(|()| fs::remove_file(home.path("key"))).unwrap();
    let top = entries_of(&durable::identity(&home.path("").metadata().unwrap()), &shadow);
    for (identity, name) in top.iter().filter(|(_, name)| name == "data" || name == "key") {
        rebuild(identity, &home.path(name), &shadow);
    }
    fs::remove_dir_all(&shadow).and_then(|()| fs::create_dir(&shadow)).unwrap();
    ["data", "key"].into_iter().for_each(|name| write_back(&home.path(name), &shadow, &mut || true));
    durable::record(&home.path(""), &shadow).unwrap();
}

#[test]
fn a_loss_of_power_takes_only_what_was_never_acknowledged() {
    println!("power: {}", kills::kill_repeatedly(&mut shimmed(), rounds(8, 300), cut_power));
}

#[test]
#[ignore = "needs strace"]
fn with_strace_a_sync_of_the_journal_comes_before_every_acknowledgement() {
    let (mut home, writes) = (Home::offline(), rounds(200, 20_000));
    let flags = "strace -D -f -qq -z -y -s 40 -e trace=pwrite64,fdatasync,write,writev,sendto,sendmsg -o";
    home.wrapper = flags.split(' ').map(String::from).chain([home.place("trace")]).collect();
    let mut wire = home.serve();
    for n in 0..writes {
        // A write goes through the writer's thread when another request is queued behind it.
        let put = frame_of(json!({"id": 1, "op": "put", "args": {"value": n}}));
        let behind = (n % 2 == 0).then(|| frame_of(json!({"id": 2, "op": "count"})));
        wire.stream.write_all(&[put, behind.clone().unwrap_or_default()].concat()).unwrap();
        (0..1 + behind.iter().len()).for_each(|_| assert!(wire.receive().unwrap()["ok"].is_object()));
    }
    home.stop();

    let is_acknowledgement = |line: &str| line.contains("socket:") && line.contains(r"\242ok\203\242id");
    let trace = || fs::read_to_string(home.path("trace")).unwrap();
    eventually("the trace is whole", || {
        trace().lines().filter(|line| is_acknowledgement(line)).count() as u64 == writes
    });
    let (mut is_written, mut is_synced) = (false, false);
    for line in trace().lines() {
        if line.contains("data/journal>") {
            is_synced = line.contains("fdatasync(") && is_written;
            is_written = true;
        } else if is_acknowledgement(line) {
            assert!(is_synced, "{line}");
            (is_written, is_synced) = (false, false);
        }
    }
    println!("trace: {writes} acknowledgements, each after a write and a sync of the journal");
}

/// While `break_disk` holds, writes fail and reads go on. Afterwards each retry applies once.
fn breaks_and_recovers(home: &mut Home, times: u64, mut break_disk: impl FnMut(&Home, bool)) -> u64 {
    let (mut wire, mut refused, values) = (home.serve(), 0, [1, 5000, 70_000].map(noise));
    wire.put(json!({"key": "kept", "text": "kept"}));
    for round in 0..times {
        let put = |n: u64| {
            map([
                ("session", "s".into()),
                ("request_key", format!("{round}.{n}").into()),
                ("value", values[n as usize].clone()),
            ])
        };
        wire.put(json!({"key": "doomed", "value": round}));
        break_disk(home, true);
        for n in 0..3 {
            wire.refused("put", put(n), "unavailable", "");
            assert_eq!(wire.recalled(json!({"query": "kept"}), "text"), ["kept"]);
            refused += 1;
        }
        let is_deleted = wire.call("delete", json!({"key": "doomed"})).get("ok").is_some();
        wire.refused("compact", json!({}), "unavailable", "");
        assert_eq!(wire.get(json!({"key": "kept"}))["text"], "kept");
        break_disk(home, false);
        (0..3).for_each(|n| drop(wire.put(put(n))));
        assert_eq!(wire.count(json!({"session": "s"})), 3 * (round + 1));
        assert!(!is_deleted || wire.get(json!({"key": "doomed"})).is_null());
        wire.assert_verifies();
    }
    refused
}

#[test]
fn a_failed_sync_is_never_acknowledged() {
    let (mut home, times) = (shimmed(), rounds(3, 100));
    let refused = breaks_and_recovers(&mut home, times, |home, is_broken| match is_broken {
        true => drop(home.write("shadow/fail", "")),
        false => fs::remove_file(home.path("shadow/fail")).unwrap(),
    });
    home.signal(rustix::process::Signal::KILL);
    cut_power(&home, &mut rand::SeedableRng::seed_from_u64(1));
    assert_eq!(home.serve().count(json!({"session": "s"})), 3 * times);
    println!("failed syncs: {times} outages, {refused} writes refused");
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn as_root_a_full_disk_refuses_writes_until_there_is_room() {
    let (mut home, times) = (Home::offline(), rounds(4, 100));
    fs::create_dir(home.path("data")).unwrap();
    let mount = "mount -t tmpfs -o size=120m none \"$MEMORYD_HOME/data\" && exec \"$0\" \"$@\"";
    home.wrapper = ["unshare", "--mount", "sh", "-c", mount].map(String::from).into();
    let refused = breaks_and_recovers(&mut home, times, |home, is_broken| {
        let filler = format!("/proc/{}/root{}", home.pid().as_raw_nonzero(), home.place("data/filler"));
        match is_broken {
            true => drop(
                std::io::copy(&mut std::io::repeat(1), &mut fs::File::create(filler).unwrap()).unwrap_err(),
            ),
            false => fs::remove_file(filler).unwrap(),
        }
    });

    // When memories have filled the disk, deleting them through the daemon frees it.
    let mut wire = home.connect("default");
    let mut replies = std::iter::repeat_with(|| {
        wire.call("put", map([("collection", "bulk".into()), ("value", noise(50_000))]))
    });
    assert!(
        replies.find_map(|reply| reply.get("error").cloned()).unwrap()["message"]
            .to_string()
            .contains("MiB free")
    );
    wire.ok("forget", json!({"collections": ["bulk"]}));
    wire.ok("compact", json!({}));
    wire.put(json!({"text": "there is room again"}));
    println!("full disk: {times} times, {refused} writes refused");
}
