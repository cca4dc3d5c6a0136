//! `stats`, `status` and the metrics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::support::*;

const ALL: fn() -> Value = || json!({"all_users": true});

fn stats(wire: &mut Wire, args: Value) -> Value {
    let mut figures = Value::Null;
    eventually("they are measured", || {
        figures = wire.ok("stats", &args);
        figures["measuring"] == false
    });
    figures
}

fn times(figures: &Value, op: &str) -> Value {
    figures["operations"].as_array().unwrap().iter().find(|it| it["op"] == op).cloned().unwrap_or_default()
}

#[test]
fn counts_and_sizes_are_the_same_for_users_who_are_not_loaded() {
    let (mut home, mut wire) = start_with_clock();
    wire.put_all([
        json!({"text": "a fact"}),
        json!({"text": "a step", "kind": "procedural", "ttl_ms": HOUR}),
        json!({"session": "s", "value": "the same words again ".repeat(10_000)}),
    ]);
    home.connect("other").put(map([("tier", "discovery".into()), ("value", noise(50_000))]));
    let counted = |figures: &Value| {
        ["users", "memories", "tiers", "kinds", "unembedded", "stored_bytes", "saved_bytes"]
            .map(|it| figures[it].clone())
    };
    let (own, all) = (stats(&mut wire, json!({})), stats(&mut wire, ALL()));
    assert_eq!(own["tiers"], json!({"working": 0, "session": 1, "discovery": 0, "user": 2}));
    assert_eq!(
        own["kinds"],
        json!({"episodic": 1, "semantic": 1, "prospective": 0, "procedural": 1, "working": 0})
    );
    assert_eq!(
        json!([all["users"], all["memories"], all["unembedded"], own["disk_bytes"]]),
        json!([2, 4, 2, null])
    );
    let number = |figure: &Value| figure.as_u64().unwrap();
    assert!(
        (209_000..210_000).contains(&number(&own["saved_bytes"])) && number(&own["stored_bytes"]) < 1500,
        "{own}"
    );
    assert!(
        (50_000..50_600).contains(&(number(&all["stored_bytes"]) - number(&own["stored_bytes"]))),
        "{all}"
    );
    assert_eq!(all["saved_bytes"], own["saved_bytes"]);

    home.connect("other").ok("settle", json!({"timeout_ms": 60_000}));
    let all = stats(&mut wire, ALL());
    home.stop();
    let mut wire = home.serve();
    assert_eq!(counted(&stats(&mut wire, ALL())), counted(&all));
    home.set_clock(START + HOUR);
    assert_eq!(stats(&mut wire, ALL())["memories"], 3);
    wire.ok("forget", json!({"all": true}));
    assert_eq!(
        counted(&stats(&mut wire, json!({}))),
        counted(&stats(&mut home.connect("nobody"), json!({})))
    );
}

#[test]
fn a_user_sees_their_own_requests_and_agents_and_an_admin_the_daemons() {
    let (home, mut owner) = start();
    let token = owner.ok("token.create", json!({"rights": "write", "users": ["own"]}))["token"].clone();
    let connect = |user: &str, agent: &str| {
        let mut wire = home.dial();
        wire.ok("hello", json!({"user": user, "agent": agent, "token": token}));
        wire
    };
    let (mut wire, mut intruder) = (connect("own", "editor"), connect("default", "intruder"));
    wire.put(json!({"key": "k", "text": "tide tables"}));
    wire.recalled(json!({"query": "tide"}), "id");
    (0..3).for_each(|_| drop(wire.get(json!({"key": "k"}))));
    owner.get(json!({"key": "k"}));
    intruder.refused("get", json!({"key": "k"}), "unauthorized", "not for user");
    wire.ok("settle", json!({"timeout_ms": 300}));

    let (own, all) = (stats(&mut wire, json!({})), stats(&mut owner, ALL()));
    assert_eq!([&own, &all].map(|it| times(it, "get")["count"].clone()), [3, 4]);
    assert_eq!(own["cache"], json!({"hits": 3, "misses": 1, "hit_rate": 0.75}));
    for figure in ["mean_ms", "median_ms", "p99_ms"] {
        assert!(times(&own, "settle")[figure].as_f64().unwrap() > 280.0, "{own}");
    }
    assert_eq!(own["agents"], json!([{"agent": "editor", "user": "own", "connections": 1}]));
    assert_eq!(each(&all["agents"], "agent"), [json!(null), json!("editor"), json!("intruder")]);
    assert_eq!(each(&stats(&mut owner, json!({}))["agents"], "agent"), [json!(null)]);
    assert_eq!([&own["alerts"], &all["alerts"]], [&json!(null), &json!([])]);
    wire.refused("stats", ALL(), "unauthorized", "admin");
    wire.refused("watch", json!({"events": ["alert"]}), "unauthorized", "admin");

    let status = |flags: &[&str], token: &str| {
        succeeded(
            home.command(&[&["status"], flags].concat())
                .env("MEMORYD_TOKEN", token)
                .env("MEMORYD_USER", "own")
                .output()
                .unwrap(),
        )
    };
    assert!(status(&[], "").contains("intruder"));
    for text in [status(&["--user", "own"], ""), status(&[], token.as_str().unwrap())] {
        assert!(
            text.contains("1 of this user") && text.contains("75% of 4") && !text.contains("intruder"),
            "{text}"
        );
    }
    drop(intruder);
    eventually("it has left", || !stats(&mut owner, ALL()).to_string().contains("intruder"));
}

