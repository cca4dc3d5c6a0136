//! Three daemons on one server.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Signal, kill_process};

use crate::support::*;

macro_rules! on_each_server {
    ($($test:ident)*) => {
        on_each_server!(with_postgres "postgres" $($test)*);
        on_each_server!(with_redis "redis" $($test)*);
        on_each_server!(with_mongodb "mongodb" $($test)*);
    };
    ($module:ident $kind:literal $($test:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = "needs the server"]
            fn $test() {
                super::$test(super::Database::started($kind, &[]));
            })*
        }
    };
}

on_each_server! {
    a_write_through_one_is_seen_through_all
    racing_writes_keep_their_conditions_and_bounds
    writers_for_different_users_lose_nothing_and_a_user_can_change_daemon
    background_work_is_done_once_and_outlives_its_daemon
    erasure_revocation_and_keys_apply_on_all_daemons
    a_restart_of_the_server_loses_nothing
    a_commit_whose_answer_is_lost_applies_once
    a_daemon_that_was_away_longer_than_the_log_rebuilds
}

/// The daemons start at the same time, on a store that does not exist yet.
fn team(url: &str, config: &str) -> ([Home; 3], [Wire; 3]) {
    let mut homes = [(); 3].map(|()| Home::offline().on(url));
    let key = homes[0].write("key", format!("memoryd-key-1:{}", hex::encode(rand::random::<[u8; 32]>())));
    let wires = thread::scope(|scope| {
        let starts = homes.each_mut().map(|home| {
            home.write("config.toml", format!("key_file = {key:?}\n{config}"));
            scope.spawn(|| home.serve())
        });
        starts.map(|start| start.join().unwrap())
    });
    (homes, wires)
}

fn now(arguments: Value) -> Value {
    with(&arguments, json!({"consistent": true}))
}

fn a_write_through_one_is_seen_through_all(server: Database) {
    let (homes, [a, b, c]) = &mut team(&server.url, "");
    let mut watcher = homes[2].connect("default");
    watcher.ok("watch", json!({}));
    b.count(json!({}));
    let id = a.put(json!({"text": "the ferry leaves at nine", "vector": [1.0, 0.0], "model": "m"}));
    assert_eq!(b.get(now(json!({"id": id})))["text"], "the ferry leaves at nine");
    assert_eq!(b.recalled(now(json!({"vector": [1.0, 0.1], "model": "m"})), "id"), std::slice::from_ref(&id));
    eventually("recall finds it", || c.recalled(json!({"query": "ferry"}), "id") == [id.clone()]);
    assert_eq!(watcher.receive().unwrap()["event"]["memory"]["id"], id);

    // A write is never based on stale data.
    for n in 0..10 {
        let id = a.put(json!({"text": format!("brief {n}"), "request_key": n.to_string()}));
        assert_eq!(b.put(json!({"text": format!("brief {n}"), "request_key": n.to_string()})), id);
        assert_eq!(c.ok("delete", json!({"id": id}))["deleted"], 1);
    }
    a.ok("index.create", json!({"path": "value.note", "type": "text"}));
    a.ok("collection.configure", json!({"collection": "one", "max_items": 1}));
    let kept = ["first", "walrus"].map(|note| b.put(json!({"collection": "one", "value": {"note": note}})));
    assert_eq!(c.recalled(now(json!({"query": "first walrus"})), "id"), kept[1..]);

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for n in 0..200 {
                a.put_all(["left", "right"].map(|key| json!({"collection": "pair", "key": key, "value": n})));
            }
            is_done.store(true, SeqCst);
        });
        while !is_done.load(SeqCst) {
            let pair = b.listed(now(json!({"collections": ["pair"]})), "value");
            assert!(pair.is_empty() || pair[0] == pair[1], "half a batch: {pair:?}");
            c.assert_verifies();
        }
    });
}

fn racing_writes_keep_their_conditions_and_bounds(server: Database) {
    let (homes, mut wires) = team(&server.url, "");
    wires[0].put(json!({"key": "counter", "value": 0}));
    wires[1].ok("collection.configure", json!({"collection": "few", "max_items": 5}));
    thread::scope(|scope| {
        for (wire, share) in wires.iter_mut().zip([334, 333, 333]) {
            scope.spawn(move || {
                for n in 0..share {
                    loop {
                        let seen = wire.get(now(json!({"key": "counter"})));
                        let next = json!({"key": "counter", "value": seen["value"].as_u64().unwrap() + 1});
                        match wire.call("put", with(&next, json!({"if_version": seen["version"]})))["error"]["code"].as_str() {
                            None => break,
                            Some(code) => assert_eq!(code, "conflict"),
                        }
                    }
                    if n % 4 == 0 {
                        wire.put(json!({"collection": "few", "value": rand::random::<u32>()}));
                        assert!(wire.count(json!({"collections": ["few"]})) <= 5);
                    }
                }
            });
        }
        // Quick writes do not starve a slow one.
        homes[0].connect("bulk").put_all((0..4000).map(|n| json!({"text": format!("memory {n}")})));
    });
    for (home, wire) in homes.iter().zip(&mut wires) {
        assert_eq!(wire.get(now(json!({"key": "counter"})))["value"], 1000);
        assert_eq!(
            (wire.count(json!({"collections": ["few"]})), home.connect("bulk").count(json!({}))),
            (5, 4000)
        );
    }
}

