//! `migrate`, and what stops a start after a change of backend.

use crate::support::*;

/// Leaves the daemon stopped, and returns the default user's memories. There are four with the other user's.
pub fn fill(home: &mut Home) -> Pack {
    let mut wire = home.serve();
    let turn = wire.put(json!({"session": "s", "text": "a turn", "request_key": "once"}));
    let fact = wire.put(json!({"text": "a fact", "vector": [1.0, 0.5], "model": "m"}));
    wire.put(map([("value", noise(300_000)), ("tier", "working".into()), ("session", "s".into())]));
    wire.ok("link", json!({"from": turn, "type": "about", "to": fact}));
    wire.ok("collection.configure", json!({"collection": "few", "max_items": 1}));
    home.connect("second").put(json!({"text": "theirs"}));
    let everything = wire.everything();
    home.stop();
    everything
}

fn use_backend(home: &mut Home, config: &str) -> Wire {
    home.write("config.toml", config);
    home.serve()
}

#[test]
fn a_store_moves_whole_and_its_source_stays() {
    let mut home = Home::offline();
    let before = fill(&mut home);
    let (backup, token) =
        (home.place("old.backup"), home.json(&["token", "create", "--rights", "read"])["token"].clone());
    home.run(&["remember", "to be erased", "--user", "gone"]);
    home.run(&["backup", &backup]);
    home.run(&["forget", "--all", "--yes", "--user", "gone"]);
    home.run(&["stop"]);

    for change in [["--backend", "sqlite"], ["--backend", "memory"]] {
        assert!(home.fails(&[&["serve"], &change[..]].concat()).contains("memoryd migrate"));
    }
    home.write("config.toml", "backend = 'sqlite'");
    assert!(home.run(&["migrate", "--to", "sqlite"]).contains("Copied 4 memories"));
    assert_eq!(use_backend(&mut home, "").everything(), before);
    home.stop();

    let mut wire = use_backend(&mut home, "backend = 'sqlite'");
    assert_eq!(
        (wire.everything(), &wire.ok("info", json!({}))["tiers"][3]["backend"]),
        (before, &json!("sqlite"))
    );
    wire.put(json!({"session": "s", "text": "a turn", "request_key": "once"}));
    assert_eq!(wire.count(json!({"tiers": ["session"]})), 1);
    assert_eq!(wire.ok("collection.configure", json!({"collection": "few"}))["max_items"], 1);
    home.dial().ok("hello", json!({"token": token}));
    assert_eq!(home.json(&["restore", &backup])["forgotten_users"], json!(["gone"]));
    wire.assert_verifies();

    // What sled still holds is out of date now.
    wire.ok("forget", json!({"tiers": ["session"]}));
    home.stop();
    assert!(home.fails(&["serve", "--backend", "sled"]).contains("memoryd migrate"));
    home.run(&["migrate", "--to", "sled"]);
    assert_eq!(use_backend(&mut home, "").count(json!({})), 2);
}

#[test]
fn a_copy_that_the_source_has_left_behind_is_refused_until_it_is_made_again() {
    let mut home = Home::offline();
    fill(&mut home);
    home.run(&["migrate", "--to", "file"]);
    home.run(&["forget", "--tier", "session", "--yes"]);
    home.run(&["remember", "later"]);
    home.run(&["stop"]);
    assert!(home.fails(&["serve", "--backend", "file"]).contains("memoryd migrate"));
    assert_eq!(home.json(&["migrate", "--to", "file"])["copied"], 1);
    let texts = use_backend(&mut home, "backend = 'file'").listed(json!({}), "text");
    assert_eq!(texts, [json!("a fact"), Value::Null, json!("later")]);
}

#[test]
fn a_tier_moves_and_leaves_nothing_in_a_store_that_stays_in_use() {
    let mut home = Home::offline();
    let before = fill(&mut home);
    for (tier, to, config) in [
        ("session", "file", "[tiers]\nsession = 'file'"),
        ("user", "file", "[tiers]\nsession = 'file'\nuser = 'file'"),
        ("session", "sled", "[tiers]\nuser = 'file'"),
    ] {
        home.write("config.toml", config);
        assert!(home.fails(&["serve"]).contains(&format!("migrate --tier {tier}")));
        home.run(&["migrate", "--tier", tier, "--to", to]);
        let mut wire = home.serve();
        assert_eq!(
            (wire.everything(), &wire.ok("verify", json!({}))["memories"]),
            (before.clone(), &json!(4))
        );
        assert_eq!(wire.ok("collection.configure", json!({"collection": "few"}))["max_items"], 1);
        home.stop();
    }
    home.serve().ok("forget", json!({"tiers": ["session", "working"]}));
    home.stop();
    assert_eq!(use_backend(&mut home, "backend = 'file'").count(json!({})), 1);
}

#[test]
fn a_migration_that_is_killed_goes_on_where_it_stopped() {
    let mut home = Home::offline();
    home.serve().put_all((0..20_000).map(|n| json!({"text": format!("memory {n}")})));
    home.stop();
    let mut first = home.command(&["migrate", "--to", "file"]).spawn().unwrap();
    eventually("it has copied some", || {
        home.path("data/file/log/0000000000").metadata().is_ok_and(|it| it.len() > 1 << 20)
    });
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(home.fails(&["serve", "--backend", "file"]).contains("memoryd migrate"));

    let report = home.json(&["migrate", "--to", "file"]);
    assert!(report["memories"] == 20_000 && report["copied"].as_u64() < Some(20_000), "{report}");
    assert_eq!(use_backend(&mut home, "backend = 'file'").count(json!({})), 20_000);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_target_with_memories_of_its_own_is_never_overwritten_with_postgres() {
    let (server, mut home) = (Database::started("postgres", &[]), Home::offline());
    fill(&mut home);
    home.run(&["migrate", "--to", &server.url]);
    let team = Home::offline().on(&server.url);
    std::fs::copy(home.path("key"), team.path("key")).unwrap();
    team.run(&["remember", "the team's"]);
    assert!(home.fails(&["migrate", "--to", &server.url]).contains("of its own"));
    assert_eq!(team.json(&["list"])["memories"].as_array().unwrap().len(), 4);
}

#[test]
fn what_was_forgotten_stays_forgotten_after_a_move() {
    let (mut home, mut wire) = start();
    let import = json!({"memories": [{"text": "imported"}]});
    wire.ok("import", &import);
    wire.ok("forget", json!({"tiers": ["user"]}));
    wire.put(json!({"text": "kept"}));
    home.stop();
    home.run(&["migrate", "--to", "sqlite"]);
    assert_eq!(use_backend(&mut home, "backend = 'sqlite'").ok("import", &import)["forgotten"], 1);
}
