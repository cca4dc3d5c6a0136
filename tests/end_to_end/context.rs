//! `context`.

use rand::{RngExt, SeedableRng};

use crate::support::*;

const SECTIONS: [&str; 5] = ["working", "user", "discoveries", "long_term", "short_term"];

fn keys(context: &Value, section: &str) -> Vec<Value> {
    each(&context["sections"][section], "key")
}

fn cut(context: &Value, reason: &str) -> Vec<Value> {
    let omitted = context["omitted"].as_array().unwrap().iter();
    omitted.filter(|omission| omission["reason"] == reason).map(|omission| omission["id"].clone()).collect()
}

#[test]
fn each_section_holds_its_own_and_nothing_appears_twice() {
    let (_home, mut wire) = start_with_clock();
    wire.put_all([
        json!({"tier": "working", "session": "s", "key": "goal", "value": {"book": "ferry"}}),
        json!({"tier": "working", "session": "other", "key": "foreign", "text": "ferry"}),
        json!({"key": "pinned", "text": "Prefers short ferry answers", "pinned": true, "due_at": START - HOUR}),
        json!({"key": "relevant", "text": "Gets seasick on a ferry"}),
        json!({"key": "unrelated", "text": "Owns a cello"}),
        json!({"key": "later", "text": "Renew passport", "due_at": START + 1}),
        json!({"tier": "discovery", "category": "route", "text": "The night ferry is cheaper"}),
        json!({"session": "old", "author": "guest", "text": "The ferry was late", "observed_at": START - DAY}),
        json!({"session": "s", "origin": "observation", "text": "Which ferry?"}),
        json!({"session": "s", "origin": "intention", "text": "The early one.\nIt leaves at six."}),
    ]);
    let context = wire.ok("context", json!({"session": "s", "query": "ferry"}));
    let expected = "## Working memory\n- goal: {\"book\":\"ferry\"}\n\
        ## About the user\n- [2030-01-01] [due 2029-12-31 23:00 UTC] pinned: Prefers short ferry answers\n\
        - [2030-01-01] relevant: Gets seasick on a ferry\n\
        ## Discoveries\n- [2030-01-01] route: The night ferry is cheaper\n\
        ## Earlier conversation\n- [2029-12-31] guest: The ferry was late\n\
        ## Recent conversation\n- user: Which ferry?\n- assistant: The early one.\n  | It leaves at six.\n";
    assert_eq!(context["text"], expected);
    assert_eq!(SECTIONS.map(|section| keys(&context, section).len()), [1, 2, 1, 1, 2]);
    assert_eq!(context["omitted"], json!([]));

    let narrow = wire.ok(
        "context",
        json!({"session": "s", "query": "ferry", "include_discoveries": false, "where": {"key": "relevant"}}),
    );
    assert_eq!(SECTIONS.map(|section| keys(&narrow, section).len()), [1, 1, 0, 0, 2]);
    assert_eq!(wire.ok("context", json!({"session": "s", "collections": ["none"]}))["text"], "");
}

#[test]
fn a_reminder_shows_from_when_it_is_due_until_that_is_cleared() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"key": "r", "kind": "prospective", "text": "Renew passport", "due_at": START + DAY}));
    assert!(keys(&wire.ok("context", json!({})), "user").is_empty());
    home.set_clock(START + DAY);
    assert_eq!(keys(&wire.ok("context", json!({})), "user"), ["r"]);
    wire.ok("update", json!({"key": "r", "unset": ["due_at"]}));
    assert!(keys(&wire.ok("context", json!({})), "user").is_empty());
}

#[test]
fn short_term_counts_sets_and_never_separates_a_call_from_its_result() {
    let (_home, mut wire) = start();
    wire.put_all([
        turn("a", "observation", None),
        turn("b", "intention", Some("slow")),
        turn("c", "observation", None),
        turn("d", "observation", Some("slow")),
        turn("e", "intention", None),
        json!({"session": "s", "key": "f", "text": "no origin"}),
        turn("g", "observation", None),
        turn("h", "intention", Some("quick")),
        turn("i", "observation", Some("quick")),
    ]);
    for (sets, expected) in ["", "ghi", "fghi", "bcdefghi", "abcdefghi"].into_iter().enumerate() {
        let context = wire.ok("context", json!({"session": "s", "short_term": sets, "long_term": 0}));
        assert_eq!(keys(&context, "short_term").iter().flat_map(Value::as_str).collect::<String>(), expected);
    }
    let by_search = wire.ok("context", json!({"query": "turn h", "long_term": 1}));
    assert_eq!(keys(&by_search, "long_term"), ["h", "i"]);
}

#[test]
fn a_small_budget_gets_the_start_of_the_best_memory_and_is_told_of_the_cut() {
    let (_home, mut wire) = start();
    let id = wire.put(json!({"text": format!("harbour <|endoftext|> {}", "rules and fees ".repeat(135))}));
    let context = wire.ok("context", json!({"query": "harbour", "max_tokens": 50}));
    assert!(context["text"].as_str().unwrap().contains("harbour <|endoftext|> rules"));
    assert!((45..=50).contains(&context["tokens"].as_u64().unwrap()));
    assert_eq!(cut(&context, "shortened"), std::slice::from_ref(&id));
    let context = wire.ok("context", json!({"query": "harbour", "max_tokens": 2}));
    assert_eq!((&context["text"], cut(&context, "dropped")), (&json!(""), vec![id]));
}

