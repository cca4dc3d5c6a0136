//! `watch`.

use std::io::{BufRead, BufReader};

use memoryd_client::Client;
use memoryd_protocol::{EventType, Hello, Put, Watch};

use crate::support::*;

fn watch(home: &Home, args: Value) -> (Wire, Value) {
    let mut wire = home.connect("default");
    let position = wire.ok("watch", args)["position"].clone();
    (wire, position)
}

fn next(wire: &mut Wire) -> Value {
    wire.receive().unwrap()["event"].clone()
}

#[track_caller]
fn expect(wire: &mut Wire, r#type: &str, id: &Value) -> Value {
    let event = next(wire);
    assert_eq!((&event["type"], &event["id"]), (&json!(r#type), id));
    event
}

#[test]
fn every_type_of_event_comes_in_order() {
    let (home, mut wire) = start_with_clock();
    let (watcher, _) = &mut watch(&home, json!({}));
    home.connect("other").put(json!({"text": "not ours"}));
    let brief = wire.put(json!({"text": "brief", "ttl_ms": 10, "due_at": START + 5}));
    assert_eq!(expect(watcher, "put", &brief)["memory"]["text"], "brief");
    home.set_clock(START + 5);
    expect(watcher, "due", &brief);
    home.set_clock(START + 10);
    expect(watcher, "expire", &brief);

    wire.ok("collection.configure", json!({"tier": "discovery", "max_items": 1}));
    let first = wire.put(json!({"tier": "discovery", "text": "one"}));
    expect(watcher, "put", &first);
    assert_eq!(expect(watcher, "discovery", &first)["memory"]["novelty"], "novel");
    let second = wire.put(json!({"tier": "discovery", "text": "two"}));
    for (r#type, id) in [("put", &second), ("evict", &first), ("discovery", &second)] {
        expect(watcher, r#type, id);
    }
    let scratch = wire.put(json!({"tier": "working", "session": "s", "text": "t"}));
    wire.ok("session.end", json!({"session": "s"}));
    expect(watcher, "put", &scratch);
    assert_eq!(expect(watcher, "delete", &scratch).get("memory"), None);
    assert_eq!(expect(watcher, "session_end", &Value::Null)["session"], "s");
}

#[test]
fn a_watch_keeps_to_its_selection_and_ends_when_told() {
    let (home, mut wire) = start();
    let old = wire.put_all(["x", "y"].map(|topic| json!({"text": "old", "meta": {"topic": topic}})));
    let (watcher, _) = &mut watch(&home, json!({"tiers": ["user"], "where": {"meta.topic": "x"}}));
    wire.put_all([
        json!({"text": "t", "meta": {"topic": "y"}}),
        json!({"session": "s", "text": "t", "meta": {"topic": "x"}}),
    ]);
    old.iter().rev().for_each(|id| _ = wire.ok("delete", json!({"id": id})));
    expect(watcher, "delete", &old[0]);

    assert_eq!(watcher.ok("unwatch", json!({"watch": 2}))["was_open"], true);
    wire.put(json!({"text": "unseen", "meta": {"topic": "x"}}));
    watcher.ok("watch", json!({"all_users": true, "events": ["put"]}));
    let theirs = home.connect("other").put(json!({"text": "t"}));
    assert_eq!(expect(watcher, "put", &theirs)["user"], "other");
}

#[test]
fn a_watcher_that_comes_back_misses_nothing_even_after_a_crash() {
    let (mut home, mut wire) = start_with_clock();
    let (mut watcher, _) = watch(&home, json!({}));
    let mut ids = wire.put_all((0..3000).map(|n| json!({"value": n})));
    let position =
        ids.drain(..1500).map(|id| expect(&mut watcher, "put", &id)).last().unwrap()["position"].clone();
    let reminder = wire.put(json!({"text": "t", "due_at": START + DAY}));
    home.set_clock(START + DAY);
    home.crash_and_restart().ok("maintain", json!({}));

    let mut wire = home.crash_and_restart();
    wire.ok("maintain", json!({}));
    let last = wire.put(json!({"text": "last"}));
    let (watcher, _) = &mut watch(&home, json!({"position": position}));
    let events =
        ids.iter().map(|id| ("put", id)).chain([("put", &reminder), ("due", &reminder), ("put", &last)]);
    events.for_each(|(r#type, id)| _ = expect(watcher, r#type, id));
}

#[test]
fn a_watcher_that_does_not_read_holds_up_no_writer_and_one_too_far_behind_is_told() {
    // With a frozen clock, a shared store makes as many guarded commits as it can. They must not delay the trim.
    let (home, mut wire) = start_with_clock();
    let (_stalled, position) = watch(&home, json!({}));
    wire.put_all((0..110_000).map(|n| json!({"session": "s", "value": n})));
    let resume = || watch(&home, json!({"position": position})).0;
    eventually("the background trim of the change log", || next(&mut resume())["type"] == "gap");
    let watcher = &mut resume();
    expect(watcher, "gap", &Value::Null);
    expect(watcher, "put", &wire.put(json!({"text": "after"})));

    let (another_store, mut other) = start();
    expect(&mut watch(&another_store, json!({"position": position})).0, "gap", &Value::Null);
    other.refused("watch", json!({"position": "nonsense"}), "invalid_request", "`position`");
}

#[tokio::test]
async fn the_rust_client_and_the_command_line_stream_events() {
    let (home, _) = start();
    let client = Client::connect(&home.path("memoryd.sock"), Hello::default())
        .await
        .unwrap()
        .for_user("u".parse().unwrap());
    let mut events = client.watch(&Watch::default()).await.unwrap();
    let position = events.position.to_string();
    let stored = client.put(&Put::text("streamed")).await.unwrap();
    let event = events.next().await.unwrap();
    assert_eq!((event.r#type, event.id), (EventType::Put, Some(stored.id)));

    let mut command = home.command(&["watch", "--user", "u", "--position", &position]).spawn().unwrap();
    let line = BufReader::new(command.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    command.kill().and_then(|()| command.wait()).unwrap();
    assert_eq!(line, format!("put         u · {}  streamed", stored.id));
}
