//! What a person needs to manage memories: the preview of a forget, conflicts, and corrections of a graph.

use crate::support::*;

fn finding(wire: &mut Wire, text: &str, turns: &[&Value]) -> Value {
    let id = wire.put(json!({"tier": "discovery", "text": text}));
    for turn in turns {
        wire.ok("link", json!({"from": id, "type": "detected_in", "to": turn}));
    }
    id
}

fn pairs(wire: &mut Wire, selection: Value) -> Vec<[Value; 2]> {
    let found = wire.ok("conflicts", selection);
    let texts = |pair: &Value| ["earlier", "later"].map(|side| pair[side]["text"].clone());
    found["pairs"].as_array().unwrap().iter().map(texts).collect()
}

#[test]
fn forget_names_the_findings_that_go_and_keeps_those_that_a_person_touched() {
    let (home, mut wire) = start();
    let [turn, other] = ["s", "t"].map(|session| wire.put(json!({"session": session, "text": "a turn"})));
    let [_, pinned, edited] = ["plain", "pinned", "edited"].map(|text| finding(&mut wire, text, &[&turn]));
    finding(&mut wire, "said twice", &[&turn, &other]);
    wire.ok("update", json!({"id": pinned, "set": {"pinned": true}}));
    wire.ok("update", json!({"id": edited, "set": {"text": "corrected"}}));

    let preview = wire.ok("forget.preview", json!({"session": "s"}));
    assert_eq!(each(&preview["deleted_findings"]["memories"], "text"), ["plain"]);
    assert_eq!(each(&preview["kept_findings"]["memories"], "text"), ["pinned", "corrected", "said twice"]);
    assert_eq!(wire.ok("forget.preview", json!({"tiers": ["session"]}))["deleted_findings"]["count"], 2);
    let id = turn.as_str().unwrap();
    let planned = home.run(&["forget", id, "--dry-run"]);
    assert!(planned.contains("goes too: plain") && planned.contains("stays: corrected"), "{planned}");
    assert!(home.fails(&["forget", "--tier", "session"]).contains("2 memories and 2 linked findings"));
    assert!(home.run(&["forget", "--all", "--dry-run"]).contains("1 memory that you or an agent pinned"));
    assert_eq!(wire.count(json!({})), 6);

    assert!(home.run(&["forget", id]).contains("1 memory and 1 linked finding"));
    wire.ok("forget", json!({"session": "t"}));
    assert_eq!(wire.listed(json!({}), "text"), ["pinned", "corrected"]);
}

#[test]
fn a_decided_pair_does_not_come_up_again_and_projects_stay_apart() {
    let (mut home, mut wire) = start_with_model(Home::online());
    let (old, new) = ("Our database is PostgreSQL", "We moved our database to MySQL");
    let ids = wire.put_all([
        json!({"text": old, "collection": "a", "observed_at": DAY}),
        json!({"text": new, "collection": "a", "observed_at": 2 * DAY}),
        json!({"text": "Our database is SQLite", "collection": "b"}),
        json!({"text": "Our database is slow today", "collection": "a", "session": "s"}),
        json!({"text": "Tea is better without milk", "collection": "a"}),
    ]);
    wire.settle();
    assert_eq!(pairs(&mut wire, json!({})), [[old, new]]);
    let first = wire.ok("conflicts", json!({"collections": ["a", "b"], "limit": 1}));
    assert_eq!(pairs(&mut wire, json!({"collections": ["a", "b"], "cursor": first["cursor"]})), [[old, new]]);

    let recall = json!({"query": "PostgreSQL database", "collections": ["a"], "tiers": ["user"]});
    assert!(wire.ok("recall", &recall).to_string().contains("later_than"));
    wire.ok("link", json!({"from": ids[0], "type": "holds_with", "to": ids[1]}));
    let mut wire = home.crash_and_restart();
    assert!(pairs(&mut wire, json!({})).is_empty());
    assert!(!wire.ok("recall", &recall).to_string().contains("later_than"));
}

