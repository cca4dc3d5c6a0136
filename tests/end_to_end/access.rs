//! Tokens, rights and quotas.

use std::io::Write;

use memoryd_protocol::Request;

use crate::support::*;

fn token(owner: &mut Wire, rights: &str, users: &[&str]) -> Value {
    let users = Some(users).filter(|users| !users.is_empty());
    owner.ok("token.create", json!({"rights": rights, "users": users, "all_users": users.is_none()}))
}

fn connect(home: &Home, token: &Value, user: &str) -> Wire {
    let mut wire = home.dial();
    wire.ok("hello", json!({"user": user, "token": token["token"]}));
    wire
}

/// Returns the rights that an operation needs, whether they must cover all users, and working arguments.
fn requirements(op: &str, ids: &[Value]) -> (usize, bool, Value) {
    let (read, write, admin) = (0, 1, 2);
    let (rights, arguments) = match op {
        "get" | "related" | "history" => (read, json!({"key": "k"})),
        "similar" => (read, json!({"id": ids[0]})),
        "recall" | "context" => (read, json!({"query": "words"})),
        "list" | "count" | "settle" | "watch" | "session.list" | "session.info" | "index.list" | "info" => {
            (read, json!({"timeout_ms": (op == "settle").then_some(0)}))
        }
        "project.configure" => (write, json!({})),
        "stats" | "analytics" | "notes.list" | "project.list" | "settings.get" => (read, json!({})),
        "forget.preview" | "conflicts" => (read, json!({})),
        "put" => (write, json!({"key": "k", "text": "new words"})),
        "update" => (write, json!({"key": "k", "set": {"text": "new words"}})),
        "delete" => (write, json!({"key": "k"})),
        "batch" => (write, json!({"ops": [{"op": "delete", "args": {"key": "k"}}]})),
        "import" => (write, json!({"memories": [{"key": "k", "text": "new words"}]})),
        "notes.sync" => {
            (write, json!({"files": [{"path": "a", "notes": [{"line": 1, "text": "new words"}]}]}))
        }
        "forget" => (write, json!({"all": true})),
        "link" | "unlink" => (write, json!({"from": ids[0], "to": ids[1]})),
        "collection.configure" => (write, json!({"max_items": 1})),
        "context.configure" => (write, json!({"max_tokens": 99})),
        "discovery.configure" => (write, json!({"min_confidence": 0.1})),
        "session.prune" | "session.end" | "index.create" | "index.drop" => (write, json!({})),
        "quota.configure" => (admin, json!({"max_memories": 99_999})),
        "backup.begin" | "restore.begin" => (admin, json!({})),
        "cypher" | "maintain" | "verify" | "compact" | "key.rotate" | "token.create" | "token.list"
        | "token.revoke" | "stop" => return (admin, true, required_arguments(op)),
        other => panic!("say what `{other}` requires"),
    };
    let mut arguments = with(&required_arguments(op), arguments);
    arguments.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    (rights, false, arguments)
}

#[test]
fn every_operation_respects_user_and_rights() {
    let (home, mut owner) = start();
    let fill = |user: &str| {
        let text = format!("words of {user}");
        let memories =
            [json!({"key": "k"}), json!({"session": "s"}), json!({"session": "s", "tier": "working"})];
        home.connect(user).put_all(memories.map(|memory| with(&memory, json!({"text": text}))))
    };
    let foreign_ids = fill("stranger");
    let state = |user: &str| {
        let mut wire = home.connect(user);
        let settings = ["context", "collection", "discovery", "quota"]
            .map(|it| wire.ok(&format!("{it}.configure"), json!({})));
        (wire.everything(), settings, wire.ok("index.list", json!({})))
    };
    let untouched = state("stranger");
    let tokens = ["read", "write", "admin"]
        .map(|rights| [token(&mut owner, rights, &["own"]), token(&mut owner, rights, &[])]);

    // These have tests of their own below, since they concern a connection and no one user.
    let apart = ["hello", "unwatch", "user.list", "backup.read", "backup.confirm", "backup.write"];
    for &op in Request::NAMES.iter().filter(|op| !apart.contains(op)) {
        for (rights, is_for_all, user) in (0..12).map(|n| (n / 4, n / 2 % 2 == 1, ["stranger", "own"][n % 2]))
        {
            let own_ids = fill("own");
            let (least, takes_all, mut args) =
                requirements(op, if user == "own" { &own_ids } else { &foreign_ids });
            let is_allowed = rights >= least && (is_for_all || (user == "own" && !takes_all));
            if is_allowed && (user == "stranger" || op == "stop") {
                continue;
            }
            if op.ends_with(".begin") {
                args["users"] = json!([user]);
            }
            let before = state("own");
            // The user is named in `hello`, and then beside the request.
            for beside in [None, Some(user)] {
                let mut wire =
                    connect(&home, &tokens[rights][usize::from(is_for_all)], beside.map_or(user, |_| "own"));
                let reply =
                    wire.exchange(&frame_of(json!({"id": 1, "op": op, "args": args, "user": beside})));
                assert_eq!(
                    reply["error"]["code"] != "unauthorized",
                    is_allowed,
                    "{op} {rights} {is_for_all} {user}: {reply}"
                );
                assert_ne!(reply["error"]["code"], "invalid_request", "{op}: {reply}");
                assert!(
                    reply["ok"]["tokens"].is_array() || !reply["ok"].to_string().contains("stranger"),
                    "{op}: {reply}"
                );
            }
            assert!((is_allowed && least > 0) || state("own") == before, "{op}");
            assert!(state("stranger") == untouched, "{op}");
        }
    }
}

