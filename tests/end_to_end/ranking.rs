//! The signals beyond words and meaning, one at a time.

use crate::support::*;

fn first(wire: &mut Wire, query: &str) -> Value {
    wire.recalled(json!({"query": query}), "text")[0].clone()
}

/// Returns one part of each hit's score, by the hit's key.
fn parts(wire: &mut Wire, query: &str, part: &str) -> std::collections::BTreeMap<String, f64> {
    let hits = wire.ok("recall", json!({"query": query, "explain": true, "limit": 100}))["hits"].clone();
    let of_hit = |hit: &Value| {
        (hit["memory"]["key"].as_str().unwrap().into(), hit["explanation"][part].as_f64().unwrap())
    };
    hits.as_array().unwrap().iter().map(of_hit).collect()
}

fn lifted(wire: &mut Wire, query: &str, part: &str) -> Vec<String> {
    parts(wire, query, part).into_iter().filter(|(_, part)| *part > 0.0).map(|(key, _)| key).collect()
}

#[test]
fn a_name_path_or_code_finds_its_memory_before_any_near_miss() {
    let cases = [
        (
            vec!["ERR_CONN_RESET", "err_conn_reset", "what does ERR_CONN_RESET mean?"],
            "Uploads from the third floor fail with `ERR_CONN_RESET`, but only behind the proxy",
            ["conn reset err", "ERR_CONN_REFUSED"],
        ),
        (
            vec!["src/db.rs"],
            "The size of the pool is hard-coded at /srv/app/src/db.rs:42 and should be a setting",
            ["src/db.py", "db src rs"],
        ),
        (
            vec!["LiFePO4", "LiFePO₄", "lifepo4"],
            "The second battery in the van is LiFePO₄, and was bought last spring",
            ["LiFePO", "LiFeO4"],
        ),
        (vec!["Co"], "Doping the third sample with Co raised its capacity by a tenth", ["CO", "co"]),
        (vec!["CO"], "The alarm in the cellar went off twice for CO during the night", ["Co", "co"]),
        (vec!["C++"], "The old renderer is written in C++, and nobody dares to touch it", ["C", "C#"]),
        (vec!["7f3a-99c2"], "The failed job was 7f3a-99c2, on the night of the storm", ["99c2-7f3a", "7f3a"]),
    ];
    let (home, _) = start_with_model(Home::online());
    for (user, (queries, right, misses)) in cases.into_iter().enumerate() {
        let mut wire = home.connect(&user.to_string());
        wire.put_all([right, misses[0], misses[1]].map(|text| json!({"text": text})));
        for crowd in [0, 150] {
            wire.put_all((0..crowd).map(|n| json!({"text": misses[n % 2], "meta": {"n": n}})));
            wire.settle();
            for (query, mode) in queries.iter().flat_map(|query| [(query, "hybrid"), (query, "keyword")]) {
                assert_eq!(
                    wire.recalled(json!({"query": query, "mode": mode}), "text")[0],
                    right,
                    "{query} {mode}"
                );
            }
        }
    }
}

#[test]
fn a_fact_on_the_last_page_beats_short_texts_with_some_of_its_words() {
    let (_home, mut wire) = start();
    let pages = "The committee reviewed the quarterly budget and approved the minutes. ".repeat(5000);
    wire.put(json!({"key": "long", "text": format!("{pages}The spare key hangs behind the boiler.")}));
    let scattered = format!("A spare chair. {}A key point. {0}A boiler suit.", &pages[..7000]);
    wire.put_all(
        ["a spare tyre", "the key result", "boiler service", &scattered].map(|text| json!({"text": text})),
    );
    assert_eq!(wire.recalled(json!({"query": "spare key boiler"}), "key")[0], "long");
}

