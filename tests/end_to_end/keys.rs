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
