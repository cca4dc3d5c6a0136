//! `backup`, `restore` and `archive`.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

/// Stores an example of everything that a memory can have.
pub fn fill(wire: &mut Wire) -> Vec<Value> {
    wire.ok("collection.configure", json!({"collection": "few", "max_items": 2}));
    wire.ok("index.create", json!({"path": "value.note", "type": "text"}));
    let ids = wire.put_all([
        json!({"key": "home", "text": "The harbour office", "meta": {"n": 1}, "pinned": true, "importance": 0.9}),
        json!({"session": "s", "author": "user", "origin": "observation", "text": "Bonjour 发票", "observed_at": 1_700_000_000_000_u64}),
        json!({"tier": "discovery", "text": "Tides lag the moon", "category": "fact", "confidence": 0.8}),
        json!({"collection": "few", "value": {"note": "indexed words"}, "vector": [0.25, -1.5], "model": "m"}),
        json!({"text": "Outdated"}),
    ]);
    wire.put(map([("key", "large".into()), ("value", noise(70_000))]));
    wire.put(json!({"text": "Current", "supersedes": [ids[4]]}));
    wire.ok("link", json!({"from": ids[0], "to": ids[2], "type": "forward"}));
    wire.ok("update", json!({"id": ids[1], "set": {"importance": 0.1}}));
    ids
}

fn names_in(home: &Home, folder: &str) -> Vec<String> {
    files_under(&home.path(folder))
        .keys()
        .map(|path| path.file_name().unwrap().display().to_string())
        .collect()
}

#[test]
fn another_machine_with_the_key_gets_everything_but_tokens() {
    let (source, mut wire) = start_with_model(Home::online());
    fill(&mut wire);
    source.connect("second").put(json!({"text": "theirs"}));
    wire.ok("token.create", json!({"rights": "admin", "all_users": true}));
    wire.settle();
    let said = source.run(&["backup", &source.place("shelf/")]);
    assert!(said.contains("8 memories of 2 users") && said.contains("Keep a copy of key file"), "{said}");
    let backup = files_under(&source.path("shelf")).into_values().next().unwrap();
    assert!(
        !["harbour", "second", "default"].iter().any(|word| String::from_utf8_lossy(&backup).contains(word))
    );

    // This daemon cannot embed, so its vectors must come from the backup.
    let (mut target, mut restored) = start();
    let restore = ["restore", &source.place("shelf"), "--key-file", &source.place("key")];
    assert!(target.fails(&restore[..2]).contains("--key-file"));
    assert!(target.run(&[&restore[..], &["--dry-run"]].concat()).starts_with("Would restore 8 memories"));
    assert_eq!(restored.ok("user.list", json!({}))["users"], json!([]));
    assert_eq!(target.json(&restore)["restored"], 8);
    assert_eq!(target.json(&restore)["unchanged"], 8);

    let mut restored = target.crash_and_restart();
    assert_eq!(restored.everything(), wire.everything());
    assert_eq!(restored.ok("info", json!({}))["unembedded"], 0);
    assert_eq!(restored.recalled(json!({"query": "indexed"}), "collection"), ["few"]);
    assert_eq!(restored.ok("collection.configure", json!({"collection": "few"}))["max_items"], 2);
    assert_eq!(restored.ok("token.list", json!({}))["tokens"], json!([]));
    restored.assert_verifies();
}

#[test]
fn tiers_and_users_can_be_chosen_at_either_end() {
    let (home, _) = start_with_config("[tiers]\nworking = 'memory'");
    let users = ["a", "b", "c"];
    let tiers = |user: &str| home.connect(user).listed(json!({}), "tier");
    for user in users {
        for tier in ["working", "session", "user"] {
            home.connect(user).put(json!({"tier": tier, "session": "s", "text": tier}));
        }
    }
    let file = home.place("some.backup");
    let taken = home.json(&["backup", &file, "--user", "a", "--user", "b", "--tier", "working,user"]);
    assert_eq!((&taken["memories"], &taken["users"]), (&json!(4), &json!(2)));
    users.into_iter().for_each(|user| drop(home.connect(user).ok("forget", json!({"session": "s"}))));
    assert!(home.fails(&["restore", &file, "--user", "c"]).contains("nothing of user"));
    home.run(&["restore", &file, "--user", "b", "--tier", "user"]);
    assert_eq!(json!(users.map(tiers)), json!([[], ["user"], []]));
    home.run(&["restore", &file]);
    assert_eq!(json!(users.map(tiers)), json!([["working", "user"], ["working", "user"], []]));
}

