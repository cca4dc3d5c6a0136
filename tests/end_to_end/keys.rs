//! Rotating the master key, and getting it from elsewhere.

use std::fs;

use crate::support::*;

fn key_lines(home: &Home, name: &str) -> Vec<String> {
    let text = fs::read_to_string(home.path(name)).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
}

#[test]
fn after_a_rotation_only_the_new_key_opens_the_store_and_the_old_one_older_backups() {
    let (mut home, mut wire) = start();
    wire.put(json!({"key": "k", "text": "kept"}));
    home.run(&["backup", &home.place("old.backup")]);
    let rotated = home.json(&["key", "rotate"]);
    assert_eq!(home.json(&["backup", &home.place("new.backup")])["key"], rotated["key"]);
    home.connect("later").put(json!({"text": "under new keys"}));
    wire.ok("delete", json!({"key": "k"}));
    assert_eq!(home.json(&["restore", &home.place("old.backup")])["restored"], 1);

    let [new, old] = key_lines(&home, "key").try_into().unwrap();
    home.stop();
    home.write("key", old);
    assert!(home.fails(&["serve"]).contains(rotated["key"].as_str().unwrap()));
    home.write("key", new);
    assert_eq!(home.serve().listed(json!({}), "text"), ["kept"]);
    assert!(
        home.fails(&["restore", &home.place("old.backup")]).contains(rotated["retired"].as_str().unwrap())
    );
}

#[test]
fn a_rotation_that_was_cut_off_after_the_key_file_is_finished_at_the_start() {
    let (mut home, mut wire) = start();
    wire.put(json!({"text": "kept"}));
    home.stop();
    let new = format!("memoryd-key-1:{}", "ab".repeat(32));
    home.write("key", format!("{new}\n{}", key_lines(&home, "key")[0]));
    home.serve();
    home.write("key", new);
    assert_eq!(home.crash_and_restart().listed(json!({}), "text"), ["kept"]);
}

#[test]
fn a_key_from_a_command_rotates_through_a_new_key_file() {
    let home = Home::offline();
    home.write("vault", format!("{}\r\nurl: notes\r\n", "CD".repeat(32)));
    home.write("config.toml", format!("key_command = 'cat {}'", home.place("vault")));
    home.run(&["remember", "kept"]);
    assert!(home.fails(&["key", "rotate"]).contains("--new-key-file"));
    let output = home.command(&["key", "rotate", "--new-key-file", &home.place("new")]).output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("put the contents of")
    );
    assert_eq!(key_lines(&home, "new")[1], format!("memoryd-key-1:{}", "cd".repeat(32)));

    home.run(&["stop"]);
    assert!(home.fails(&["list"]).contains("what the new key file holds"));
    fs::rename(home.path("new"), home.path("vault")).unwrap();
    assert!(home.run(&["list"]).contains("kept") && !home.path("key").exists());
    home.run(&["stop"]);
    for (command, cause) in [("exit 3", "exit status: 3"), ("echo hunter2", "64 hexadecimal digits")] {
        home.write("config.toml", format!("key_command = '{command}'"));
        let message = home.fails(&["list"]);
        assert!(
            message.contains("key_command") && message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn a_systemd_credential_is_the_key() {
    let mut home = Home::offline();
    home.variables.insert("CREDENTIALS_DIRECTORY", home.place(""));
    let key = home.write("memoryd.key", format!("memoryd-key-1:{}", "ef".repeat(32)));
    home.serve().put(json!({"text": "kept"}));
    home.stop();
    home.variables.remove("CREDENTIALS_DIRECTORY");
    fs::rename(key, home.path("key")).unwrap();
    assert_eq!(home.serve().listed(json!({}), "text"), ["kept"]);
}

#[test]
fn a_daemon_with_no_persistent_key_makes_no_backup_that_nothing_could_open() {
    let home = Home::offline();
    home.run(&["remember", "fleeting", "--backend", "memory"]);
    assert!(home.fails(&["backup", &home.place("b")]).contains("no lasting key"));
    assert!(!home.path("b").exists());
}

#[test]
fn no_backup_succeeds_under_a_lost_key_and_a_rotation_saves_the_key_again() {
    let foreign = format!("memoryd-key-1:{}", "ab".repeat(32));
    for (replacement, problem) in [
        (None, "is missing"),
        (Some(foreign.as_str()), "has been replaced"),
        (Some("notes"), "cannot be read"),
    ] {
        let (mut home, mut wire) = start_with_clock();
        wire.put(json!({"text": "kept"}));
        home.set_clock(START + 2 * DAY);
        let (before, during) = (home.place("before.backup"), home.place("during.backup"));
        home.run(&["backup", &before]);
        let (mut reading, mut archiving) = (home.connect("default"), home.connect("default"));
        reading.ok("backup.begin", json!({}));
        archiving.ok("backup.begin", json!({"older_than_ms": DAY}));
        let archive = archiving.read_backup();

        match replacement {
            Some(text) => drop(home.write("key", text)),
            None => fs::remove_file(home.path("key")).unwrap(),
        }
        reading.refused("backup.read", json!({}), "unavailable", problem);
        archiving.refused("backup.write", whole(&archive), "unavailable", problem);
        for command in [&["backup", &during][..], &["archive", "--older-than", "1d", &during]] {
            assert!(home.fails(command).contains(problem) && !home.path("during.backup").exists());
        }
        let doctor = home.command(&["doctor"]).output().unwrap();
        assert!(String::from_utf8_lossy(&doctor.stdout).contains("memoryd key rotate"));

        home.run(&["key", "rotate"]);
        home.run(&["backup", &during]);
        assert_eq!(home.crash_and_restart().listed(json!({}), "text"), ["kept"]);
        for backup in [before, during] {
            assert_eq!(home.json(&["restore", &backup])["unchanged"], 1);
        }
    }
}

#[test]
fn a_scheduled_backup_fails_under_a_lost_key_and_keeps_the_earlier_ones() {
    let (home, mut wire) = start_with_config("[backup]\nto = 'shelf'\nkeep = 1");
    eventually("the first is taken", || task(&mut wire, "backup")["last_run"] == START);
    let earlier = files_under(&home.path("shelf"));
    fs::remove_file(home.path("key")).unwrap();
    home.set_clock(START + DAY);
    eventually("the second has failed", || task(&mut wire, "backup")["failing"] == true);
    assert!(earlier.len() == 1 && files_under(&home.path("shelf")) == earlier);
}
