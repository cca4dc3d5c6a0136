//! `session.*`.

use crate::support::*;

#[test]
fn sessions_are_listed_latest_first_and_described() {
    let (home, mut wire) = start();
    wire.put_all(
        [("a", 5), ("b.1", 9), ("c", 9), ("a", 1)]
            .map(|(session, at)| json!({"session": session, "text": "t", "observed_at": at})),
    );
    home.run(&[
        "remember",
        "scratch",
        "--tier",
        "working",
        "--session",
        "a",
        "--observed-at",
        "1970-01-01T00:00:00.007Z",
    ]);
    let counts = json!({"working": 1, "session": 2, "discovery": 0, "user": 0});
    let info = json!({"session": "a", "memories": 3, "counts": counts, "agents": ["memoryd-cli"], "first_activity": 1, "last_activity": 7});
    assert_eq!(home.json(&["session", "info", "a"]), info);

    let first = wire.ok("session.list", json!({"limit": 1}));
    let rest = wire.ok("session.list", json!({"limit": 2, "cursor": first["cursor"]}));
    assert_eq!(
        [each(&first["sessions"], "session"), each(&rest["sessions"], "session")].concat(),
        ["b.1", "c", "a"]
    );
    assert_eq!(rest["cursor"], Value::Null);
    home.connect("other").refused("session.info", json!({"session": "a"}), "not_found", "`session`");
}

#[test]
fn pruning_keeps_the_last_turns_pins_and_whole_tool_calls() {
    let (home, mut wire) = start();
    wire.put_all([
        with(&turn("pinned", "observation", None), json!({"pinned": true})),
        turn("old call", "intention", Some("1")),
        turn("old result", "observation", Some("1")),
        turn("call", "intention", Some("2")),
        turn("aside", "intention", None),
        turn("result", "observation", Some("2")),
        turn("answer", "intention", None),
        json!({"tier": "user", "session": "s", "key": "fact", "text": "t"}),
    ]);
    assert_eq!(home.json(&["session", "prune", "s", "--keep-last", "2"]), json!({"deleted": 3}));
    assert_eq!(wire.listed(json!({}), "key"), ["pinned", "call", "result", "answer", "fact"]);
}

#[test]
fn ending_a_session_clears_only_its_working_memory() {
    let (home, mut wire) = start();
    let memory = |tier, session| json!({"tier": tier, "session": session, "key": format!("{tier} {session}"), "text": "t", "pinned": true});
    wire.put_all([memory("working", "s"), memory("session", "s"), memory("working", "other")]);
    assert_eq!(home.json(&["session", "end", "s"]), json!({"cleared": 1}));
    assert_eq!(wire.listed(json!({}), "key"), ["session s", "working other"]);
}
