//! `put`, `update`, `delete`, `batch` and `forget`.

use crate::support::*;

#[test]
fn every_field_comes_back_and_unset_ones_are_left_out() {
    let (home, _) = start_with_clock();
    let mut wire = home.dial();
    wire.ok("hello", json!({"protocol": 1, "agent": "tester"}));
    let given = json!({
        "key": "k", "tier": "discovery", "session": "s", "collection": "c", "kind": "procedural",
        "origin": "intention", "author": "a", "text": "t", "value": [1, {"b": null}], "meta": {"m": 1.5},
        "category": "cat", "vector": [1, 2.5], "model": "m", "importance": 0.25, "confidence": 0.75,
        "pinned": true, "observed_at": -5, "expires_at": START + 9, "due_at": 7,
    });
    let set = |id: &Value| json!({"id": id, "agent": "tester", "created_at": START, "updated_at": START, "version": 1});
    let id = wire.put(&given);
    let stored = with(&with(&given, set(&id)), json!({"novelty": "novel"}));
    assert_eq!(wire.get(json!({"id": id, "with_vector": true})), stored);
    assert_eq!(wire.get(json!({"id": id})).get("vector"), None);

    let id = wire.put(json!({"text": "bare", "author": null}));
    let bare = json!({"text": "bare", "tier": "user", "collection": "default", "kind": "semantic", "observed_at": START});
    assert_eq!(wire.get(json!({"id": id})), with(&bare, set(&id)));
}

#[test]
fn tier_and_kind_default_by_session() {
    let (_home, mut wire) = start();
    for (given, tier, kind) in [
        (json!({"session": "s"}), "session", "episodic"),
        (json!({"session": "s", "tier": "working"}), "working", "working"),
        (json!({"tier": "discovery"}), "discovery", "semantic"),
    ] {
        let id = wire.put(with(&given, json!({"text": "t"})));
        let memory = wire.get(json!({"id": id}));
        assert_eq!([&memory["tier"], &memory["kind"]], [tier, kind]);
    }
    wire.refused("put", json!({"tier": "working", "text": "t"}), "invalid_request", "`session`");
}

#[test]
fn any_value_is_returned_exactly() {
    let (mut home, mut wire) = start();
    let odd = Pack::Map(vec![
        (1.into(), Pack::F32(0.1)),
        (Pack::Nil, Pack::Ext(-1, vec![0; 4])),
        (1.into(), 2.0.into()),
    ]);
    let large = Pack::Binary((0..300_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 20) as u8).collect());
    let values = [Pack::Nil, u64::MAX.into(), i64::MIN.into(), Pack::Binary(vec![]), "".into(), odd, large];
    let ids: Vec<_> = values.iter().map(|value| wire.put(map([("value", value.clone())]))).collect();
    let mut wire = home.crash_and_restart();
    for (id, value) in ids.iter().zip(values) {
        let found = wire.ok_packed("get", json!({"id": id}));
        assert!(found["memory"].as_map().unwrap().contains(&("value".into(), value)));
    }
}

#[test]
fn a_put_under_a_key_replaces_the_memory_whole() {
    let (home, mut wire) = start_with_clock();
    let id = wire
        .put(json!({"key": "k", "text": "old", "meta": {"a": 1}, "ttl_ms": 5000, "value": "x".repeat(9000)}));
    home.set_clock(START + 10);
    assert_eq!(
        wire.ok("put", json!({"key": "k", "text": "new"})),
        json!({"id": id, "version": 2, "duplicate": false})
    );
    let memory = wire.get(json!({"key": "k"}));
    assert_eq!([&memory["created_at"], &memory["updated_at"]], [START, START + 10]);
    assert_eq!(["meta", "expires_at", "value"].map(|field| memory.get(field)), [None; 3]);
    assert!(wire.recalled(json!({"query": "old"}), "id").is_empty());
}

