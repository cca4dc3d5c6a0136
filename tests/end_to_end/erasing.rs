//! With no setting and no command, what is deleted is erased within a day.

use std::fs;
use std::path::Path;

use crate::erasure::forensics::recoverable;
use crate::erasure::spread;
use crate::support::*;

/// Moves the clock, and waits for a run of the erasure task that began at most a millisecond before `now`.
fn run_erasure_at(home: &Home, wire: &mut Wire, now: i64) {
    // The first run that ends after a move may have begun before it.
    for now in [now - 1, now] {
        home.set_clock(now);
        eventually("the erasure task has run", || task(wire, "erasure")["last_run"] == now);
    }
    assert_eq!(task(wire, "erasure")["failures"], 0);
}

/// A watch's position changes with every commit to the store.
fn position(home: &Home) -> Value {
    home.connect("default").ok("watch", json!({}))["position"].clone()
}

#[test]
fn a_deleted_memory_is_erased_from_records_snapshots_and_the_change_log_within_a_day() {
    let (mut home, mut wire) = start_with_clock();
    let words = ["zqkeptzq", "zqdeletedzq"];
    wire.put(json!({"text": words[0]}));
    spread(&mut wire, words[1]);
    wire.ok("forget", json!({"collections": ["secret"]}));
    let before = wire.everything();
    assert_eq!(recoverable(&home, &words), words);

    run_erasure_at(&home, &mut wire, START + DAY);
    assert_eq!(recoverable(&home, &words), words[..1]);
    let mut wire = home.crash_and_restart();
    assert!(wire.everything() == before);
    wire.assert_verifies();
}

#[test]
fn every_way_of_removing_text_leads_to_its_erasure() {
    let (home, mut wire) = start_with_clock();
    type Removal = fn(&mut Wire, &str);
    let removals: [(&str, Removal); 11] = [
        ("zqdeletezq", |wire, word| {
            let id = wire.put(json!({"text": word, "request_key": "r"}));
            wire.ok("delete", json!({"id": id}));
        }),
        ("zqupdatezq", |wire, word| {
            let id = wire.put(json!({"text": "t", "meta": {"note": word}}));
            wire.ok("update", json!({"id": id, "unset": ["meta"]}));
        }),
        ("zqreplacezq", |wire, word| {
            wire.put(json!({"key": "k", "text": word}));
            wire.put(json!({"key": "k", "text": "new"}));
        }),
        ("zqttlzq", |wire, word| drop(wire.put(json!({"text": word, "ttl_ms": 1})))),
        ("zqretentionzq", |wire, word| {
            drop(wire.put(json!({"tier": "working", "session": "s", "text": word})))
        }),
        ("zqevictzq", |wire, word| {
            wire.ok("collection.configure", json!({"collection": "c", "max_items": 1}));
            wire.put(json!({"collection": "c", "text": word}));
            wire.put(json!({"collection": "c", "text": "new"}));
        }),
        ("zqprunezq", |wire, word| {
            wire.put(json!({"session": "s", "text": word}));
            wire.ok("session.prune", json!({"session": "s", "keep_last": 0}));
        }),
        ("zqendzq", |wire, word| {
            wire.put(json!({"tier": "working", "session": word, "text": "t", "pinned": true}));
            wire.ok("session.end", json!({"session": word}));
        }),
        ("zqunlinkzq", |wire, word| {
            let ids = wire.put_all([json!({"text": "a"}), json!({"text": "b"})]);
            let link = json!({"from": ids[0], "to": ids[1], "type": word});
            wire.ok("link", &link);
            wire.ok("unlink", &link);
        }),
        ("zqsettingzq", |wire, word| {
            wire.ok("discovery.configure", json!({"categories": [word], "request_key": "r"}));
            wire.ok("discovery.configure", json!({"categories": ["new"]}));
        }),
        ("zqimportzq", |wire, word| {
            wire.put(json!({"key": "k", "text": word}));
            wire.ok("import", json!({"memories": [{"key": "k", "text": "new"}]}));
        }),
    ];
    // Each has a user of its own, so that no other deletion can cause its erasure.
    let users: Vec<_> = (0..removals.len()).map(|number| format!("user{number}")).collect();
    for ((word, remove), user) in removals.iter().zip(&users) {
        let mut wire = home.connect(user);
        wire.put(json!({"text": "kept"}));
        remove(&mut wire, word);
    }
    let words = removals.map(|(word, _)| word);
    let with_names: Vec<_> = words.into_iter().chain(users.iter().map(String::as_str)).collect();
    assert_eq!(recoverable(&home, &with_names), with_names);

    home.set_clock(START + DAY - 2);
    wire.ok("maintain", json!({}));
    run_erasure_at(&home, &mut wire, START + DAY);
    assert_eq!(recoverable(&home, &with_names), with_names[words.len()..]);
}

