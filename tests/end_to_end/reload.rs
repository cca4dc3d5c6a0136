//! Settings that change while the daemon runs.

use rustix::process::{Signal, kill_process};

use crate::support::*;

fn info(wire: &mut Wire) -> Value {
    wire.ok("info", json!({}))
}

#[test]
fn saving_renaming_or_a_hangup_reloads_on_the_same_connection() {
    let (home, mut wire) = start();
    let mut becomes =
        |limit: u64| eventually("the limit changes", || info(&mut wire)["ram"]["limit_mb"] == limit);
    home.write("config.toml", "memory_limit_mb = 600");
    becomes(600);
    for limit in [700, 800] {
        std::fs::rename(home.write("draft", format!("memory_limit_mb = {limit}")), home.path("config.toml"))
            .unwrap();
        becomes(limit);
    }
    // The edit goes through a second name in another folder, which the file watcher does not see.
    std::fs::create_dir(home.path("elsewhere")).unwrap();
    std::fs::hard_link(home.path("config.toml"), home.path("elsewhere/link")).unwrap();
    home.write("elsewhere/link", "memory_limit_mb = 900");
    kill_process(home.pid(), Signal::HUP).unwrap();
    becomes(900);
    std::fs::remove_file(home.path("config.toml")).unwrap();
    becomes(512);
}

#[test]
fn an_error_keeps_the_old_settings_and_says_where_it_is() {
    let (home, mut wire) = start_with_config("memory_limit_mb = 600");
    for (config, said, limit) in [
        ("memory_limit_mb = 700\n\n[retention\n", "line 3", 600),
        (
            "\nmemory_limt_mb = 700",
            "line 2: there is no setting `memory_limt_mb`; did you mean `memory_limit_mb`?",
            600,
        ),
        ("[cache]\nrequire_token = true", "`require_token` goes above the first [table]", 600),
        ("[backup]\nevery = '1h'", "line 2: `backup.every`: it needs `backup.to`", 600),
        ("memory_limit_mb = 700\nbackend = 'memory'", "`backend` has changed, and needs a restart", 700),
    ] {
        home.write("config.toml", config);
        eventually(said, || info(&mut wire)["notices"][0].as_str().is_some_and(|it| it.contains(said)));
        assert!(home.log().contains(said) && info(&mut wire)["ram"]["limit_mb"] == limit, "{said}");
    }
    assert!(home.run(&["status"]).contains("needs a restart"));
    home.write("config.toml", "");
    eventually("the notices clear", || info(&mut wire)["notices"] == json!([]));
}

#[test]
fn a_new_retention_hides_at_once_and_deletes_only_after_its_hour() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"text": "old"}));
    home.set_clock(START + 20 * DAY);
    for (retention, visible) in [("7d", 0), ("70d", 1), ("7d", 0)] {
        home.write("config.toml", format!("retention.user = '{retention}'"));
        eventually("it takes hold", || wire.count(json!({})) == visible);
        assert_eq!(wire.ok("maintain", json!({}))["past_retention"], 0);
    }
    home.set_clock(START + 20 * DAY + HOUR);
    eventually("it is freed", || info(&mut wire)["expired"] == 0);
}

#[test]
fn requiring_tokens_ends_what_a_connection_without_one_may_do() {
    let (home, mut wire) = start();
    wire.ok("watch", json!({}));
    home.write("config.toml", "require_token = true");
    assert_eq!(wire.receive().unwrap()["error"]["code"], "unauthorized");
    wire.refused("count", json!({}), "unauthorized", "requires a token");
}
