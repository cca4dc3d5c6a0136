//! Requirements for every persistent backend that the engine's other tests do not cover.

use crate::support::*;

#[test]
fn the_largest_memory_and_batch_outlive_a_crash() {
    let (mut home, mut wire) = start();
    let large = noise((16 << 20) - 64);
    let id = wire.put(map([("value", large.clone())]));
    let put =
        |n| json!({"op": "put", "args": {"text": format!("turn {n}"), "session": format!("s{}", n % 100)}});
    wire.ok("batch", json!({"ops": (0..10_000).map(put).collect::<Vec<_>>()}));

    let mut wire = home.crash_and_restart();
    assert_eq!(wire.count(json!({})), 10_001);
    assert!(wire.ok_packed("get", json!({"id": id}))["memory"]["value"] == large);
    assert_eq!(wire.ok("forget", json!({"all": true}))["deleted"], 10_001);
    wire.ok("compact", json!({}));
    assert_eq!(home.crash_and_restart().count(json!({})), 0);
}

#[test]
fn two_stores_are_isolated_and_a_key_opens_only_its_own() {
    let [(mut first, mut ours), (second, mut theirs)] = [start(), start()];
    ours.put(json!({"key": "k", "text": "ours"}));
    theirs.put(json!({"key": "k", "text": "theirs"}));
    theirs.ok("forget", json!({"all": true}));
    ours.ok("key.rotate", json!({}));
    ours.ok("compact", json!({}));
    assert_eq!(first.crash_and_restart().listed(json!({}), "text"), ["ours"]);

    first.stop();
    std::fs::copy(second.path("key"), first.path("key")).unwrap();
    assert!(first.fails(&["serve"]).contains("does not open the store"));
}

#[test]
fn a_store_moves_in_from_sled_and_out_again() {
    let mut home = Home::offline();
    let backend = home.variables.remove("MEMORYD_BACKEND").unwrap_or("sqlite".into());
    let before = super::migrate::fill(&mut home);
    for to in [&backend, "sled"] {
        assert_eq!(home.json(&["migrate", "--to", to])["memories"], 4);
        home.write("config.toml", format!("backend = {to:?}"));
        let mut wire = home.serve();
        assert_eq!(wire.everything(), before);
        wire.assert_verifies();
        home.stop();
    }
}
