//! `forget --all` and `compact`, against someone who has the master key and every byte of the data folder.

pub mod forensics;

use std::sync::atomic::{AtomicBool, Ordering};

use self::forensics::recoverable;
use crate::support::*;

/// Puts `word` in a text, a large value, an index snapshot and the change log.
pub fn spread(wire: &mut Wire, word: &str) {
    wire.put_all((0..1000).map(|n| json!({"collection": "filler", "value": n})));
    wire.put(
        json!({"key": word, "session": word, "collection": "secret", "text": format!("{word} is here")}),
    );
    wire.put(map([
        ("collection", "secret".into()),
        ("value", Pack::Array(vec![word.into(), noise(100_000)])),
    ]));
    assert_eq!(wire.ok("maintain", json!({}))["snapshots"], 1);
}

#[test]
fn a_forgotten_user_cannot_be_recovered() {
    let (mut home, mut kept) = start();
    let words = ["zqkeptzq", "zqtextzq", "zqnamezq", "zqsettingzq", "mdt_"];
    let mut gone = home.connect(words[2]);
    kept.put(json!({"text": words[0]}));
    kept.ok("token.create", json!({"rights": "read", "all_users": true}));
    spread(&mut gone, words[1]);
    gone.ok("discovery.configure", json!({"categories": [words[3]]}));
    assert_eq!(recoverable(&home, &words), words[..4]);

    let output = home.command(&["forget", "--all", "--yes", "--user", words[2]]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("older backups still hold"));
    assert_eq!(succeeded(output), "Forgot 1002 memories\n");
    assert_eq!(recoverable(&home, &words), words[..1]);
    assert_eq!(kept.ok("user.list", json!({}))["users"], json!(["default"]));

    gone.put(json!({"text": "a fresh start"}));
    home.crash_and_restart().assert_verifies();
    assert_eq!(home.connect(words[2]).listed(json!({}), "text"), ["a fresh start"]);
}

#[test]
fn compacting_makes_deletions_and_edits_final() {
    let (mut home, mut wire) = start();
    let words = ["zqkeptzq", "zqdeletedzq", "zqeditedzq"];
    wire.put_all([json!({"text": words[0]}), json!({"key": "k", "text": words[2]})]);
    spread(&mut wire, words[1]);
    wire.ok("forget", json!({"collections": ["secret"]}));
    wire.ok("update", json!({"key": "k", "set": {"text": "new"}}));
    let before = wire.everything();
    assert_eq!(recoverable(&home, &words), words);

    // A copy of a removed file reveals at least as much as its remains on a disk.
    let old_files = home.data();
    assert!(home.run(&["compact"]).contains("final"));
    assert_eq!(recoverable(&home, &words), words[..1]);
    let mut wire = home.crash_and_restart();
    assert!(wire.everything() == before);
    wire.assert_verifies();
    for (number, (_, bytes)) in old_files.iter().filter(|(path, _)| !path.ends_with("keyring")).enumerate() {
        home.write(&format!("data/old-{number}"), bytes);
    }
    assert_eq!(recoverable(&home, &words), words[..1]);
}

#[test]
fn compacting_returns_the_space_while_writes_reads_and_watches_go_on() {
    let (mut home, mut wire) = start();
    for n in 0..600 {
        wire.put(map([
            ("key", n.to_string().into()),
            ("value", noise(20_000)),
            ("meta", pack(json!({"n": n}))),
        ]));
    }
    wire.ok("forget", json!({"where": {"meta.n": {"$gte": 30}}}));
    let (mut watcher, is_done) = (home.connect("default"), AtomicBool::new(false));
    watcher.ok("watch", json!({}));
    let (compacted, edits) = std::thread::scope(|scope| {
        let editing = scope.spawn(|| {
            let (mut wire, mut edits) = (home.connect("default"), 0);
            while !is_done.load(Ordering::Relaxed) {
                let key = (edits % 30).to_string();
                wire.put(json!({"key": "counter", "value": edits}));
                assert_eq!(watcher.receive_packed().unwrap()["event"]["type"], "put".into());
                assert_eq!(
                    wire.ok_packed("get", json!({"key": key}))["memory"]["value"].as_slice().unwrap().len(),
                    20_000
                );
                edits += 1;
            }
            edits
        });
        let compacted = [(); 3].map(|()| wire.call("compact", json!({})));
        is_done.store(true, Ordering::Relaxed);
        (compacted, editing.join().unwrap())
    });
    let (before, after) = (&compacted[0]["ok"]["bytes_before"], &compacted[2]["ok"]["bytes_after"]);
    assert!(before.as_u64() > Some(12_000_000) && after.as_u64().unwrap() < 3_000_000, "{compacted:?}");
    assert!(home.data().values().map(Vec::len).sum::<usize>() < 3_500_000);
    let mut wire = home.crash_and_restart();
    assert_eq!(
        (wire.count(json!({})), &wire.get(json!({"key": "counter"}))["value"]),
        (31, &json!(edits - 1))
    );
    wire.assert_verifies();
}

#[test]
fn after_forgetting_a_user_no_retry_undoes_or_repeats_it() {
    let (home, mut wire) = start();
    let (put, forget) =
        (json!({"text": "old", "request_key": "put"}), json!({"all": true, "request_key": "forget"}));
    let (mut watcher, id) = (home.connect("default"), wire.put(&put));
    let position = watcher.ok("watch", json!({}))["position"].clone();
    assert_eq!(wire.ok("forget", &forget)["deleted"], 1);
    let event = &watcher.receive().unwrap()["event"];
    assert_eq!((&event["type"], &event["id"]), (&json!("delete"), &id));

    wire.put_all([json!({"text": "new"})]);
    assert_eq!((wire.put(&put), &wire.ok("forget", &forget)["deleted"]), (id, &json!(1)));
    assert_eq!(wire.listed(json!({}), "text"), ["new"]);
    wire.ok("watch", json!({"position": position}));
    assert_eq!(wire.receive().unwrap()["event"]["type"], "gap");
}

#[test]
fn compaction_runs_on_its_schedule_across_restarts() {
    let (mut home, mut wire) = start_with_config("[compact]\nevery = '7d'");
    eventually("the first has run", || task(&mut wire, "compact")["last_run"] == START);
    home.set_clock(START + 7 * DAY - 1);
    wire.put(json!({"key": "k", "text": "zqdeletedzq"}));
    wire.ok("delete", json!({"key": "k"}));
    let mut wire = home.crash_and_restart();
    assert_eq!(recoverable(&home, &["zqdeletedzq"]).len(), 1);
    home.set_clock(START + 7 * DAY);
    eventually("the second has run", || task(&mut wire, "compact")["last_run"] == START + 7 * DAY);
    assert!(recoverable(&home, &["zqdeletedzq"]).is_empty());
}
