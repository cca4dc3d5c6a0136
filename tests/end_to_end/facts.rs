//! Facts that change: similar memories, history, the dates of edits, and how each surface shows them.

use crate::support::*;

fn id_in(reply: &str) -> String {
    reply.split(['[', ']']).nth(1).unwrap().into()
}

fn history(wire: &mut Wire, id: &Value) -> Vec<Value> {
    each(&wire.ok("history", json!({"id": id}))["memories"], "text")
}

#[test]
fn a_put_lists_the_nearest_earlier_memories_of_its_own_place() {
    let (home, mut wire) = start_with_model(Home::online());
    let old = "I live in Leeds on Garden Street";
    let ids = wire.put_all([
        json!({"text": old, "observed_at": DAY}),
        json!({"text": "The build uses ninja", "observed_at": DAY}),
        json!({"text": "Tea is better without milk", "observed_at": DAY}),
        json!({"text": "I live in Hull now", "observed_at": 9 * DAY}),
        json!({"text": old, "collection": "other"}),
        json!({"text": old, "session": "s"}),
    ]);
    home.connect("other").put(json!({"text": "We moved house to York"}));
    wire.settle();
    let put =
        json!({"text": "We moved house to York", "observed_at": 5 * DAY, "similar": 2, "request_key": "r"});
    let stored = wire.ok("put", &put);
    let similar = each(&stored["similar"], "id");
    assert!(similar.len() == 2 && similar[0] == ids[0] && ids[1..3].contains(&similar[1]), "{stored}");
    assert_eq!(wire.ok("put", &put), stored);
    assert_eq!(wire.ok("analytics", json!({}))["most_recalled"], json!([]));
    assert!(wire.ok("put", json!({"text": "No list was asked for"})).get("similar").is_none());
}

#[test]
fn without_a_model_similar_memories_are_found_by_their_words() {
    let (_home, mut wire) = start();
    assert_eq!(wire.ok("put", json!({"text": "Standup is at nine", "similar": 3}))["similar"], json!([]));
    wire.put(json!({"text": "Tea without milk"}));
    let stored = wire.ok("put", json!({"text": "Standup moved to ten", "similar": 3}));
    assert_eq!(each(&stored["similar"], "text"), ["Standup is at nine"]);
    assert!(stored["notice"].as_str().unwrap().contains("keyword"));
    assert_eq!(wire.ok("put", json!({"value": 1, "similar": 3}))["similar"], json!([]));

    wire.refused("put", json!({"text": "t", "similar": 101}), "too_large", "`similar`");
    let batch = json!({"ops": [{"op": "put", "args": {"text": "t", "similar": 1}}]});
    wire.refused("batch", batch, "invalid_request", "similar");
    assert_eq!(wire.count(json!({})), 4);
}

#[test]
fn history_follows_the_chain_both_ways_and_survives_a_cycle() {
    let (home, mut wire) = start();
    let first = wire.put(json!({"text": "first", "key": "k"}));
    let second = wire.put(json!({"text": "second", "supersedes": [first], "observed_at": DAY}));
    let merged = wire.put(json!({"text": "merged", "observed_at": 0}));
    let third = wire.put(json!({"text": "third", "supersedes": [second, merged]}));
    let other = wire.put(json!({"text": "other"}));
    wire.ok("link", json!({"from": other, "type": "child_of", "to": second}));
    assert_eq!(history(&mut wire, &second), ["first", "second", "third"]);
    assert_eq!(history(&mut wire, &third), ["merged", "first", "second", "third"]);
    assert_eq!(history(&mut wire, &other), ["other"]);
    assert_eq!(
        each(&home.json(&["history", "--key", "k"])["memories"], "text"),
        ["first", "second", "third"]
    );
    home.connect("other").refused("history", json!({"id": first}), "not_found", "no such memory");

    wire.ok("link", json!({"from": first, "type": "supersedes", "to": third}));
    assert_eq!(history(&mut wire, &first).len(), 4);
}

