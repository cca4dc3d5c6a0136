//! Callers' own vectors.

use rand::{RngExt, SeedableRng};

use crate::support::*;

fn binary(form: &str, bytes: impl IntoIterator<Item = u8>) -> Pack {
    map([(form, Pack::Binary(bytes.into_iter().collect()))])
}

#[test]
fn a_vector_comes_back_bit_for_bit_in_its_own_form() {
    let (_home, mut wire) = start();
    for vector in [
        Pack::Array(vec![Pack::F64(0.1), Pack::F32(0.1), (-3).into()]),
        binary("f32", [0.1f32, -0.0, 1e-40].into_iter().flat_map(f32::to_le_bytes)),
        binary("f64", [0.1f64, 1e100, 5e-324].into_iter().flat_map(f64::to_le_bytes)),
    ] {
        let id = wire.put(map([("vector", vector.clone()), ("model", "m".into())]));
        assert_eq!(wire.ok_packed("get", json!({"id": id, "with_vector": true}))["memory"]["vector"], vector);
        let ask = map([("vector", vector.clone()), ("model", "m".into()), ("with_vector", true.into())]);
        assert_eq!(wire.ok_packed("recall", ask)["hits"][0]["memory"]["vector"], vector);
    }
}

#[test]
fn a_vector_with_no_direction_is_invalid() {
    let (_home, mut wire) = start();
    for (vector, cause) in [
        (pack(json!([])), "empty"),
        (binary("f32", []), "empty"),
        (pack(json!([1, "2"])), "numbers"),
        (pack(json!([true])), "numbers"),
        (pack("1,2"), "must be a list"),
        (binary("f16", [0, 60]), "must be a list"),
        (binary("f64", [1; 12]), "multiple of 8"),
        (pack([1.0, f64::NAN]), "NaN"),
        (binary("f32", f32::INFINITY.to_le_bytes()), "infinity"),
        (pack([0.0, -0.0]), "zero"),
        (pack([1e-200, 0.0]), "zero"),
        (pack([1e200, 1e200]), "overflows"),
    ] {
        for op in ["put", "recall"] {
            wire.refused(
                op,
                map([("vector", vector.clone()), ("model", "m".into())]),
                "invalid_vector",
                cause,
            );
        }
    }
    wire.refused("put", json!({"vector": [1]}), "invalid_request", "`model`");
}

#[test]
fn a_collection_holds_one_model_and_size_while_it_holds_any() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"key": "k", "vector": [1, 0, 0], "model": "old"}));
    wire.put(json!({"key": "k", "vector": [1, 0], "model": "a", "ttl_ms": 10}));
    for op in ["put", "recall"] {
        wire.refused(op, json!({"vector": [1, 0], "model": "b"}), "embedding_space_mismatch", "\"a\"");
        wire.refused(op, json!({"vector": [1, 0, 0], "model": "a"}), "dimension_mismatch", "2 dimensions");
    }
    let mixed = ["a", "b"]
        .map(|model| json!({"op": "put", "args": {"collection": "c", "vector": [1], "model": model}}));
    assert_eq!(wire.refused("batch", json!({"ops": mixed}), "embedding_space_mismatch", "")["index"], 1);

    let other = wire.put(json!({"collection": "c", "vector": [1, 0], "model": "b"}));
    wire.refused("update", json!({"id": other, "unset": ["collection"]}), "embedding_space_mismatch", "");
    assert_eq!(wire.recalled(json!({"vector": [1, 0], "model": "b"}), "id"), [other]);
    assert!(wire.recalled(json!({"vector": [1], "model": "none", "session": "empty"}), "id").is_empty());
    home.set_clock(START + 10);
    wire.put(json!({"vector": [1, 0, 0, 0], "model": "b"}));
}

