//! Rules, novelty and detection.

use crate::support::*;

fn discovery(text: &str) -> Value {
    json!({"tier": "discovery", "text": text})
}

fn categories(field: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../data/categories.json")).unwrap()[field].clone()
}

#[test]
fn a_discovery_that_fails_a_rule_is_rejected_with_that_rule() {
    let (home, mut wire) = start();
    wire.refused(
        "put",
        with(&discovery("t"), json!({"confidence": 0.69})),
        "rejected",
        "`min_confidence` of 0.7",
    );
    let early = wire.put(with(&discovery("t"), json!({"confidence": 0.7})));

    let schema =
        json!({"type": "object", "required": ["ev"], "properties": {"ev": {"type": "number", "minimum": 0}}});
    let schemas = home.write("schemas.json", format!("\u{feff}{}\r\n", json!({"gap": schema})));
    home.run(&[
        "discovery",
        "configure",
        "--min-confidence",
        "0.9",
        "--category",
        "gap",
        "--category",
        "note",
        "--schemas",
        &schemas,
    ]);
    let good = with(&discovery("u"), json!({"category": "gap", "value": {"ev": 1.1}}));
    for (change, rule) in [
        (json!({"confidence": 0.8}), "`min_confidence`"),
        (json!({"category": "rumour"}), "`categories`: gap, note"),
        (json!({"category": null}), "`categories`"),
        (json!({"value": {"ev": -1}}), "\"/ev\""),
        (json!({"value": {}}), "`schemas`"),
    ] {
        wire.refused("put", with(&good, change), "rejected", rule);
    }
    let (id, fact) = (wire.put(&good), wire.put(json!({"text": "no rules here", "confidence": 0.1})));
    wire.refused("update", json!({"id": id, "set": {"confidence": 0.5}}), "rejected", "`min_confidence`");
    wire.refused("update", json!({"id": fact, "set": {"tier": "discovery"}}), "rejected", "`min_confidence`");
    wire.ok("update", json!({"id": early, "set": {"pinned": true}}));
    home.connect("other").put(discovery("their own rules"));

    let lines =
        format!("{}{}\n", "{\"session\": \"s\", \"text\": \"t\"}\n".repeat(1200), discovery("no category"));
    assert!(home.fails(&["import", &home.write("lines.jsonl", lines)]).contains("line 1201"));
    assert_eq!(wire.count(json!({})), 3);
    for faulty in [json!({"type": 5}), json!({"$ref": "other.json"})] {
        wire.refused(
            "discovery.configure",
            json!({"schemas": {"gap": faulty}}),
            "invalid_request",
            "`schemas.gap`",
        );
    }
    wire.ok("discovery.configure", json!({"reset": true, "schemas": {"loop": {"$ref": "#"}}}));
    wire.put(with(&discovery("w"), json!({"category": "loop"})));
}

#[test]
fn a_paraphrase_is_known_and_another_identifier_number_or_negation_is_novel() {
    let (_home, mut wire) = start_with_model(Home::online());
    wire.put(json!({"collection": "handbook", "text": "Water boils at 100 degrees Celsius at sea level"}));
    wire.ok("discovery.configure", json!({"reference_collection": "handbook"}));
    wire.settle();
    let cases = [
        ("CaTiO3 is stable", "novel"),
        ("BaTiO3 is stable", "novel"),
        ("CaTiO3 is not stable", "novel"),
        ("BaTiO₃ is unstable", "novel"),
        ("We found that CaTiO3 is a stable compound", "known"),
        ("CaTiO3 isn't stable", "known"),
        ("The film has a band gap of 1.5 eV", "novel"),
        ("The film has a band gap of 1.6 eV", "novel"),
        ("The band gap of the film is 1.50 eV", "known"),
        ("Caching increases the latency of the service", "novel"),
        ("Caching reduces the latency of the service", "novel"),
        ("The latency of the service is lowered by caching", "known"),
        ("Copper makes the solder joint more brittle over time", "novel"),
        ("Silver makes the solder joint more brittle over time", "novel"),
        ("At sea level, water boils at 100 degrees Celsius", "known"),
    ];
    for (text, novelty) in cases {
        let id = wire.put(discovery(text));
        assert_eq!(wire.get(json!({"id": id}))["novelty"], novelty, "{text}");
    }
    wire.ok("forget", json!({"tiers": ["discovery"]}));
    wire.put_all(cases.map(|(text, _)| discovery(text)));
    wire.settle();
    assert_eq!(wire.listed(json!({"tiers": ["discovery"]}), "novelty"), cases.map(|(_, novelty)| novelty));
    assert_eq!(wire.count(json!({"where": {"novelty": "known", "version": 1}})), 5);
}