#[test]
fn a_restore_takes_nothing_newer_and_revives_nobody_unless_told_to() {
    let (home, mut wire) = start_with_clock();
    wire.put_all(["edited", "replaced", "deleted", "same"].map(|key| json!({"key": key, "text": "old"})));
    wire.put_all([json!({"text": "brief", "ttl_ms": 5}), json!({"collection": "one", "text": "evicted"})]);
    home.connect("gone").put(json!({"text": "forgotten"}));
    let file = home.place("b");
    home.run(&["backup", &file]);

    home.set_clock(START + 10);
    wire.ok("update", json!({"key": "edited", "set": {"text": "new"}}));
    ["replaced", "deleted"].into_iter().for_each(|key| drop(wire.ok("delete", json!({"key": key}))));
    wire.ok("collection.configure", json!({"collection": "one", "max_items": 1}));
    wire.put_all([json!({"key": "replaced", "text": "new"}), json!({"collection": "one", "text": "newer"})]);
    home.connect("gone").ok("forget", json!({"all": true}));
    let texts = |wire: &mut Wire| {
        ["edited", "replaced", "deleted"].map(|key| wire.get(json!({"key": key}))["text"].clone())
    };

    let counts = json!({"restored": 1, "unchanged": 1, "newer": 2, "expired": 1, "unfit": 1, "forgotten_users": ["gone"]});
    assert_eq!(home.json(&["restore", &file]), with(&counts, json!({"taken_at": START})));
    assert_eq!(texts(&mut wire), ["new", "new", "old"]);
    assert_eq!(wire.listed(json!({"collections": ["one"]}), "text"), ["newer"]);
    home.run(&["restore", &file, "--overwrite"]);
    assert_eq!(texts(&mut wire), ["old"; 3]);
    assert_eq!(
        (&wire.get(json!({"key": "edited"}))["version"], home.connect("gone").count(json!({}))),
        (&json!(3), 0)
    );
    home.run(&["restore", &file, "--revive"]);
    assert_eq!(home.connect("gone").listed(json!({}), "text"), ["forgotten"]);

    // Memories that a user stores after being forgotten can be restored.
    home.run(&["backup", &file]);
    home.connect("gone").ok("forget", json!({"tiers": ["user"]}));
    assert_eq!(home.json(&["restore", &file, "--user", "gone"])["restored"], 1);
    wire.assert_verifies();
}

