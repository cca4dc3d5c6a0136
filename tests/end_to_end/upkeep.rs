//! The background tasks, `maintain`, `verify`, settings and the limit on RAM.

use crate::support::*;

fn restart_with(home: &mut Home, config: &str) -> Wire {
    home.stop();
    home.write("config.toml", config);
    home.serve()
}

fn stored(wire: &mut Wire) -> [u64; 2] {
    wire.ok("maintain", json!({}));
    let info = wire.ok("info", json!({}));
    ["memories", "expired"].map(|count| info[count].as_u64().unwrap())
}

#[test]
fn a_mistaken_retention_hides_at_once_and_can_be_undone_for_an_hour() {
    let (mut home, mut wire) = start_with_clock();
    wire.put_all([
        json!({"text": "plain"}),
        json!({"text": "pinned", "pinned": true}),
        json!({"text": "ttl", "ttl_ms": 99 * DAY}),
    ]);
    home.set_clock(START + 20 * DAY);
    assert_eq!(stored(&mut restart_with(&mut home, "[retention]\nuser = \"7d\"")), [2, 1]);
    assert_eq!(stored(&mut restart_with(&mut home, "[retention]\nuser = \"70d\"")), [3, 0]);

    let mut wire = restart_with(&mut home, "[retention]\nuser = \"7d\"");
    home.set_clock(START + 20 * DAY + HOUR - 1);
    assert_eq!(stored(&mut wire), [2, 1]);
    home.set_clock(START + 20 * DAY + HOUR);
    eventually("retention runs by itself", || {
        task(&mut wire, "retention")["result"] == "ok; 1 freed since the start"
    });
    assert_eq!(stored(&mut wire), [2, 0]);
}

#[test]
fn after_the_clock_jumps_retention_waits_a_week_even_across_a_restart() {
    let (mut home, _) = start_with_clock();
    let mut wire = restart_with(&mut home, "[retention]\nsession = \"7d\"");
    wire.put(json!({"session": "s", "text": "t"}));
    home.set_clock(START + 365 * DAY);
    assert_eq!(stored(&mut wire), [0, 1]);
    home.set_clock(START + DAY);
    assert_eq!(stored(&mut wire), [1, 0]);

    home.stop();
    home.set_clock(START + 100 * DAY);
    home.serve().put(json!({"text": "written after the jump"}));
    home.set_clock(START + 106 * DAY);
    let mut wire = home.crash_and_restart();
    assert_eq!(stored(&mut wire), [1, 1]);
    home.set_clock(START + 107 * DAY);
    assert_eq!(stored(&mut wire), [1, 0]);
}

#[test]
fn a_dry_run_names_memories_that_the_next_run_frees() {
    let (home, mut wire) = start_with_clock();
    let mut days = 1..;
    // The expiry task may get there first, and then it is tried again.
    eventually("a dry run names it", || {
        let expires_at = START + days.next().unwrap() * DAY;
        let id = wire.put(json!({"session": "s", "text": "t", "expires_at": expires_at}));
        home.set_clock(expires_at);
        wire.ok("maintain", json!({"dry_run": true}))["memories"] == json!([{"user": "default", "id": id}])
    });
    assert_eq!(stored(&mut wire), [0, 0]);
}

#[test]
fn a_dry_run_shows_what_would_go_and_changes_nothing() {
    let (home, mut wire) = start_with_clock();
    eventually("the first run is over", || !task(&mut wire, "index_maintenance")["last_run"].is_null());
    (0..3).for_each(|n| _ = wire.put(json!({"key": "k", "value": n, "request_key": n.to_string()})));
    home.set_clock(START + DAY);
    for (arguments, expected) in [
        (&["maintain", "--dry-run"][..], [2, 3]),
        (&["maintain"], [2, 3]),
        (&["maintain", "--dry-run"], [0, 0]),
    ] {
        let report = home.json(arguments);
        assert_eq!([&report["dead_entries"], &report["receipts"]], expected);
    }
    assert!(home.run(&["status"]).contains("2 dead entries and 3 receipts dropped"));
}

#[test]
fn stored_memories_follow_a_change_of_compression_even_after_a_damaged_one() {
    let (mut home, _) = start();
    let mut wire = restart_with(&mut home, "[compression]\nlevel = 0");
    let value = "the same words again ".repeat(10_000);
    let ids = wire.put_all([
        json!({"key": "damaged", "text": "ab".repeat(300)}),
        json!({"key": "large", "value": value}),
        json!({"key": "small", "text": "ab".repeat(300)}),
    ]);
    let before = wire.listed(json!({}), "value");
    home.stop();
    user_record(&home, b'm', Some(&ids[0])).flip();

    home.write("config.toml", "[compression]\nlevel = 9\nmin_size = 500");
    let mut wire = home.serve();
    eventually("the task is done", || {
        task(&mut wire, "compression")["result"].as_str().unwrap().starts_with("ok; 2 records")
    });
    let result = task(&mut wire, "compression")["result"].as_str().unwrap().to_owned();
    assert!(result.split(' ').nth(4).unwrap().parse::<usize>().unwrap() > 200_000, "{result}");
    assert!(home.crash_and_restart().listed(json!({}), "value") == before[1..]);
}

