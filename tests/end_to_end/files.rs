//! `import` and `export`.

use crate::support::*;

const TURNS: &str = r#"{"key": "a", "session": "s", "kind": "episodic", "observed_at": "2023-05-08T13:56:00Z", "text": "Crème brûlée?"}
{"session": "s", "observed_at": "2023-05-08T13:57:00Z", "text": "yes"}
{"session": "s", "observed_at": "2023-05-08T13:57:00Z", "text": "yes"}
{"observed_at": "2023-05-08T13:58:00Z", "text": "Likes desserts"}
"#;

#[test]
fn importing_twice_doubles_nothing_and_undoes_no_later_change() {
    let (mut home, mut wire) = start();
    let file = home.write(
        "turns.jsonl",
        format!("{{\"key\": \"a\", \"session\": \"s\", \"text\": \"draft\"}}\n{TURNS}"),
    );
    assert_eq!(home.json(&["import", &file]), json!({"stored": 4, "skipped": 1, "expired": 0}));
    wire.put(json!({"key": "a", "session": "s", "text": "changed since"}));
    let before = wire.ok("list", json!({}));

    let mut wire = home.crash_and_restart();
    assert_eq!(home.json(&["import", &file])["stored"], 0);
    assert_eq!(wire.ok("list", json!({})), before);
    let grown = format!("{TURNS}{}\n", TURNS.lines().nth(1).unwrap());
    assert_eq!(
        home.run_with_input(&["import", "-"], grown.as_bytes()),
        "Imported 1 memory; skipped 4 already stored or repeated\n"
    );
}

#[test]
fn export_then_import_loses_nothing() {
    let (home, mut wire) = start();
    let deep = (0..128).fold(Pack::Nil, |inner, _| Pack::Array(vec![inner]));
    let values = [
        pack(json!({"plain": [1, 2.0, -0.0, 0.1 + 0.2, u64::MAX, null, "é\u{2028}"], "a": {}})),
        pack(json!({"$msgpack": "wA=="})),
        pack(json!([{"$msgpack": 1}])),
        Pack::Map(vec![(1.into(), Pack::F32(0.1)), ("bytes".into(), vec![0u8, 255].into())]),
        Pack::Map(vec![("twice".into(), 1.into()), ("twice".into(), 2.into())]),
        Pack::Ext(5, vec![1, 2, 3]),
        f64::INFINITY.into(),
        Pack::Nil,
        deep,
    ];
    for value in values {
        wire.put(map([
            ("value", value.clone()),
            ("meta", map([("copy", if value.is_array() { 1.into() } else { value })])),
        ]));
    }
    wire.put(map([("vector", map([("f32", 0.1f32.to_le_bytes().to_vec().into())])), ("model", "m".into())]));
    let full = json!({
        "key": "k", "tier": "discovery", "session": "s", "collection": "c", "kind": "procedural", "origin": "intention",
        "author": "a", "text": "t", "category": "c", "vector": [0.1, 2], "model": "m", "importance": 0.1,
        "confidence": 0.9, "pinned": false, "observed_at": -1, "ttl_ms": u64::MAX, "due_at": 1, "embed": false,
    });
    wire.put_all([full.clone(), full]);
    let twin = wire.put(json!({"text": "once"}));
    wire.put(json!({"text": "twice"}));
    wire.ok("update", json!({"id": twin, "set": {"text": "twice"}}));
    wire.put_all((0..2100).map(|n| json!({"session": "s", "text": n.to_string()})));

    let file = home.path("all.jsonl").display().to_string();
    assert_eq!(home.json(&["export", &file]), json!({"exported": 2113}));
    let (other, mut copy) = start();
    for stored in [2113, 0] {
        assert_eq!(other.json(&["import", &file])["stored"], stored);
    }
    let everything = json!({"limit": 10_000, "with_vector": true});
    assert!(copy.ok_packed("list", &everything) == wire.ok_packed("list", &everything));
    assert!(other.run(&["export"]) == std::fs::read_to_string(&file).unwrap());
}

