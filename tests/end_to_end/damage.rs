//! A damaged record costs only itself, and the daemon says what it cost.

use rustix::process::Signal;

use crate::support::*;

/// Stores memories with keys from `0` on. The first 200 each link to the next, and are returned by id.
fn filled(memories: usize) -> (Home, Vec<Value>) {
    let mut home = Home::offline().with_clock().on("sled");
    let mut wire = home.serve();
    let ids = wire.put_all(
        (0..memories)
            .map(|n| json!({"key": n.to_string(), "text": format!("memory word{n}"), "embed": false})),
    );
    for pair in ids[..memories.min(201)].windows(2) {
        wire.ok("link", json!({"from": pair[0], "to": pair[1], "type": "next"}));
    }
    home.run(&["backup", &home.place("whole.backup")]);
    home.stop();
    (home, ids)
}

fn links(wire: &mut Wire) -> usize {
    wire.listed(json!({"limit": 10_000}), "links").iter().filter(|links| !links.is_null()).count()
}

/// Runs a command, and returns whether it succeeded and all that it printed.
fn said(home: &Home, arguments: &[&str]) -> (bool, String) {
    let output = home.command(arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn damage_alert(home: &Home, wire: &mut Wire, is_raised: bool) -> Option<Value> {
    let mut found = None;
    let mut now = START;
    eventually("the alerts are checked", || {
        now += 2000;
        home.set_clock(now);
        let stats = wire.ok("stats", json!({"all_users": true}));
        found = stats["alerts"].as_array().unwrap().iter().find(|alert| alert["kind"] == "damage").cloned();
        found.is_some() == is_raised
    });
    found
}

/// With 2,000 memories the index comes from a snapshot, and with 900 from the records.
#[test]
fn one_damaged_memory_is_named_and_the_others_and_all_links_stay() {
    for memories in [900, 2000] {
        let (mut home, ids) = filled(memories);
        let id = ids[100].as_str().unwrap();
        user_record(&home, b'm', Some(&ids[100])).flip();
        let mut wire = home.serve();

        let (is_well, report) = said(&home, &["doctor"]);
        assert!(!is_well && report.contains(id) && report.contains("memoryd restore"), "{report}");
        let verified = wire.ok("verify", json!({"repair": true}));
        assert_eq!(
            json!([verified["damaged"], verified["repaired"], verified["damage"][0]["id"]]),
            json!([1, 0, id])
        );
        wire.refused("get", json!({"id": id}), "corrupt", id);
        assert_eq!(wire.count(json!({})), memories as u64 - 1);
        assert_eq!(wire.recalled(json!({"query": "word100 word101"}), "key"), ["101"]);
        wire.ok("import", json!({"memories": [{"key": "new", "text": "new"}]}));
        wire.ok("delete", json!({"key": "new"}));
        wire.ok("compact", json!({}));

        // The damage is still known after a restart, whichever way the index is loaded.
        home.stop();
        let mut wire = home.serve();
        assert_eq!(links(&mut wire), 198);
        assert!(damage_alert(&home, &mut wire, true).unwrap()["message"].as_str().unwrap().contains(id));
        for command in ["export", "backup"] {
            let (has_finished, report) = said(&home, &[command, &home.place(command)]);
            assert!(has_finished && report.contains("left out") && report.contains(id), "{report}");
            assert!(report.contains(&format!("{} memories", memories - 1)), "{report}");
        }

        assert_eq!(home.json(&["restore", &home.place("whole.backup")])["restored"], 1);
        assert_eq!(links(&mut wire), 200);
        wire.assert_verifies();
        damage_alert(&home, &mut wire, false);
    }
}

#[test]
fn whichever_request_meets_the_damage_first_goes_on_without_the_memory() {
    let (mut home, ids) = filled(1200);
    user_record(&home, b'm', Some(&ids[100])).flip();
    let intact = home.data();
    let requests: [fn(&Home, &mut Wire); 8] = [
        |_, wire| assert_eq!(wire.listed(json!({"limit": 10_000}), "key").len(), 1199),
        |_, wire| assert_eq!(wire.recalled(json!({"query": "word100 word7"}), "key"), ["7"]),
        |_, wire| assert_eq!(wire.count(json!({"where": {"text": {"$ne": "other"}}})), 1199),
        |_, wire| {
            assert!(wire.ok("context", json!({"query": "word100 word7"})).to_string().contains("word7"))
        },
        |_, wire| drop(wire.refused("get", json!({"key": "100"}), "corrupt", "damaged")),
        |_, wire| assert_eq!(wire.ok("delete", json!({"key": "101"}))["deleted"], 1),
        |home, _| assert_eq!(home.json(&["backup", &home.place("partial.backup")])["damaged"], 1),
        |home, _| assert_eq!(home.json(&["restore", &home.place("whole.backup")])["restored"], 1),
    ];
    for request in requests {
        let mut wire = home.serve();
        request(&home, &mut wire);
        home.signal(Signal::KILL);
        home.set_data(&intact);
    }
}

#[test]
fn a_damaged_memory_can_be_forgotten_alone_or_with_everything() {
    for memories in [300, 1200] {
        let (mut home, ids) = filled(memories);
        for id in &ids[100..102] {
            user_record(&home, b'm', Some(id)).flip();
        }
        assert_eq!(home.serve().ok("verify", json!({}))["damaged"], 2);
        home.run(&["forget", ids[100].as_str().unwrap()]);
        let mut wire = home.crash_and_restart();
        assert!(wire.get(json!({"id": ids[100]})).is_null());
        assert_eq!(wire.ok("verify", json!({}))["damaged"], 1);

        wire.ok("forget", json!({"all": true}));
        assert_eq!(wire.ok("user.list", json!({}))["users"], json!([]));
        wire.assert_verifies();
    }
}

#[test]
fn a_damaged_value_or_vector_of_the_caller_costs_only_its_memory() {
    for kind in [b'l', b'v'] {
        let mut home = Home::offline().on("sled");
        let memory = |n: u8| json!({"value": "long ".repeat(2000), "vector": [1, n], "model": "m", "key": n.to_string()});
        let ids = home.serve().put_all([1, 2].map(memory));
        home.stop();
        user_record(&home, kind, Some(&ids[0])).flip();
        let mut wire = home.serve();
        assert_eq!(wire.recalled(json!({"vector": [1, 1], "model": "m"}), "key").last().unwrap(), "2");
        assert_eq!(home.run(&["export"]).lines().count(), 1);
        assert_eq!(each(&wire.ok("verify", json!({"repair": true}))["damage"], "id"), ids[..1]);
    }
}

#[test]
fn damaged_vectors_of_the_daemon_are_made_again() {
    let (mut home, mut wire) = start_with_model(Home::online().on("sled"));
    let id = wire.put(json!({"text": "I am allergic to peanuts"}));
    wire.settle();
    home.stop();
    let byte = user_record(&home, b'v', Some(&id));
    let (_home, mut wire) = start_with_model(home);
    assert_eq!(wire.count(json!({})), 1);
    byte.flip();
    let query = json!({"query": "food intolerance", "mode": "semantic"});
    eventually("the text is embedded again", || wire.recalled(query.clone(), "id") == [id.clone()]);
    wire.assert_verifies();
}

#[test]
fn damage_to_the_stores_own_records_costs_no_memory() {
    let mut home = Home::offline().with_clock().on("sled");
    home.serve().ok("token.create", json!({"rights": "read", "users": ["someone"]}));
    let mut wire = home.connect("someone");
    wire.ok("index.create", json!({"path": "meta.n"}));
    wire.put_all((0..1200).map(|n| json!({"text": format!("memory {n}")})));
    wire.ok("maintain", json!({}));
    wire.put(json!({"text": "after the snapshot", "request_key": "r"}));
    wire.recalled(json!({"query": "snapshot"}), "id");
    home.stop();
    let intact = home.data();
    let of_store = [b's', b'u', b'a'].map(|first| stored_record(&home, |key| key[0] == first));
    let of_user = [b'p', b'r', b'a', b'i'].map(|kind| user_record(&home, kind, None));
    for (number, byte) in of_store.iter().chain(&of_user).enumerate() {
        home.set_data(&intact);
        byte.flip();
        home.serve();
        assert_eq!(home.json(&["backup", &home.place("backup")])["memories"], 1201, "{number}");
        let mut wire = home.connect("someone");
        assert_eq!(wire.count(json!({})), 1201, "{number}");
        wire.put(json!({"text": "writes go on"}));
        assert_eq!(wire.ok("verify", json!({"repair": true}))["damaged"], 0, "{number}");
        wire.ok("compact", json!({}));
        home.crash_and_restart().assert_verifies();
        home.signal(Signal::KILL);
    }
}

#[test]
fn a_user_whose_name_is_lost_is_reported_until_their_next_request() {
    let mut home = Home::offline().with_clock().on("sled");
    home.serve();
    let mut wire = home.connect("someone");
    wire.put(json!({"text": "kept"}));
    // This drops the change log, whose events also have the name.
    wire.ok("compact", json!({}));
    home.stop();
    stored_record(&home, |key| key[0] == b'u').flip();
    home.serve().ok("compact", json!({}));
    assert!(said(&home, &["backup", &home.place("backup")]).1.contains("a user's name is damaged"));
    assert_eq!(home.connect("someone").listed(json!({}), "text"), ["kept"]);
    assert_eq!(home.json(&["backup", &home.place("backup")])["memories"], 1);
}

#[test]
fn scheduled_backups_that_lack_a_damaged_memory_do_not_push_out_the_one_that_has_it() {
    let (mut home, ids) = filled(3);
    home.write("config.toml", "[backup]\nto = 'backups'\nevery = '1h'\nkeep = 1");
    let mut wire = home.serve();
    eventually("the first backup is taken", || !task(&mut wire, "backup")["last_run"].is_null());
    home.stop();
    user_record(&home, b'm', Some(&ids[0])).flip();
    home.set_clock(START + HOUR);
    let mut wire = home.serve();
    eventually("the second is taken", || task(&mut wire, "backup").to_string().contains("without 1 damaged"));
    assert_eq!(files_under(&home.path("backups")).len(), 2);
}