#[test]
fn a_cut_off_or_altered_backup_changes_nothing() {
    let (home, mut wire) = start();
    wire.put_all((0..2500).map(|n| json!({"value": n})));
    wire.ok("backup.begin", json!({}));
    let backup = wire.read_backup();
    wire.ok("forget", json!({"tiers": ["user"]}));
    let mut starts = vec![16];
    while let Some(length) = backup[starts[starts.len() - 1]..].first_chunk() {
        starts.push(starts[starts.len() - 1] + 4 + u32::from_be_bytes(*length) as usize);
    }
    let blocks = |order: &[usize]| {
        order
            .iter()
            .fold(backup[..16].to_vec(), |so_far, &n| [&so_far, &backup[starts[n]..starts[n + 1]]].concat())
    };
    assert!(blocks(&[0, 1, 2, 3, 4, 5]) == backup);

    let flipped = (0..40).chain((40..backup.len()).step_by(997)).chain([backup.len() - 1]).map(|at| {
        let mut altered = backup.clone();
        altered[at] ^= 3;
        altered
    });
    let cut = (0..20)
        .chain(starts[..6].iter().flat_map(|start| [*start, start + 9]))
        .map(|end| backup[..end].to_vec());
    let moved = [&[0, 1, 2, 4, 5][..], &[0, 1, 3, 2, 4, 5], &[0, 1, 2, 2, 3, 4, 5], &[0, 1, 2, 3, 4, 5, 5]]
        .map(blocks);
    for altered in flipped.chain(cut).chain(moved) {
        wire.ok("restore.begin", json!({}));
        assert!(wire.call("backup.write", whole(&altered)).get("error").is_some());
        wire.refused("backup.write", whole(&backup), "invalid_request", "no restore");
    }
    assert!(home.fails(&["restore", &home.write("cut", &backup[..backup.len() - 1])]).contains("cut off"));
    assert!(
        home.fails(&["restore", &home.write("export", "{\"text\": \"a line of an export\"}")])
            .contains("use `import`")
    );

    wire.ok("backup.begin", json!({}));
    let another = wire.read_backup();
    wire.ok("restore.begin", json!({}));
    wire.ok("backup.write", whole(&another));
    wire.refused("backup.write", whole(&backup), "invalid_request", "another backup");
    assert_eq!(wire.count(json!({})), 0);
}

#[test]
fn a_backup_beside_writes_and_a_compaction_is_of_one_moment() {
    let (home, mut wire) = start();
    let account =
        |n: u64, balance: i64| json!({"key": n.to_string(), "meta": {"balance": balance}, "text": "account"});
    for n in 0..300 {
        wire.put(account(n, 0));
        wire.put(map([("collection", "ballast".into()), ("value", noise(50_000))]));
    }
    let (is_done, mut balances) = (AtomicBool::new(false), [0; 300]);
    let backups = std::thread::scope(|scope| {
        // Each batch keeps the sum of the balances at 0, and replaces the one marker.
        scope.spawn(|| {
            let mut wire = home.connect("default");
            for n in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let moves = [(n * 7 % 150, 1), (299 - n * 11 % 150, -1)].map(|(at, amount)| {
                    balances[at as usize] += amount;
                    json!({"op": "put", "args": account(at, balances[at as usize])})
                });
                let marker = |n: u64| json!({"collection": "markers", "key": n.to_string()});
                let markers = [
                    json!({"op": "delete", "args": marker(n)}),
                    json!({"op": "put", "args": with(&marker(n + 1), json!({"value": n}))}),
                ];
                wire.ok("batch", json!({"ops": ([moves, markers].concat())}));
            }
        });
        let backups = [false, true].map(|compacts| {
            wire.ok("backup.begin", json!({}));
            let first = wire.ok_packed("backup.read", json!({}))["bytes"].as_slice().unwrap().to_vec();
            home.connect(&compacts.to_string()).put(json!({"text": "a user who came meanwhile"}));
            let version = wire.get(json!({"key": "0"}))["version"].clone();
            eventually("a memory that was taken has changed", || {
                wire.get(json!({"key": "0"}))["version"] != version
            });
            if compacts {
                wire.ok("compact", json!({}));
            }
            [first, wire.read_backup()].concat()
        });
        is_done.store(true, Ordering::Relaxed);
        backups
    });
    for (newcomers, backup) in (1..).zip(backups) {
        let (_target, mut restored) = start();
        let report = restored
            .restore(json!({"keys": fs::read_to_string(home.path("key")).unwrap()}), &backup)
            .unwrap();
        let balances = restored.listed(json!({"collections": ["default"], "limit": 1000}), "meta");
        assert_eq!(balances.iter().map(|it| it["balance"].as_i64().unwrap()).sum::<i64>(), 0);
        assert_eq!(
            (restored.count(json!({"collections": ["markers"]})), &report["restored"]),
            (1, &json!(601 + newcomers))
        );
    }
}