#[test]
fn turns_borrow_from_their_neighbours_in_time_order_and_never_from_one_that_is_gone() {
    let (_home, mut wire) = start();
    let said =
        |key: &str, at: i64, text: &str| json!({"session": "s", "key": key, "observed_at": at, "text": text});
    wire.put_all([
        said("reply", 20, "Green"),
        said("far", 90, "Fine"),
        said("ask", 10, "Which colour is the shed?"),
    ]);
    wire.put_all([said("next", 30, "Nice"), with(&said("other", 11, "Red"), json!({"session": "t"}))]);
    assert_eq!(wire.recalled(json!({"query": "shed colour"}), "key"), ["reply", "ask", "next"]);
    wire.ok("delete", json!({"session": "s", "key": "reply"}));
    assert_eq!(wire.recalled(json!({"query": "shed colour"}), "key"), ["next", "ask", "far"]);
    wire.ok("update", json!({"session": "s", "key": "ask", "set": {"observed_at": 50}}));
    assert_eq!(wire.recalled(json!({"query": "shed colour"}), "key"), ["far", "ask", "next"]);
    wire.ok("delete", json!({"session": "s", "key": "ask"}));
    assert!(wire.recalled(json!({"query": "shed colour"}), "key").is_empty());
}

#[test]
fn a_turn_gains_from_a_better_one_in_its_session() {
    let (_home, mut wire) = start();
    let turns =
        [("a", "tent"), ("a", "1"), ("a", "2"), ("a", "camping by the lake with a tent"), ("b", "tent")];
    wire.put_all(
        (0..)
            .zip(turns)
            .map(|(n, (session, text))| json!({"key": n.to_string(), "session": session, "text": text})),
    );
    let session = parts(&mut wire, "camping lake tent", "session");
    assert!(session["0"] > 0.05 && session["3"] == 0.0 && session["4"] == 0.0, "{session:?}");
}

#[test]
fn a_named_author_counts_and_so_does_a_fact_about_them() {
    let (_home, mut wire) = start();
    wire.put_all([
        json!({"key": "own", "author": "North Depot", "text": "We bought a crane"}),
        json!({"key": "addressed", "author": "South", "text": "North, we bought a crane"}),
        json!({"key": "fact", "text": "North has a crane"}),
        json!({"key": "bot", "author": "crane-bot", "text": "crane checked"}),
    ]);
    assert_eq!(lifted(&mut wire, "Did North buy a crane?", "author"), ["fact", "own"]);
    assert_eq!(first(&mut wire, "Did North buy a crane?"), "We bought a crane");
    assert!(lifted(&mut wire, "what did crane-bot check?", "author").contains(&"bot".into()));
}

#[test]
fn the_days_that_a_query_names_come_first_in_local_time() {
    let mut home = Home::offline().with_clock();
    home.variables.insert("TZ", "<-05>5".into());
    // This is a Tuesday, at seven in the morning in that time zone.
    home.set_clock(START + 14 * DAY + 12 * HOUR);
    let mut wire = home.serve();
    let times = [
        "2030-01-15T06:00Z",
        "2030-01-15T03:00Z",
        "2030-01-11T12:00Z",
        "2029-12-10T12:00Z",
        "2028-05-08T12:00Z",
        "2028-05-25T12:00Z",
        "2027-02-01T12:00Z",
    ];
    let at = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    wire.put_all(
        (0..)
            .zip(times)
            .map(|(n, time)| json!({"key": n.to_string(), "text": "boiler", "observed_at": at(time)})),
    );
    for (when, within) in [
        ("today", "0"),
        ("yesterday", "1"),
        ("last night", "1"),
        ("this week", "01"),
        ("last week", "2"),
        ("last Friday", "2"),
        ("four days ago", "2"),
        ("in the past 5 days", "012"),
        ("LAST MONTH", "3"),
        ("in May", "45"),
        ("in May 2028", "45"),
        ("on 8 May, 2028", "4"),
        ("on May 25th", "5"),
        ("the 8th of may", "4"),
        ("2028-05-25", "5"),
        ("in Feb 2027 or Dec 2029", "36"),
        ("in 2027", "6"),
        ("in winter 2027", "6"),
        ("in 2026 or 2027", "6"),
        ("on 1/2/2027", "6"),
        ("on port 2027 yesterday", "1"),
    ] {
        let dates = parts(&mut wire, &format!("boiler {when}"), "date");
        let highest = dates.values().copied().fold(0.0, f64::max);
        let found: String =
            dates.iter().filter(|(_, part)| **part == highest).map(|(key, _)| key.as_str()).collect();
        assert_eq!(found, within, "{when}");
    }
    for no_date in ["may we march", "the last boiler", "on 31 February", "9999 years ago", "999 years ago"] {
        assert!(lifted(&mut wire, &format!("boiler {no_date}"), "date").is_empty(), "{no_date}");
    }
    for number in ["2027", "error 2027"] {
        assert!(wire.recalled(json!({"query": number, "mode": "keyword"}), "key").is_empty(), "{number}");
    }
    assert_eq!(wire.recalled(json!({"query": "what happened last month?"}), "key"), ["3"]);
}

