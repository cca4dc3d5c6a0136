//! What recall and context give an agent in long, repetitive conversations whose facts change.

use crate::support::*;

const NOTES: [&str; 10] = [
    "The boiler was serviced by a local firm",
    "Deploys are frozen on Fridays",
    "The cat needs her flea drops",
    "Bought a second-hand cello",
    "The staging database runs PostgreSQL 16",
    "Tomatoes grow best along the south wall",
    "The passport is in the grey folder",
    "Signed up for a pottery class",
    "The van's rear tyre is worn",
    "Grandmother's ring went to the jeweller",
];

fn with_model() -> (Home, Wire) {
    start_with_model(Home::online().with_clock())
}

fn hits(wire: &mut Wire, ask: Value) -> Vec<Value> {
    wire.ok("recall", ask)["hits"].as_array().unwrap().clone()
}

fn keys(wire: &mut Wire, query: &str) -> Vec<Value> {
    wire.recalled(json!({"query": query}), "key")
}

fn context_text(wire: &mut Wire, ask: Value) -> String {
    wire.ok("context", ask)["text"].as_str().unwrap().into()
}

fn fact(key: &str, days_ago: i64, text: &str) -> Value {
    json!({"key": key, "text": text, "observed_at": START - days_ago * DAY})
}

fn said(session: &str, origin: &str, text: &str) -> Value {
    json!({"session": session, "origin": origin, "text": text})
}

/// Returns about 500 bytes for each of `paragraphs`.
fn filler(paragraphs: usize) -> String {
    let line = |n: usize| format!("Item {n} of the minutes records that the committee approved its agenda. ");
    (0..7 * paragraphs).map(line).collect()
}

#[test]
fn a_persons_statement_beats_long_replies_and_a_reply_is_found_when_it_is_the_answer() {
    let (_home, mut wire) = with_model();
    let advice = "A wedding budget should cover the venue, the food and the music. Set a budget for the wedding early. ";
    wire.put_all(
        (0..4).map(|n| said(&n.to_string(), "intention", &format!("Plan {n}. {}", advice.repeat(15)))),
    );
    let reply = format!("{}Soak the grout in oxalic acid overnight. {}", filler(4), filler(2));
    wire.put_all([
        with(&said("a", "observation", "Our wedding budget is 9,000 pounds"), json!({"key": "told"})),
        said("b", "observation", "The bathroom grout is stained"),
        with(&said("c", "intention", &reply), json!({"key": "reply"})),
    ]);
    wire.settle();
    let found = hits(&mut wire, json!({"query": "How large is our wedding budget?", "explain": true}));
    assert_eq!(found[0]["memory"]["key"], "told");
    assert!(["length", "reply"].iter().all(|part| found[1]["explanation"][part].as_f64().unwrap() < 0.0));
    for query in ["What did you say to soak the grout in?", "Which acid should the grout soak in?"] {
        assert_eq!(keys(&mut wire, query)[0], "reply", "{query}");
    }
}

#[test]
fn an_instruction_and_the_turn_that_brings_up_a_subject_gain() {
    let (_home, mut wire) = start();
    let turn = |key: &str, text: &str| json!({"session": "s", "key": key, "text": text});
    wire.put_all([turn("first", "The invoice came"), turn("echo", "That invoice again")]);
    wire.put(json!({"key": "rule", "text": "Always send an invoice as PDF"}));
    let found = hits(&mut wire, json!({"query": "invoice", "explain": true}));
    let gainers = |part: &str| {
        let gaining = found.iter().filter(|hit| hit["explanation"][part].as_f64().unwrap() > 0.0);
        each(&gaining.cloned().collect(), "key")
    };
    assert_eq!(gainers("instruction"), ["rule"]);
    assert_eq!(gainers("topic"), ["rule", "first"]);
}

#[test]
fn repeats_of_a_question_and_its_reply_do_not_bury_the_fact() {
    let (_home, mut wire) = with_model();
    let told = "I live in Leeds on Garden Street";
    wire.put(said("first", "observation", told));
    let questions = ["What is my address?", "what's my address again?", "Remind me, what is my address?"];
    let replies = ["I don't have your address on file.", "Sorry, I don't have your address on file."];
    for sessions in [0..12, 12..80] {
        wire.put_all(sessions.flat_map(|n| {
            let session = n.to_string();
            [said(&session, "observation", questions[n % 3]), said(&session, "intention", replies[n % 2])]
        }));
        wire.settle();
        assert!(wire.recalled(json!({"query": questions[0], "limit": 5}), "text").contains(&json!(told)));
        let text = context_text(&mut wire, json!({"query": questions[0]}));
        assert!(text.contains(told) && text.lines().count() <= 6, "{text}");
    }
}

