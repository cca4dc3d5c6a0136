//! `analytics`, and the reads that leave no trace in it.

use crate::support::*;

fn analyse(wire: &mut Wire, args: Value) -> Value {
    wire.ok("analytics", with(&json!({"time_zone": "UTC"}), args))
}

fn pairs(ranking: &Value) -> Value {
    ranking.as_array().unwrap().iter().map(|it| json!([it["value"], it["count"]])).collect()
}

/// Returns each active period as its position, writes and reads.
fn active(activities: &Value) -> Value {
    let all = activities.as_array().unwrap().iter().enumerate();
    all.filter(|(_, it)| it["writes"] != 0 || it["reads"] != 0)
        .map(|(at, it)| json!([at, it["writes"], it["reads"]]))
        .collect()
}

#[test]
fn use_survives_a_restart_and_goes_with_the_memories() {
    let (mut home, mut wire) = start_with_clock();
    let ids = wire
        .put_all(["tide tables", "rail fares", "oven heat", "bus times"].map(|text| json!({"text": text})));
    wire.recalled(json!({"query": "fares"}), "id");
    wire.get(json!({"id": ids[0]}));
    home.set_clock(START + HOUR);
    wire.ok("context", json!({"query": "fares"}));
    wire.get(json!({"id": ids[2], "peek": true}));
    assert_eq!(wire.recalled(json!({"query": "oven", "peek": true}), "id"), [ids[2].clone()]);
    assert!(
        wire.ok("context", json!({"query": "oven", "peek": true}))["text"].as_str().unwrap().contains("oven")
    );
    wire.recalled(json!({"query": "absent"}), "id");
    assert_eq!(analyse(&mut home.connect("other"), json!({}))["active_days"], 0);

    home.stop();
    let mut wire = home.serve();
    let analysis = analyse(&mut wire, json!({"limit": 1}));
    let most = &analysis["most_recalled"];
    assert_eq!(
        json!([each(most, "id"), most[0]["recalls"], most[0]["last_recalled_at"]]),
        json!([[ids[1]], 2, START + HOUR])
    );
    assert_eq!(
        json!([analysis["never_recalled"], each(&analysis["oldest_never_recalled"], "id")]),
        json!([2, [ids[2]]])
    );
    assert_eq!(active(&analysis["hours"]), json!([[0, 4, 2], [1, 0, 1]]));

    wire.ok("delete", json!({"id": ids[1]}));
    assert!(!analyse(&mut wire, json!({})).to_string().contains("fares"));
    home.set_clock(START + 401 * DAY);
    wire.get(json!({"id": ids[0]}));
    wire.ok("maintain", json!({}));
    assert_eq!(each(&analyse(&mut wire, json!({}))["days"], "reads"), [0, 1]);

    wire.ok("forget", json!({"all": true}));
    let mut wire = home.crash_and_restart();
    wire.put(json!({"text": "afresh"}));
    assert_eq!(each(&analyse(&mut wire, json!({}))["days"], "reads"), [0]);
}

