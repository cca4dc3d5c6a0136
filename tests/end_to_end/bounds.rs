//! `collection.configure`, and large values.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn each_eviction_order_takes_its_own_victim_and_use_counts_survive_a_restart() {
    let (mut home, mut wire) = start();
    let orders = [
        ("oldest", ["b", "c", "new"]),
        ("least_used", ["a", "c", "new"]),
        ("least_important", ["a", "b", "new"]),
    ];
    for (evict, _) in orders {
        wire.ok("collection.configure", json!({"collection": evict, "max_items": 3, "evict": evict}));
        wire.put_all([("a", 0.9), ("b", 0.5), ("c", 0.2)].map(|(key, importance)| json!({"collection": evict, "key": key, "text": key, "importance": importance})));
        wire.get(json!({"collection": evict, "key": "a"}));
        wire.ok("recall", json!({"collections": [evict], "query": "c"}));
    }
    home.stop();
    let mut wire = home.serve();
    for (evict, left) in orders {
        wire.put(json!({"collection": evict, "key": "new", "text": "t", "importance": 0}));
        assert_eq!(wire.listed(json!({"collections": [evict]}), "key"), left);
    }
}

#[test]
fn a_collection_that_stays_full_evicts_in_order_through_rewrites_pins_and_deletes() {
    let (_home, mut wire) = start();
    wire.ok("collection.configure", json!({"collection": "c", "max_items": 20, "evict": "least_important"}));
    let mut random = rand::rngs::StdRng::seed_from_u64(5);
    let mut expected = BTreeMap::<String, (bool, u32)>::new();
    for round in 0..600 {
        let key = format!("k{}", random.random_range(0..60));
        if round % 9 == 0 {
            wire.ok("delete", json!({"collection": "c", "key": key}));
            expected.remove(&key);
            continue;
        }
        // No two importances are equal.
        let (pinned, rank) = (random.random_bool(0.1), random.random_range(0..100) * 600 + round);
        let importance = f64::from(rank) / 60_000.0;
        wire.put(
            json!({"collection": "c", "key": key, "text": "t", "importance": importance, "pinned": pinned}),
        );
        expected.insert(key.clone(), (pinned, rank));
        if expected.len() > 20 {
            let others = expected.iter().filter(|(other, _)| **other != key);
            let victim = others.min_by_key(|(_, order)| **order).unwrap().0.clone();
            expected.remove(&victim);
        }
        let mut listed = wire.listed(json!({"collections": ["c"]}), "key");
        listed.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        assert_eq!(json!(listed), json!(expected.keys().collect::<Vec<_>>()), "round {round}");
    }
}

#[test]
fn no_reader_sees_a_collection_over_its_bound() {
    let (home, mut wire) = start();
    home.run(&["collection", "configure", "default", "--max-items", "10"]);
    let done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut reader = home.connect("default");
        scope.spawn(move || {
            while !done.load(Ordering::Relaxed) {
                assert!(reader.count(json!({})) <= 10 && reader.listed(json!({}), "id").len() <= 10);
            }
        });
        (0..500).for_each(|n| _ = wire.send("put", json!({"value": n})));
        (0..500).for_each(|_| assert!(wire.receive().unwrap().get("ok").is_some()));
        wire.put_all((500..525).map(|n| json!({"value": n})));
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(wire.listed(json!({}), "value"), Vec::from_iter(515..525));
}

#[test]
fn pinned_memories_stay_and_a_collection_full_of_them_refuses_more() {
    let (_home, mut wire) = start();
    wire.put_all((0..4).map(|n| json!({"key": n.to_string(), "text": "t", "pinned": n < 2})));
    wire.refused("collection.configure", json!({"max_items": 1}), "quota_exceeded", "pinned");
    assert_eq!(wire.count(json!({})), 4);
    wire.ok("collection.configure", json!({"max_items": 2}));
    wire.refused("put", json!({"text": "more"}), "quota_exceeded", "`max_items` 2");
    wire.put(json!({"key": "0", "text": "replacing needs no room", "pinned": true}));
    assert_eq!(wire.listed(json!({}), "key"), ["0", "1"]);
    assert_eq!(wire.ok("collection.configure", json!({"max_items": 0}))["max_items"], Value::Null);
    wire.put(json!({"text": "more"}));
}