#[test]
fn many_facts_with_many_copies_each_take_one_place() {
    let (_home, mut wire) = start();
    // The facts with fewer words match better.
    let text = |n: usize| format!("Backups run{}", " nightly".repeat(n));
    for (round, copies) in [3, 10, 60].into_iter().enumerate() {
        let collection = round.to_string();
        wire.put_all(
            (0..30 * copies)
                .map(|n| json!({"collection": collection, "key": n.to_string(), "text": text(n % 30)})),
        );
        let found = wire.recalled(
            json!({"query": "backups", "mode": "keyword", "collections": [collection], "limit": 10}),
            "text",
        );
        assert_eq!(found, (0..10).map(text).collect::<Vec<_>>(), "{copies} copies");
    }
}

#[test]
fn statements_that_differ_in_one_detail_are_not_copies() {
    let (_home, mut wire) = with_model();
    let texts = [
        "The sample is kept at -20 degrees",
        "The sample is kept at 20 degrees",
        "The sample is not kept at 20 degrees",
        "The sample is harder than the mould",
        "The mould is harder than the sample",
        "The sample contains Co",
        "The sample contains CO",
    ];
    wire.put_all(texts.map(|text| json!({"text": text})));
    wire.put(json!({"text": "the sample contains CO."}));
    wire.settle();
    let found = hits(&mut wire, json!({"query": "sample", "explain": true}));
    let copies: Value = found.into_iter().filter(|hit| hit["explanation"]["repeat"] != 0.0).collect();
    let copies = each(&copies, "text");
    assert!(copies.len() == 1 && copies[0].as_str().unwrap().contains("CO"), "{copies:?}");
}

#[test]
fn a_query_that_is_only_a_time_is_decided_by_the_time() {
    let mut home = Home::online().with_clock();
    home.variables.insert("TZ", "UTC".into());
    let (home, mut wire) = start_with_model(home);
    home.set_clock(START + 12 * HOUR);
    wire.put_all((0..).zip(NOTES).map(|(n, text)| fact(&n.to_string(), 10 + n, text)));
    wire.put_all([
        fact("decoy", 30, "Yesterday I did nothing at all"),
        fact("august", 140, "Painted the shed"),
        json!({"key": "morning", "text": "Fixed the login bug", "observed_at": START - 15 * HOUR}),
        json!({"key": "evening", "text": "Dinner with the neighbours", "observed_at": START - 4 * HOUR}),
        json!({"key": "today", "text": "Watered the ferns", "observed_at": START + 11 * HOUR}),
    ]);
    wire.settle();
    for (query, expected) in [
        ("What did I do yesterday?", vec!["evening", "morning"]),
        ("what happened in the past 24 hours", vec!["evening", "today"]),
        ("last couple of hours", vec!["today"]),
        ("What did we discuss before October?", vec!["august"]),
        ("anything since Monday?", vec!["evening", "morning", "today"]),
        ("between July and September", vec!["august"]),
    ] {
        let mut first = wire.recalled(json!({"query": query, "limit": expected.len()}), "key");
        first.sort_by_key(Value::to_string);
        assert_eq!(first, expected, "{query}");
    }
}

#[test]
fn identifiers_emoji_and_inflected_words_match_by_keyword() {
    let (_home, mut wire) = start();
    let cases = [
        ("Call getUserProfile first", "user profile"),
        ("The HTTPServer restarts", "server"),
        ("parse_config_file is slow", "parseConfigFile"),
        ("build 🔴", "🔴"),
        ("build 🟢", "🟢"),
        ("Ich habe zwei Katzen", "Katze"),
        ("Nous avons mangé dans le jardin", "manger"),
        ("Las canciones de mi abuela", "canción"),
        ("Мы купили новую машину", "машина"),
    ];
    wire.put_all(cases.map(|(text, _)| json!({"text": text})));
    for (text, query) in cases {
        assert_eq!(wire.recalled(json!({"query": query}), "text"), [text], "{query}");
    }
}

#[test]
fn an_english_models_cosine_does_not_count_for_other_languages() {
    let (_home, mut wire) = with_model();
    let texts =
        ["好的，记下了", "Ich habe das nicht verstanden", "🟢", "We flew to Los Angeles via Rio de Janeiro"];
    wire.put_all(texts.map(|text| json!({"text": text})));
    wire.settle();
    for query in ["明天天气怎么样？", "Wo ist der nächste Bahnhof?", "🔴"] {
        let recalled = wire.ok("recall", json!({"query": query}));
        assert_eq!(recalled["hits"], json!([]), "{query}");
        assert!(recalled["notice"].as_str().unwrap().contains("only English"));
    }
    assert_eq!(wire.recalled(json!({"query": "a plane trip"}), "text"), [texts[3]]);
    assert_eq!(wire.recalled(json!({"query": "记下", "mode": "semantic"}), "text"), [texts[0]]);
}

