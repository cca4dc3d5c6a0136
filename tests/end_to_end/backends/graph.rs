//! The structure that graph backends keep, and `cypher`.

use crate::support::*;

fn rows(wire: &mut Wire, query: &str) -> Vec<Value> {
    wire.ok("cypher", json!({"query": query}))["rows"].as_array().unwrap().clone()
}

/// Returns the texts at both ends of each edge of this store's memories. A holder is shown by its label.
fn edges(wire: &mut Wire, label: &str) -> Vec<String> {
    let store = store(wire);
    let name = |node: &Value| node["memory"]["text"].as_str().or(node["label"].as_str()).unwrap().to_owned();
    let found = rows(wire, &format!("MATCH (a)-[:{label}]->(b:Memory {{store: '{store}'}}) RETURN a, b"));
    let mut edges: Vec<_> =
        found.iter().map(|row| format!("{} > {}", name(&row["a"]), name(&row["b"]))).collect();
    edges.sort();
    edges
}

fn store(wire: &mut Wire) -> String {
    let url = &wire.ok("info", json!({}))["tiers"][0]["url"];
    url.as_str().and_then(|url| url.split("store=").nth(1)).unwrap_or("default").into()
}

fn nodes(wire: &mut Wire, label: &str) -> Value {
    let store = store(wire);
    rows(wire, &format!("MATCH (n:{label} {{store: '{store}'}}) RETURN count(n) AS count"))[0]["count"]
        .clone()
}

#[test]
#[ignore = "scripts/test-backend chooses a graph backend"]
fn the_graph_follows_the_memories_and_holds_none_of_their_names() {
    let (home, _) = start();
    let wire = &mut home.dial();
    wire.ok("hello", json!({"agent": "secret agent"}));
    let [parent, child, other] =
        ["parent", "child", "other"].map(|text| wire.put(json!({"text": text, "session": "secret session"})));
    wire.ok("link", json!({"from": child, "type": "child_of", "to": parent}));
    wire.ok("link", json!({"from": other, "type": "secret link", "to": parent}));
    assert_eq!(edges(wire, "HAS_MEMORY"), ["Session > child", "Session > other", "Session > parent"]);
    assert_eq!(edges(wire, "CREATED"), ["Agent > child", "Agent > other", "Agent > parent"]);
    assert_eq!([edges(wire, "CHILD_OF"), edges(wire, "LINK")], [["child > parent"], ["other > parent"]]);
    let by_id =
        format!("MATCH (h)-[e]->(:Memory {{id: {parent}}}) WHERE h.id IS NULL OR h.id = {other} RETURN h, e");
    let raw =
        rows(wire, &by_id).iter().map(|row| format!("{} {}", row["e"], row["h"]["key"])).collect::<Vec<_>>();
    assert!(raw.len() == 3 && !raw.concat().contains("secret"), "{raw:?}");
    assert!(home.run(&["cypher", &format!("MATCH (m:Memory {{id: {child}}}) RETURN m")]).contains("child"));

    wire.ok("update", json!({"id": other, "set": {"session": "second"}}));
    assert_eq!((nodes(wire, "Session"), edges(wire, "LINK").len()), (json!(2), 1));
    wire.ok("delete", json!({"id": other}));
    wire.ok("unlink", json!({"from": child, "to": parent}));
    assert_eq!(
        (nodes(wire, "Session"), edges(wire, "LINK").len() + edges(wire, "CHILD_OF").len()),
        (json!(1), 0)
    );

    let late = json!({"id": other, "text": "late"});
    let early = json!({"id": "0".repeat(26), "text": "early", "links": [{"type": "child_of", "to": other}]});
    wire.ok("import", json!({"memories": [early], "more": true}));
    wire.ok("import", json!({"memories": [late]}));
    assert_eq!(edges(wire, "CHILD_OF"), ["early > late"]);

    wire.ok("forget", json!({"all": true}));
    assert_eq!(["Memory", "Session", "Agent"].map(|label| nodes(wire, label)), [0, 0, 0]);
}

#[test]
#[ignore = "scripts/test-backend chooses a graph backend"]
fn a_migration_brings_the_structure() {
    let mut home = Home::offline();
    let backend = home.variables.remove("MEMORYD_BACKEND").unwrap();
    let mut wire = home.serve();
    let ids = wire.put_all((0..1100).map(|n| json!({"text": n.to_string(), "session": "s"})));
    wire.ok("link", json!({"from": ids[0], "type": "child_of", "to": ids[1099]}));
    home.stop();
    home.run(&["migrate", "--to", &backend]);
    let mut home = home.on(&backend);
    let wire = &mut home.serve();
    assert_eq!((edges(wire, "CHILD_OF"), nodes(wire, "Memory")), (vec!["0 > 1099".into()], json!(1100)));
}

#[test]
#[ignore = "scripts/test-backend chooses a graph backend"]
fn cypher_only_reads_shows_nothing_expired_and_is_bounded() {
    let (home, mut wire) = start_with_clock();
    let brief = wire.put(json!({"text": "brief", "ttl_ms": 10}));
    let file = home.place("copied.csv");
    for query in [
        "CREATE (:Memory {key: 'x'})",
        "MATCH (m:Memory) /* ' */ detach delete m // '",
        "MATCH (m:Memory) SET m.id = ''",
        "RETURN 1; CHECKPOINT",
        "RETURN a.b.c(1)",
        "RETURN `a.b`(1)",
        &format!("COPY (RETURN 1) TO '{file}'"),
        &format!("WITH 1 AS a LOAD FROM '{file}' RETURN a"),
    ] {
        wire.refused("cypher", json!({"query": query}), "invalid_request", "read-only");
    }
    wire.refused("cypher", json!({"query": "MATCH (m"}), "invalid_request", "`query` failed");
    assert_eq!(
        rows(&mut wire, "RETURN 'DELETE; x' AS a, [1.5] AS b;"),
        [json!({"a": "DELETE; x", "b": [1.5]})]
    );
    let many = wire.ok("cypher", json!({"query": "UNWIND range(1, 9) AS n RETURN n", "limit": 2}));
    assert_eq!(many, json!({"rows": [{"n": 1}, {"n": 2}], "truncated": true}));
    let slow = "UNWIND range(1, 2000) AS a UNWIND range(1, 2000) AS b RETURN sum(a * b % 7)";
    wire.refused("cypher", json!({"query": slow, "timeout_ms": 1}), "invalid_request", "time");

    let find = format!("MATCH (m:Memory {{id: {brief}}}) RETURN m");
    assert_eq!(rows(&mut wire, &find)[0]["m"]["memory"]["text"], "brief");
    home.set_clock(START + 10);
    assert!(rows(&mut wire, &find).iter().all(|row| row["m"]["memory"].is_null()));
}
