//! Clients that misbehave, and requests at the limits, with the daemon's RAM watched.

use std::io::Write;

use super::rounds;
use crate::support::*;

const LIMIT_MB: u64 = 512;

fn peak_mb(home: &Home) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", home.pid().as_raw_nonzero())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

/// Sends as much of its bytes as the socket takes at once, and never reads.
struct Pest {
    wire: Wire,
    sent: usize,
}

#[test]
fn among_a_thousand_bad_clients_a_good_one_is_served() {
    allow_many_files();
    let (home, mut good) = start();
    good.put_all([
        json!({"key": "large", "value": "x".repeat(4 << 20)}),
        json!({"key": "medium", "text": "y".repeat(900_000)}),
    ]);
    let request = |op: &str, args: Value| {
        frame_of(json!({"id": 1, "op": op, "args": args, "user": (op == "put").then_some("pest")}))
    };
    let huge = [&(64u32 << 20).to_be_bytes()[..], &vec![0x81; 60 << 20]].concat();
    // Each kind of client has the bytes that it sends, and how many it sends at a time.
    let kinds = [
        (request("get", json!({"key": "large"})).repeat(1000), 1000),
        (request("get", json!({"key": "medium"})).repeat(1000), 1000),
        (request("put", json!({"key": "k", "value": 1})).repeat(100_000), 500),
        (request("count", json!({})).repeat(100), 1),
        (huge[..5].to_vec(), 5),
        (huge, 200_000),
    ];
    let join = || {
        let mut wire = home.dial();
        wire.call("hello", json!({})).get("ok")?;
        wire.stream.set_nonblocking(true).ok().map(|()| Pest { wire, sent: 0 })
    };
    let (mut pests, mut cut_off) = (Vec::from_iter((0..1023).map(|_| Some(join().unwrap()))), 0);
    let turns = rounds(15, 1500);
    for turn in 0..turns {
        for (pest, (bytes, step)) in pests.iter_mut().zip(kinds.iter().cycle()) {
            let Some(Pest { wire, sent }) = pest else {
                *pest = join();
                continue;
            };
            match wire.stream.write(&bytes[*sent..bytes.len().min(*sent + step)]) {
                Ok(written) => *sent += written,
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                Err(_) => (*pest, cut_off) = (None, cut_off + 1),
            }
        }
        good.put(json!({"key": "own", "text": format!("turn {turn}")}));
        assert_eq!(good.recalled(json!({"query": "turn"}), "text"), [format!("turn {turn}")]);
    }
    assert!(peak_mb(&home) < LIMIT_MB, "{} MB", peak_mb(&home));
    println!("crowd: {turns} turns served, {cut_off} clients cut off, peak {} MB", peak_mb(&home));
}