#[test]
fn the_later_of_two_equal_answers_is_first_unless_both_hold() {
    let (_home, mut wire) = with_model();
    let ids = wire.put_all([
        fact("new", 1, "The head office is in Novi Sad, by the river"),
        fact("old", 90, "The head office is in London"),
        fact("linux", 90, "The installer supports Linux"),
        fact("windows", 1, "The installer now supports Windows too"),
        fact("run 14", 90, "Run 14 gave a yield of 62%"),
        fact("run 15", 1, "Run 15 gave a yield of 71%"),
    ]);
    wire.settle();
    for mode in ["hybrid", "keyword"] {
        let ask = json!({"query": "Where is the head office?", "mode": mode, "explain": true});
        let found = hits(&mut wire, ask.clone());
        assert_eq!(each(&json!(found[..2]), "key"), ["new", "old"], "{mode}");
        assert_eq!(found[0]["later_than"], ids[1]);
        assert!(found[0]["explanation"]["later"].as_f64().unwrap() > 0.0);
        assert_eq!(wire.recalled(with(&ask, json!({"limit": 1})), "key"), ["new"]);
    }
    assert_eq!(keys(&mut wire, "What yield did run 14 give?")[..2], ["run 14", "run 15"]);
    assert_eq!(keys(&mut wire, "Which systems does the installer support?")[..2], ["linux", "windows"]);
}

#[test]
fn a_change_in_other_words_comes_with_the_old_fact_marked_as_later() {
    let (_home, mut wire) = with_model();
    let old = wire.put(fact("old", 60, "Crashes are reported to Bugsnag"));
    wire.put(fact("new", 2, "We dropped Bugsnag for a self-hosted tracker"));
    // Among more than 1,024 vectors, the search goes by their sign codes.
    for crowd in [0..10, 10..1100] {
        wire.put_all(crowd.map(|n| fact(&n.to_string(), 30, &format!("{} ({n})", NOTES[n % 10]))));
        wire.settle();
        let found = hits(&mut wire, json!({"query": "Where are crashes reported?", "limit": 2}));
        assert_eq!(each(&json!(found), "key"), ["old", "new"]);
        assert_eq!((found[0].get("later_than"), &found[1]["later_than"]), (None, &old));
        let text = context_text(&mut wire, json!({"query": "Where are crashes reported?"}));
        assert!(text.contains("to Bugsnag\n- [2029-12-30, later] new: We dropped"), "{text}");
    }
}

#[test]
fn as_of_gives_what_was_true_then() {
    let (_home, mut wire) = start_with_clock();
    let mut last = Vec::new();
    for (town, days_ago) in [("Leeds", 30), ("York", 20), ("Hull", 10)] {
        let moved = fact(town, days_ago, &format!("Home is {town}"));
        last = vec![wire.put(with(&moved, json!({"supersedes": last})))];
    }
    wire.put(with(&said("s", "observation", "Hello"), json!({"observed_at": START - DAY})));
    for (days_ago, expected) in [(31, None), (30, Some("Leeds")), (15, Some("York")), (10, Some("Hull"))] {
        let ask = json!({"query": "home", "as_of": START - days_ago * DAY});
        assert_eq!(wire.recalled(ask.clone(), "key"), Vec::from_iter(expected));
        let context = wire.ok("context", with(&ask, json!({"session": "s"})));
        assert_eq!(each(&context["sections"]["user"], "key"), Vec::from_iter(expected));
        assert_eq!(context["sections"]["short_term"], json!([]));
    }
}

#[test]
fn a_context_dates_a_fact_by_its_last_edit() {
    let (home, mut wire) = start_with_clock();
    wire.put_all([fact("rent", 0, "The rent is 900"), fact("deposit", 0, "The rent deposit is 1,000")]);
    home.set_clock(START + 2 * DAY);
    wire.ok("update", json!({"key": "rent", "set": {"text": "The rent is 950"}}));
    wire.ok("update", json!({"key": "deposit", "set": {"importance": 0.9}}));
    let text = context_text(&mut wire, json!({"query": "rent"}));
    assert!(
        text.contains("[2030-01-03] rent: The rent is 950") && text.contains("[2030-01-01] deposit"),
        "{text}"
    );
}