#[test]
fn a_key_is_scoped_by_session_only_where_memories_live_in_one() {
    let (_home, mut wire) = start();
    let mut put = |place: Value| wire.put(with(&place, json!({"key": "k", "text": "t"})));
    assert_ne!(put(json!({"session": "a"})), put(json!({"session": "b"})));
    assert_ne!(put(json!({"collection": "a"})), put(json!({"collection": "b"})));
    assert_ne!(
        put(json!({"session": "ab", "collection": "c"})),
        put(json!({"session": "a", "collection": "bc"}))
    );
    assert_eq!(put(json!({"tier": "user", "session": "a"})), put(json!({"tier": "user", "session": "b"})));
}

#[test]
fn a_fact_stored_twice_is_one_memory_and_a_turn_said_twice_is_two() {
    let (mut home, mut wire) = start();
    let id = wire.put(json!({"text": "fact", "meta": {"a": 1, "b": 2}}));
    let mut wire = home.crash_and_restart();
    let again = wire.ok("put", json!({"text": "fact", "meta": {"b": 2, "a": 1}, "author": "other"}));
    assert_eq!(again, json!({"id": id, "version": 1, "duplicate": true}));
    for other in [
        json!({"meta": {"a": 2, "b": 1}}),
        json!({"collection": "c"}),
        json!({"value": null}),
        json!({"key": "k"}),
    ] {
        let differing = with(&json!({"text": "fact", "meta": {"a": 1, "b": 2}}), other);
        assert_eq!(wire.ok("put", differing)["duplicate"], false);
    }
    assert_ne!(
        wire.put(json!({"session": "s", "text": "yes"})),
        wire.put(json!({"session": "s", "text": "yes"}))
    );

    let ids = wire.put_all([json!({"text": "in a batch"}), json!({"text": "in a batch"})]);
    assert_eq!(ids[0], ids[1]);
    wire.ok("delete", json!({"id": ids[0]}));
    assert_eq!(wire.ok("put", json!({"text": "in a batch"}))["duplicate"], false);
}

#[test]
fn duplicates_are_found_in_an_index_that_was_loaded_from_its_snapshot() {
    let (mut home, mut wire) = start();
    let fact = |n: usize| json!({"text": format!("fact {n}"), "vector": [1, n], "model": "m"});
    let single = wire.put(fact(7));
    let keyed = ["a", "b"].map(|key| wire.put(with(&fact(5000), json!({"key": key}))));
    let ids = wire.put_all((0..1200).map(fact));
    assert_eq!(ids[7], single);
    wire.ok("maintain", json!({}));

    let mut wire = home.crash_and_restart();
    wire.ok("delete", json!({"id": ids[9]}));
    let again = wire.put_all((0..1200).map(fact));
    assert_eq!((0..1200).filter(|&n| again[n] != ids[n]).collect::<Vec<_>>(), [9]);
    for id in keyed {
        assert_eq!(wire.put(fact(5000)), id);
        wire.ok("delete", json!({"id": id}));
    }
    assert_eq!(wire.ok("put", fact(5000))["duplicate"], false);
}

#[test]
fn a_duplicate_takes_the_later_deadline_and_any_pin() {
    let (_home, mut wire) = start_with_clock();
    let mut again = |more: Value| {
        let id = wire.put(with(&json!({"text": "fact"}), more));
        let memory = wire.get(json!({"id": id}));
        (memory["expires_at"].as_i64(), memory["pinned"] == true)
    };
    assert_eq!(again(json!({"ttl_ms": 50})), (Some(START + 50), false));
    assert_eq!(again(json!({"ttl_ms": 10, "pinned": true})), (Some(START + 50), true));
    assert_eq!(again(json!({"ttl_ms": 90, "pinned": false})), (Some(START + 90), true));
    assert_eq!(again(json!({})), (None, true));
    assert_eq!(again(json!({"ttl_ms": 10})), (None, true));
}

#[test]
fn an_update_changes_only_what_it_names() {
    let (_home, mut wire) = start_with_clock();
    let large = "v".repeat(100_000);
    let id = wire.put(
        json!({"key": "k", "text": "old", "author": "a", "value": large, "vector": [1, 0], "model": "m"}),
    );
    let before = wire.get(json!({"id": id, "with_vector": true}));
    let updated =
        wire.ok("update", json!({"key": "k", "set": {"text": "new", "key": "moved"}, "unset": ["author"]}));
    assert_eq!(updated, json!({"id": id, "version": 2}));
    let mut expected = with(&before, json!({"text": "new", "key": "moved", "version": 2}));
    expected.as_object_mut().unwrap().remove("author");
    assert!(wire.get(json!({"key": "moved", "with_vector": true})) == expected);
    assert_eq!(wire.get(json!({"key": "k"})), Value::Null);
    assert_eq!(wire.recalled(json!({"query": "new"}), "id"), [id]);
}