#[test]
fn a_fact_that_becomes_true_again_is_a_new_step_in_its_history() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"text": "Lives in Leeds", "pinned": true}));
    home.set_clock(START + DAY);
    let york = wire.put(json!({"text": "Lives in York"}));
    home.set_clock(START + 2 * DAY);
    let back = wire.put(json!({"text": "Lives in Leeds", "supersedes": [york]}));
    assert_eq!(history(&mut wire, &back), ["Lives in Leeds", "Lives in York", "Lives in Leeds"]);
    assert_eq!(wire.recalled(json!({"query": "lives"}), "pinned"), [true]);
    assert!(wire.recalled(json!({"query": "lives", "as_of": START + DAY}), "id").contains(&york));
}

#[test]
fn an_edit_is_dated_and_a_pin_is_not() {
    let (mut home, mut wire) = start_with_clock();
    home.variables.insert("TZ", "UTC".into());
    let id = wire.put(json!({"text": "Standup is at nine", "key": "k"}));
    let mut edited_at = |day: i64, op: &str, args: Value| {
        home.set_clock(START + day * DAY);
        wire.ok(op, with(&json!({"key": "k"}), args));
        wire.get(json!({"id": id}))["edited_at"].as_i64().map(|time| (time - START) / DAY)
    };
    assert_eq!(edited_at(1, "update", json!({"set": {"pinned": true, "text": "Standup is at nine"}})), None);
    assert_eq!(edited_at(2, "update", json!({"set": {"text": "Standup is at ten"}})), Some(2));
    assert_eq!(edited_at(3, "update", json!({"unset": ["pinned"]})), Some(2));
    assert_eq!(
        edited_at(4, "update", json!({"set": {"text": "Standup is at six", "observed_at": START}})),
        None
    );
    assert_eq!(edited_at(5, "put", json!({"text": "Standup is at noon"})), Some(5));
    assert!(home.run(&["recall", "standup"]).contains("2030-01-06 00:00 · edited"));

    let exported = home.write("export.jsonl", home.run(&["export"]));
    home.run(&["import", &exported, "--user", "copy"]);
    assert_eq!(home.connect("copy").get(json!({"key": "k"}))["edited_at"], START + 5 * DAY);
}

#[test]
fn the_command_line_shows_similar_memories_and_looks_back() {
    let (home, _wire) = start();
    let old = home.json(&["remember", "The office is in Leeds", "--observed-at", "2024-05-08T15:00"]);
    let old = old["id"].as_str().unwrap();
    let new = ["remember", "The office is in York", "--observed-at", "2024-06-01"];
    assert!(home.run(&[&new[..], &["--similar", "3"]].concat()).contains(old));
    home.run(&[&new[..], &["--supersedes", old]].concat());
    for command in ["recall", "context"] {
        let cities = |as_of: &str| {
            let shown = home.run(&[command, "office", "--as-of", as_of]);
            ["Leeds", "York"].into_iter().filter(|city| shown.contains(city)).collect::<Vec<_>>()
        };
        assert!(cities("2024-05-08T14:00").is_empty());
        assert_eq!([cities("2024-05-08"), cities("2024-06-01")], [["Leeds"], ["York"]]);
        assert!(home.fails(&[command, "office", "--as-of", "soon"]).contains("2024-05-08"));
    }
}

#[test]
fn an_agent_retires_a_fact_in_its_next_call() {
    let station = Workstation::new();
    let [mut shop, mut blog] = ["shop", "blog"].map(|project| station.mcp(&["--project", project]));
    let old =
        station.run(BARE, &["remember", "The office is in Leeds", "--pin", "--observed-at", "2024-05-08"]);
    let old = old.split_whitespace().last().unwrap();
    let hidden = id_in(&blog.call("remember", json!({"text": "The blog's office is closed"})).unwrap());

    let fact = json!({"text": "The office is in York"});
    let saved = shop.call("remember", fact.clone()).unwrap();
    assert!(saved.contains(old) && saved.contains("`replaces`") && !saved.contains(&hidden), "{saved}");
    let refused = shop.call("remember", with(&fact, json!({"replaces": [old, hidden]}))).unwrap_err();
    assert!(refused.contains(&hidden) && shop.call("context", json!({})).unwrap().contains("Leeds"));
    let again = shop.call("remember", with(&fact, json!({"replaces": old}))).unwrap();
    assert_eq!(
        again,
        format!("Already remembered as [{}] (global)\nIt replaces [{old}] (global)", id_in(&saved))
    );

    let briefing = blog.call("context", json!({})).unwrap();
    assert!(briefing.contains("pinned) The office is in York") && !briefing.contains("Leeds"), "{briefing}");
    let chain = shop.call("history", json!({"id": old})).unwrap();
    assert_eq!(chain.lines().map(id_in).collect::<Vec<_>>(), [old.to_owned(), id_in(&saved)]);
    for tool in ["recall", "context"] {
        let then = shop.call(tool, json!({"query": "office", "as_of": "2024-05-08"})).unwrap();
        assert!(then.contains("Leeds") && !then.contains("York"), "{then}");
        assert!(
            shop.call(tool, json!({"query": "office", "as_of": "soon"})).unwrap_err().contains("`as_of`")
        );
    }
}