#[test]
fn bytes_and_age_bound_a_collection_too() {
    let (home, mut wire) = start_with_clock();
    wire.ok("collection.configure", json!({"max_bytes": 100}));
    wire.put_all(
        [("a", 40), ("b", 40), ("c", 20), ("d", 70)]
            .map(|(key, size)| json!({"key": key, "text": "x".repeat(size)})),
    );
    wire.refused("put", json!({"text": "x".repeat(101)}), "quota_exceeded", "`max_bytes` 100");
    assert_eq!(wire.listed(json!({}), "key"), ["c", "d"]);

    home.set_clock(START + 9 * DAY);
    wire.ok("update", json!({"key": "d", "set": {"author": "a"}}));
    assert_eq!(wire.ok("collection.configure", json!({"max_age_ms": DAY}))["max_bytes"], 100);
    assert_eq!(wire.listed(json!({}), "key"), ["d"]);
    assert_eq!(wire.ok("maintain", json!({}))["past_retention"], 0);
    wire.ok("collection.configure", json!({"max_age_ms": 10 * DAY}));
    assert_eq!(wire.listed(json!({}), "key"), ["c", "d"]);
}

#[test]
fn session_bounds_are_for_each_session_and_evict_a_call_with_its_result() {
    let (_home, mut wire) = start();
    wire.ok("collection.configure", json!({"tier": "session", "max_items": 3}));
    wire.put(json!({"session": "other", "key": "other", "text": "t"}));
    for memory in [
        turn("call", "intention", Some("1")),
        turn("aside", "intention", None),
        turn("result", "observation", Some("1")),
        turn("next", "observation", None),
    ] {
        wire.put(memory);
    }
    assert_eq!(wire.listed(json!({}), "key"), ["other", "aside", "next"]);

    let scratch = |n: u32| json!({"tier": "working", "session": "s", "key": n.to_string(), "value": n});
    wire.put_all((0..1000).map(scratch));
    wire.get(json!({"tier": "working", "session": "s", "key": "0"}));
    wire.put(scratch(1000));
    assert_eq!(wire.count(json!({"tiers": ["working"]})), 1000);
    assert_eq!(wire.listed(json!({"tiers": ["working"], "limit": 2}), "value"), [0, 2]);
}

#[test]
fn an_unsearchable_collection_is_out_of_embedding_recall_and_context() {
    let (_home, mut wire) = start();
    wire.put_all([
        json!({"collection": "cache", "text": "cached", "pinned": true}),
        json!({"collection": "cache", "vector": [1], "model": "m"}),
    ]);
    for searchable in [false, true] {
        wire.ok("collection.configure", json!({"collection": "cache", "searchable": searchable}));
        let found = [
            wire.ok("info", json!({}))["unembedded"].as_u64().unwrap() as usize,
            wire.recalled(json!({"query": "cached", "collections": ["cache"]}), "id").len(),
            wire.recalled(json!({"vector": [1], "model": "m"}), "id").len(),
            each(&wire.ok("context", json!({"query": "cached"}))["sections"]["user"], "id").len(),
        ];
        assert_eq!((found, wire.count(json!({}))), ([usize::from(searchable); 4], 2));
    }
}

#[test]
fn a_large_value_is_read_only_when_asked_for_and_held_once_for_all_readers() {
    let (home, mut wire) = start();
    let value = "v".repeat(15 << 20);
    wire.put(json!({"key": "k", "text": "big", "meta": {"a": 1}, "value": value}));
    let cached = |wire: &mut Wire| wire.ok("info", json!({}))["ram"]["cached_bytes"].as_u64().unwrap() >> 20;
    for (op, list, args) in [("list", "memories", json!({})), ("recall", "hits", json!({"query": "big"}))] {
        let found = wire.ok(op, with(&args, json!({"fields": ["id", "text"]})));
        assert_eq!(
            ["text", "meta", "value"].map(|field| each(&found[list], field)[0].is_null()),
            [false, true, true]
        );
    }
    assert_eq!(cached(&mut wire), 0);
    wire.refused("list", json!({"fields": ["txet"]}), "invalid_request", "txet");

    // A copy for each reader would exceed the budget for unread replies.
    let mut readers: Vec<_> = (0..30).map(|_| home.connect("default")).collect();
    readers.iter_mut().for_each(|reader| _ = reader.send("get", json!({"key": "k"})));
    readers
        .iter_mut()
        .for_each(|reader| assert!(reader.receive().unwrap()["ok"]["memory"]["value"] == value));
    assert_eq!(cached(&mut wire), 15);
    wire.ok("delete", json!({"key": "k"}));
    assert_eq!(wire.ok("info", json!({}))["ram"]["cached_bytes"], 0);
}