#[test]
fn an_update_cannot_break_a_memory() {
    let (_home, mut wire) = start();
    wire.put_all([json!({"key": "a", "text": "t"}), json!({"key": "b", "text": "t"})]);
    for (change, code, cause) in [
        (json!({"unset": ["text"]}), "unstorable_memory", "`text`"),
        (json!({"set": {"key": "b"}}), "conflict", "`key`"),
        (json!({"set": {"tier": "session"}}), "invalid_request", "`session`"),
        (json!({"set": {"importance": 2}}), "invalid_request", "`importance`"),
        (json!({"set": {"version": 9}}), "invalid_request", "`set.version`"),
        (json!({"set": {"author": null}}), "invalid_request", "`unset`"),
        (json!({"set": {"text": "x"}, "unset": ["text"]}), "invalid_request", "both"),
        (json!({"unset": ["id"]}), "invalid_request", "`unset.0`"),
        (json!({"key": "none", "set": {"text": "x"}}), "not_found", "no such memory"),
    ] {
        wire.refused("update", with(&json!({"key": "a"}), change), code, cause);
    }
    assert_eq!(wire.get(json!({"key": "a"}))["version"], 1);
}

#[test]
fn if_version_guards_every_write() {
    let (_home, mut wire) = start();
    wire.refused("put", json!({"key": "k", "text": "t", "if_version": 1}), "conflict", "does not exist");
    wire.put(json!({"key": "k", "text": "t", "if_version": 0}));
    wire.refused("put", json!({"key": "k", "text": "t", "if_version": 0}), "conflict", "version 1");
    wire.refused(
        "update",
        json!({"key": "k", "set": {"text": "u"}, "if_version": 2}),
        "conflict",
        "version 1",
    );
    wire.refused("delete", json!({"key": "k", "if_version": 2}), "conflict", "version 1");
    assert_eq!(wire.ok("delete", json!({"key": "k", "if_version": 1}))["deleted"], 1);
    assert_eq!(wire.ok("delete", json!({"key": "k"}))["deleted"], 0);
    assert_eq!(wire.ok("delete", json!({"id": "no id at all"}))["deleted"], 0);
}

#[test]
fn two_writers_counting_with_if_version_lose_nothing() {
    let (home, mut wire) = start();
    wire.put(json!({"key": "counter", "value": 0}));
    let add_one = |wire: &mut Wire| loop {
        let counter = wire.get(json!({"key": "counter"}));
        let set = json!({"value": counter["value"].as_u64().unwrap() + 1});
        let reply =
            wire.call("update", json!({"key": "counter", "set": set, "if_version": counter["version"]}));
        if reply.get("ok").is_some() {
            break;
        }
        assert_eq!(reply["error"]["code"], "conflict");
    };
    std::thread::scope(|scope| {
        for mut wire in [home.connect("default"), home.connect("default")] {
            scope.spawn(move || (0..500).for_each(|_| add_one(&mut wire)));
        }
    });
    assert_eq!(wire.get(json!({"key": "counter"}))["value"], 1000);
}

#[test]
fn a_batch_sees_its_own_writes_and_applies_all_or_none() {
    let (_home, mut wire) = start();
    let mut ops = vec![
        json!({"op": "put", "args": {"key": "a", "text": "one"}}),
        json!({"op": "update", "args": {"key": "a", "set": {"key": "b"}, "if_version": 1}}),
        json!({"op": "put", "args": {"key": "a", "text": "two", "if_version": 0}}),
        json!({"op": "delete", "args": {"key": "b"}}),
    ];
    for (last, code) in
        [(json!({"key": "b", "set": {}}), "not_found"), (json!({"key": 5}), "invalid_request")]
    {
        ops.push(json!({"op": "update", "args": last}));
        assert_eq!(wire.refused("batch", json!({"ops": ops}), code, "")["index"], 4);
        assert_eq!(wire.count(json!({})), 0);
        ops.pop();
    }
    let results = wire.ok("batch", json!({"ops": ops}))["results"].clone();
    assert_eq!(results[1], json!({"id": results[0]["id"], "version": 2}));
    assert_eq!(results[3], json!({"deleted": 1}));
    assert_eq!(wire.listed(json!({}), "text"), ["two"]);
}