#[test]
fn a_question_of_when_favours_a_text_that_tells_it_in_any_tense() {
    let (_home, mut wire) = start();
    wire.put_all(
        [("told", "We sold the van two weeks ago"), ("untold", "We sold the van far too cheaply")]
            .map(|(key, text)| json!({"key": key, "text": text})),
    );
    assert_eq!(lifted(&mut wire, "When did we sell it?", "when"), ["told"]);
    assert_eq!(first(&mut wire, "When did we sell it?"), "We sold the van two weeks ago");
    assert!(lifted(&mut wire, "What did we sell?", "when").is_empty());
}

#[test]
fn the_parts_add_up_to_the_score_in_every_mode() {
    let (home, mut wire) = start_with_model(Home::online());
    let texts = ["Is the Zephyr fixed?", "Yes, I mended its sail today", "Lunch was late"];
    wire.put_all(texts.map(|text| json!({"session": "s", "author": "Skipper", "text": text})));
    wire.settle();
    let ask = json!({"query": "When did Skipper fix the Zephyr today?", "explain": true});
    for more in [
        json!({}),
        json!({"mode": "keyword"}),
        json!({"mode": "semantic"}),
        json!({"weighting": {"recency": 1}}),
    ] {
        let hits = wire.ok("recall", with(&ask, more))["hits"].clone();
        assert_eq!(hits.as_array().unwrap().len(), 3);
        for hit in hits.as_array().unwrap() {
            let sum: f64 =
                hit["explanation"].as_object().unwrap().values().map(|part| part.as_f64().unwrap()).sum();
            assert!((sum - hit["score"].as_f64().unwrap()).abs() < 1e-12 && sum <= 1.0, "{hit}");
        }
    }
    let plain = wire.ok("recall", json!({"query": "zephyr"}));
    assert!(plain["hits"][0].get("explanation").is_none());
    let shown = home.run(&["recall", "fixing zephyr", "--explain", "-n", "1"]);
    assert!(shown.contains("= words 0.") && shown.contains("matched: fixing, zephyr"), "{shown}");
}

#[test]
fn an_unrelated_query_stays_under_the_documented_min_score_whatever_else_it_names() {
    let (_home, mut wire) = start_with_model(Home::online());
    let texts = ["The boiler was serviced", "Deploys are frozen on Fridays", "I am allergic to peanuts"];
    for copies in [1, 100] {
        wire.put_all(
            (0..3 * copies)
                .map(|n| json!({"session": n.to_string(), "author": "Skipper", "text": texts[n % 3]})),
        );
        wire.settle();
        for (query, is_related) in [
            ("volcanic basalt erosion", false),
            ("When did Skipper climb a volcano today?", false),
            ("which food am I allergic to?", true),
        ] {
            let hits = wire.recalled(json!({"query": query, "min_score": 0.3}), "text");
            assert_eq!(!hits.is_empty(), is_related, "{query}");
        }
    }
}
