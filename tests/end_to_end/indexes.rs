//! `index.*`.

use crate::support::*;

#[test]
fn a_field_index_never_changes_an_answer() {
    let (mut home, mut wire) = start();
    let long = "l".repeat(600);
    let values = [
        json!(1),
        json!(1.0),
        json!(-0.0),
        json!(0),
        json!(true),
        json!("1"),
        json!(null),
        json!([1]),
        json!({"a": 1}),
        json!(long),
        json!(u64::MAX),
        json!(u64::MAX - 1),
    ];
    let store = |wire: &mut Wire, session: &str| {
        let memories = values
            .iter()
            .flat_map(|x| [0, 5000].map(|pad| json!({"x": x, "pad": "p".repeat(pad)})))
            .chain([json!({})]);
        wire.put_all(memories.map(|data| json!({"session": session, "meta": data, "value": data})))
    };
    let answers = |wire: &mut Wire, session: &str| {
        let tests = values.iter().flat_map(|x| {
            [json!({"$eq": x}), json!({"$ne": x}), json!({"$in": [x, "1"]}), json!({"$contains": x})]
        });
        let tests: Vec<_> = tests.chain([json!({"$gte": 1}), json!({"$exists": false}), json!([])]).collect();
        let filters = ["meta.x", "value.x"].into_iter().flat_map(|path| {
            tests
                .iter()
                .flat_map(move |test| [json!({path: test}), json!({"$or": [{path: test}, {path: 0}]})])
        });
        filters
            .map(|filter| {
                wire.listed(json!({"session": session, "where": filter, "fields": ["meta"]}), "meta")
            })
            .collect::<Vec<_>>()
    };
    store(&mut wire, "before");
    let unindexed = answers(&mut wire, "before");
    home.run(&["index", "create", "meta.x"]);
    assert_eq!(
        each(&wire.ok("index.create", json!({"path": "value.x"}))["indexes"], "path"),
        ["meta.x", "value.x"]
    );
    store(&mut wire, "after");
    assert!(answers(&mut wire, "before") == unindexed && answers(&mut wire, "after") == unindexed);

    let mut wire = home.crash_and_restart();
    assert!(answers(&mut wire, "after") == unindexed);
    wire.ok("index.drop", json!({"path": "meta.x"}));
    assert_eq!(home.json(&["index", "list"]), json!({"indexes": [{"path": "value.x", "type": "field"}]}));
    assert!(answers(&mut wire, "after") == unindexed);
    wire.refused("index.create", json!({"path": "author"}), "invalid_request", "`path`");
}

#[test]
fn a_text_index_makes_a_path_searchable_by_words_and_meaning_until_it_is_dropped() {
    let (mut home, mut wire) = start_with_model(Home::online());
    let id = wire.put(
        json!({"value": {"notes": ["The puppy chased a ball"], "other": "hidden", "pad": "p".repeat(9000)}}),
    );
    wire.put(json!({"text": "Interest rates rose"}));
    wire.ok("index.create", json!({"path": "value.notes", "type": "text"}));
    for _ in 0..2 {
        wire.settle();
        assert_eq!(wire.recalled(json!({"query": "dog playing fetch", "mode": "semantic"}), "id")[0], id);
        assert_eq!(
            ["puppy", "hidden"]
                .map(|query| wire.recalled(json!({"query": query, "mode": "keyword"}), "id").len()),
            [1, 0]
        );
        wire = home.crash_and_restart();
    }
    wire.ok("index.drop", json!({"path": "value.notes"}));
    assert!(!wire.recalled(json!({"query": "puppy"}), "id").contains(&id));
}