#[test]
fn a_retry_under_a_request_key_gets_the_first_reply_for_a_day() {
    let (mut home, mut wire) = start_with_clock();
    let turn = json!({"session": "s", "text": "t"});
    let writes = [
        ("put", with(&turn, json!({"key": "k"}))),
        ("update", json!({"key": "k", "session": "s", "set": {"text": "u"}})),
        ("batch", json!({"ops": [{"op": "put", "args": turn}]})),
        ("delete", json!({"key": "k", "session": "s"})),
        ("forget", json!({"session": "s"})),
    ]
    .map(|(op, args)| (op, with(&args, json!({"request_key": op}))));
    let first = writes.clone().map(|(op, args)| wire.ok(op, args));
    wire.put(with(&turn, json!({"key": "k"})));

    home.set_clock(START + DAY - 1);
    let mut wire = home.crash_and_restart();
    assert_eq!(writes.clone().map(|(op, args)| wire.ok(op, args)), first);
    assert_eq!(wire.listed(json!({}), "version"), [1]);
    let other = json!({"text": "other", "request_key": "put"});
    wire.refused("put", &other, "conflict", "`request_key`");
    home.connect("someone else").put(&other);

    home.set_clock(START + 2 * DAY);
    wire.ok("maintain", json!({}));
    wire.put(&other);
}

#[test]
fn forgetting_takes_the_whole_selection_and_nothing_else() {
    let (mut home, mut wire) = start();
    let memories = || (0..12_600).map(|n| json!({"text": format!("note {n}"), "meta": {"old": n < 2500}}));
    wire.put_all(memories());
    home.connect("other").put_all(memories().take(10));
    assert_eq!(wire.ok("forget", json!({"where": {"meta.old": true}}))["deleted"], 2500);
    assert_eq!(
        [json!({"where": {"meta.old": true}}), json!({})].map(|selection| wire.count(selection)),
        [0, 10_100]
    );
    assert_eq!(wire.ok("forget", json!({"all": true}))["deleted"], 10_100);

    let mut wire = home.crash_and_restart();
    assert_eq!(wire.count(json!({})), 0);
    assert!(wire.recalled(json!({"query": "note"}), "id").is_empty());
    assert_eq!(home.connect("other").listed(json!({}), "text").len(), 10);
}

#[test]
fn an_empty_selection_is_never_taken_for_everything() {
    let (_home, mut wire) = start();
    wire.put(json!({"text": "t"}));
    for empty in [
        json!({}),
        json!({"where": {}}),
        json!({"all": false}),
        json!({"session": null}),
        json!({"where": {"$and": [{}]}}),
    ] {
        wire.refused("forget", empty, "invalid_request", "`all: true`");
    }
    wire.refused("forget", json!({"all": true, "session": "s"}), "invalid_request", "`all`");
    for nothing in [
        json!({"tiers": []}),
        json!({"collections": []}),
        json!({"where": {"$and": []}}),
        json!({"where": {"kind": []}}),
    ] {
        assert_eq!(wire.ok("forget", nothing)["deleted"], 0);
    }
    assert_eq!(wire.count(json!({})), 1);
}

#[test]
fn ids_rise_though_the_clock_goes_back() {
    let (mut home, mut wire) = start_with_clock();
    let mut ids = wire.put_all((0..50).map(|n| json!({"value": n})));
    wire.ok("forget", json!({"all": true}));
    home.set_clock(START - 365 * DAY);
    ids.push(home.crash_and_restart().put(json!({"value": "later"})));
    assert!(ids.is_sorted_by(|a, b| a.as_str() < b.as_str()));
}
