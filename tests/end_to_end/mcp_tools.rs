//! What an agent can do with the MCP tools: projects, lists, reminders and the user's collections.

use crate::support::*;

fn id_in(reply: &str) -> &str {
    reply.split(['[', ']']).nth(1).unwrap()
}

#[test]
fn a_server_outside_the_project_takes_the_folder_from_the_host_or_the_call() {
    let station = Workstation::new();
    station.shell("git init -q 'my shop'; git init -q blog");
    let mut outside = station.mcp(&[]);
    let saved = outside.call("remember", json!({"text": "Builds use make"})).unwrap();
    assert!(saved.contains("(global)") && saved.contains("no project is known"), "{saved}");
    let shop = json!({"folder": station.home.join("my shop")});
    let moved = outside.call("update", with(&shop, json!({"id": id_in(&saved), "scope": "project"})));
    assert!(moved.unwrap().contains("(project my shop)"));
    assert!(outside.call("recall", json!({"query": "builds"})).unwrap().starts_with("Nothing matches"));
    assert!(outside.call("list", json!({"folder": "blog"})).unwrap_err().contains("`folder` must be"));

    let mut server = station.program(binary(), &[("WORKSPACE_FOLDER_PATHS", "home/my shop")]);
    assert!(McpHost::start(server.arg("mcp")).call("context", json!({})).unwrap().contains("use make"));

    let mut host = McpHost::start_with(station.program(binary(), BARE).arg("mcp"), json!({"roots": {}}));
    for (folder, project) in [("my%20shop", "(project my shop)"), ("blog", "(project blog)")] {
        let asked =
            host.request("tools/call", json!({"name": "remember", "arguments": {"text": "Tests are slow"}}));
        assert_eq!(asked["method"], "roots/list");
        let roots = json!({"roots": [{"uri": format!("file://{}/{folder}", station.home.display())}]});
        host.send(json!({"jsonrpc": "2.0", "id": asked["id"], "result": roots}).to_string());
        assert!(host.receive().to_string().contains(project));
        host.send(json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}).to_string());
        host.request("ping", json!({}));
    }
}

#[test]
fn every_fact_is_in_the_briefing_or_counted_and_the_list_has_all() {
    let station = Workstation::new();
    let mut host = station.mcp(&["--project", "shop"]);
    for n in 0..45 {
        host.call("remember", json!({"text": format!("Fact {n} is true")})).unwrap();
        if n == 18 {
            assert_eq!(host.call("context", json!({})).unwrap().matches(" is true").count(), 19);
        }
    }
    let briefing = host.call("context", json!({})).unwrap();
    assert!(
        briefing.contains(&format!("Facts not shown: {}.", 45 - briefing.matches(" is true").count())),
        "{briefing}"
    );
    let (mut cursor, mut sizes) = (Some(String::new()), Vec::new());
    while cursor.is_some() {
        let page = host.call("list", json!({"cursor": cursor})).unwrap();
        sizes.push(page.matches(" is true").count());
        cursor = page.split_once("`cursor`: ").map(|(_, cursor)| cursor.into());
    }
    assert_eq!(sizes, [20, 20, 5]);
}

#[test]
fn a_reminder_is_shown_from_its_time_until_it_is_cleared() {
    let station = Workstation::new();
    let mut host = station.mcp(&["--project", "shop"]);
    let mut call = |tool, given| host.call(tool, given);
    let saved = call("remember", json!({"text": "Renew the certificate", "due": "in 3 days"})).unwrap();
    assert!(!call("context", json!({})).unwrap().contains("Reminders"));
    assert!(call("list", json!({"what": "reminders"})).unwrap().contains("Renew"));
    call("remember", json!({"text": "Renew the certificate", "due": "2024-05-08"})).unwrap();
    assert!(call("context", json!({})).unwrap().starts_with("## Reminders that are due"));
    assert!(call("context", json!({"query": "colours"})).unwrap().contains("due 2024-05-08) Renew"));
    call("update", json!({"id": id_in(&saved), "due": "none"})).unwrap();
    assert!(call("list", json!({"what": "reminders"})).unwrap().starts_with("0 of 0"));
    assert!(call("remember", json!({"text": "x", "due": "soon"})).unwrap_err().contains("`due` must be"));
}

#[test]
fn only_the_collections_in_the_settings_are_reached() {
    let station = Workstation::new();
    station
        .shell("for name in my_notes diary; do memoryd remember --collection $name \"Ferry in $name\"; done");
    station.shell(
        "echo 'agents.collections = [\"my_notes\"]' > \"$(dirname \"$(find . -name key)\")/config.toml\"",
    );
    let mut host = station.mcp(&["--project", "shop"]);
    let found = host.call("recall", json!({"query": "ferry"})).unwrap();
    assert!(found.contains("collection my_notes") && !found.contains("diary"), "{found}");
    assert!(
        host.call("remember", json!({"text": "Tea", "collection": "my_notes"})).unwrap().contains("my_notes")
    );
    assert!(host.call("list", json!({"collection": "diary"})).unwrap_err().ends_with("one of: my_notes"));
}

#[test]
fn secrets_and_private_text_are_replaced_and_the_agent_is_told() {
    let station = Workstation::new();
    let mut host = station.mcp(&[]);
    let saved = host
        .call("remember", json!({"text": format!("Deploy with {TOKEN} <private>on Fridays</private>")}))
        .unwrap();
    assert!(
        saved.contains("1 secret was replaced") && saved.contains("<private> tags was not saved"),
        "{saved}"
    );
    assert_eq!(station.listed("text", &[]), ["Deploy with [REDACTED]"]);
    let updated = host.call("update", json!({"id": id_in(&saved), "text": format!("Use {TOKEN}")})).unwrap();
    assert!(updated.contains("1 secret was replaced"));
    let mut graph = station.mcp(&["--graph"]);
    let entity =
        json!({"name": "CI", "entityType": "service", "observations": [format!("Its token is {TOKEN}")]});
    let created =
        graph.request("tools/call", json!({"name": "create_entities", "arguments": {"entities": [entity]}}));
    assert!(created.to_string().contains("1 secret was replaced"), "{created}");
    assert!(!station.run(BARE, &["export"]).contains(TOKEN));
}