#[test]
fn a_retry_after_an_erasure_is_not_applied_again() {
    let (_home, mut wire) = start_with_clock();
    let put = json!({"key": "k", "text": "t", "request_key": "put"});
    let configure = json!({"categories": ["old"], "request_key": "configure"});
    let id = wire.put(&put);
    wire.ok("discovery.configure", &configure);
    wire.ok("forget", json!({"all": true}));
    assert_eq!((wire.put(&put), wire.count(json!({}))), (id, 0));
    wire.refused("discovery.configure", &configure, "conflict", "was applied before");
}

#[test]
fn what_fell_due_while_no_daemon_ran_is_erased_after_the_start_along_with_an_emptied_users_name() {
    let (mut home, mut wire) = start_with_clock();
    let words = ["zqkeptzq", "zqdeletedzq", "zqexpiredzq", "zqnamezq"];
    wire.put_all([json!({"text": words[0]}), json!({"key": "k", "text": words[1]})]);
    wire.ok("delete", json!({"key": "k"}));
    home.connect(words[3]).put(json!({"text": words[2], "ttl_ms": HOUR}));
    let backup = home.place("before.backup");
    home.run(&["backup", &backup]);
    home.signal(rustix::process::Signal::KILL);
    assert_eq!(recoverable(&home, &words), words);

    home.set_clock(START + 3 * DAY);
    let mut wire = home.serve();
    eventually("it has expired", || wire.ok("user.list", json!({}))["users"] == json!(["default"]));
    run_erasure_at(&home, &mut wire, START + 3 * DAY + 2);
    assert_eq!(recoverable(&home, &words), words[..1]);

    // The store has nothing left of the user, but must still keep them out of a restore once they are forgotten.
    home.connect(words[3]).ok("forget", json!({"all": true}));
    assert_eq!(home.json(&["restore", &backup])["forgotten_users"], json!([words[3]]));
}

