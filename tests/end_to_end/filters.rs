//! Selections and `where`.

use crate::support::*;

#[test]
fn a_range_compares_integers_and_floats_as_numbers() {
    let (_home, mut wire) = start();
    wire.put_all(
        [json!(5), json!(9), json!(15), json!(15.0), json!(25), json!(100), json!("15")]
            .map(|n| json!({"text": "t", "meta": {"n": n}})),
    );
    let within = wire.listed(json!({"where": {"meta.n": {"$gte": 10, "$lte": 20}}}), "meta");
    assert_eq!(within, [json!({"n": 15}), json!({"n": 15.0})]);

    wire.put(json!({"value": (1u64 << 53) + 1}));
    let float = (1u64 << 53) as f64;
    assert_eq!(
        [json!(float), json!({"$gt": float})].map(|test| wire.count(json!({"where": {"value": test}}))),
        [0, 1]
    );
}

/// Small `meta` is filtered in RAM, and large `meta` and `value` from their records. All must agree.
#[test]
fn every_operator_gives_one_answer_wherever_the_field_is_kept() {
    let (_home, mut wire) = start();
    let samples = [
        ("a", json!(1)),
        ("b", json!(2.5)),
        ("c", json!("two words")),
        ("d", json!([1, "x"])),
        ("e", json!({"p": 1, "q": [2]})),
        ("f", json!(null)),
    ];
    for (collection, field, padding) in
        [("small", "meta", 0), ("large", "meta", 600), ("value", "value", 0), ("apart", "value", 5000)]
    {
        let memory = |key: &str, data: Value| json!({"key": key, "collection": collection, "text": "t", field: with(&data, json!({"pad": "p".repeat(padding)}))});
        wire.put_all(
            samples.iter().map(|(key, x)| memory(key, json!({"x": x}))).chain([memory("z", json!({}))]),
        );
        let x = format!("{field}.x");
        for (filter, expected) in [
            (json!({&x: 1.0}), "a"),
            (json!({&x: null}), "f"),
            (json!({&x: [2.5, "two words", 7]}), "bc"),
            (json!({&x: []}), ""),
            (json!({&x: {"q": [2.0], "p": 1}}), "e"),
            (json!({&x: {"$eq": [1, "x"]}}), "d"),
            (json!({&x: {"$ne": 1}}), "bcdefz"),
            (json!({&x: {"$gt": 1}}), "b"),
            (json!({&x: {"$lt": 2.5}}), "a"),
            (json!({&x: {"$gte": "two"}}), "c"),
            (json!({&x: {"$in": [1, null, [1, "x"]]}}), "adf"),
            (json!({&x: {"$nin": [1, null]}}), "bcdez"),
            (json!({&x: {"$exists": true}}), "abcdef"),
            (json!({&x: {"$exists": false}}), "z"),
            (json!({&x: {"$contains": "o w"}}), "c"),
            (json!({&x: {"$contains": 1.0}}), "d"),
            (json!({&x: {"$not": {"$gte": 1}}}), "cdefz"),
            (json!({format!("{x}.q.0"): 2}), "e"),
            (json!({"$or": [{&x: 1}, {"key": "z"}]}), "az"),
            (json!({"$and": [{&x: {"$gte": 1}}, {"$not": {"key": "a"}}]}), "b"),
        ] {
            let selection = json!({"collections": [collection], "where": filter});
            let keys: String =
                wire.listed(selection.clone(), "key").iter().map(|key| key.as_str().unwrap()).collect();
            assert_eq!(keys, expected, "{selection}");
            assert_eq!(wire.recalled(with(&selection, json!({"query": "t"})), "key").len(), expected.len());
            assert_eq!(wire.count(selection), expected.len() as u64);
        }
    }
}

#[test]
fn every_field_of_a_memory_can_be_filtered_on() {
    let (_home, mut wire) = start_with_clock();
    wire.put(json!({"text": "plain"}));
    let given = json!({
        "key": "k", "tier": "discovery", "session": "s", "collection": "c", "kind": "prospective",
        "origin": "observation", "author": "a", "text": "t", "category": "cat", "model": "m", "importance": 0.9,
        "confidence": 0.8, "pinned": true, "observed_at": 5, "expires_at": START + 9, "due_at": 7,
    });
    let id = wire.put(with(&given, json!({"vector": [1], "meta": {"dotted.name": 1}})));
    for (field, value) in with(&given, json!({"id": id, "meta.dotted.name": 1})).as_object().unwrap() {
        assert_eq!(wire.listed(json!({"where": {field: value}}), "text"), ["t"], "{field}");
    }
    for implied in [
        json!({"importance": 0.5}),
        json!({"confidence": {"$gt": 0.9}}),
        json!({"pinned": false}),
        json!({"importance": {"$exists": false}}),
    ] {
        assert_eq!(wire.listed(json!({"where": implied}), "text"), ["plain"]);
    }
    assert_eq!(
        wire.count(json!({"where": {"version": 1, "created_at": START, "updated_at": {"$lte": START}}})),
        2
    );
    assert_eq!(
        wire.count(json!({"tiers": ["user", "discovery"], "collections": ["c", "other"], "session": "s"})),
        1
    );
    assert_eq!(wire.count(json!({"tiers": ["user"], "session": "s"})), 0);
}

