//! Links, `supersedes` and `similar`.

use crate::support::*;

fn notes<const N: usize>(wire: &mut Wire, keys: [&str; N]) -> [Value; N] {
    keys.map(|key| wire.put(json!({"key": key, "text": format!("note {key}")})))
}

fn related(wire: &mut Wire, args: Value) -> String {
    each(&wire.ok("related", args)["related"], "key").iter().flat_map(Value::as_str).collect()
}

#[test]
fn related_follows_type_direction_and_depth_and_ends_at_a_cycle() {
    let (mut home, mut wire) = start();
    let [a, b, c, d] = notes(&mut wire, ["a", "b", "c", "d"]);
    for (from, r#type, to) in
        [(&b, "child_of", &a), (&c, "child_of", &b), (&a, "cites", &c), (&a, "cites", &d)]
    {
        let link = json!({"from": from, "type": r#type, "to": to});
        assert_eq!(
            [wire.ok("link", &link), wire.ok("link", &link)].map(|reply| reply["created"] == true),
            [true, false]
        );
    }
    wire.put(json!({"key": "b", "text": "replaced, and still linked"}));
    let mut wire = home.crash_and_restart();
    for (args, expected) in [
        (json!({}), "cdb"),
        (json!({"direction": "out", "depth": 100}), "cdb"),
        (json!({"direction": "in", "type": "child_of"}), "b"),
        (json!({"direction": "in", "type": "child_of", "depth": 2}), "bc"),
        (json!({"limit": 1}), "c"),
    ] {
        assert_eq!(related(&mut wire, with(&args, json!({"key": "a"}))), expected);
    }
    assert_eq!(wire.get(json!({"id": a}))["version"], 1);
    home.run(&["unlink", a.as_str().unwrap(), d.as_str().unwrap()]);
    assert_eq!(related(&mut wire, json!({"id": d})), "");

    let foreign = home.connect("other").put(json!({"text": "theirs"}));
    wire.refused("link", json!({"from": a, "type": "t", "to": foreign}), "not_found", "`to`");
}

#[test]
fn a_deleted_or_expired_memory_is_gone_from_everything_in_any_store() {
    for config in ["", "[tiers]\nworking = \"memory\"\n"] {
        let mut home = Home::offline().with_clock();
        home.write("config.toml", config);
        let mut wire = home.serve();
        let [kept] = notes(&mut wire, ["kept"]);
        let [deleted, expired] = [json!(null), json!(5)].map(|ttl| {
            wire.put(json!({"tier": "working", "session": "s", "text": "note secret", "ttl_ms": ttl}))
        });
        for (from, to) in [(&kept, &deleted), (&deleted, &kept), (&kept, &expired)] {
            wire.ok("link", json!({"from": from, "type": "t", "to": to}));
        }
        let traces = |wire: &mut Wire| {
            let asks = [
                ("recall", json!({"query": "note"})),
                ("context", json!({"session": "s"})),
                ("related", json!({"id": kept})),
                ("similar", json!({"id": kept})),
                ("get", json!({"id": kept})),
            ];
            let answers = asks
                .map(|(op, args)| wire.ok(op, args).to_string())
                .into_iter()
                .chain([home.run(&["export"])]);
            answers
                .filter(|answer| [&deleted, &expired].iter().any(|id| answer.contains(id.as_str().unwrap())))
                .count()
        };
        assert_eq!(traces(&mut wire), 6);
        wire.ok("delete", json!({"id": deleted}));
        home.set_clock(START + 5);
        assert_eq!(traces(&mut wire), 0);
        wire.ok("maintain", json!({}));
        assert_eq!(wire.ok("verify", json!({}))["damage"], json!([]));
    }
}

#[test]
fn a_preference_that_changes_and_changes_back_ends_up_right() {
    let (_home, mut wire) = start_with_clock();
    let tea = wire.put(json!({"text": "drinks tea", "pinned": true}));
    let coffee = wire.put(json!({"text": "drinks coffee", "supersedes": [tea]}));
    let again = wire.ok("put", json!({"text": "drinks tea", "supersedes": [coffee]}));
    assert_eq!(again["duplicate"], false);
    assert_eq!(wire.recalled(json!({"query": "drinks"}), "id"), [again["id"].clone()]);
    let context = wire.ok("context", json!({"query": "drinks"}));
    assert_eq!(context["text"], "## About the user\n- [2030-01-01] drinks tea\n");
    assert_eq!(wire.listed(json!({}), "superseded"), [json!(true), json!(true), Value::Null]);

    wire.refused(
        "put",
        json!({"text": "drinks water", "supersedes": [again["id"], "missing"]}),
        "not_found",
        "`supersedes`",
    );
    wire.ok("delete", json!({"id": coffee}));
    assert_eq!(wire.recalled(json!({"query": "drinks"}), "id"), [again["id"].clone()]);
    let juice = wire.put(json!({"text": "drinks juice", "supersedes": [again["id"]]}));
    wire.ok("unlink", json!({"from": juice, "to": again["id"]}));
    assert_eq!(wire.recalled(json!({"query": "drinks"}), "id").len(), 2);
}

#[test]
fn similar_finds_the_nearest_others_by_vector() {
    let (_home, mut wire) = start_with_model(Home::online());
    let own = wire.put_all([[1, 0], [1, 9], [9, 1]].map(|vector| json!({"vector": vector, "model": "m"})));
    assert_eq!(
        each(&wire.ok("similar", json!({"id": own[0]}))["hits"], "id"),
        [own[2].clone(), own[1].clone()]
    );
    let texts = wire.put_all(
        ["The puppy chased a ball", "Interest rates rose", "A dog was playing fetch"]
            .map(|text| json!({"text": text})),
    );
    wire.settle();
    assert_eq!(
        each(&wire.ok("similar", json!({"id": texts[0], "limit": 1}))["hits"], "id"),
        [texts[2].clone()]
    );
    wire.refused("similar", json!({"id": "missing"}), "not_found", "`id`");
}

#[test]
fn links_survive_export_and_import_whichever_way_they_point() {
    let (home, mut wire) = start();
    let ids = wire.put_all(
        (0..2500).map(|n| json!({"value": n, "collection": if n == 7 { "apart" } else { "default" }})),
    );
    for (from, to) in [(0, 2499), (2499, 0), (0, 7), (0, 1)] {
        wire.ok("link", json!({"from": ids[from], "type": "t", "to": ids[to]}));
    }
    wire.put(json!({"tier": "discovery", "text": "t", "supersedes": [ids[3]]}));
    let (other, mut copy) = start();
    other.run_with_input(&["import", "-"], home.run(&["export"]).as_bytes());
    assert!(copy.ok("list", json!({"limit": 10_000})) == wire.ok("list", json!({"limit": 10_000})));

    other.run_with_input(
        &["import", "-", "--user", "part"],
        home.run(&["export", "--collection", "default"]).as_bytes(),
    );
    assert_eq!(copy.ok("verify", json!({}))["damage"], json!([]));
}
