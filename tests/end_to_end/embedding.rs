//! The real model, its backlog and its download.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const FACTS: [&str; 4] = [
    "Billing address is 12 Harbour Road",
    "The cat sleeps on the radiator all winter",
    "Deploys are frozen every Friday afternoon",
    "Allergic to peanuts and shellfish",
];

fn chatter(count: usize) -> impl Iterator<Item = Value> {
    (0..count)
        .map(|n| json!({"session": "s", "text": format!("Line {n} of the minutes was read out and agreed")}))
}

#[test]
fn a_memory_is_found_by_meaning_right_after_it_is_stored_and_after_a_crash() {
    let (mut home, mut wire) = start_with_model(Home::online());
    wire.put(json!({"text": "This loads the model"}));
    wire.settle();
    wire.put_all(FACTS.map(|text| json!({"text": text})));
    let questions = [
        "where do invoices go?",
        "my pet's habits",
        "when can't we ship software?",
        "food that is dangerous for me",
    ];
    for _ in 0..2 {
        for (question, fact) in questions.iter().zip(FACTS) {
            for mode in ["hybrid", "semantic"] {
                let recalled = wire.ok("recall", json!({"query": question, "mode": mode}));
                assert_eq!(recalled["hits"][0]["memory"]["text"], fact);
                assert_eq!((&recalled["mode"], &recalled["unembedded"]), (&json!(mode), &json!(0)));
            }
        }
        wire = home.crash_and_restart();
    }
    assert!(wire.recalled(json!({"query": "quantum chromodynamics", "min_score": 0.2}), "id").is_empty());
}

#[test]
fn a_new_memory_goes_ahead_of_a_large_backlog() {
    let (_home, mut wire) = start_with_model(Home::online());
    wire.put(json!({"text": "This loads the model"}));
    wire.settle();
    wire.put_all(chatter(10_000));
    wire.put(json!({"text": FACTS[0]}));
    let recalled = wire.ok("recall", json!({"query": "where do invoices go?"}));
    assert_eq!(recalled["hits"][0]["memory"]["text"], FACTS[0]);
    assert_ne!(recalled["unembedded"], 0);
}