#[test]
fn an_admin_of_some_users_sees_and_moves_only_those() {
    let (home, mut owner) = start();
    ["a", "b", "c"].into_iter().for_each(|user| drop(home.connect(user).put(json!({"text": user}))));
    let mut admin = connect(&home, &token(&mut owner, "admin", &["a", "c"]), "a");
    assert_eq!(admin.ok("user.list", json!({"limit": 1})), json!({"users": ["a"], "cursor": "a"}));
    assert_eq!(admin.ok("user.list", json!({"cursor": "a"})), json!({"users": ["c"], "cursor": null}));
    assert_eq!(home.run(&["user", "list"]), "a\nb\nc\n");
    for (op, args) in
        [("backup.begin", json!({})), ("restore.begin", json!({})), ("watch", json!({"all_users": true}))]
    {
        admin.refused(op, args, "unauthorized", "all users");
    }
    owner.ok("backup.begin", json!({}));
    let backup = owner.read_backup();
    ["a", "b"].into_iter().for_each(|user| drop(home.connect(user).ok("forget", json!({"tiers": ["user"]}))));
    assert_eq!(admin.restore(json!({"users": ["a"]}), &backup).unwrap()["restored"], 1);
    assert_eq!(home.connect("b").count(json!({})), 0);

    let mut writer = connect(&home, &token(&mut owner, "write", &[]), "a");
    ["user.list", "backup.read", "backup.write"]
        .into_iter()
        .for_each(|op| drop(writer.refused(op, json!({}), "unauthorized", "admin")));
    writer.refused("watch", json!({"all_users": true}), "unauthorized", "admin");
}

#[test]
fn revoking_applies_to_open_connections_watches_and_backups() {
    let (mut home, mut owner) = start();
    let made = token(&mut owner, "admin", &["default"]);
    let [mut idle, mut watcher, mut taker] = [(); 3].map(|()| connect(&home, &made, "default"));
    watcher.ok("watch", json!({}));
    taker.ok("backup.begin", json!({"users": ["default"]}));
    owner.put(json!({"text": "before"}));
    assert_eq!(watcher.receive().unwrap()["event"]["type"], "put");

    owner.ok("token.revoke", json!({"id": made["id"]}));
    assert_eq!(watcher.receive().unwrap()["error"]["code"], "unauthorized");
    owner.put(json!({"text": "after"}));
    for (wire, op) in [(&mut idle, "count"), (&mut watcher, "count"), (&mut taker, "backup.read")] {
        wire.refused(op, json!({}), "unauthorized", "revoked");
    }
    watcher.refused("unwatch", json!({"watch": 2}), "unauthorized", "revoked");
    home.crash_and_restart().refused("token.revoke", json!({"id": made["id"]}), "not_found", "no token");
    home.dial().refused("hello", json!({"token": made["token"]}), "unauthorized", "revoked");
}

#[test]
fn where_tokens_are_required_the_key_makes_the_first() {
    let mut home = Home::offline();
    home.write("config.toml", "require_token = true");
    assert!(home.fails(&["list"]).contains("requires a token"));
    let mut stranger = home.dial();
    stranger.refused("hello", json!({}), "unauthorized", "requires a token");
    stranger.stream.write_all(&frame_of(json!({"id": 1, "op": "list"}))).unwrap();
    assert!(stranger.receive().unwrap().get("ok").is_none());

    let token = home.run(&["token", "create", "--user", "a", "--user", "b", "--name", "editor"]);
    let listed = home.run(&["token", "list"]);
    assert!(
        listed.contains("(editor): write rights over a, b") && !listed.contains(token.trim()),
        "{listed}"
    );
    home.variables.insert("MEMORYD_TOKEN", token);
    home.run(&["remember", "allowed", "--user", "b"]);
    assert!(home.fails(&["list"]).contains("not for user"));
    assert!(home.fails(&["token", "list"]).contains("admin"));
    assert!(home.fails(&["list", "--user", "a", "--user", "b"]).contains("one --user"));
    home.variables.remove("MEMORYD_TOKEN");

    let key = std::fs::read(home.path("key")).unwrap();
    home.write("key", "ab".repeat(32));
    assert!(home.fails(&["token", "list"]).contains("unauthorized"));
    home.write("key", key);
    home.run(&["token", "revoke", &listed[..26]]);
    assert_eq!(home.run(&["token", "list"]), "");
}

#[test]
fn a_quota_refuses_growth_and_nothing_else() {
    let (mut home, mut wire) = start_with_config("[quota]\nmax_memories = 3");
    wire.put_all(["a", "b", "c"].map(|key| json!({"key": key, "text": "four"})));
    wire.refused("put", json!({"text": "more"}), "quota_exceeded", "3 memories");
    let swap = [
        json!({"op": "put", "args": {"key": "d", "text": "four"}}),
        json!({"op": "delete", "args": {"key": "c"}}),
    ];
    wire.ok("batch", json!({"ops": swap}));
    home.connect("other").put(json!({"text": "has its own"}));

    let set = home.json(&["quota", "--max-memories", "0", "--max-bytes", "10"]);
    assert_eq!(set, json!({"memories": 3, "bytes": 12, "max_memories": null, "max_bytes": 10}));
    let mut wire = home.crash_and_restart();
    wire.refused("update", json!({"key": "a", "set": {"text": "longer"}}), "quota_exceeded", "10 bytes");
    wire.refused("import", json!({"memories": [{"text": "x"}]}), "quota_exceeded", "10 bytes");
    wire.ok("update", json!({"key": "a", "set": {"text": "x"}}));
    // Writes that share a commit count together against the quota.
    (0..20).for_each(|n| _ = wire.send("put", json!({"key": n.to_string(), "text": "x"})));
    assert_eq!((0..20).filter(|_| wire.receive().unwrap().get("ok").is_some()).count(), 1);
    assert_eq!(home.json(&["quota", "--reset"])["max_memories"], 3);
}