#[test]
fn most_changed_facts_are_paired_and_few_others() {
    let labelled: Value = serde_json::from_str(include_str!("../data/conflicts.json")).unwrap();
    let changes: Vec<[Value; 2]> = serde_json::from_value(labelled["changes"].clone()).unwrap();
    let [earlier, later] = [0, 1].map(|side| changes.iter().map(move |change| &change[side]));
    let (_home, mut wire) = start_with_model(Home::online());
    for (days, text) in (1..).zip(earlier.chain(labelled["others"].as_array().unwrap()).chain(later)) {
        wire.put(json!({"text": text, "observed_at": days * DAY}));
    }
    wire.settle();
    let found = pairs(&mut wire, json!({"limit": 100}));
    let right = found.iter().filter(|pair| changes.contains(pair)).count();
    println!("{right} of {} changes, and {} other pairs", changes.len(), found.len() - right);
    assert!(right >= 13 && found.len() - right <= 4, "{found:?}");
}

#[test]
fn lists_follow_a_date_and_sessions_follow_a_selection() {
    let (_home, mut wire) = start();
    let old = wire.put(json!({"text": "old", "observed_at": DAY}));
    wire.put(json!({"text": "new", "observed_at": 3 * DAY, "supersedes": [old]}));
    assert_eq!(wire.listed(json!({"as_of": 2 * DAY}), "text"), ["old"]);
    assert_eq!(wire.listed(json!({"as_of": 4 * DAY}), "text"), ["new"]);
    assert!(wire.listed(json!({"as_of": 4 * DAY, "offset": 1}), "text").is_empty());

    wire.put_all(["a", "b"].map(|name| json!({"session": name, "collection": name, "text": "a turn"})));
    assert_eq!(each(&wire.ok("session.list", json!({"collections": ["a"]}))["sessions"], "session"), ["a"]);
}

#[test]
fn a_graph_memorys_text_value_and_key_follow_one_another() {
    let (home, mut wire) = start();
    let lines = [
        json!({"type": "entity", "name": "Alise", "entityType": "person", "observations": ["Two\nlines", "Likes tea"]}),
        json!({"type": "entity", "name": "Acme", "entityType": "firm", "observations": []}),
        json!({"type": "relation", "from": "Alise", "to": "Acme", "relationType": "works_at"}),
    ];
    home.run(&["import", &home.write("graph.jsonl", lines.map(|line| line.to_string()).join("\n"))]);
    let ids = wire.listed(json!({}), "id");
    let mut correct = |at: usize, set: Value| {
        wire.ok("update", json!({"id": ids[at], "set": set}));
        wire.get(json!({"id": ids[at]}))
    };
    for (text, name, observations) in [
        ("Alise (person)\nTwo\nlines\nLikes coffee\n", "Alise", json!(["Two\nlines", "Likes coffee"])),
        ("Lives in York (UK)", "Alise", json!(["Lives in York (UK)"])),
        ("Alice (person)\r\nSings", "Alice", json!(["Sings"])),
    ] {
        let expected = json!({"name": name, "entityType": "person", "observations": observations});
        assert_eq!(correct(0, json!({"text": text}))["value"], expected);
    }
    assert_eq!(correct(2, json!({"pinned": true}))["text"], "Alice works at Acme");
    for (text, [from, verb, to]) in [
        ("Alice works at Acme Ltd", ["Alice", "works_at", "Acme Ltd"]),
        ("Alice Ng works at Acme Ltd", ["Alice Ng", "works_at", "Acme Ltd"]),
        ("Alice Ng no longer works at Acme Ltd", ["Alice Ng", "no_longer_works_at", "Acme Ltd"]),
    ] {
        assert_eq!(
            correct(2, json!({"text": text}))["value"],
            json!({"from": from, "to": to, "relationType": verb})
        );
    }
    let value = json!({"name": "Acme", "entityType": "firm", "observations": ["Makes anvils"]});
    let acme = correct(1, json!({"value": value}));
    assert_eq!(acme["text"], "Acme (firm)\nMakes anvils");
    wire.put(json!({"key": acme["key"], "collection": "graph", "text": "Acme (firm)\nMakes rockets"}));
    assert_eq!(wire.get(json!({"id": ids[1]}))["value"]["observations"], json!(["Makes rockets"]));
    let Value::Object(mut corrected) = wire.get(json!({"id": ids[1]})) else { panic!() };
    corrected.retain(|field, _| ["tier", "collection", "text", "value", "meta"].contains(&field.as_str()));
    assert_eq!(wire.put(Value::Object(corrected)), ids[1], "the corrected memory is found as a duplicate");

    wire.refused("update", json!({"id": ids[2], "set": {"text": "Nonsense"}}), "invalid_request", "verb");
    wire.refused("update", json!({"id": ids[1], "set": {"text": "Alice (firm)"}}), "conflict", "already has");
}
