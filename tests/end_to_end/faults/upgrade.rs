//! The migration of a format 1 store, with a crash at each of its steps and with a full disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::power::{cut_power, settle, shimmed};
use crate::fixtures::{USERS, copy, fixtures};
use crate::support::*;

/// Gives `home` the store that 0.1.0 left when it was killed.
fn put_old_store(home: &Home, backend: &str) {
    let released = fixtures().join("0.1.0");
    fs::remove_dir_all(home.path("data")).ok();
    copy(&released.join(if backend == "sled" { "data" } else { "file/data" }), &home.path("data"));
    fs::copy(released.join("key"), home.path("key")).unwrap();
    fs::set_permissions(home.path("key"), fs::Permissions::from_mode(0o600)).unwrap();
}

fn assert_whole(home: &mut Home) {
    home.serve().assert_verifies();
    for user in USERS {
        let export = fs::read_to_string(fixtures().join(format!("0.1.0/{user}.jsonl"))).unwrap();
        assert_eq!(home.run(&["export", "--no-settings", "--user", user]), export);
    }
    home.stop();
    let old_names = ["data/journal", "data/large", "data/sled", "data/file/records"];
    assert!(!old_names.iter().any(|name| home.path(name).exists()));
}

/// Returns false if the daemon began to listen before it reached that sync.
fn kill_at_sync(home: &Home, number: u64) -> bool {
    let line = [&home.wrapper[1..], &[format!("KILL_AT_SYNC={number}"), binary(), "serve".into()]].concat();
    let mut daemon = home.program("env", &[]).args(line).spawn().unwrap();
    let is_answering = || {
        let mut wire = Wire::new(UnixStream::connect(home.path("memoryd.sock")).ok()?);
        wire.send("hello", json!({"protocol": 1})).and_then(|_| wire.receive())
    };
    eventually("the daemon answers or ends", || {
        daemon.try_wait().unwrap().is_some() || is_answering().is_some()
    });
    let has_ended = daemon.try_wait().unwrap().is_some();
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    has_ended
}

#[test]
fn a_kill_or_a_loss_of_power_at_any_step_of_the_migration_loses_nothing() {
    let mut random = StdRng::seed_from_u64(1);
    for backend in ["sled", "file"] {
        let mut home = shimmed(Home::offline().with_clock().on(backend));
        let mut steps = 0;
        let mut was_killed = true;
        while was_killed {
            steps += 1;
            for loses_power in [false, true] {
                put_old_store(&home, backend);
                settle(&home);
                was_killed = kill_at_sync(&home, steps);
                if loses_power {
                    cut_power(&home, &mut random);
                }
                assert_whole(&mut home);
            }
        }
        assert!(steps > 8, "{backend} had only {steps} steps");
    }
}

#[test]
fn a_damaged_record_of_an_old_store_costs_only_its_memory() {
    let mut home = Home::offline().with_clock().on("sled");
    put_old_store(&home, "sled");
    fs::remove_dir_all(home.path("data/large")).unwrap();
    fs::write(home.path("data/sled/db"), "sled's own files are not needed").unwrap();
    assert_eq!(home.serve().ok("verify", json!({}))["damaged"], 1);
}

#[test]
fn an_old_store_that_has_lost_commits_is_left_for_salvage() {
    let home = Home::offline().with_clock().on("sled");
    put_old_store(&home, "sled");
    home.write("data/journal", "");
    let values = fs::read(home.path("data/sled/values")).unwrap();
    home.write("data/sled/values", &values[..values.len() - 300]);
    let before = home.data();
    assert!(home.fails(&["serve"]).contains("memoryd salvage"));
    assert!(home.data() == before);
    assert!(
        home.run(&["salvage", &home.place("data"), &home.place("salvaged")]).contains("commits are lost")
    );
}

#[test]
fn old_files_that_are_copied_over_a_migrated_store_do_not_replace_it() {
    let mut home = Home::offline().with_clock().on("sled");
    put_old_store(&home, "sled");
    home.serve().put(json!({"text": "only the log has this"}));
    home.stop();
    copy(&fixtures().join("0.1.0/data"), &home.path("data"));
    let before = home.data();
    assert!(home.fails(&["serve"]).contains("a later log"));
    assert!(home.data() == before);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn as_root_a_migration_without_room_says_so_and_changes_nothing() {
    for backend in ["sled", "file"] {
        let mut home = Home::offline().with_clock().on(backend);
        put_old_store(&home, backend);
        let before = home.data();
        let script = r#"cd "$MEMORYD_HOME" && cp -R data old && mount -t tmpfs -o size=2m none data &&
            cp -R old/. data && { "$0" serve; cp -R data after; }"#;
        let output = home.program("unshare", &["--mount", "sh", "-c", script, &binary()]).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains("upgrading the store") && message.contains("MiB is free"), "{message}");

        fs::remove_dir_all(home.path("data"))
            .and_then(|()| fs::rename(home.path("after"), home.path("data")))
            .unwrap();
        assert!(before.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));
        assert_whole(&mut home);
    }
}
