//! MCP as hosts and models really send it. The clients' suites test it through the official SDKs.

use crate::support::*;

fn call_line(id: u64, tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}},"jsonrpc":"2.0","id":{id}}}"#
    )
}

fn memories(station: &Workstation) -> Value {
    serde_json::from_str::<Value>(&station.run(BARE, &["list", "--json"])).unwrap()["memories"].clone()
}

#[test]
fn half_an_emoji_is_stored_as_a_replacement_character_under_the_hosts_name() {
    let station = Workstation::new();
    let mut host = station.mcp(&[]);
    let cases = [
        (r"Party on Friday \ud83c", "Party on Friday \u{fffd}"),
        (r"\udf89 \uD83C\ud83c\udf89 \ud83c\n!", "\u{fffd} \u{fffd}🎉 \u{fffd}\n!"),
        (r"\\ud83c \\\ud83c", "\\ud83c \\\u{fffd}"),
    ];
    for (sent, _) in cases {
        host.send(call_line(2, "remember", &format!(r#"{{"text":"{sent}"}}"#)));
        assert_eq!(host.receive()["result"]["isError"], false);
    }
    let mut graph = station.mcp(&["--graph"]);
    graph.send(call_line(
        2,
        "create_entities",
        r#"{"entities":[{"name":"\ud83c","entityType":"t","observations":[]}]}"#,
    ));
    graph.receive();
    let stored = memories(&station);
    assert_eq!(each(&stored, "text"), [cases[0].1, cases[1].1, cases[2].1, "\u{fffd} (t)"]);
    assert_eq!(each(&stored, "agent"), [McpHost::NAME; 4]);
}

#[test]
fn every_request_gets_an_answer_with_its_id() {
    let station = Workstation::new();
    let deep = format!(r#"{{"x":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    let huge = format!(r#"{{"text":"{}"}}"#, "x".repeat(17 << 20));
    for flags in [&[][..], &["--graph"]] {
        let mut host = station.mcp(flags);
        for (line, cause) in [
            (call_line(7, "remember", &deep), "recursion limit"),
            (call_line(7, "remember", &huge), "longer than the limit"),
            (call_line(7, "remember", "5"), "`arguments`"),
            (call_line(7, "nothing", "{}"), "not found"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"n":NaN}}"#.into(), "JSON"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","par"#.into(), "JSON"),
            (r#"{"id":7,"method":"ping"}"#.into(), "not a valid"),
            (r#"{"jsonrpc":"2.0","id":7}"#.into(), "not a valid"),
            (r#"{"jsonrpc":"2.0","id":7,"method":"tools/call"}"#.into(), ""),
            (r#"[{"jsonrpc":"2.0","id":7,"method":"ping"}]"#.into(), "batch"),
        ] {
            host.send(line);
            let reply = host.receive();
            let reply = reply.get(0).unwrap_or(&reply);
            assert!(
                reply["id"] == 7 && reply["error"]["message"].as_str().unwrap().contains(cause),
                "{reply}"
            );
        }
        host.send(
            b"\r\n\xef\xbb\xbf{\"jsonrpc\":\"2.0\",\"id\":\"\xff\",\"method\":\"ping\",\"params\":null}\r",
        );
        assert_eq!(host.receive(), json!({"jsonrpc": "2.0", "id": "\u{fffd}", "result": {}}));
    }
}

#[test]
fn calls_are_answered_after_the_host_has_closed_its_side() {
    let station = Workstation::new();
    let mut host = station.mcp(&[]);
    (0..5).for_each(|id| host.send(call_line(id, "remember", &format!(r#"{{"text":"fact {id}"}}"#))));
    drop(host.server.stdin.take());
    assert!((0..5).all(|_| host.receive()["result"]["isError"] == false));
    assert!(host.receive().is_null() && host.server.wait().unwrap().success());
}

#[test]
fn arguments_with_one_plain_meaning_are_accepted() {
    let station = Workstation::new();
    let mut host = station.mcp(&[]);
    for (n, pinned) in
        [json!("true"), json!("False"), json!(1), json!(null), json!("")].into_iter().enumerate()
    {
        let given = json!({"text": format!("ferry {n}"), "pinned": pinned, "scope": "Global", "wait_for_previous": true});
        host.call("remember", given).unwrap();
    }
    let pinned = each(&memories(&station), "pinned");
    assert_eq!(Vec::from_iter(pinned.iter().map(|it| *it == true)), [true, false, true, false, false]);
    for given in [
        json!({"query": "ferry", "limit": "3"}),
        json!({"query": "ferry", "limit": 3.0}),
        json!(r#"{"query": "ferry", "limit": 3}"#),
    ] {
        assert_eq!(host.call("recall", given).unwrap().matches("ferry").count(), 3);
    }
    assert!(host.call("recall", json!({"query": 4})).unwrap().contains("ferry 4"));
    assert!(host.call("context", Value::Null).unwrap().contains("ferry 0"));

    let mut graph = station.mcp(&["--graph"]);
    let entity = |name: &str, observations| json!({"type": "entity", "name": name, "entityType": "t", "observations": observations});
    for entities in [
        json!(json!([entity("a", json!(["x"]))]).to_string()),
        entity("b", json!(r#"["x"]"#)),
        json!([entity("c", json!("x"))]),
    ] {
        graph.call("create_entities", json!({"entities": entities, "wait_for_previous": false})).unwrap();
    }
    let read: Value = serde_json::from_str(&graph.call("read_graph", Value::Null).unwrap()).unwrap();
    assert_eq!(each(&read["entities"], "observations"), [json!(["x"]), json!(["x"]), json!(["x"])]);
}

#[test]
fn an_error_names_its_argument() {
    let station = Workstation::new();
    let mut hosts = [station.mcp(&[]), station.mcp(&["--graph"])];
    let entities = |entity: Value| json!({"entities": [entity]});
    for (host, tool, given, named) in [
        (0, "recall", json!({"query": "q", "limt": 3}), "`limt`; did you mean `limit`"),
        (0, "recall", json!({"Query": "q"}), "`Query`; did you mean `query`"),
        (0, "remember", json!({"text": "t", "pin": true}), "`pin`; did you mean `pinned`"),
        (0, "recall", json!({"query": "q", "limit": "three"}), "`limit` must be"),
        (0, "recall", json!({"query": "q", "limit": 2.5}), "`limit` must be"),
        (0, "recall", json!({"query": "q", "limit": -1}), "`limit` must be"),
        (0, "recall", json!({"query": ["q"]}), "`query` must be"),
        (0, "recall", json!({"query": "q ".repeat(1 << 20)}), "`query`"),
        (0, "recall", Value::Null, "`query` is missing"),
        (0, "remember", json!({"text": "t", "pinned": "maybe"}), "`pinned` must be"),
        (0, "remember", json!({"text": "t", "scope": "team"}), "`scope` must be project or global"),
        (0, "remember", json!({"text": " "}), "`text`"),
        (0, "forget", json!({"id": "7"}), "`id`"),
        (1, "delete_entities", json!({"entity_names": ["a"]}), "did you mean `entityNames`"),
        (1, "open_nodes", json!({"names": r#"["a", "b"#}), "`names` must be a list"),
        (
            1,
            "create_entities",
            entities(json!({"name": "a", "observations": []})),
            "`entities[0].entityType` is missing",
        ),
        (
            1,
            "create_entities",
            entities(json!({"name": "a", "entityType": "t", "observations": [{}]})),
            "`entities[0].observations[0]`",
        ),
    ] {
        let message = hosts[host].call(tool, given).unwrap_err();
        assert!(message.contains(named), "{named}: {message}");
    }
    assert_eq!(memories(&station), json!([]));
}

#[test]
fn schemas_have_plain_types() {
    fn check(schema: &Value) {
        assert!(schema["type"].is_string() && schema["additionalProperties"] != false, "{schema}");
        assert!(
            ["format", "anyOf", "oneOf", "$ref", "default"].iter().all(|it| schema.get(it).is_none()),
            "{schema}"
        );
        assert!(schema["enum"].as_array().into_iter().flatten().all(Value::is_string), "{schema}");
        schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.values())
            .chain(schema.get("items"))
            .for_each(check);
    }
    let station = Workstation::new();
    let [own, graph] = [&[][..], &["--graph"]]
        .map(|flags| station.mcp(flags).request("tools/list", json!({}))["result"]["tools"].clone());
    for tool in [&own, &graph].into_iter().flat_map(|tools| tools.as_array().unwrap()) {
        tool.get("outputSchema").into_iter().chain([&tool["inputSchema"]]).for_each(check);
    }
    let remember = own.as_array().unwrap().iter().find(|tool| tool["name"] == "remember").unwrap();
    assert_eq!(remember["inputSchema"]["required"], json!(["text"]));
}

#[test]
fn a_deletion_says_what_did_not_match() {
    let station = Workstation::new();
    let mut host = station.mcp(&["--graph"]);
    let entity = |name| json!({"name": name, "entityType": "t", "observations": ["x"]});
    host.call("create_entities", json!({"entities": [entity("a"), entity("b")]})).unwrap();
    let relation = json!({"from": "a", "to": "b", "relationType": "knows"});
    let observations = |name, text| json!({"deletions": [{"entityName": name, "observations": [text]}]});
    for (tool, given, reply) in [
        ("delete_entities", json!({"entityNames": ["A"]}), r#"Nothing matched "A", so nothing was deleted"#),
        (
            "delete_relations",
            json!({"relations": [relation]}),
            r#"Nothing matched "a knows b", so nothing was deleted"#,
        ),
        ("delete_observations", observations("a", "y"), r#"Nothing matched "y", so nothing was deleted"#),
        ("delete_observations", observations("c", "x"), r#"Nothing matched "c", so nothing was deleted"#),
        ("delete_observations", observations("a", "x"), "Observations deleted successfully"),
        (
            "delete_entities",
            json!({"entityNames": ["a", "c"]}),
            r#"Entities deleted: 1. Nothing matched "c""#,
        ),
        ("delete_entities", json!({"entityNames": ["b"]}), "Entities deleted successfully"),
    ] {
        assert_eq!(host.call(tool, given).unwrap(), reply);
    }
}
