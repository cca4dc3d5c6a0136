//! TTLs and the working tier's hour.

use crate::support::*;

#[test]
fn expired_memory_is_hidden_from_every_operation_before_the_sweep() {
    let (home, mut wire) = start_with_clock();
    // The sweep leaves what retention hides for an hour, so the second memory is surely still stored.
    for (place, lasts) in
        [(json!({"key": "k"}), 500), (json!({"key": "k", "tier": "working", "session": "s"}), HOUR)]
    {
        home.set_clock(START);
        let ttl = if lasts == HOUR { json!({}) } else { json!({"ttl_ms": lasts, "pinned": true}) };
        let id = wire.put(with(&with(&place, ttl), json!({"text": "brief", "vector": [1], "model": "m"})));
        home.set_clock(START + lasts - 1);
        assert_eq!(wire.count(json!({})), 1);

        home.set_clock(START + lasts);
        assert_eq!(
            [json!({"id": id}), place.clone()].map(|address| wire.get(address)),
            [Value::Null, Value::Null]
        );
        assert_eq!((wire.count(json!({})), wire.listed(json!({}), "id").len()), (0, 0));
        for ask in [json!({"query": "brief"}), json!({"vector": [1], "model": "m"})] {
            assert!(wire.recalled(ask, "id").is_empty());
        }
        assert_eq!(wire.ok("info", json!({}))["memories"], 0);
        wire.refused("update", json!({"id": id, "set": {"ttl_ms": 99}}), "not_found", "");
        assert_ne!(wire.put(with(&place, json!({"text": "again", "if_version": 0}))), id);
        assert_eq!(wire.ok("forget", json!({"all": true}))["deleted"], 1);
    }
}

#[test]
fn expiry_holds_across_a_restart_and_frees_the_space_of_users_who_never_return() {
    let (mut home, _) = start_with_clock();
    let noise: Vec<u8> = (0..200_000).map(|_| rand::random()).collect();
    home.connect("gone").put(map([("value", noise.into()), ("ttl_ms", 1000.into())]));
    home.stop();
    home.set_clock(START + 1000);
    let mut wire = home.serve();
    eventually("the value is freed", || wire.ok("user.list", json!({}))["users"] == json!([]));
    home.set_clock(START);
    assert_eq!(home.connect("gone").count(json!({})), 0);
}

#[test]
fn working_memory_lasts_an_hour_from_its_last_write_unless_pinned_or_given_a_ttl() {
    let (home, mut wire) = start_with_clock();
    let scratch = |key: &str, more: Value| {
        with(&json!({"tier": "working", "session": "s", "key": key, "text": "t"}), more)
    };
    wire.put_all(
        [
            ("plain", json!({})),
            ("rewritten", json!({})),
            ("pinned", json!({"pinned": true})),
            ("ttl", json!({"ttl_ms": DAY})),
        ]
        .map(|(key, more)| scratch(key, more)),
    );
    home.set_clock(START + HOUR / 2);
    wire.put(scratch("rewritten", json!({})));
    home.set_clock(START + HOUR);
    assert_eq!(wire.listed(json!({}), "key"), ["rewritten", "pinned", "ttl"]);
    assert_eq!(wire.ok("info", json!({}))["expired"], 1);
    home.set_clock(START + 3 * HOUR);
    eventually("hidden memories are freed", || wire.ok("info", json!({}))["expired"] == 0);
    assert_eq!(wire.listed(json!({}), "key"), ["pinned", "ttl"]);
}

#[test]
fn an_update_can_move_or_lift_a_deadline() {
    let (home, mut wire) = start_with_clock();
    wire.put_all(["kept", "moved", "lifted"].map(|key| json!({"key": key, "text": "t", "ttl_ms": 10})));
    wire.ok("update", json!({"key": "kept", "set": {"text": "u"}}));
    wire.ok("update", json!({"key": "moved", "set": {"ttl_ms": u64::MAX}}));
    wire.ok("update", json!({"key": "lifted", "unset": ["expires_at"]}));
    home.set_clock(START + DAY);
    assert_eq!(wire.listed(json!({}), "key"), ["moved", "lifted"]);
}