#[test]
fn a_filter_on_the_session_holds_among_many_sessions() {
    let (_home, mut wire) = start();
    wire.put_all((0..3000).map(|n| json!({"session": format!("{}", n / 2), "text": "t"})));
    wire.put(json!({"text": "in no session"}));
    for (condition, count) in [(json!("7"), 2), (json!({"$ne": "7"}), 2999), (json!("none"), 0)] {
        assert_eq!(wire.count(json!({"where": {"session": condition}})), count, "{condition}");
    }
}

#[test]
fn names_are_never_prefixes_or_patterns() {
    let (_home, mut wire) = start();
    let names = ["a", "A", "a*", "a%", "a/b", "a\0", "", ".."];
    wire.put_all(names.map(|name| json!({"session": name, "collection": name, "key": name, "text": "t"})));
    for name in names {
        assert_eq!(
            [json!({"session": name}), json!({"collections": [name]})].map(|one| wire.count(one)),
            [1, 1]
        );
    }
}

#[test]
fn a_faulty_filter_is_refused_with_its_place() {
    let (_home, mut wire) = start();
    for (filter, cause) in [
        (json!("kind"), "`where` must be a map"),
        (json!({"topic": "x"}), "`where.topic` is not a field"),
        (json!({"meta.n": {"$regex": "x"}}), "`where.meta.n.$regex`"),
        (json!({"meta.n": {"$gt": 1, "n": 2}}), "`where.meta.n.n`"),
        (json!({"meta.n": {"$gt": [1]}}), "a number or text"),
        (json!({"meta.n": {"$in": 1}}), "a list"),
        (json!({"meta.n": {"$exists": 1}}), "true or false"),
        (json!({"$or": {"kind": "semantic"}}), "a list of filters"),
        (json!({"observed_at": {"$gte": "2024-01-01"}}), "milliseconds"),
    ] {
        for op in ["list", "count", "forget"] {
            wire.refused(op, json!({"where": filter}), "invalid_filter", cause);
        }
    }
    wire.refused(
        "count",
        json!({"where": {"$or": vec![json!({"version": 1}); 1024]}}),
        "too_large",
        "conditions",
    );
}

/// A condition is evaluated once for each value in a large selection, and for each memory in a small one.
#[test]
fn a_large_selection_gives_the_answers_of_its_small_parts() {
    let (_home, mut wire) = start();
    let values = [
        json!(1),
        json!(1.0),
        json!("1"),
        json!([1]),
        json!(true),
        json!(null),
        json!(7),
        json!("p".repeat(600)),
    ];
    let filters = [
        json!({"meta.x": 1}),
        json!({"meta.x": {"$ne": 1}}),
        json!({"meta.x": {"$exists": false}}),
        json!({"meta.x": {"$contains": 1}, "importance": {"$exists": true}}),
        json!({"$or": [{"meta.x": {"$gt": 1}}, {"text": "t3"}, {"meta.n": {"$lt": 500}}]}),
        json!({"$not": {"$and": [{"importance": 0.5}, {"text": {"$ne": "t1"}}, {"meta.x": {"$nin": [7]}}]}}),
        json!({"$or": []}),
    ];
    for round in 0..3 {
        wire.put_all((0..2400 - 500 * round).map(|n| {
            let meta = values.get((n + round) % 9).map_or(json!({"n": n}), |x| json!({"n": n, "x": x}));
            let importance = (n % 5 == 0).then_some(0.5);
            json!({"key": n.to_string(), "collection": (n % 4).to_string(), "text": format!("t{}", n % 7), "meta": meta, "importance": importance})
        }));
        wire.ok("forget", json!({"where": {"meta.n": {"$gt": 2300 - 50 * round}}}));
        for filter in &filters {
            let parts: u64 = (0..4)
                .map(|part| wire.count(json!({"collections": [part.to_string()], "where": filter})))
                .sum();
            assert_eq!(wire.count(json!({"where": filter})), parts, "{filter}");
        }
    }
}