#[test]
fn an_archive_deletes_only_what_was_read_back_and_has_not_changed() {
    let (home, mut wire) = start_with_config("[retention]\nuser = '300d'");
    wire.put_all(["old", "edited", "edited meanwhile"].map(|key| json!({"key": key, "text": key})));
    wire.put_all([
        json!({"key": "pinned", "text": "p", "pinned": true}),
        json!({"key": "reminder", "text": "r", "due_at": START + 999 * DAY}),
    ]);
    home.set_clock(START + 200 * DAY);
    wire.ok("update", json!({"key": "edited", "set": {"text": "recently"}}));
    assert_eq!(
        home.run(&["archive", "--older-than", "180d", "--dry-run", "unused"]),
        "Would archive 2 memories of 1 user\n"
    );

    let mut begin = || {
        wire.ok("backup.begin", json!({"older_than_ms": 180 * DAY}));
        wire.read_backup()
    };
    let (earlier, archive) = (begin(), begin());
    wire.refused("backup.write", whole(&earlier), "invalid_request", "another backup");
    wire.refused("backup.write", whole(&archive), "invalid_request", "no restore or archive");
    wire.ok("backup.begin", json!({"older_than_ms": 180 * DAY, "users": ["default"]}));
    let archive = wire.read_backup();
    wire.refused("backup.write", whole(&archive[..archive.len() - 1]), "corrupt", "cut off");
    assert_eq!(wire.count(json!({})), 5);

    wire.ok("backup.begin", json!({"older_than_ms": 180 * DAY}));
    let archive = wire.read_backup();
    wire.ok("update", json!({"key": "edited meanwhile", "set": {"text": "just now"}}));
    assert_eq!(wire.ok("backup.write", whole(&archive))["deleted"], 1);
    assert_eq!(wire.listed(json!({}), "key"), ["edited", "edited meanwhile", "pinned", "reminder"]);

    home.set_clock(START + 400 * DAY);
    assert_eq!(wire.restore(json!({}), &archive).unwrap()["restored"], 1);
    wire.put(json!({"key": "told late", "text": "t", "observed_at": START}));
    let file = home.place("old.archive");
    assert_eq!(home.json(&["archive", "--older-than", "300d", &file])["deleted"], 2);
    for command in [&["archive", "--older-than", "1d", &file][..], &["backup", &file]] {
        assert!(home.fails(command).contains("never overwritten"));
    }
    assert!(home.fails(&["backup", &home.place("key")]).contains("not a backup"));
    assert_eq!(home.json(&["restore", &file])["restored"], 2);
}

#[test]
fn scheduled_backups_keep_the_last_few_and_touch_no_other_file() {
    let (mut home, mut wire) = start_with_config("[backup]\nto = 'shelf'\nevery = '24h'\nkeep = 2");
    eventually("the first has run", || task(&mut wire, "backup")["last_run"] == START);
    home.write("shelf/notes.txt", "mine");
    home.write("shelf/memoryd-20200101T000000.000Z.backup", "made by hand");
    for day in 1..4 {
        wire.put(json!({"value": day}));
        wire = home.crash_and_restart();
        home.set_clock(START + day * DAY);
        eventually("the next has run", || task(&mut wire, "backup")["last_run"] == START + day * DAY);
    }
    let scheduled = |day| format!("memoryd-2030010{day}T000000.000Z.scheduled.backup");
    assert_eq!(names_in(&home, "shelf")[1..], [scheduled(3), scheduled(4), "notes.txt".into()]);
    assert_eq!(home.json(&["restore", &home.place("shelf")])["unchanged"], 3);

    home.write("config.toml", "[backup]\nto = 'key/shelf'");
    eventually("the failure shows", || task(&mut wire, "backup")["failures"] == 1);
}

#[test]
fn a_faulty_location_is_named() {
    let (home, _) = start();
    assert!(home.fails(&["backup", "gs://bucket"]).contains("not supported"));
    assert!(home.fails(&["backup", "s3://"]).contains("s3://bucket/prefix"));
    assert!(home.fails(&["restore", &home.place("absent")]).contains("not there"));
}

#[test]
#[cfg(not(feature = "s3"))]
fn a_binary_without_s3_says_how_to_get_it() {
    assert!(Home::offline().fails(&["backup", "s3://bucket"]).contains("--features s3"));
}