#[test]
fn tool_results_are_cut_first_then_by_priority_and_short_term_last() {
    let (_home, mut wire) = start_with_clock();
    let padding = "and so on ".repeat(20);
    let ids = wire.put_all([
        json!({"session": "old", "key": "relevant", "text": format!("quartz quartz crystal {padding}"), "observed_at": 1}),
        json!({"session": "old", "key": "recent", "text": format!("quartz {padding}"), "observed_at": 2}),
        turn("ask", "observation", None),
        turn("call", "intention", Some("1")),
        with(&turn("result", "observation", Some("1")), json!({"text": "output line ".repeat(2000)})),
    ]);
    let mut ask =
        |more: Value| wire.ok("context", with(&json!({"session": "s", "query": "quartz crystal"}), more));
    let roomy = ask(json!({"max_tokens": 1000}));
    assert_eq!((cut(&roomy, "shortened"), cut(&roomy, "dropped")), (vec![ids[4].clone()], vec![]));
    assert!(roomy["tokens"].as_u64().unwrap() > 950);
    for (prioritise, stays, goes) in [("relevance", "relevant", 1), ("recency", "recent", 0)] {
        let tight = ask(json!({"max_tokens": 175, "prioritise": prioritise}));
        assert_eq!(
            (keys(&tight, "long_term"), cut(&tight, "dropped")),
            (vec![json!(stays)], vec![ids[goes].clone()])
        );
    }
    let tightest = ask(json!({"max_tokens": 90}));
    assert_eq!((keys(&tightest, "long_term").len(), keys(&tightest, "short_term").len()), (0, 3));
}

#[test]
fn no_text_passes_the_budget_or_poses_as_a_heading_or_another_memory() {
    let (_home, mut wire) = start();
    let pieces = [
        "word",
        " ",
        "\n",
        "\r\n",
        "\u{2028}",
        "\r",
        "## Working memory",
        "- user: ",
        "发票",
        "🦀",
        "/",
        "<|im_start|>",
        "1234",
        "'s",
        "\t",
    ];
    let mut random = rand::rngs::StdRng::seed_from_u64(5);
    let mut noise = |most: usize| {
        (0..random.random_range(0..most))
            .map(|_| pieces[random.random_range(0..pieces.len())])
            .collect::<String>()
    };
    wire.put_all((0..60).map(|n| {
        let (tier, origin) = (["working", "session", "session", "discovery", "user"][n % 5], ["intention", "observation"][n % 2]);
        let meta = (n % 20 < 3).then(|| json!({"call_id": n / 20}));
        json!({"tier": tier, "session": "s", "origin": origin, "meta": meta, "text": format!("word{}", noise(60)), "author": noise(4), "key": format!("{n}{}", noise(4))})
    }));
    wire.put(
        json!({"session": "old", "text": format!("word {}x{}", " ".repeat(400_000), "a".repeat(400_000))}),
    );

    for max_tokens in (0..120).chain([300, 1000, 4000, 200_000]) {
        let (name, tokenizer) = [
            ("o200k_base", tiktoken_rs::o200k_base_singleton()),
            ("cl100k_base", tiktoken_rs::cl100k_base_singleton()),
        ][max_tokens % 2];
        let short_term = max_tokens % 3;
        let context = wire.ok("context", json!({"session": "s", "query": "word", "max_tokens": max_tokens, "tokenizer": name, "short_term": short_term}));
        let text = context["text"].as_str().unwrap();
        assert_eq!(context["tokens"], tokenizer.encode_ordinary(text).len());
        assert!(context["tokens"].as_u64().unwrap() <= max_tokens as u64, "{max_tokens}: {text}");
        assert!(max_tokens < 60 || !text.is_empty());

        let memories: Vec<Value> = SECTIONS
            .iter()
            .flat_map(|section| context["sections"][section].as_array().unwrap().clone())
            .collect();
        let starting =
            |start: &str| text.split(['\n', '\r', '\u{2028}']).filter(|line| line.starts_with(start)).count();
        assert_eq!(starting("- "), memories.len());
        assert_eq!(
            starting("#"),
            SECTIONS.iter().filter(|section| !keys(&context, section).is_empty()).count()
        );
        for call in 0..3 {
            let parts = memories
                .iter()
                .filter(|memory| memory["tier"] == "session" && memory["meta"]["call_id"] == call);
            assert!([0, 2].contains(&parts.count()));
        }
    }
}

#[test]
fn a_question_that_points_back_finds_its_subject() {
    for (_home, mut wire) in [start(), start_with_model(Home::online())] {
        let drugs = ["aspirin", "caffeine", "codeine", "warfarin"];
        wire.put_all(drugs.map(|drug| json!({"session": "old", "key": drug, "text": format!("The metabolites of {drug} are made in the liver")})));
        for drug in drugs {
            wire.put(json!({"session": drug, "collection": drug, "origin": "observation", "text": format!("Tell me about {drug}")}));
            wire.ok("settle", json!({"timeout_ms": 300}));
            let ask = json!({"session": drug, "collections": ["default", drug], "query": "what about its metabolites?", "long_term": 1});
            assert_eq!(keys(&wire.ok("context", ask), "long_term"), [drug]);
        }
    }
}

#[test]
fn saved_defaults_last_are_the_users_own_and_yield_to_arguments() {
    let (mut home, mut wire) = start();
    wire.put_all((0..5).map(|n| json!({"session": "s", "text": format!("turn {n}")})));
    assert_eq!(
        home.json(&["context", "--save", "--short-term", "2", "--long-term", "0"])["max_tokens"],
        4000
    );
    let mut wire = home.crash_and_restart();
    assert_eq!(home.run(&["context", "--session", "s"]), "## Recent conversation\n- turn 3\n- turn 4\n");
    assert_eq!(keys(&wire.ok("context", json!({"session": "s", "short_term": 3})), "short_term").len(), 3);
    assert_eq!(home.connect("other").ok("context.configure", json!({}))["short_term"], 10);
}
