//! Loss of power, failed syncs and a full disk.

use std::fs;
use std::io::Write;

use super::power::{cut_power, shimmed};
use super::{bulk, kills, rounds};
use crate::support::*;

#[test]
fn a_loss_of_power_takes_only_what_was_never_acknowledged() {
    println!(
        "power: {}",
        kills::kill_repeatedly(&mut shimmed(Home::offline()), rounds(12, 400), 8, cut_power)
    );
}

#[test]
fn a_loss_of_power_during_a_bulk_load_leaves_a_usable_snapshot() {
    let counts = bulk::kill_repeatedly(&mut shimmed(Home::offline()), rounds(3, 200), cut_power);
    println!("power, bulk load: {counts}");
}

#[test]
#[ignore = "needs strace"]
fn with_strace_a_sync_of_the_log_comes_before_every_acknowledgement() {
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
        if line.contains("data/log/") && line.contains("fdatasync(") {
            is_synced = is_written;
        } else if line.contains("data/log/") && line.contains(r#">, "\301m2\0"#) {
            // This write begins an entry. Only the entry's trailer follows the sync.
            (is_written, is_synced) = (true, false);
        } else if is_acknowledgement(line) {
            assert!(is_synced, "{line}");
            (is_written, is_synced) = (false, false);
        }
    }
    println!("trace: {writes} acknowledgements, each after a write and a sync of the log");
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
    let (mut home, times) = (shimmed(Home::offline()), rounds(3, 100));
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
    let mount = "mount -t tmpfs -o size=200m none \"$MEMORYD_HOME/data\" && exec \"$0\" \"$@\"";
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

    // When memories have filled the disk, deleting a quarter of them frees it.
    let mut wire = home.connect("default");
    let mut replies = (0..).map(|n: u64| {
        wire.call("put", map([("collection", format!("part {}", n % 4).into()), ("value", noise(50_000))]))
    });
    let refusal = replies.find_map(|reply| reply.get("error").cloned()).unwrap();
    assert!(refusal["message"].to_string().contains("MiB free"));
    let deleted = wire.ok("forget", json!({"collections": ["part 0"]}))["deleted"].as_u64().unwrap();
    wire.ok("compact", json!({}));
    for _ in 0..deleted * 3 / 4 {
        wire.put(map([("value", noise(50_000))]));
    }
    wire.assert_verifies();
    println!("full disk: {times} times, {refused} writes refused");
}