#[test]
fn the_one_match_of_a_filter_is_found_among_thousands_of_nearer_ones() {
    let (_home, mut wire) = start();
    wire.put_all((0..5000).map(|n| json!({"vector": [10_000, n], "model": "m", "text": "near"})));
    let far = wire
        .put(json!({"vector": [-1, 0], "model": "m", "text": "far but near", "meta": {"x": 1}, "value": 1}));
    for filter in [json!({"meta.x": 1}), json!({"value": 1})] {
        for ask in [json!({"vector": [1, 0], "model": "m"}), json!({"query": "near"})] {
            assert_eq!(wire.recalled(with(&ask, json!({"where": filter})), "id"), std::slice::from_ref(&far));
        }
    }
}

#[test]
fn the_scan_finds_what_exact_finds_on_every_shape_of_data() {
    let (_home, mut wire) = start();
    let mut random = rand::rngs::StdRng::seed_from_u64(7);
    type Shape = fn(usize, f64) -> f64;
    let shapes: [(&str, usize, Shape); 4] = [
        ("even", 384, |_, x| x),
        ("tiny", 3, |_, x| x),
        ("crowded", 100, |index, x| if index < 2 { 20.0 + x } else { x }),
        ("sparse", 320, |_, x| if x > 0.9 { x } else { 1e-6 }),
    ];
    for (name, dimensions, shape) in shapes {
        let mut vector =
            || (0..dimensions).map(|index| shape(index, random.random_range(-1.0..1.0))).collect::<Vec<_>>();
        wire.put_all((0..3000).map(
            |n| json!({"collection": name, "model": name, "vector": vector(), "meta": {"half": n % 2}}),
        ));
        let mut found = 0;
        for round in 0..20 {
            let filter = if round % 2 == 0 { json!({}) } else { json!({"meta.half": 1}) };
            let ask = json!({"vector": vector(), "model": name, "limit": 10, "where": filter});
            let exact = wire.ok("recall", with(&ask, json!({"exact": true})))["hits"].clone();
            let quick = wire.ok("recall", ask)["hits"].clone();
            found += exact
                .as_array()
                .unwrap()
                .iter()
                .filter(|hit| quick.as_array().unwrap().contains(hit))
                .count();
        }
        assert!(found >= 198, "{name}: {found} of 200");
    }
}

#[test]
fn scores_follow_the_formula_over_the_overfetched_candidates() {
    let (_home, mut wire) = start_with_clock();
    let memories = [
        ("near", [1.0, 0.0], 14),
        ("middle", [3.0, 4.0], 7),
        ("far", [0.0, 1.0], -1),
        ("opposite", [-1.0, 0.0], 700),
    ];
    wire.put_all(memories.map(|(key, vector, age)| json!({"key": key, "vector": vector, "model": "m", "observed_at": START - age * DAY})));
    let mut check = |more: Value, expected: &[(&str, f64)]| {
        let hits = wire.ok("recall", with(&json!({"vector": [2, 0], "model": "m"}), more))["hits"].clone();
        assert_eq!(each(&hits, "key"), expected.iter().map(|(key, _)| *key).collect::<Vec<_>>());
        for (hit, (_, score)) in hits.as_array().unwrap().iter().zip(expected) {
            assert!((hit["score"].as_f64().unwrap() - score).abs() < 1e-12, "{hit}");
        }
    };
    check(json!({}), &[("near", 1.0), ("middle", 0.6), ("far", 0.0), ("opposite", -1.0)]);
    check(json!({"min_score": 0.5}), &[("near", 1.0), ("middle", 0.6)]);
    let recent = json!({"weighting": {"relevance": 1, "recency": 3}});
    check(with(&recent, json!({"min_score": 0})), &[("far", 0.75), ("middle", 0.525), ("near", 0.4375)]);
    check(with(&recent, json!({"limit": 1, "overfetch": 2})), &[("middle", 0.525)]);
    check(json!({"weighting": {"recency": 1, "half_life_ms": 14 * DAY}, "limit": 1}), &[("near", 0.75)]);

    for weighting in
        [json!({"relevance": 0}), json!({"recency": -1}), json!({"half_life_ms": 0}), json!([1, 0])]
    {
        wire.refused(
            "recall",
            json!({"query": "q", "weighting": weighting}),
            "invalid_request",
            "`weighting",
        );
    }
}