#[test]
fn a_context_fills_its_budget_with_relevant_turns_unless_given_a_number() {
    let (_home, mut wire) = start();
    wire.put_all((0..40).map(|n| said(&n.to_string(), "observation", &format!("Kiln firing {n} went well"))));
    wire.put_all(NOTES.map(|text| said(text, "observation", text)));
    let mut turns = |ask: Value| wire.ok("context", ask)["sections"]["long_term"].as_array().unwrap().len();
    assert_eq!(turns(json!({"query": "kiln firing"})), 40);
    assert_eq!(turns(json!({"query": "kiln firing", "long_term": 3})), 3);
}

#[test]
fn an_unrelated_prompt_gets_nothing_and_a_loose_paraphrase_is_relevant() {
    let (_home, mut wire) = with_model();
    let billing = "Billing address is 12 Harbour Road";
    wire.put_all([billing, NOTES[2], NOTES[3]].map(|text| json!({"text": text})));
    for turns in [0..3, 3..300] {
        wire.put_all(
            turns.map(|n| said(&(n / 10).to_string(), "observation", &format!("{} ({n})", NOTES[n % 10]))),
        );
        wire.settle();
        for query in ["How do volcanoes form?", "Explain the rules of castling in chess"] {
            assert_eq!(context_text(&mut wire, json!({"query": query})), "");
            assert!(hits(&mut wire, json!({"query": query, "only_relevant": true})).is_empty());
            assert!(!hits(&mut wire, json!({"query": query})).is_empty());
        }
        let ask = json!({"query": "where do invoices go?"});
        assert!(context_text(&mut wire, ask.clone()).contains(billing));
        assert!(wire.recalled(with(&ask, json!({"only_relevant": true})), "text").contains(&json!(billing)));
    }
}

#[test]
fn a_long_memory_is_shown_by_its_passages_that_match() {
    let (_home, mut wire) = with_model();
    let needle = "The spare key hangs behind the boiler.";
    let loose = "Our spaniel barks at the postman and chews his lead. The puppy needs a walk twice a day. ";
    wire.put(
        json!({"text": format!("{}{needle} {}{}{}", filler(20), filler(20), loose.repeat(5), filler(5))}),
    );
    wire.settle();
    for (query, passage) in [("Where is the spare key?", needle), ("pet dog", "Our spaniel barks")] {
        let excerpt = hits(&mut wire, json!({"query": query}))[0]["excerpt"].as_str().unwrap().to_owned();
        assert!(excerpt.contains(passage) && excerpt.starts_with("[…] ") && excerpt.len() < 700, "{excerpt}");
        let context = wire.ok("context", json!({"query": query, "max_tokens": 200}));
        let shown = context["notes"][0]["excerpt"].as_str().unwrap();
        assert!(shown.contains(passage) && context["text"].as_str().unwrap().contains(shown), "{context}");
    }
}

#[test]
fn pinned_memories_and_due_reminders_are_the_last_to_go() {
    let (_home, mut wire) = start_with_clock();
    wire.put(json!({"text": "Allergic to peanuts", "pinned": true}));
    wire.put(json!({"text": "Call the vet", "due_at": START}));
    wire.put(json!({"text": filler(80), "pinned": true}));
    wire.put_all((0..10).map(|n| said("s", "observation", &format!("Turn {n}. {}", filler(1)))));
    for max_tokens in [60, 400, 4000] {
        let text =
            context_text(&mut wire, json!({"session": "s", "query": "minutes", "max_tokens": max_tokens}));
        assert!(text.contains("Allergic to peanuts") && text.contains("Call the vet"), "{text}");
        assert_eq!(text.contains("Turn 9"), max_tokens > 60, "{text}");
    }
}

#[test]
fn a_discovery_is_shown_with_its_short_fields_and_found_by_them() {
    let (mut home, mut wire) = start_with_clock();
    let finding = |formula: &str, points: usize| {
        let value = json!({"formula": formula, "cell": {"a": 4.5}, "spectrum": vec![0.25; points]});
        json!({"tier": "discovery", "key": formula, "text": "A good conductor", "confidence": 0.9, "value": value})
    };
    wire.put_all([finding("SnSe", 20), finding("PbTe", 2000)]);
    assert_eq!(keys(&mut wire, "PbTe"), ["PbTe"]);
    let mut wire = home.crash_and_restart();
    let text = context_text(&mut wire, json!({"query": "conductor"}));
    for formula in ["SnSe", "PbTe"] {
        assert_eq!(keys(&mut wire, formula), [formula]);
        let line = text.lines().find(|line| line.contains(&format!("formula: {formula}"))).unwrap();
        assert!(line.contains("cell.a: 4.5") && line.ends_with("confidence: 0.9)"), "{line}");
        assert!(!line.contains("spectrum"));
    }
}