#[test]
fn what_the_first_release_had_deleted_is_erased_after_the_upgrade() {
    let mut home = Home::offline().with_clock().on("sled");
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/end_to_end/erasing/0.1.0");
    for (path, bytes) in files_under(&stored) {
        let path = home.path("").join(path.strip_prefix(&stored).unwrap());
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    let words = ["zqkeptzq", "zqdeletedzq", "zqeditedzq", "zqgonezq"];
    assert_eq!(recoverable(&home, &words), words);

    let mut wire = home.serve();
    run_erasure_at(&home, &mut wire, START + 2);
    assert_eq!(recoverable(&home, &words), words[..1]);
    assert_eq!(wire.listed(json!({}), "text"), ["zqkeptzq stays", "new words"]);
}

#[test]
fn an_erasure_keeps_watches_open_leaves_other_users_alone_and_then_writes_nothing() {
    let (home, mut wire) = start_with_clock();
    let (mut other, mut watcher) = (home.connect("other"), home.connect("default"));
    let start = position(&home);
    watcher.ok("watch", json!({"all_users": true}));
    // Neither a duplicate nor a new link deletes anything.
    let ids = other.put_all([json!({"text": "a"}), json!({"text": "b"})]);
    other.put(json!({"text": "a"}));
    other.ok("link", json!({"from": ids[0], "to": ids[1], "type": "t"}));
    wire.put_all(["kept", "deleted"].map(|key| json!({"key": key, "text": key})));
    wire.ok("delete", json!({"key": "deleted"}));

    let before = position(&home);
    run_erasure_at(&home, &mut wire, START + 18 * HOUR);
    assert_eq!(position(&home), before);
    run_erasure_at(&home, &mut wire, START + DAY);
    let after = position(&home);
    assert_ne!(after, before);
    run_erasure_at(&home, &mut wire, START + 5 * DAY);
    assert_eq!(position(&home), after);

    wire.put(json!({"text": "later"}));
    let types = [(); 7].map(|()| watcher.receive().unwrap()["event"]["type"].clone());
    assert_eq!(types, ["put", "put", "put", "put", "put", "delete", "put"]);
    // Old events open only while their user has the old key.
    for (mut wire, first) in [(other, "put"), (wire, "gap")] {
        wire.ok("watch", json!({"position": start}));
        assert_eq!(wire.receive().unwrap()["event"]["type"], first);
    }
}

#[test]
fn a_deletion_after_an_erasure_or_under_a_wrong_clock_is_erased_too() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"text": "kept"}));
    for (deleted_at, erased_at) in
        [(START, START + DAY), (START + DAY, START + 2 * DAY), (START + 365 * DAY, START + 3 * DAY)]
    {
        home.set_clock(deleted_at);
        let id = wire.put(json!({"text": "zqdeletedzq"}));
        wire.ok("delete", json!({"id": id}));
        assert_eq!(recoverable(&home, &["zqdeletedzq"]).len(), 1);
        run_erasure_at(&home, &mut wire, erased_at);
        assert!(recoverable(&home, &["zqdeletedzq"]).is_empty());
    }
}

#[test]
fn a_deletion_in_one_store_is_erased_from_the_snapshot_in_another() {
    let mut home = Home::offline().with_clock();
    home.variables.remove("MEMORYD_BACKEND");
    home.write("config.toml", "[tiers]\nsession = 'sqlite'");
    let mut wire = home.serve();
    wire.put_all((0..1000).map(|n| json!({"value": n})));
    wire.put(json!({"session": "s", "text": "zqdeletedzq"}));
    assert_eq!(wire.ok("maintain", json!({}))["snapshots"], 1);
    wire.ok("forget", json!({"session": "s"}));
    assert_eq!(recoverable(&home, &["zqdeletedzq"]).len(), 1);
    run_erasure_at(&home, &mut wire, START + DAY);
    assert!(recoverable(&home, &["zqdeletedzq"]).is_empty());
    assert_eq!(home.crash_and_restart().count(json!({})), 1000);
}

#[test]
fn a_restored_archive_has_its_links_in_both_directions() {
    let (home, mut wire) = start_with_clock();
    let old = ["old", "also old", "edited meanwhile", "linked meanwhile"];
    let mut ids = wire.put_all(old.map(|key| json!({"key": key, "text": key})));
    home.set_clock(START + 20 * DAY);
    ids.push(wire.put(json!({"key": "recent", "text": "recent"})));
    let link = |wire: &mut Wire, from: usize, to: usize| {
        wire.ok("link", json!({"from": ids[from], "to": ids[to], "type": format!("from {from}")}));
    };
    for (from, to) in [(4, 0), (0, 4), (0, 1), (2, 1)] {
        link(&mut wire, from, to);
    }
    wire.ok("backup.begin", json!({"older_than_ms": 10 * DAY}));
    let archive = wire.read_backup();
    wire.ok("update", json!({"id": ids[2], "set": {"text": "just now"}}));
    link(&mut wire, 4, 3);
    let links = wire.listed(json!({}), "links");

    assert_eq!(wire.ok("backup.write", whole(&archive))["deleted"], 2);
    assert_ne!(wire.listed(json!({}), "links"), links[2..]);
    assert_eq!(wire.restore(json!({}), &archive).unwrap()["restored"], 2);
    let sorted = |links: &Value| {
        let mut links: Vec<_> = links.as_array().into_iter().flatten().map(Value::to_string).collect();
        links.sort();
        links
    };
    assert!(wire.listed(json!({}), "links").iter().map(sorted).eq(links.iter().map(sorted)));
    wire.assert_verifies();
}