#[test]
fn no_request_is_counted_when_statistics_are_off() {
    let (_home, mut wire) = start_with_config("collect_figures = false");
    wire.put(json!({"key": "k", "value": 1}));
    wire.get(json!({"key": "k"}));
    let all = stats(&mut wire, ALL());
    assert_eq!(json!([all["operations"], all["cache"]["misses"], all["memories"]]), json!([[], 0, 1]));
    assert_eq!(each(&wire.ok("analytics", json!({}))["days"], "reads"), [0]);
}

#[test]
fn the_last_backup_is_the_last_whole_one_that_was_stored() {
    let (mut home, mut wire) = start_with_clock();
    wire.put(json!({"value": 1}));
    home.run(&["backup", &home.place("whole")]);
    home.set_clock(START + HOUR);
    home.run(&["backup", &home.place("part"), "--tier", "user"]);
    home.fails(&["backup", &home.place("key")]);
    wire.ok("backup.begin", json!({}));
    wire.refused("backup.confirm", json!({}), "invalid_request", "to its end");
    wire.ok("backup.begin", json!({}));
    wire.read_backup();
    let mut wire = home.crash_and_restart();
    assert_eq!(wire.ok("stats", json!({}))["last_backup"], START);
    home.write("config.toml", "[backup]\nto = 'shelf'");
    eventually("a scheduled one counts", || wire.ok("stats", json!({}))["last_backup"] == START + HOUR);
}

fn ask(home: &Home, request: &str, host: &str) -> String {
    let log = home.log();
    let address = log.split("http://").nth(1).unwrap().split('/').next().unwrap();
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn busy_daemons_metrics() -> (Home, String) {
    let (home, _) = start_with_config("[metrics]\nlisten = 'LOCALHOST:0'\n[backup]\nto = 'secret-shelf'");
    let mut wire = home.dial();
    wire.ok("hello", json!({"user": "secret-user", "agent": "secret-agent"}));
    wire.put(json!({"text": "secret-text", "session": "secret-session", "collection": "secret-collection"}));
    (0..2).for_each(|_| drop(wire.recalled(json!({"query": "secret"}), "id")));
    eventually("the backup has run", || !task(&mut wire, "backup").is_null());
    let answer = ask(&home, "GET /metrics", "localhost:9464");
    (home, answer.split_once("\r\n\r\n").unwrap().1.into())
}

#[test]
fn the_metrics_have_the_statistics_and_no_name() {
    let (home, text) = busy_daemons_metrics();
    for line in [
        "memoryd_memories{tier=\"session\"} 1",
        "memoryd_embedding_backlog 1",
        "memoryd_cache_hits_total 1",
        "memoryd_request_duration_seconds_bucket{op=\"recall\",le=\"16.777216\"} 2",
        "memoryd_request_duration_seconds_bucket{op=\"put\",le=\"0.000016\"} 0",
        "memoryd_last_backup_timestamp_seconds 1893456000",
        "memoryd_alerts{kind=\"low_disk\"} 0",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
    assert!(!text.contains("secret"));
    assert!(ask(&home, "GET /metrics", "rebound.example").starts_with("HTTP/1.1 403"));
    assert!(ask(&home, "GET /", "[::1]").starts_with("HTTP/1.1 404"));

    let other = Home::offline();
    other.write("config.toml", "metrics.listen = '0.0.0.0:9464'");
    assert!(other.fails(&["start"]).contains("loopback"));
    assert!(!start().0.log().contains("http://"));
}

#[test]
#[ignore = "needs promtool"]
fn with_promtool_the_metrics_pass_its_checks() {
    let (home, text) = busy_daemons_metrics();
    let mut promtool = home.program("promtool", &["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert!(text.contains("# TYPE memoryd_request_duration_seconds histogram"));
    succeeded(promtool.wait_with_output().unwrap());
}
