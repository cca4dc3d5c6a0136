//! Recall by words, with no model.

use crate::support::*;

#[test]
fn words_match_across_endings_accents_case_and_scripts() {
    let (_home, mut wire) = start();
    let cases = [
        ("请把发票寄到港口路12号", vec!["发票", "港口路", "12"]),
        ("我们发现了车票", vec!["发现"]),
        ("東京で寿司を食べました。カタログも見た", vec!["寿司", "カタログ", "ｶﾀﾛｸﾞ", "東京の天気"]),
        ("우리는 서울에서 만났다", vec!["서울"]),
        ("Café", vec!["cafe", "CAFE\u{301}"]),
        ("Straße in Łódź", vec!["strasse", "lodz"]),
        ("She was running races", vec!["run", "who raced?"]),
        ("Привет, МОСКВА", vec!["москва"]),
        ("LiFePO₄ cathode", vec!["lifepo4"]),
        ("The Who", vec!["the who"]),
    ];
    wire.put_all(cases.iter().map(|(text, _)| json!({"text": text})));
    for (text, queries) in &cases {
        for query in queries {
            assert_eq!(wire.recalled(json!({"query": query, "mode": "keyword"}), "text"), [*text], "{query}");
        }
    }
}

#[test]
fn rare_words_and_more_of_them_rank_higher_and_scores_tell_the_evidence() {
    let (_home, mut wire) = start();
    wire.put_all((0..20).map(|n| json!({"text": format!("weekly report {n}")})));
    wire.put_all([json!({"text": "zeppelin report"}), json!({"text": "zeppelin hangar"})]);
    let hits = wire.ok("recall", json!({"query": "zeppelin report", "mode": "keyword"}))["hits"].clone();
    assert_eq!(each(&hits, "text")[..2], ["zeppelin report", "zeppelin hangar"]);
    assert_eq!(hits.as_array().unwrap().len(), 8);
    assert!((0.7..1.0).contains(&hits[0]["score"].as_f64().unwrap()));
    assert_eq!(hits[0].get("similarity"), Some(&Value::Null));

    let mostly_unrelated = json!({"query": "report on volcanic basalt erosion", "mode": "keyword"});
    assert!(!wire.recalled(mostly_unrelated.clone(), "id").is_empty());
    assert!(wire.recalled(with(&mostly_unrelated, json!({"min_score": 0.1})), "id").is_empty());
}

#[test]
fn without_a_model_recall_answers_by_keyword_and_says_so() {
    let (home, mut wire) = start();
    wire.put(json!({"text": "the boiler was serviced"}));
    for mode in ["hybrid", "semantic"] {
        let recalled = wire.ok("recall", json!({"query": "boiler", "mode": mode}));
        assert_eq!(each(&recalled["hits"], "text"), ["the boiler was serviced"]);
        assert_eq!((&recalled["mode"], &recalled["unembedded"]), (&json!("keyword"), &json!(1)));
        assert!(recalled["notice"].as_str().unwrap().contains("HF_HUB_OFFLINE"));
    }
    assert_eq!(wire.ok("settle", json!({"timeout_ms": 10}))["unembedded"], 1);
    let said = home.command(&["recall", "boiler"]).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("keyword only"));
    assert!(home.run(&["status"]).contains("keyword only"));
}

#[test]
fn scores_after_much_rewriting_equal_those_of_a_fresh_index() {
    let (mut home, mut wire) = start();
    for round in 0..6 {
        let memory = |n: u32| {
            let text = format!("round{round} item{} {}", n % 7, "filler ".repeat(n as usize % 11));
            json!({"key": n.to_string(), "text": text, "vector": [n, 1 + round], "model": "m"})
        };
        wire.put_all((0..900).map(memory));
    }
    wire.ok("forget", json!({"where": {"text": {"$contains": "item2"}}}));
    let ask = json!({"query": "round5 round4 item3", "vector": [1, 1], "model": "m", "limit": 200});
    let before = wire.ok("recall", &ask);
    assert_eq!(before["hits"].as_array().unwrap().len(), 200);
    assert_eq!(home.crash_and_restart().ok("recall", &ask), before);
}