#[test]
fn a_snapshot_with_the_later_changes_gives_the_same_answers_and_a_damaged_one_is_rebuilt() {
    let (mut home, mut wire) = start();
    wire.ok("index.create", json!({"path": "meta.n"}));
    let memory = |n: u32, round: u32| json!({"key": n.to_string(), "text": format!("item{} round{round}", n % 9), "meta": {"n": n % 5}, "vector": [n, 500 + round], "model": "m"});
    wire.put_all((0..3000).map(|n| memory(n, 0)));
    wire.ok("forget", json!({"where": {"meta.n": 4}}));
    assert_eq!(wire.ok("maintain", json!({}))["snapshots"], 1);
    wire.put_all((2990..3020).map(|n| memory(n, 1)));
    wire.ok("delete", json!({"key": "3"}));

    let answers = |wire: &mut Wire| {
        let recall = json!({"query": "item3 round1", "vector": [1, 1], "model": "m", "limit": 60, "where": {"meta.n": [0, 3]}});
        [wire.ok("recall", recall), wire.ok("list", json!({"limit": 10_000}))]
    };
    let before = answers(&mut wire);
    assert!(answers(&mut home.crash_and_restart()) == before);
    assert!(home.run(&["verify"]).contains("found no damage") && !home.log().contains("snapshot"));

    home.signal(rustix::process::Signal::KILL);
    user_record(&home, b'i', None).flip();
    assert!(answers(&mut home.serve()) == before && home.log().contains("snapshot cannot be used"));
    // Routine maintenance may have replaced it by now.
    home.run(&["verify", "--repair"]);
    assert!(home.run(&["verify"]).contains("found no damage"));
}

#[test]
fn verify_names_damage_and_repairs_what_it_can() {
    let (mut home, mut wire) = start();
    let id = wire.put(map([("value", noise(100_000))]));
    let dangling = json!({"text": "t", "links": [{"type": "t", "to": "0100000000000000000000000A"}]});
    wire.ok("import", json!({"memories": [dangling], "more": true}));
    home.stop();
    let byte = user_record(&home, b'l', Some(&id));
    byte.flip();
    home.serve();

    let output = home.command(&["verify"]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        !output.status.success() && report.contains(id.as_str().unwrap()) && report.contains("which is gone"),
        "{report}"
    );
    assert!(home.fails(&["verify", "--repair"]).contains("damaged in 1 place"));
    byte.flip();
    assert_eq!(home.json(&["verify", "--repair"])["memories"], 2);
    assert_eq!(home.connect("default").count(json!({})), 2);
}

#[test]
fn past_its_limit_the_daemon_sheds_indexes_says_so_and_answers_the_same() {
    let (mut home, _) = start();
    restart_with(&mut home, "memory_limit_mb = 32\ngc_threshold = 0.1");
    let mut users: Vec<_> = (0..5).map(|n| home.connect(&format!("user{n}"))).collect();
    for round in 0..3 {
        for (n, wire) in users.iter_mut().enumerate() {
            wire.put(json!({"text": format!("word {round}"), "value": n}));
            assert_eq!(wire.recalled(json!({"query": "word"}), "value"), vec![n; round + 1]);
        }
    }
    assert!(home.log().contains("evicted the cache and idle indexes"));
}

#[test]
fn overwriting_the_same_memories_levels_off_on_disk_and_in_the_index() {
    let (home, mut wire) = start();
    let mut sizes = Vec::new();
    for round in 0..60 {
        wire.put_all(
            (0..5000).map(|n| json!({"key": n.to_string(), "text": format!("memory {n} in round{round}")})),
        );
        assert!(wire.ok("maintain", json!({"dry_run": true}))["dead_entries"].as_u64().unwrap() <= 5000);
        sizes.push(home.data().values().map(Vec::len).sum::<usize>());
    }
    let (early, late) = (sizes[20..30].iter().max().unwrap(), sizes[50..].iter().max().unwrap());
    assert!(*late < early * 5 / 4, "{sizes:?}");
}

#[test]
fn config_prints_a_valid_template_and_each_settings_source() {
    let mut home = Home::offline();
    let template = home.run(&["config"]);
    let uncommented = template.lines().map(|line| {
        line.strip_prefix("# ").filter(|rest| rest.contains(" = ") || rest.starts_with("[[")).unwrap_or(line)
    });
    home.write("config.toml", uncommented.collect::<Vec<_>>().join("\n"));
    home.variables.insert("MEMORYD_BACKEND", "sled".into());
    let settings = home.json(&["config", "--user", "u"])["settings"].clone();
    for setting in settings.as_array().unwrap() {
        let source = match setting["name"].as_str().unwrap() {
            "user" => "flag",
            "backend" => "variable",
            "tiers.discovery" | "tiers.user" => "default",
            name if name.starts_with("sources")
                && !name.ends_with(".path")
                && !name.ends_with(".collection") =>
            {
                "default"
            }
            _ => "file",
        };
        assert_eq!(setting["source"], source, "{setting}");
    }
    for (faulty, cause) in [
        ("\n[retention]\nsession = 7", "line 3: `retention.session`"),
        ("gc_threshold = 80", "from 0.1 to 1"),
    ] {
        home.write("config.toml", faulty);
        assert!(home.fails(&["config"]).contains(cause));
    }
}