fn writers_for_different_users_lose_nothing_and_a_user_can_change_daemon(server: Database) {
    let (homes, _) = team(&server.url, "");
    let users = ["one", "two", "three"];
    thread::scope(|scope| {
        for (number, user) in users.into_iter().enumerate() {
            let mut wires = homes.each_ref().map(|home| home.connect(user));
            scope.spawn(move || {
                // Each user moves on to the next daemon after 50 writes. That one must see them all.
                for n in 0..300 {
                    let wire = &mut wires[(number + n / 50) % 3];
                    let counter = json!({"key": "counter", "value": n, "if_version": (n > 0).then_some(n)});
                    wire.put_all([counter, json!({"session": "s", "text": n.to_string()})]);
                }
            });
        }
    });
    for (home, user) in homes.iter().flat_map(|home| users.map(|user| (home, user))) {
        let mut wire = home.connect(user);
        let texts: Vec<_> = (0..300).map(|n| json!(n.to_string())).collect();
        assert_eq!(wire.listed(now(json!({"session": "s", "limit": 300})), "text"), texts);
        assert_eq!(wire.get(json!({"key": "counter"}))["version"], 300);
        wire.assert_verifies();
    }
}

fn background_work_is_done_once_and_outlives_its_daemon(server: Database) {
    let embedded = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&embedded);
    let url = serve_http(move |asked| {
        let inputs =
            serde_json::from_slice::<Value>(&asked.body).unwrap()["input"].as_array().unwrap().clone();
        let data: Vec<_> =
            (0..inputs.len()).map(|index| json!({"index": index, "embedding": [1.0, 2.0]})).collect();
        seen.lock()
            .unwrap()
            .extend(inputs.into_iter().filter(|text| text.as_str().unwrap().starts_with("text")));
        Some((200, Vec::new(), json!({"data": data}).to_string().into()))
    });
    let (homes, wires) = team(&server.url, &format!("[embedding]\nurl = '{url}'\nmodel = 'm'"));
    let mut alive: Vec<_> = homes.into_iter().zip(wires).collect();
    for round in 0..3 {
        let does = |wire: &mut Wire, task_name| {
            task(wire, "sharing")["result"].as_str().is_some_and(|it| it.contains(task_name))
        };
        let mut doers = Vec::new();
        eventually("one daemon runs each task", || {
            let counts = ["upkeep", "embedding"].map(|task_name| {
                doers = (0..alive.len()).filter(|&at| does(&mut alive[at].1, task_name)).collect();
                doers.len()
            });
            counts == [1, 1]
        });
        let count = alive.len();
        for n in 0..12 {
            alive[n % count].1.put(json!({"text": format!("text {round} {n}")}));
        }
        alive[0].1.put(json!({"value": round, "ttl_ms": 1}));
        for (_, wire) in &mut alive {
            wire.settle();
            eventually("the expired one is freed", || wire.ok("info", json!({}))["expired"] == 0);
        }
        assert_eq!(embedded.lock().unwrap().len(), 12 * (round + 1));
        alive.remove(doers[0]).0.signal(Signal::KILL);
    }
}

fn erasure_revocation_and_keys_apply_on_all_daemons(server: Database) {
    let (homes, [a, b, c]) = &mut team(&server.url, "");
    let mut users = homes.each_ref().map(|home| home.connect("leaving"));
    users[0].put(json!({"key": "k", "text": "secret"}));
    assert_eq!(users[1].get(now(json!({"key": "k"})))["text"], "secret");
    users[2].ok("forget", json!({"all": true}));
    eventually("it is forgotten on all", || {
        users.iter_mut().all(|user| user.get(json!({"key": "k"})).is_null())
    });
    assert_eq!(b.ok("user.list", json!({}))["users"], json!([]));
    users[1].put(json!({"key": "k", "text": "anew"}));
    assert_eq!(users[0].listed(now(json!({})), "text"), ["anew"]);

    let token = a.ok("token.create", json!({"rights": "write", "users": ["default"]}));
    let mut bearer = homes[1].dial();
    bearer.ok("hello", json!({"token": token["token"]}));
    bearer.ok("watch", json!({}));
    c.ok("token.revoke", json!({"id": token["id"]}));
    assert_eq!(bearer.receive().unwrap()["error"]["code"], "unauthorized");
    bearer.refused("count", json!({}), "unauthorized", "revoked");

    a.put_all((0..300).map(|n| json!({"key": n.to_string(), "value": n})));
    a.ok("key.rotate", json!({}));
    thread::scope(|scope| {
        for wire in [&mut *a, b] {
            scope.spawn(|| (0..3).for_each(|_| drop(wire.ok("compact", json!({})))));
        }
        (300..400).for_each(|n| drop(c.put(json!({"key": n.to_string(), "value": n}))));
    });
    let wire = &mut homes[2].crash_and_restart();
    assert_eq!(wire.listed(json!({"limit": 1000}), "value"), Vec::from_iter(0..400));
    wire.assert_verifies();
}