#[test]
fn each_limit_holds_at_its_value_and_refuses_one_more() {
    let (mut home, times) = (Home::offline(), rounds(1, 10));
    home.wrapper = ["prlimit".into(), format!("--cpu={}", 60 * times), "--data=2000000000".into()].into();
    let mut wire = home.serve();
    let nested = |levels: usize| (0..levels).fold(Pack::Nil, |inner, _| Pack::Array(vec![inner]));
    let many = |count: usize, item: Value| vec![item; count];
    let category =
        |examples| json!({"name": "n", "description": "d", "examples": many(examples, json!("e"))});
    let named = |n: usize| with(&category(1), json!({"name": n.to_string()}));
    let link = |n: usize| json!({"type": n.to_string(), "to": "0".repeat(26)});
    type Case<'a> = (&'a str, usize, &'a dyn Fn(usize) -> Pack);
    let cases: [Case<'_>; 22] = [
        ("put", 1 << 20, &|size| pack(json!({"text": "t".repeat(size)}))),
        ("put", 16 << 20, &|size| map([("value", vec![0u8; size].into())])),
        ("put", 16 << 20, &|size| map([("text", "four".into()), ("value", vec![0u8; size - 4].into())])),
        ("put", 1024, &|size| pack(json!({"text": "t", "key": "k".repeat(size)}))),
        ("put", 128, &|levels| map([("value", nested(levels))])),
        ("put", 16_384, &|size| pack(json!({"vector": vec![1; size], "model": "m"}))),
        ("batch", 10_000, &|count| {
            pack(json!({"ops": many(count, json!({"op": "put", "args": {"key": "k", "value": 1}}))}))
        }),
        ("import", 10_000, &|count| pack(json!({"memories": many(count, json!({"value": 1}))}))),
        ("import", 1000, &|count| {
            pack(json!({"memories": [{"value": 2, "links": Vec::from_iter((0..count).map(link))}]}))
        }),
        ("list", 10_000, &|limit| pack(json!({"limit": limit, "tiers": []}))),
        ("user.list", 10_000, &|limit| pack(json!({"limit": limit}))),
        ("recall", 10_000, &|limit| pack(json!({"limit": limit, "query": "q"}))),
        ("recall", 100_000, &|overfetch| pack(json!({"limit": 1, "overfetch": overfetch, "query": "q"}))),
        ("recall", 1 << 20, &|size| pack(json!({"query": "q r ".repeat(size)[..size]}))),
        ("count", 1023, &|count| pack(json!({"where": {"$or": many(count, json!({"meta.n": 1}))}}))),
        ("count", 10_000, &|count| pack(json!({"collections": many(count, json!("c"))}))),
        ("settle", 86_400_000, &|ms| pack(json!({"timeout_ms": ms}))),
        ("context", 200_000, &|tokens| pack(json!({"max_tokens": tokens, "query": "t"}))),
        ("context", 1000, &|count| pack(json!({"long_term": count, "query": "t"}))),
        ("discovery.configure", 32, &|count| pack(json!({"detect": Vec::from_iter((0..count).map(named))}))),
        ("discovery.configure", 32, &|count| pack(json!({"detect": [category(count)]}))),
        ("token.create", 100, &|count| pack(json!({"rights": "read", "users": many(count, json!("u"))}))),
    ];
    for _ in 0..times {
        for (op, limit, arguments) in &cases {
            // With no model, only a user with no text has nothing to wait for.
            let wire = if *op == "settle" { &mut home.connect("idle") } else { &mut wire };
            wire.ok(op, arguments(*limit));
            wire.refused(op, arguments(limit + 1), "too_large", "");
        }
        let frame_of_size = |size: usize| {
            let put = |size| {
                map([
                    ("op", "put".into()),
                    ("args", map([("key", "k".into()), ("value", vec![0u8; size].into())])),
                ])
            };
            let batch =
                |last| map([("ops", Pack::Array([16 << 20, 16 << 20, 16 << 20, last].map(put).into()))]);
            let frame =
                |last| frame_of(map([("id", 1.into()), ("op", "batch".into()), ("args", batch(last))]));
            frame(size + 4 + (1 << 20) - frame(1 << 20).len())
        };
        assert!(wire.exchange(&frame_of_size(64 << 20))["ok"].is_object());
        assert_eq!(
            home.connect("default").exchange(&frame_of_size((64 << 20) + 1)[..4])["error"]["code"],
            "too_large"
        );
    }
    (0..32).for_each(|n| drop(wire.ok("index.create", json!({"path": format!("meta.{n}")}))));
    wire.refused("index.create", json!({"path": "meta.more"}), "too_large", "32");
    (0..64).for_each(|_| drop(wire.ok("watch", json!({}))));
    wire.refused("watch", json!({}), "unavailable", "64");
    (times..1000).for_each(|_| drop(wire.ok("token.create", required_arguments("token.create"))));
    wire.refused("token.create", required_arguments("token.create"), "too_large", "1000");
    let _takers = [(); 4].map(|()| {
        let mut taker = home.connect("default");
        taker.ok("backup.begin", json!({}));
        taker
    });
    wire.refused("backup.begin", json!({}), "unavailable", "4 backups");
    assert!(peak_mb(&home) < LIMIT_MB, "{} MB", peak_mb(&home));
    println!("limits: {} limits, {times} times, peak {} MB", cases.len() + 5, peak_mb(&home));
}
