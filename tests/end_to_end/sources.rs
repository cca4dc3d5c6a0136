//! The folders that the daemon keeps in step.

use std::fs;

use crate::support::*;

const CONFIG: &str = "[[sources]]\npath = 'in'\n";

fn start_with_notes() -> (Home, Wire) {
    let mut home = Home::offline();
    home.write("config.toml", CONFIG);
    home.write("in/notes.md", "- Likes tea\n- Lives in Oslo");
    let mut wire = home.serve();
    becomes(&mut wire, &["Likes tea", "Lives in Oslo"]);
    (home, wire)
}

#[track_caller]
fn becomes(wire: &mut Wire, texts: &[&str]) {
    eventually(&format!("the notes are {texts:?}"), || wire.current_texts() == texts);
}

#[track_caller]
fn status_says(home: &Home, wire: &mut Wire, words: &str) {
    let name = format!("source {}", home.place("in"));
    eventually(words, || task(wire, &name)["result"].as_str().is_some_and(|result| result.contains(words)));
}

#[test]
fn saves_new_folders_renames_and_deletions_are_followed() {
    let (home, mut wire) = start_with_notes();
    let tea = wire.current()["Likes tea"]["id"].clone();
    fs::rename(home.write("draft", "- Likes tea\n- Lives in Bergen"), home.path("in/notes.md")).unwrap();
    becomes(&mut wire, &["Likes tea", "Lives in Bergen"]);
    home.write("in/new/deep/readme.txt", "Has a cat");
    becomes(&mut wire, &["Has a cat", "Likes tea", "Lives in Bergen"]);
    fs::rename(home.path("in/new"), home.path("in/old")).unwrap();
    fs::rename(home.path("in/notes.md"), home.path("in/Ann.md")).unwrap();
    becomes(&mut wire, &["Ann: Likes tea", "Ann: Lives in Bergen", "Has a cat"]);
    assert_eq!(wire.current()["Ann: Likes tea"]["id"], tea);

    wire.ok("delete", json!({"id": tea}));
    home.write("in/Ann.md", "- Likes tea\n- Rows");
    home.write("in/old/deep/readme.txt", "Has a dog");
    becomes(&mut wire, &["Ann: Rows", "Has a dog"]);
    home.write("in/.gitignore", "old");
    becomes(&mut wire, &["Ann: Rows"]);
    fs::remove_file(home.path("in/Ann.md")).unwrap();
    becomes(&mut wire, &[]);
}

#[test]
fn a_start_catches_up_with_what_changed_meanwhile() {
    let (mut home, mut wire) = start_with_notes();
    home.write("in/readme.md", "Has a cat");
    becomes(&mut wire, &["Has a cat", "Likes tea", "Lives in Oslo"]);
    home.stop();
    fs::remove_file(home.path("in/readme.md")).unwrap();
    home.write("in/notes.md", "- Likes tea\n- Lives in Bergen");
    // The user of whoever starts the daemon must not decide where the notes go.
    home.variables.insert("MEMORYD_USER", "someone else".into());
    let mut wire = home.serve();
    becomes(&mut wire, &["Likes tea", "Lives in Bergen"]);
    assert_eq!(wire.count(json!({})), 4);
}

#[test]
fn a_folder_that_is_missing_or_unmounted_supersedes_nothing() {
    let (mut home, mut wire) = start_with_notes();
    fs::rename(home.path("in"), home.path("disk")).unwrap();
    status_says(&home, &mut wire, "cannot be read");
    fs::create_dir(home.path("in")).unwrap();
    status_says(&home, &mut wire, "not mounted");
    let mut wire = home.crash_and_restart();
    status_says(&home, &mut wire, "not mounted");
    assert_eq!(wire.current_texts(), ["Likes tea", "Lives in Oslo"]);

    home.write("disk/notes.md", "- Likes tea");
    fs::rename(home.path("disk"), home.path("in")).unwrap();
    becomes(&mut wire, &["Likes tea"]);
}

#[test]
fn a_bad_file_or_a_credential_shows_in_the_status_and_stops_nothing() {
    let (home, mut wire) = start_with_notes();
    home.write("in/notes.md", b"- Caf\xe9");
    home.write("in/readme.md", format!("Use {}", made_up_token()));
    becomes(&mut wire, &["Likes tea", "Lives in Oslo", "Use [REDACTED]"]);
    status_says(&home, &mut wire, "notes.md: it is left out: line 1: it is not UTF-8");
    status_says(&home, &mut wire, "readme.md: 1 secret was replaced");
}

#[test]
fn sources_are_added_and_removed_while_the_daemon_runs() {
    let (home, mut wire) = start_with_notes();
    home.write("shop/readme.md", b"Caf\xe9 hours");
    home.write(
        "config.toml",
        "[[sources]]\npath = 'shop'\nuser = 'ann'\nproject = 'shop'\nencoding = 'latin1'",
    );
    becomes(&mut home.connect("ann"), &["Café hours"]);
    assert_eq!(home.connect("ann").listed(json!({}), "collection"), ["project:shop"]);
    assert_eq!(task(&mut wire, &format!("source {}", home.place("in"))), Value::Null);
    assert_eq!(wire.current_texts(), ["Likes tea", "Lives in Oslo"]);
    assert_eq!(wire.ok("info", json!({}))["notices"], json!([]));
}

#[test]
fn a_mistake_in_a_source_is_named() {
    let home = Home::offline();
    for (config, cause) in [
        ("[[sources]]\ncollection = 'c'", "needs the `path`"),
        ("[[sources]]\npath = 'a'\ncolection = 'c'", "did you mean `sources.1.collection`"),
        ("[[sources]]\npath = 'a'\ncollection = 'c'\nproject = 'p'", "line 4"),
        ("sources = ['a']", "[[sources]]"),
        ("[sources]\npath = 'a'", "[[sources]]"),
    ] {
        home.write("config.toml", config);
        let message = home.fails(&["config"]);
        assert!(message.contains(cause), "{message}");
    }
}