/// Retries a write until it is acknowledged, and returns how often it was `unavailable`.
fn retry_until_acknowledged(wire: &mut Wire, name: &str) -> usize {
    let mut refusals = 0;
    eventually("the write is stored", || {
        let error = &wire.call("put", json!({"session": "s", "text": name, "request_key": name}))["error"];
        assert!(error.is_null() || error["code"] == "unavailable", "{error}");
        refusals += usize::from(!error.is_null());
        error.is_null()
    });
    refusals
}

fn a_restart_of_the_server_loses_nothing(mut server: Database) {
    let ((homes, mut wires), is_done) = (team(&server.url, ""), &AtomicBool::new(false));
    let mut onlooker = homes[0].connect("default");
    let written: Vec<String> = thread::scope(|scope| {
        let writers = (0..).zip(&mut wires).map(|(number, wire)| {
            let names = (0..).map(move |n| format!("{number} {n}")).take_while(|_| !is_done.load(SeqCst));
            scope.spawn(|| names.inspect(|name| _ = retry_until_acknowledged(wire, name)).collect::<Vec<_>>())
        });
        let writers: Vec<_> = writers.collect();
        eventually("they are writing", || onlooker.count(json!({})) > 30);
        server.crash();
        onlooker.refused("count", now(json!({})), "unavailable", &server.port.to_string());
        eventually("no old answer is given", || {
            onlooker.call("count", json!({}))["error"]["code"] == "unavailable"
        });
        onlooker.ok("info", json!({}));
        server.start();
        retry_until_acknowledged(&mut onlooker, "after");
        is_done.store(true, SeqCst);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).chain(["after".into()]).collect()
    });
    for wire in &mut wires {
        let texts = wire.listed(now(json!({"limit": 10_000})), "text");
        assert!(texts.len() == written.len() && written.iter().all(|name| texts.contains(&json!(name))));
    }
}

fn a_commit_whose_answer_is_lost_applies_once(server: Database) {
    let markers = [("postgres", "turn"), ("redis", "only_deletes"), ("mongodb", "commitTransaction")];
    let (url, to_lose) =
        server.relay(markers.iter().find(|(kind, _)| server.url.starts_with(kind)).unwrap().1);
    let (_homes, mut wires) = team(&url, "");
    let mut refusals = 0;
    for lost in 1..=6 {
        wires[0].count(now(json!({})));
        // A write that follows the same daemon's own is guarded.
        for _ in 0..2 * (lost % 2) {
            wires[0].put(json!({"key": "before", "value": lost}));
        }
        to_lose.store(lost, SeqCst);
        // If one answer is lost, the daemon looks up the result itself, so no request key is needed.
        match lost {
            1 => drop(wires[0].put(json!({"session": "s", "text": "1"}))),
            _ => refusals += retry_until_acknowledged(&mut wires[0], &lost.to_string()),
        }
        assert!(to_lose.swap(0, SeqCst) < lost);
        wires[1].put(json!({"key": "between", "value": lost}));
    }
    assert_eq!(wires[2].listed(now(json!({"session": "s"})), "text"), ["1", "2", "3", "4", "5", "6"]);
    // MongoDB's driver retries a commit by itself, so it also recovers from two lost answers.
    assert!(refusals > 0 || url.starts_with("mongodb"));
}

fn a_daemon_that_was_away_longer_than_the_log_rebuilds(server: Database) {
    let (homes, [a, b, _]) = &mut team(&server.url, "");
    let ids = ["stays", "goes", "changes"].map(|text| b.put(json!({"text": text})));
    let mut watcher = homes[1].connect("default");
    watcher.ok("watch", json!({}));
    kill_process(homes[1].pid(), Signal::STOP).unwrap();
    a.ok("delete", json!({"id": ids[1]}));
    a.ok("update", json!({"id": ids[2], "set": {"text": "changed"}}));
    a.put(json!({"text": "comes"}));
    homes[0].connect("newcomer").put(json!({"text": "theirs"}));
    a.ok("compact", json!({}));
    kill_process(homes[1].pid(), Signal::CONT).unwrap();

    assert_eq!(b.listed(now(json!({})), "text"), ["stays", "changed", "comes"]);
    assert_eq!(b.ok("user.list", json!({}))["users"], json!(["default", "newcomer"]));
    assert_eq!(watcher.receive().unwrap()["event"]["type"], "gap");
    assert!(homes[1].log().contains("the indexes are rebuilt"));
    b.assert_verifies();
}
