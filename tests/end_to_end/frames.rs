//! Bad frames, bad arguments and the stated limits.

use std::io::Write;

use memoryd_protocol::{Code, Request};
use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn hello_comes_first_and_once() {
    let (home, _) = start();
    let mut wire = home.dial();
    wire.refused("count", json!({}), "invalid_request", "`hello`");
    wire.refused("hello", json!({"protocol": 2}), "unsupported", "speaks 1");
    let welcome = json!({"protocol": 1, "version": env!("CARGO_PKG_VERSION"), "user": "default"});
    assert_eq!(wire.ok("hello", json!({"protocol": 1})), welcome);
    wire.refused("hello", json!({"user": "another"}), "invalid_request", "once");
    wire.refused("frobnicate", json!({}), "unsupported", "frobnicate");
}

#[test]
fn a_wrong_type_or_unknown_argument_is_named() {
    let (_home, mut wire) = start();
    for op in Request::NAMES {
        let required = required_arguments(op);
        wire.refused(op, with(&required, json!({"surprise": 1})), "invalid_request", "`surprise`");
        wire.refused(op, json!([]), "invalid_request", "`args`");
    }
    for (field, value) in [
        ("text", Pack::Binary(b"bytes".into())),
        ("tier", 1.into()),
        ("kind", "dreamt".into()),
        ("meta", pack([1])),
        ("pinned", 1.into()),
        ("importance", 1.5.into()),
        ("confidence", f64::NAN.into()),
        ("observed_at", "2024-01-01".into()),
        ("due_at", i64::MAX.into()),
        ("ttl_ms", (-1).into()),
        ("ttl_ms", 0.into()),
        ("if_version", 0.5.into()),
        ("id", "mine".into()),
        ("created_at", 1.into()),
    ] {
        wire.refused(
            "put",
            map([("value", 1.into()), (field, value)]),
            "invalid_request",
            &format!("`{field}`"),
        );
    }
    for nothing in [json!({}), json!({"text": " \n", "meta": {"a": 1}})] {
        wire.refused("put", nothing, "unstorable_memory", "`text`");
    }
    wire.refused("recall", json!({"query": " "}), "invalid_request", "`query`");
    assert_eq!(wire.count(json!({})), 0);
}

#[test]
fn a_broken_frame_gets_an_error_and_no_other_client_notices() {
    let (home, mut bystander) = start();
    let put_of =
        |value: &[u8]| framed(&[b"\x83\xa2id\x07\xa2op\xa3put\xa4args\x81\xa5value", value].concat());
    let deep = [vec![0x91; 1_000_000], vec![0xc0]].concat();
    for (bytes, id, code) in [
        (framed(b""), json!(null), "invalid_request"),
        (framed(b"\xc1"), json!(null), "invalid_request"),
        (framed(b"\x93\x01\x02\x03"), json!(null), "invalid_request"),
        (frame_of(json!({"op": "count"})), json!(null), "invalid_request"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), json!(null), "too_large"),
        (((64u32 << 20) + 1).to_be_bytes().to_vec(), json!(null), "too_large"),
        (put_of(b"\xdd\xff\xff\xff\xff"), json!(7), "invalid_request"),
        (put_of(b"\xa2\xff\xfe"), json!(7), "invalid_request"),
        (put_of(b"\x01\x02"), json!(7), "invalid_request"),
        (put_of(&deep), json!(7), "too_large"),
    ] {
        let mut wire = home.connect("default");
        let reply = wire.exchange(&bytes);
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)));
        let goes_on = wire.send("count", json!({})).and_then(|_| wire.receive()).is_some();
        assert_eq!(goes_on, !id.is_null());
        assert_eq!(bystander.count(json!({})), 0);
    }
}

#[test]
fn half_sent_frames_and_unread_replies_hold_up_nobody_else() {
    let (home, mut wire) = start();
    wire.put(json!({"key": "large", "value": "x".repeat(4 << 20)}));
    let mut stalled: Vec<_> = (0..20).map(|_| home.connect("default")).collect();
    for other in &mut stalled[1..] {
        other.stream.write_all(&[&(64u32 << 20).to_be_bytes()[..], b"\x81"].concat()).unwrap();
    }
    (0..200).for_each(|_| assert!(stalled[0].send("get", json!({"key": "large"})).is_some()));
    wire.put(json!({"value": "y".repeat(15 << 20)}));
    assert_eq!(wire.listed(json!({}), "version").len(), 2);

    stalled[1].stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(stalled[1].receive().unwrap()["error"]["message"].as_str().unwrap().contains("ended early"));
}

#[test]
fn the_connection_past_the_limit_is_told_so() {
    allow_many_files();
    let (home, _first) = start();
    let mut seated = Vec::new();
    eventually("1,024 are seated", || {
        let greeted = std::iter::repeat_with(|| home.dial())
            .map_while(|mut wire| wire.call("hello", json!({})).get("ok").map(|_| wire));
        seated.extend(greeted.take(1023 - seated.len()));
        seated.len() == 1023
    });
    home.dial().refused("hello", json!({}), "unavailable", "1024 connections");
    seated.pop();
    eventually("a connection is free", || home.dial().call("hello", json!({})).get("ok").is_some());
}

#[test]
fn no_mutation_of_a_request_makes_the_daemon_panic() {
    let (home, mut wire) = start();
    let memory = json!({"key": "k", "text": "é 发票", "value": [1, {"a": 2.5}], "meta": {"n": 1}, "vector": [1, 2], "model": "m", "ttl_ms": 900});
    let filter = json!({"$or": [{"meta.n": {"$in": [1, "x"], "$gt": 0}}, {"$not": {"value.1.a": {"$contains": "x"}}}]});
    let requests = [
        (
            "batch",
            json!({"ops": [{"op": "put", "args": memory}, {"op": "update", "args": {"key": "k", "set": memory}}]}),
        ),
        (
            "import",
            json!({"memories": [with(&memory, json!({"id": "01MAPTRDE0XK0NQ7ZHH04XF2QJ", "version": 3}))]}),
        ),
        ("list", json!({"where": filter, "cursor": "-5.01MAPTRDE0XK0NQ7ZHH04XF2QJ", "limit": 300})),
        (
            "recall",
            json!({"query": "é 发票", "vector": [0.5, 2], "model": "m", "where": filter, "weighting": {"recency": 0.5}}),
        ),
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(3);
    for (op, args) in requests.iter().cycle().take(6000) {
        let mut bytes = frame_of(json!({"id": 1, "op": op, "args": args}));
        for _ in 0..random.random_range(1..3) {
            let position = random.random_range(15..bytes.len());
            bytes[position] ^= 1 << random.random_range(0..8);
        }
        wire.stream.write_all(&bytes).unwrap();
        assert_eq!(wire.receive_packed().unwrap()["id"], 1.into());
    }
    assert!(!home.log().contains("panic"), "{}", home.log());
}

#[test]
fn the_protocol_page_has_every_operation_and_error_code() {
    let page = include_str!("../../docs/protocol.md");
    for word in Request::NAMES.iter().chain(Code::WORDS) {
        assert!(page.contains(&format!("| `{word}` |")), "{word}");
    }
}
