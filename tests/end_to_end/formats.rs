//! Importing other programs' files.

use crate::support::*;

const SAMPLES: [&str; 9] = [
    "graph.jsonl",
    "mem0.json",
    "prism.jsonl",
    "chat.json",
    "chatgpt.json",
    "claude.json",
    "facts.csv",
    "facts.json",
    "notes.md",
];

fn sample(name: &str) -> String {
    format!("{}/tests/data/imports/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The commands' local time is two hours ahead of UTC.
fn start_in_a_zone() -> (Home, Wire) {
    let (mut home, wire) = start_with_clock();
    home.variables.insert("TZ", "EET-2".into());
    (home, wire)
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
        home.connect("u1").rows(&["key", "tier", "session", "agent", "meta", "observed_at"]),
        json!([["m1", "user", "r1", "planner", {"topic": "travel"}, 1_715_176_560_120_u64]])
    );
    assert_eq!(home.connect("u2").rows(&["meta"]), json!([[{"categories": ["health"]}]]));
    assert_eq!(wire.rows(&["text"]), json!([["Deploys go out on Tuesdays"]]));

    let one_user = json!({"user_id": "ann", "count": 1, "results": [{"memory": "Likes tea"}]});
    let report = home.run(&["import", &home.write("one.json", one_user.to_string())]);
    assert_eq!(report, "Imported 1 memory\nThe file names a user: give --user ann to see their memories\n");
}

#[test]
fn a_last_day_in_words_and_a_fenced_table_are_read_as_meant() {
    let (home, mut wire) = start_in_a_zone();
    let brief = json!([{"id": "m", "memory": "brief", "expiration_date": "10 May 2031"}]);
    home.run(&["import", &home.write("mem0.json", brief.to_string())]);
    home.run(&["import", &home.write("table.csv", "```csv\ntext,topic\nlasting,any\n```\n")]);
    let expected = json!([["brief", 1_936_224_000_000_u64], ["lasting", null]]);
    assert_eq!(wire.rows(&["text", "expires_at"]), expected);
}

#[test]
fn prisms_rows_keep_their_vectors_and_provenance() {
    let (home, mut wire) = start_in_a_zone();
    home.run(&["import", &sample("prism.jsonl")]);
    assert_eq!(
        wire.rows(&["key", "author", "model", "meta", "observed_at"]),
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
    assert_eq!(
        report,
        "Imported 6 memories; skipped 1 instructing the model; skipped 1 with an image, a sound or a file\n"
    );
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
    assert_eq!(home.connect("u").rows(&["session", "text"]), json!([["s", "hello"], ["s/2", "hello"]]));
}

#[test]
fn notes_become_bullets_and_sections() {
    let (home, mut wire) = start_in_a_zone();
    home.run(&["import", &sample("notes.md"), "--collection", "notes"]);
    assert_eq!(
        wire.listed(json!({"collections": ["notes"]}), "text"),
        [
            "Notes > Allergies: Peanuts",
            "Notes > Allergies: Shellfish\n- but not crab",
            "Notes > Deploys: They go out on Tuesdays.\n\n```sh\n# not a heading\n- not a bullet\n```",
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
    let clean = home.connect("default").rows(&names);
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
        assert_eq!(home.connect(date).rows(&names), json!([first]), "{date}");
    }
}

#[test]
fn every_format_reads_the_same_from_windows_and_is_stored_once() {
    let (home, _wire) = start_in_a_zone();
    for name in SAMPLES {
        let first = home.json(&["import", &home.write(name, std::fs::read(sample(name)).unwrap())]);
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
    let faults: [(&str, &[u8], &str); 18] = [
        (
            "a.csv",
            b"text,date\nok,\n\nx,01/02/2024",
            "line 4: `observed_at` is \"01/02/2024\", which may have its day",
        ),
        (
            "a.csv",
            b"text,date\nx,1/2/24",
            "line 2: `observed_at` is \"1/2/24\", which is not a date with a four-digit year; give --date-order",
        ),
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
        ("a.org", b"- a note", "--format"),
        ("a.csv", b"Type,Description\nNote,Likes tea", "--text-column with one of \"Type\", \"Description\""),
        ("a.json", br#"[{"body": "Likes tea"}]"#, "--text-column with one of its fields: body"),
        ("a.json", br#"[{"text": "Likes tea"}, {"text": "#, "the file ends within item 2"),
        ("a.jsonl", br#"{"text": "Likes tea", "colection": "c"}"#, "no field `colection`"),
        ("a.md", b"# Menu\n- caf\xe9", "line 2: it is not UTF-8; name its encoding, as in --encoding"),
        ("a.zip", b"PK", "not a whole zip file"),
    ];
    for (name, content, cause) in faults {
        let message = home.fails(&["import", &home.write(name, content)]);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(wire.count(json!({})), 0);
    assert_eq!(home.json(&["import", &home.place("a.org"), "--format", "markdown"])["stored"], 1);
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

#[test]
fn any_programs_records_are_read_and_their_other_fields_are_kept() {
    let (home, _wire) = start_in_a_zone();
    let time = 1_715_169_360_000_u64;
    let cases = [
        (r#"[{"text": "Likes tea"}]"#, json!(["Likes tea", START, null])),
        (r#"["Likes tea"]"#, json!(["Likes tea", START, null])),
        ("{\n\"text\": \"Likes tea\"\n}", json!(["Likes tea", START, null])),
        (r#"{"type": "fact", "content": "Likes tea"}"#, json!(["Likes tea", START, {"type": "fact"}])),
        (
            r#"{"id": 7, "text": "Likes tea", "timestamp": 1715169360, "entities": ["tea"], "importance": "high"}"#,
            json!(["Likes tea", time, {"entities": ["tea"], "id": 7, "importance": "high"}]),
        ),
        (
            r#"{"source": "app", "data": {"facts": [{"Fact": "Likes tea", "createdAt": "2024-05-08 13:56"}]}}"#,
            json!(["Likes tea", time, {"source": "app"}]),
        ),
        (
            r#"{"memory": "Likes tea", "topic": "drink", "metadata": {"topic": "taste"}, "messages": ["m1"]}"#,
            json!(["Likes tea", START, {"topic": "taste", "messages": ["m1"], "topic_2": "drink"}]),
        ),
        (
            r#"{"type": "entity", "name": "Tea", "entityType": "drink", "createdAt": "2024-05-08T11:56:00Z", "v": 2}"#,
            json!(["Tea (drink)", time, {"v": 2}]),
        ),
    ];
    for (number, (contents, expected)) in cases.into_iter().enumerate() {
        home.run(&["import", &home.write("any.json", contents), "--user", &number.to_string()]);
        let stored = home.connect(&number.to_string()).rows(&["text", "observed_at", "meta"]);
        assert_eq!(stored, json!([expected]), "{contents}");
    }
}

#[test]
fn flags_name_a_tables_text_column_date_order_and_encoding() {
    let (home, mut wire) = start_in_a_zone();
    let table = b"Exported by hand\nKind,Description,Date\nBook,Caf\xe9 guide \x96 \x805,5/13/24 1:56 PM\n";
    let file = home.write("saved.csv", table);
    let flags = ["--encoding", "windows-1252", "--text-column", "description", "--date-order", "mdy"];
    for given in [0, 2, 4] {
        let message = home.fails(&[&["import", &file], &flags[..given]].concat());
        assert!(message.contains(flags[given]), "{message}");
    }
    let report = home.run(&[&["import", &file], &flags[..]].concat());
    assert!(report.starts_with("Imported 1 memory; skipped 1 above the header\n"), "{report}");
    assert!(report.contains("`kind` cannot be \"Book\""), "{report}");
    let expected = json!([["Café guide – €5", 1_715_601_360_000_u64, {"kind": "Book"}]]);
    assert_eq!(wire.rows(&["text", "observed_at", "meta"]), expected);
}

#[test]
fn a_bad_record_refuses_the_file_unless_it_is_to_be_skipped() {
    let (home, _wire) = start();
    let files: [(&str, &[u8], &str); 6] = [
        ("own.jsonl", b"{\"text\": \"a\"}\n{\"text\": \"caf\xe9\"}\n{\"text\": \"b\"}", "line 2"),
        ("first.jsonl", b"ent\": \"cut\"}\n{\"role\": \"user\", \"content\": \"a\"}\n{\"role\": \"user\", \"content\": \"b\"}", "line 1"),
        ("list.json", b"[{\"text\": \"a\"}, {\"text\": oops}, {\"text\": \"b\"}]", "item 2"),
        ("table.csv", b"text,date\na,\nx,never\nb,", "line 3"),
        ("graph.jsonl", b"{\"type\": \"_marker\"}\n{\"name\": \"a\", \"entityType\": \"t\"}\n{\"name\": \"b\", \"entityType\": \"t\"}", "line 1"),
        ("sizes.jsonl", b"{\"vector\": [1], \"model\": \"m\"}\n{\"vector\": [1, 2], \"model\": \"m\"}\n{\"text\": \"b\"}", "line 2"),
    ];
    for (name, contents, position) in files {
        let arguments = ["import", &home.write(name, contents), "--user", name];
        let message = home.fails(&arguments);
        assert!(message.contains(position) && message.contains("--skip-bad"), "{message}");
        assert_eq!(home.connect(name).count(json!({})), 0);
        let report = home.json(&[&arguments[..], &["--skip-bad"]].concat());
        assert_eq!(
            (&report["stored"], &report["left_out"]),
            (&json!(2), &json!({"with an error": 1})),
            "{name}"
        );
        assert!(report["warnings"][0].as_str().unwrap().contains(position), "{report}");
    }
}

#[test]
fn a_forgotten_memory_of_any_format_stays_forgotten_until_it_is_revived() {
    let (mut home, mut wire) = start_in_a_zone();
    let files = SAMPLES.map(sample);
    let import = [&["import"], &files.each_ref().map(String::as_str)[..]].concat();
    home.run(&import);
    let all = wire.count(json!({}));
    let ids = wire.listed(json!({}), "id");
    wire.ok("delete", json!({"id": ids[0]}));
    wire.ok("forget", json!({"tiers": ["user", "session"]}));
    wire.ok("compact", json!({}));
    home.run(&["key", "rotate"]);

    let mut wire = home.crash_and_restart();
    let report = home.json(&import);
    assert_eq!((&report["stored"], &report["forgotten"]), (&json!(0), &json!(all)));
    wire.assert_verifies();
    assert_eq!(home.json(&[&import[..], &["--revive"]].concat())["stored"], all);
    assert_eq!(home.json(&import)["forgotten"], Value::Null);

    // Erasing the user also erases the record of what they forgot.
    wire.ok("forget", json!({"tiers": ["session"]}));
    wire.ok("forget", json!({"all": true}));
    assert_eq!(home.json(&import)["stored"], all);
}