#[test]
fn hours_and_days_are_local_and_the_period_narrows_them() {
    let (home, mut wire) = start_with_clock();
    let mut editor = home.dial();
    editor.ok("hello", json!({"agent": "editor"}));
    // 2030-01-01 is a Tuesday, and New York's clocks go forward on 10 March.
    let turn = |session: &str, at: i64| json!({"session": session, "text": "t", "observed_at": START + at});
    editor.put_all([turn("a", 2 * HOUR), turn("a", 18 * HOUR + HOUR / 4), turn("b", 70 * DAY + 2 * HOUR)]);
    wire.put_all(["risk", "idea", "risk"].iter().zip(0..).map(|(category, n)| {
        json!({"tier": "discovery", "category": category, "value": n, "observed_at": START - DAY})
    }));
    wire.put(json!({"category": "not of a discovery", "value": 0, "observed_at": START - DAY}));

    let local = analyse(&mut wire, json!({"since": START, "time_zone": "America/New_York"}));
    assert_eq!(active(&local["hours"]), json!([[13, 1, 0], [21, 1, 0], [22, 1, 0]]));
    assert_eq!(active(&local["weekdays"]), json!([[0, 2, 0], [1, 1, 0]]));
    assert_eq!(each(&local["days"], "day"), ["2029-12-31", "2030-01-01", "2030-03-11"]);
    assert_eq!(["memories", "earlier", "sessions", "active_days"].map(|it| local[it].clone()), [3, 4, 2, 3]);
    assert_eq!(json!([pairs(&local["agents"]), local["categories"]]), json!([[["editor", 3]], []]));
    let nepal =
        analyse(&mut wire, json!({"session": "a", "since": START + 3 * HOUR, "time_zone": "Asia/Kathmandu"}));
    assert_eq!(active(&nepal["hours"]), json!([[0, 1, 0]]));
    assert_eq!(
        pairs(&analyse(&mut wire, json!({"until": START}))["categories"]),
        json!([["risk", 2], ["idea", 1]])
    );

    let command = &["analytics", "--since", "2030-01-01", "--group-by", "session"];
    let text = succeeded(home.command(command).env("TZ", "America/New_York").output().unwrap());
    assert!(
        text.contains("13:00") && !text.contains("21:00") && text.contains("By session\n     1  a\n"),
        "{text}"
    );
    wire.refused("analytics", json!({"time_zone": "Mars/Olympus"}), "invalid_request", "`time_zone`");
    wire.refused("analytics", json!({"since": 2, "until": 1}), "invalid_request", "`since`");
    wire.refused("analytics", json!({"limit": 1001}), "too_large", "`limit`");
}

#[test]
fn any_field_can_be_grouped_by() {
    let (_home, mut wire) = start();
    let padding = "x".repeat(5000);
    wire.put_all([
        json!({"text": "same", "key": "a", "meta": {"n": 1, "tags": ["x", "y", "x"]}, "value": {"to": null}}),
        json!({"text": "same", "key": "b", "meta": {"n": 1.0, "tags": ["y"], "padding": padding}, "pinned": true}),
        json!({"text": "other", "meta": {"n": "1", "tags": "y"}, "value": {"to": {"a": 1}, "padding": padding}}),
    ]);
    for (field, expected) in [
        ("meta.n", json!([[1, 2], ["1", 1]])),
        ("meta.tags", json!([["y", 3], ["x", 1]])),
        ("value.to", json!([[{"a": 1}, 1], [null, 1]])),
        ("text", json!([["same", 2], ["other", 1]])),
        ("pinned", json!([[false, 2], [true, 1]])),
        ("meta.padding", json!([])),
    ] {
        let analysis = analyse(&mut wire, json!({"group_by": field}));
        assert_eq!(
            (pairs(&analysis["groups"]), &analysis["truncated"]),
            (expected, &json!(field == "meta.padding"))
        );
    }
    wire.refused("analytics", json!({"group_by": "colour"}), "invalid_request", "`group_by` is not a field");
}

#[test]
fn a_list_can_start_at_an_offset() {
    let (_home, mut wire) = start();
    wire.put_all((0..10).map(|n| json!({"value": n, "observed_at": n})));
    assert_eq!(wire.listed(json!({"offset": 8}), "value"), [8, 9]);
    let odd = json!({"where": {"value": [1, 3, 5, 7, 9]}, "newest_first": true, "limit": 2});
    let page = wire.ok("list", with(&odd, json!({"offset": 1})));
    assert_eq!(each(&page["memories"], "value"), [7, 5]);
    assert_eq!(wire.listed(with(&odd, json!({"cursor": page["cursor"]})), "value"), [3, 1]);
    assert_eq!(wire.ok("list", json!({"offset": u64::MAX})), json!({"memories": [], "cursor": null}));
}
