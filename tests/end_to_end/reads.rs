//! `list`, and reads beside writes.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn all_pages(wire: &mut Wire, args: Value) -> Vec<Value> {
    let (mut keys, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let page = wire.ok("list", with(&args, json!({"cursor": cursor})));
        assert_ne!(page["memories"], json!([]), "a cursor promised more");
        keys.extend(each(&page["memories"], "key"));
        cursor = page["cursor"].clone();
        if cursor.is_null() {
            return keys;
        }
    }
}

#[test]
fn pages_go_by_observed_time_then_id_in_either_direction() {
    let (_home, mut wire) = start();
    let time = |n: i64| n * 37 % 50 - 25;
    wire.put_all(
        (0..700).map(|n| json!({"key": n.to_string(), "value": n, "meta": {"n": n}, "observed_at": time(n)})),
    );
    for (filter, below) in
        [(json!({}), 700), (json!({"meta.n": {"$lt": 7}}), 7), (json!({"value": {"$lt": 140}}), 140)]
    {
        let mut expected: Vec<i64> = (0..below).collect();
        expected.sort_by_key(|&n| time(n));
        let mut expected: Vec<String> = expected.iter().map(i64::to_string).collect();
        for newest_first in [false, true] {
            assert_eq!(
                all_pages(&mut wire, json!({"where": filter, "limit": 7, "newest_first": newest_first})),
                expected
            );
            expected.reverse();
        }
    }
    assert_eq!(wire.listed(json!({}), "key").len(), 100);
}

#[test]
fn a_cursor_outlives_the_memories_before_it() {
    let (_home, mut wire) = start();
    let ids = wire.put_all((0..3).map(|n| json!({"value": n})));
    let cursor = wire.ok("list", json!({"limit": 1}))["cursor"].clone();
    wire.ok("delete", json!({"id": ids[0]}));
    assert_eq!(wire.listed(json!({"cursor": cursor}), "value"), [1, 2]);
    wire.refused("list", json!({"cursor": "nonsense"}), "invalid_request", "`cursor`");
}

#[test]
fn a_page_is_cut_short_of_the_frame_limit() {
    let (_home, mut wire) = start();
    for n in 0..5 {
        wire.put(json!({"key": n.to_string(), "text": "large", "value": "x".repeat(15 << 20)}));
    }
    let page = wire.ok("list", json!({}));
    assert_eq!(each(&page["memories"], "key"), ["0", "1", "2", "3"]);
    assert_eq!(wire.listed(json!({"cursor": page["cursor"]}), "key"), ["4"]);
    wire.refused("recall", json!({"query": "large"}), "too_large", "`limit`");
}

#[test]
fn a_reader_never_sees_half_a_batch() {
    let (home, mut writer) = start();
    let generation =
        |n: u32| (0..20).map(move |key| json!({"key": key.to_string(), "text": "twin", "value": n}));
    writer.put_all(generation(0));
    let done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for filter in [json!({}), json!({"value": {"$gte": 0}})] {
            let mut reader = home.connect("default");
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    let listed = reader.listed(json!({"where": filter}), "value");
                    let recalled =
                        reader.recalled(json!({"query": "twin", "limit": 50, "where": filter}), "value");
                    for values in [listed, recalled] {
                        assert_eq!(values, vec![values[0].clone(); 20]);
                    }
                }
            });
        }
        (1..300).for_each(|n| drop(writer.put_all(generation(n))));
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn pipelined_requests_take_effect_in_the_order_sent() {
    let (_home, mut wire) = start();
    let mut gets = Vec::new();
    for n in 0..3000 {
        wire.send("put", json!({"key": "k", "value": n, "if_version": n}));
        if n % 10 == 0 {
            gets.push((wire.send("get", json!({"key": "k"})).unwrap(), n));
        }
    }
    let mut replies: Vec<_> = (0..3300).map(|_| wire.receive().unwrap()).collect();
    assert!(replies.iter().all(|reply| reply.get("ok").is_some()));
    replies.retain(|reply| reply["ok"].get("memory").is_some());
    let read =
        |reply: &Value| (reply["id"].as_u64().unwrap(), reply["ok"]["memory"]["value"].as_i64().unwrap());
    assert_eq!(replies.iter().map(read).collect::<Vec<_>>(), gets);
}