#[test]
fn an_import_keeps_the_newer_of_two_memories_with_one_key_and_later_ids_still_rise() {
    let (home, mut wire) = start_with_clock();
    wire.put_all(["a", "b"].map(|key| json!({"key": key, "text": "here"})));
    let lines = [
        json!({"id": "0100000000000000000000000A", "key": "a", "text": "older", "updated_at": "2020-01-01T00:00:00Z"}),
        json!({"id": "0300000000000000000000000B", "key": "b", "text": "newer", "updated_at": "2040-01-01T00:00:00Z"}),
        json!({"text": "over", "expires_at": "2020-01-01T00:00:00Z"}),
    ];
    let file = home.write("other.jsonl", lines.map(|line| line.to_string()).join("\n"));
    assert_eq!(home.json(&["import", &file]), json!({"stored": 1, "skipped": 1, "expired": 1}));
    assert_eq!(wire.listed(json!({}), "text"), ["here", "newer"]);
    assert!(wire.put(json!({"text": "next"})).as_str() > Some("0300000000000000000000000B"));
}

#[test]
fn an_error_on_any_line_is_named_and_nothing_is_stored() {
    let (home, mut wire) = start();
    wire.put(json!({"collection": "held", "vector": [1, 2], "model": "m"}));
    let good = "{\"text\": \"fine\", \"session\": \"s\", \"vector\": [1], \"model\": \"m\"}\n".repeat(1500);
    for (line, cause) in [
        (&br#"{"text": "cut"#[..], "not one whole JSON object"),
        (br#"[{"text": "t"}]"#, "one whole object on each line"),
        (b"{\"text\": \"caf\xe9\"}", "UTF-8"),
        (br#"{"txt": "t"}"#, "`txt`"),
        (br#"{"text": 5}"#, "`text` must be text"),
        (br#"{"text": "t", "TEXT": "u"}"#, "`text` is given twice"),
        (br#"{"text": "t", "tier": "working"}"#, "`session`"),
        (br#"{"text": "t", "id": "7"}"#, "`id`"),
        (br#"{"text": "t", "observed_at": "01/02/2024"}"#, "`observed_at`"),
        (br#"{"text": "t", "observed_at": "2024-01-02T10:00:00"}"#, "offset"),
        (br#"{"text": "t", "due_at": 1700000000}"#, "seconds or milliseconds"),
        (br#"{"value": {"$msgpack": "!"}}"#, "`value`"),
        (br#"{"vector": [0], "model": "m"}"#, "`vector`"),
        (br#"{"session": "s", "vector": [1, 2], "model": "m"}"#, "dimension_mismatch"),
        (br#"{"collection": "held", "vector": [1, 2], "model": "other"}"#, "embedding_space_mismatch"),
    ] {
        let message =
            home.fails(&["import", &home.write("faulty.jsonl", [good.as_bytes(), b"\n", line].concat())]);
        assert!(message.contains("line 1502") && message.contains(cause), "{message}");
    }
    assert_eq!(wire.count(json!({})), 1);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (home, _) = start_with_clock();
    let read = |user: &str, contents: &[u8]| {
        home.run(&["import", &home.write("saved.jsonl", contents), "--user", user]);
        let mut wire = home.connect(user);
        ["key", "session", "kind", "observed_at", "text"].map(|field| wire.listed(json!({}), field))
    };
    let clean = read("clean", TURNS.as_bytes());
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{TURNS}").encode_utf16().flat_map(bytes).collect();
    let variants: [Vec<u8>; 8] = [
        format!("\u{feff}{}", TURNS.replace('\n', "\r\n")).into(),
        format!("\n{}", TURNS.replace('\n', " \t\n\n")).trim_end().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        TURNS.replace("\"text\"", "\"Text\"").replace("episodic", "EPISODIC").into(),
        TURNS.replace("T13", " 15").replace(":00Z", ":00.000+02:00").into(),
        TURNS.replace("T13", "t13").replace(":00Z", "z").into(),
        TURNS.replace("\"2023-05-08T13:56:00Z\"", "1683554160000").into(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        assert_eq!(read(&number.to_string(), variant), clean, "variant {number}");
    }
}

#[test]
fn times_with_offsets_sort_by_the_moment_in_any_local_zone() {
    let (mut home, _) = start();
    let lines = r#"{"text": "second", "observed_at": "2024-03-01T08:00:00Z"}
{"text": "first", "observed_at": "2024-03-01T09:00:00+02:00"}"#;
    for zone in ["UTC0", "PST8", "NZST-12"] {
        home.variables.extend([("TZ", zone.into()), ("MEMORYD_USER", zone.into())]);
        home.run_with_input(&["import", "-"], lines.as_bytes());
        assert_eq!(each(&home.json(&["list"])["memories"], "text"), ["first", "second"]);
    }
}

#[test]
fn an_export_brings_its_settings_and_overrides_none_and_deletes_nothing() {
    let (home, mut wire) = start();
    wire.put(json!({"collection": "log", "text": "exported"}));
    wire.ok("collection.configure", json!({"collection": "log", "max_items": 1, "evict": "least_used"}));
    wire.ok("context.configure", json!({"max_tokens": 500}));
    wire.ok("discovery.configure", json!({"min_confidence": 0.9, "schemas": {"bug": {"type": "object"}}}));
    wire.ok("index.create", json!({"path": "meta.topic", "type": "text"}));
    let shop = json!({"name": "shop", "collections": ["project:shop", "project:old"], "checkouts": [], "capture": false});
    wire.ok("project.configure", json!({"projects": [shop]}));
    let file = home.write("all.jsonl", home.run(&["export"]));
    for flags in [&["--no-settings"][..], &["--collection", "log"]] {
        assert_eq!(home.run(&[&["export"], flags].concat()).lines().count(), 1);
    }

    assert_eq!(home.run(&["import", &file, "--user", "new"]), "Imported 1 memory and 5 settings\n");
    for op in ["settings.get", "project.list"] {
        assert_eq!(home.connect("new").ok(op, json!({})), wire.ok(op, json!({})));
    }
    assert_eq!(
        home.json(&["import", &file, "--user", "new"]),
        json!({"stored": 0, "skipped": 1, "expired": 0})
    );

    let mut used = home.connect("used");
    used.put_all(["a", "b"].map(|text| json!({"collection": "log", "text": text})));
    used.ok("context.configure", json!({"max_tokens": 900}));
    let report = home.run(&["import", &file, "--user", "used"]);
    assert!(report.contains("set differently here") && report.contains("could delete memories"), "{report}");
    assert_eq!(used.count(json!({})), 3);
    assert_eq!(used.ok("settings.get", json!({}))["context"], json!({"max_tokens": 900}));
}

#[test]
fn a_source_id_identifies_a_memory_through_an_edit_a_backup_and_forgetting() {
    let (home, mut wire) = start();
    let turn = |text: &str| json!({"memories": [{"source_id": "turn 1", "session": "s", "text": text}]});
    assert_eq!(wire.ok("import", turn("first"))["stored"], 1);
    assert_eq!(wire.ok("import", turn("reworded"))["skipped"], 1);
    wire.ok("forget", json!({"session": "s"}));
    assert_eq!(wire.ok("import", turn("first"))["forgotten"], 1);

    wire.put(json!({"text": "kept"}));
    wire.ok("backup.begin", json!({}));
    let backup = wire.read_backup();
    let mut other = Home::offline();
    std::fs::copy(home.path("key"), other.path("key")).unwrap();
    let mut restored = other.serve();
    restored.restore(json!({}), &backup).unwrap();
    assert_eq!(restored.ok("import", turn("first"))["forgotten"], 1);
}