#[test]
fn a_text_gets_the_same_vector_alone_as_among_others() {
    let (home, mut alone) = start_with_model(Home::online());
    for text in FACTS {
        alone.put(json!({"collection": "facts", "text": text}));
        alone.settle();
    }
    let mut among = home.connect("other");
    among.put_all(chatter(40).chain(FACTS.map(|text| json!({"collection": "facts", "text": text}))));
    among.settle();
    let [alone, among] = [alone, among].map(|mut wire| {
        let ask =
            json!({"query": "a day at home", "collections": ["facts"], "mode": "semantic", "exact": true});
        let hits = wire.ok("recall", ask)["hits"].as_array().unwrap().clone();
        hits.iter().map(|hit| hit["similarity"].as_f64().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!((alone.len(), &alone), (FACTS.len(), &among));
}

#[test]
fn the_backlog_survives_a_restart() {
    let (mut home, _) = start();
    home.connect("someone").put_all(FACTS.map(|text| json!({"text": text})));
    home.signal(rustix::process::Signal::KILL);
    home.variables.clear();
    let (home, _) = start_with_model(home);
    let mut wire = home.connect("someone");
    wire.settle();
    assert_eq!(
        wire.recalled(json!({"query": "where do invoices go?", "mode": "semantic"}), "text")[0],
        FACTS[0]
    );
}

#[test]
fn embedding_never_brings_back_a_deleted_or_changed_text() {
    let (mut home, mut wire) = start_with_model(Home::online());
    wire.put(json!({"key": "reference", "text": FACTS[1]}));
    wire.settle();
    for n in 0..40 {
        let key = n.to_string();
        wire.put(json!({"key": key, "text": FACTS[0].repeat(1 + n % 4)}));
        match n % 2 {
            0 => wire.ok("delete", json!({"key": key})),
            _ => wire.ok("update", json!({"key": key, "set": {"text": FACTS[1]}})),
        };
    }
    for _ in 0..2 {
        wire.settle();
        let hits =
            wire.ok("recall", json!({"query": FACTS[1], "mode": "semantic", "limit": 100}))["hits"].clone();
        assert_eq!(each(&hits, "text"), [FACTS[1]; 21]);
        assert!(hits.as_array().unwrap().iter().all(|hit| hit["similarity"].as_f64().unwrap() > 0.999));
        wire = home.crash_and_restart();
    }
}

#[test]
fn an_answer_is_found_by_the_words_of_the_question_before_it() {
    let (_home, mut wire) = start_with_model(Home::online());
    let turns =
        [("a", "Which colour did you pick for the shed?"), ("b", "Blue."), ("a", "Green."), ("b", "Red.")];
    wire.put_all(turns.map(|(session, text)| json!({"session": session, "text": text})));
    wire.settle();
    assert_eq!(wire.recalled(json!({"query": "shed colour", "limit": 2}), "text"), [turns[0].1, "Green."]);
}

#[test]
fn a_long_text_scores_by_its_best_piece() {
    let (_home, mut wire) = start_with_model(Home::online());
    let pages = "The committee reviewed the quarterly budget and approved the minutes. ".repeat(150);
    wire.put(json!({"key": "long", "text": format!("{pages}{}", "Our dog hates thunderstorms. ".repeat(8))}));
    wire.put_all([json!({"text": pages}), json!({"text": "[SEP] [CLS]"}), json!({"text": "\u{200b}\u{0}"})]);
    wire.settle();
    assert_eq!(
        wire.recalled(json!({"query": "puppy scared of lightning", "mode": "semantic"}), "key")[0],
        "long"
    );
}

#[test]
fn only_texts_that_want_it_are_embedded_and_other_changes_keep_the_vector() {
    let (_home, mut wire) = start_with_model(Home::online());
    let id = wire.put(json!({"text": "harbour one"}));
    wire.put_all([
        json!({"text": "harbour two", "embed": false}),
        json!({"text": "harbour three", "vector": [1], "model": "m"}),
    ]);
    wire.settle();
    wire.ok("update", json!({"id": id, "set": {"pinned": true}}));
    assert_eq!(wire.ok("settle", json!({"timeout_ms": 0}))["unembedded"], 0);
    assert_eq!(wire.recalled(json!({"query": "harbour", "mode": "semantic"}), "id"), [id]);
    assert_eq!(wire.recalled(json!({"query": "harbour"}), "id").len(), 3);
    let only_own = json!({"query": "harbour", "mode": "semantic", "where": {"model": "m"}});
    wire.refused("recall", only_own, "embedding_space_mismatch", "\"m\"");
}

#[test]
fn a_download_shows_its_progress_and_is_refused_if_its_checksum_is_wrong() {
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut home = Home::offline();
    home.variables.extend([("HF_HUB_OFFLINE", "0".into()), ("NO_PROXY", "*".into())]);
    home.variables.insert("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()));
    let mut wire = home.serve();
    let (mut download, _) = hub.accept().unwrap();
    BufReader::new(&download).lines().find(|line| line.as_ref().unwrap().is_empty());
    write!(download, "HTTP/1.1 200 OK\r\nContent-Length: 600000\r\n\r\n{}", "x".repeat(300_000)).unwrap();

    let model = |wire: &mut Wire| wire.ok("info", json!({}))["model"].clone();
    eventually("progress shows", || model(&mut wire)["detail"] == "1% of 23 MB");
    wire.put(json!({"text": "meanwhile"}));
    assert!(
        wire.ok("recall", json!({"query": "meanwhile"}))["notice"].as_str().unwrap().contains("downloading")
    );
    download.write_all(&[b'x'; 300_000]).unwrap();
    eventually("the file is refused", || model(&mut wire)["detail"].as_str().unwrap().contains("checksum"));
    assert!(files_under(&home.path("models")).is_empty());
}