/// `cargo test --test end_to_end no_different_finding -- --nocapture` prints the results.
#[test]
fn no_different_finding_is_known_and_most_rewordings_are() {
    let (home, _) = start_with_model(Home::online());
    let pairs =
        include_str!("../data/findings.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
    let pairs: Vec<Value> = pairs.collect();
    for half in ["tune", "test"] {
        let (mut different, mut repeats, mut missed) = (0, 0, 0);
        for (number, pair) in pairs.iter().enumerate().filter(|(_, pair)| pair["half"] == half) {
            let mut wire = home.connect(&number.to_string());
            wire.put_all(["first", "second"].map(|which| discovery(pair[which].as_str().unwrap())));
            wire.settle();
            let is_known = wire.listed(json!({}), "novelty")[1] == "known";
            if pair["same"] == true {
                repeats += 1;
                missed += usize::from(!is_known);
            } else {
                assert!(!is_known, "{pair}");
                different += 1;
            }
        }
        println!(
            "{half}: {different} different findings, all novel; {repeats} repeats, {missed} called novel"
        );
        assert!(2 * missed < repeats);
    }
}

#[test]
fn another_value_is_another_finding_and_each_is_linked_to_its_nearest() {
    let (_home, mut wire) = start();
    let finding = |text: &str, formula: &str, confidence: f64| {
        let value = json!({"description": text, "formula": formula, "confidence": confidence});
        with(&discovery(text), json!({"value": value, "confidence": confidence}))
    };
    let first = wire.put(finding("A stable perovskite", "CaTiO3", 0.8));
    let second = wire.put(finding("A stable perovskite", "BaTiO3", 0.8));
    let third = wire.put(finding("The stable perovskite.", "CaTiO3", 0.9));
    let link = |r#type: &str, to: &Value| json!([{"type": r#type, "to": to}]);
    assert_eq!(wire.listed(json!({}), "novelty"), ["novel", "novel", "known"]);
    assert_eq!(
        wire.listed(json!({}), "links"),
        [Value::Null, link("nearest_to", &first), link("repeats", &first)]
    );

    wire.ok("update", json!({"id": third, "set": finding("The stable perovskite.", "BaTiO3", 0.9)}));
    assert_eq!(wire.get(json!({"id": third}))["links"], link("repeats", &second));
}

#[test]
fn without_a_model_novelty_goes_by_words() {
    let (_home, mut wire) = start();
    let texts = ["CaTiO3 is stable in air", "BaTiO3 is stable in air", "In air, CaTiO3 is stable."];
    let ids = texts.map(|text| wire.put(discovery(text)));
    assert_eq!(wire.listed(json!({}), "novelty"), ["novel", "novel", "known"]);
    wire.ok("update", json!({"id": ids[2], "set": {"text": "SrTiO3 melts"}}));
    assert_eq!(wire.get(json!({"id": ids[2]}))["novelty"], "novel");
}

#[test]
fn a_finding_goes_with_a_deleted_turn_and_outlives_an_expired_one() {
    let (mut home, mut wire) = start_with_model(Home::online().with_clock());
    let turns = [
        json!({"session": "s", "author": "a", "text": "Hello again! Zirconia has a band gap of 5.8 eV. Shall we go on?"}),
        json!({"session": "s", "text": "Sintering at 900 C gave porous pellets.", "ttl_ms": DAY}),
        json!({"session": "s", "text": "What is the band gap of zirconia?"}),
    ];
    let first = wire.put(&turns[0]);
    wire.settle();
    assert_eq!(wire.count(json!({"tiers": ["discovery"]})), 0);
    home.run(&[
        "discovery",
        "configure",
        "--detect",
        &home.write("detect.json", categories("materials").to_string()),
    ]);
    wire.put_all(turns[1..].to_vec());
    let mut wire = home.crash_and_restart();
    wire.settle();

    let findings = json!({"tiers": ["discovery"]});
    assert_eq!(
        wire.listed(findings.clone(), "text"),
        ["Zirconia has a band gap of 5.8 eV.", "Sintering at 900 C gave porous pellets."]
    );
    assert_eq!(wire.listed(findings.clone(), "category"), ["property", "synthesis"]);
    assert_eq!(wire.listed(findings.clone(), "links")[0], json!([{"type": "detected_in", "to": first}]));
    wire.ok("delete", json!({"id": first}));
    home.set_clock(START + DAY);
    wire.ok("maintain", json!({}));
    assert_eq!(wire.listed(findings.clone(), "links"), [Value::Null]);

    wire.ok("forget", &findings);
    wire.ok("discovery.configure", json!({"categories": ["synthesis"]}));
    wire.put(&turns[0]);
    wire.settle();
    assert_eq!(wire.count(findings), 0);
}

/// `cargo test --test end_to_end detection_keeps -- --nocapture` prints the results.
#[test]
fn detection_keeps_its_precision_and_recall_on_both_halves() {
    let (home, _) = start_with_model(Home::online());
    let turns: Vec<Value> =
        include_str!("../data/turns.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for half in ["tune", "test"] {
        let (mut findings, mut found, mut right, mut right_category) = (0.0, 0.0, 0.0, 0.0);
        for field in ["materials", "software", "biology"] {
            let (mut wire, names) =
                (home.connect(&format!("{field} {half}")), each(&categories(field), "name"));
            wire.ok("discovery.configure", json!({"detect": categories(field)}));
            let turns: Vec<_> =
                turns.iter().filter(|turn| turn["field"] == field && turn["half"] == half).collect();
            let ids = wire.put_all(turns.iter().map(|turn| json!({"session": "s", "text": turn["text"]})));
            wire.settle();
            for (turn, id) in turns.iter().zip(ids) {
                let detected = each(&wire.ok("related", json!({"id": id}))["related"], "category");
                let is_finding = names.contains(&turn["label"]);
                findings += f64::from(is_finding);
                found += detected.len() as f64;
                right += f64::from(is_finding && !detected.is_empty());
                right_category += f64::from(detected.contains(&turn["label"]));
            }
        }
        let (precision, recall) = (right / found, right / findings);
        println!(
            "{half}: {findings} findings, precision {precision:.2}, recall {recall:.2}, right category {:.2}",
            right_category / right
        );
        // The threshold is a little under the measured value, since the model's arithmetic differs by
        // processor.
        assert!(precision >= 0.75 && recall >= 0.6);
    }
}