#[test]
fn hits_show_the_passage_that_matched_and_mark_what_is_later() {
    let (home, mut wire) = start_with_model(Home::online());
    let filler = "The meeting covered the budget and the hiring plan in some detail. ".repeat(25);
    wire.put(json!({"text": format!("{filler}The spare key is under the blue flowerpot. {filler}")}));
    let old = wire.put(json!({"text": "My dentist is Dr Patel", "observed_at": 400 * DAY}));
    wire.put(json!({"text": "My dentist is Dr Okafor", "observed_at": 800 * DAY}));
    wire.put(
        json!({"tier": "discovery", "text": "A thermoelectric candidate", "value": {"formula": "SnSe"}}),
    );
    wire.settle();
    let mut host = McpHost::start(&mut home.command(&["mcp", "--project", ""]));
    let later = format!("later than {}", old.as_str().unwrap());
    for (query, wanted) in [
        ("Where is the spare key?", "under the blue flowerpot"),
        ("Who is my dentist?", &later),
        ("thermoelectric candidate", "formula: SnSe"),
    ] {
        let over_mcp = ["recall", "context"].map(|tool| host.call(tool, json!({"query": query})).unwrap());
        for shown in over_mcp.into_iter().chain([home.run(&["recall", query])]) {
            assert!(shown.contains(wanted), "{query}: {shown}");
        }
    }
    let unrelated = host.call("recall", json!({"query": "How do volcanoes form?"})).unwrap();
    assert!(unrelated.starts_with("Nothing matches"), "{unrelated}");
}

#[test]
fn status_and_doctor_say_when_the_memories_are_not_english() {
    let (home, mut wire) = start_with_model(Home::online());
    let advised = |user: &str| {
        ["status", "doctor"]
            .map(|command| home.run(&[command, "--user", user]).contains("memoryd model multilingual"))
    };
    let texts =
        ["请把发票寄到港口路12号", "Ich wohne seit einem Jahr in der Gartenstraße", "The build uses ninja"];
    wire.put_all(texts.map(|text| json!({"text": text})));
    let mut other = home.connect("other");
    other.put_all([texts[0], texts[2], "I drink my tea without milk"].map(|text| json!({"text": text})));
    assert_eq!([advised("default"), advised("other")], [[true; 2], [false; 2]]);
}

#[test]
fn one_command_switches_the_model_and_keeps_the_rest_of_the_settings() {
    let home = Home::online();
    let config = || std::fs::read_to_string(home.path("config.toml")).unwrap();
    let before = "# Mine.\n[embedding]\nmodel = 'none' # For now.\n";
    home.write("config.toml", before);
    home.run(&["remember", "Billing address is 12 Harbour Road"]);
    std::fs::create_dir(home.path("empty")).unwrap();
    assert!(home.fails(&["model", &home.place("empty")]).contains("nothing was changed"));
    assert_eq!(config(), before);

    home.run(&["model", "english"]);
    assert_eq!(config(), before.replace("'none'", "\"Xenova/all-MiniLM-L6-v2\""));
    let mut wire = home.connect("default");
    wire.settle();
    assert_eq!(wire.recalled(json!({"query": "where do invoices go?", "mode": "semantic"}), "version"), [1]);

    home.run(&["stop"]);
    for written in
        ["", "user = 'me'", "[embedding]", "[EMBEDDING] # x\r\n[cache]\r\n", "embedding.timeout = '5s'\n"]
    {
        home.write("config.toml", written);
        home.run(&["model", "none"]);
        assert_eq!(home.run(&["model"]), "none\n", "{written}");
        assert!(written.lines().all(|line| config().contains(line)), "{written}");
    }
}
