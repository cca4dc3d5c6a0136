//! Importing other programs' files.

use crate::support::*;

const SAMPLES: [&str; 6] = ["graph.jsonl", "mem0.json", "prism.jsonl", "chat.json", "facts.csv", "notes.md"];

fn sample(name: &str) -> String {
    format!("{}/tests/data/imports/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The commands' local time is two hours ahead of UTC.
fn start_in_a_zone() -> (Home, Wire) {
    let (mut home, wire) = start_with_clock();
    home.variables.insert("TZ", "EET-2".into());
    (home, wire)
}

fn fields(wire: &mut Wire, names: &[&str]) -> Value {
    let listed = wire.ok("list", json!({}));
    let row = |memory: &Value| names.iter().map(|name| memory[name].clone()).collect::<Value>();
    listed["memories"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_graph_is_found_by_recall_and_a_repeated_entity_loses_nothing() {
    let (home, mut wire) = start_in_a_zone();
    let report = home.run(&["import", &sample("graph.jsonl")]);
    assert_eq!(report, "Imported 3 memories; skipped 1 merged with an entity of the same name\n");
    let found = wire.recalled(json!({"query": "four people", "collections": ["graph"]}), "value");
    assert_eq!(
        found,
        [json!({"name": "Billing", "entityType": "team", "observations": ["Has four people"]})]
    );
}

#[test]
fn mem0s_memories_go_to_their_users_if_the_token_has_them_all() {
    let (mut home, mut wire) = start_in_a_zone();
    let token = wire.ok("token.create", json!({"rights": "write", "users": ["u1", "default"]}));
    home.variables.insert("MEMORYD_TOKEN", token["token"].as_str().unwrap().into());
    assert!(home.fails(&["import", &sample("mem0.json")]).contains("nothing was imported"));
    assert_eq!(home.connect("u1").count(json!({})), 0);
    home.variables.remove("MEMORYD_TOKEN");

    let report = home.json(&["import", &sample("mem0.json")]);
    assert_eq!(report, json!({"stored": 3, "skipped": 0, "expired": 1, "users": ["u1", "u2"]}));
    assert_eq!(
        fields(&mut home.connect("u1"), &["key", "tier", "session", "agent", "meta", "observed_at"]),
        json!([["m1", "user", "r1", "planner", {"topic": "travel"}, 1_715_176_560_120_u64]])
    );
    assert_eq!(fields(&mut home.connect("u2"), &["meta"]), json!([[{"categories": ["health"]}]]));
    assert_eq!(fields(&mut wire, &["text"]), json!([["Deploys go out on Tuesdays"]]));
}

#[test]
fn a_last_day_in_words_and_a_fenced_table_are_read_as_meant() {
    let (home, mut wire) = start_in_a_zone();
    let brief = json!([{"id": "m", "memory": "brief", "expiration_date": "10 May 2031"}]);
    home.run(&["import", &home.write("mem0.json", brief.to_string())]);
    home.run(&["import", &home.write("table.csv", "```csv\ntext,topic\nlasting,any\n```\n")]);
    let expected = json!([["brief", 1_936_224_000_000_u64], ["lasting", null]]);
    assert_eq!(fields(&mut wire, &["text", "expires_at"]), expected);
}

#[test]
fn prisms_rows_keep_their_vectors_and_provenance() {
    let (home, mut wire) = start_in_a_zone();
    home.run(&["import", &sample("prism.jsonl")]);
    assert_eq!(
        fields(&mut wire, &["key", "author", "model", "meta", "observed_at"]),
        json!([
            ["r1", "user", "m", {"topic": "travel"}, 1_715_170_000_000_u64],
            ["r2", null, null, null, 1_715_176_620_000_u64]
        ])
    );
    let found = wire.ok_packed("get", json!({"key": "r1", "collection": "notes", "with_vector": true}));
    assert_eq!(
        found["memory"]["vector"]["f64"].as_slice().unwrap(),
        [0.6, 0.8].map(f64::to_le_bytes).concat()
    );
}

#[test]
fn messages_become_a_conversation_and_each_line_of_them_its_own() {
    let (home, mut wire) = start_in_a_zone();
    let report = home.run(&["import", &sample("chat.json")]);
    assert_eq!(report, "Imported 6 memories; skipped 1 instructing the model\n");
    assert_eq!(
        wire.ok("context", json!({"session": "chat"}))["text"],
        "## Recent conversation\n- user: Shall we sail?\n- weather (tool call): {\"city\": \"Bergen\"}\n\
         - tool result: Rain\n- assistant: Stay home?\n- user: yes\n- user: yes\n"
    );
    let line = json!({"messages": [{"Role": "USER", "Content": "hello"}]});
    home.run_with_input(
        &["import", "-", "--session", "s", "--user", "u"],
        format!("{line}\n{line}").as_bytes(),
    );
    assert_eq!(
        fields(&mut home.connect("u"), &["session", "text"]),
        json!([["s", "hello"], ["s/2", "hello"]])
    );
}

#[test]
fn notes_become_bullets_and_sections() {
    let (home, mut wire) = start_in_a_zone();
    home.run(&["import", &sample("notes.md"), "--collection", "notes"]);
    assert_eq!(
        wire.listed(json!({"collections": ["notes"]}), "text"),
        [
            "Allergies: Peanuts",
            "Allergies: Shellfish\n- but not crab",
            "Deploys: They go out on Tuesdays.\n\n```sh\n# not a heading\n- not a bullet\n```",
            "Notes: Call the bank",
        ]
    );
    assert_eq!(wire.count(json!({"where": {"meta.headings": {"$contains": "Allergies"}}})), 2);
}

#[test]
fn a_table_is_read_however_a_spreadsheet_saves_it() {
    let (home, _wire) = start_in_a_zone();
    let names = ["text", "observed_at", "importance", "pinned", "meta"];
    let report = home.run(&["import", &sample("facts.csv")]);
    assert_eq!(report, "Imported 2 memories; skipped 1 with no text\n");
    let clean = fields(&mut home.connect("default"), &names);
    let first = json!(["Invoices go to 12 Harbour Road, Bergen", 1_715_169_360_000_u64, 0.8, true, {"topic": "billing"}]);
    assert_eq!((&clean[0], &clean[1][0]), (&first, &json!("Café closes at five\nand opens at \"nine\"")));

    let dates = [
        "08.05.2024 13:56",
        "5/8/2024 1:56 PM",
        "May 8, 2024 13:56:00",
        "8-May-2024 13:56",
        "2024/05/08 13:56",
        "Wed, 08 May 2024 11:56:00 GMT",
        "2024-05-08 11:56 UTC",
        "1715169360",
    ];
    for (date, start) in dates.iter().zip(["sep=;\n", "Notes\n\n", "Notes;;;;\n;;;;\n"].iter().cycle()) {
        let saved = format!(
            "{start} Text ;DATE;Importance;Pinned;Topic;\nInvoices go to 12 Harbour Road, Bergen;{date};80%;Yes;billing;\n"
        );
        home.run(&["import", &home.write("saved.CSV", saved), "--user", date, "--date-order", "mdy"]);
        assert_eq!(fields(&mut home.connect(date), &names), json!([first]), "{date}");
    }
}

#[test]
fn every_format_reads_the_same_from_windows_and_is_stored_once() {
    let (home, _wire) = start_in_a_zone();
    for name in SAMPLES {
        let first = home.json(&["import", &sample(name)]);
        let text =
            format!("\u{feff}{}\n\n", std::fs::read_to_string(sample(name)).unwrap()).replace('\n', "\r\n");
        for saved in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
            let again = home.json(&["import", &home.write(name, saved)]);
            assert_eq!((&again["stored"], &again["skipped"]), (&json!(0), &first["stored"]), "{name}");
        }
    }
}

#[test]
fn an_error_is_named_and_stores_nothing() {
    let (home, mut wire) = start_in_a_zone();
    let faults: [(&str, &[u8], &str); 12] = [
        (
            "a.csv",
            b"text,date\nok,\n\nx,01/02/2024",
            "line 4: `observed_at` is \"01/02/2024\", which may have its day",
        ),
        ("a.csv", b"text,date\nx,1/2/24", "line 2: `observed_at` is \"1/2/24\", which is not a date"),
        ("a.csv", b"text,date\nx,45420", "neither seconds nor milliseconds"),
        ("a.csv", b"text\nok\none, two", "line 3: it has more cells than the header"),
        ("a.csv", b"text\nok\n\"open\nswallowed", "line 3: a quote is never closed"),
        ("a.csv", b"text\nok\ncaf\xe9", "line 3: it is not UTF-8"),
        ("a.csv", b"name,age\nx,1", "no header that names a column of text"),
        ("a.json", b"[\n{\"role\": \"user\", \"content\": \"ok\"},\n]", "line 3"),
        (
            "a.json",
            br#"[{"role": "user", "content": "ok"}, {"role": "bot", "content": "x"}]"#,
            "item 2: `role`",
        ),
        (
            "a.json",
            br#"[{"id": 1, "collection": "c", "content": "x", "created_at": 1, "vector": "AAA="}]"#,
            "`vector`",
        ),
        ("a.jsonl", b"{\"name\": \"n\", \"entityType\": \"t\"}\n{\"name\": \"m\"}", "line 2: it has neither"),
        ("a.txt", b"- a note", "--format"),
    ];
    for (name, content, cause) in faults {
        let message = home.fails(&["import", &home.write(name, content)]);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(wire.count(json!({})), 0);
    assert_eq!(home.json(&["import", &home.place("a.txt"), "--format", "markdown"])["stored"], 1);
}

#[test]
fn half_an_emoji_in_any_json_becomes_a_replacement_character() {
    let (home, _) = start();
    for (name, contents) in [
        ("own.jsonl", r#"{"text": "Party \ud83c"}"#),
        ("chat.json", "[\n{\"role\": \"user\", \"content\": \"Party \\ud83c\"}\n]"),
        ("mem0.json", r#"{"results": [{"memory": "Party \ud83c", "metadata": "{\"a\": \"\\udf89\"}"}]}"#),
        (
            "graph.jsonl",
            r#"{"type": "entity", "name": "Party \ud83c", "entityType": "t", "observations": []}"#,
        ),
        ("table.csv", "text,meta\nParty \u{fffd},\"{\"\"a\"\": \"\"\\ud83c\"\"}\""),
    ] {
        home.run(&["import", &home.write(name, contents), "--user", name]);
        let texts = home.connect(name).listed(json!({}), "text");
        assert!(texts[0].as_str().unwrap().starts_with("Party \u{fffd}"), "{name}: {texts:?}");
    }
}
