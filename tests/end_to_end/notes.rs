//! How files and folders of notes are read.

use crate::support::*;

#[test]
fn a_note_keeps_the_words_that_give_it_its_meaning() {
    let (home, _wire) = start();
    let cases: [(&str, &str, &[&str]); 20] = [
        (
            "notes.md",
            "# Standup\n\nThings we must NOT do:\n\n- Deploy on Fridays\n- Skip reviews",
            &[
                "Standup: Things we must NOT do: Deploy on Fridays",
                "Standup: Things we must NOT do: Skip reviews",
            ],
        ),
        (
            "notes.md",
            "**Never**\n1. Force-push\n\n* Rebase main",
            &["**Never**: Force-push", "**Never**: Rebase main"],
        ),
        ("notes.md", "Avoid these.\n\n- Nuts", &["Avoid these.", "Avoid these. Nuts"]),
        ("notes.md", "We met at ten.\n\n- Ship it", &["We met at ten.", "Ship it"]),
        (
            "notes.md",
            "Never run:\n\n```\nrm -r data\n```\n\nAsk first.",
            &["Never run:\n\n```\nrm -r data\n```", "Ask first."],
        ),
        (
            "notes.md",
            "# Alice\n## Allergies\n- Peanuts\n# Bob\n## Allergies\n- Shellfish",
            &["Alice > Allergies: Peanuts", "Bob > Allergies: Shellfish"],
        ),
        ("Bob.md", "# Allergies\n- Shellfish", &["Bob > Allergies: Shellfish"]),
        ("Al.md", "# Allergies\n- Nuts", &["Al > Allergies: Nuts"]),
        ("notes.md", "##\u{a0}Drinks\n-\u{a0}Tea\n-\u{a0}Milk", &["Drinks: Tea", "Drinks: Milk"]),
        ("notes.txt", "- Tea\n\n\u{a0}", &["Tea"]),
        ("notes.md", "# Call the bank\n- [ ]\n# Pay rent\n##", &["Call the bank", "Pay rent"]),
        ("bob.md", "# Bob Berg\n- Shellfish", &["Bob Berg: Shellfish"]),
        (
            "notes.md",
            "---\nThe boiler code is 4471\n---\nCall the plumber",
            &["The boiler code is 4471", "Call the plumber"],
        ),
        (
            "notes.md",
            "---\nReminder: call the plumber today\n---\nBuy milk",
            &["Reminder: call the plumber today", "Buy milk"],
        ),
        ("notes.md", "---\n- Nuts\n---\n\n- Tea", &["Nuts", "Tea"]),
        ("notes.md", "---\npeople: [Alice]\n---\n", &["people: [Alice]"]),
        ("notes.md", "1986. Born in Oslo", &["1986. Born in Oslo"]),
        (
            "notes.md",
            "See the [plan].\n\n[plan]: https://example.com/plan\n",
            &["See the [plan].\n\n[plan]: https://example.com/plan"],
        ),
        (
            "notes.txt",
            "Likes tea.\nLives in Oslo.\n\nA wrapped\nline.",
            &["Likes tea.", "Lives in Oslo.", "A wrapped\nline."],
        ),
        ("notes.txt", "[ ] Pack:\n• Tent\n• Stove", &["[ ] Pack: Tent", "[ ] Pack: Stove"]),
    ];
    for (number, (name, contents, expected)) in cases.into_iter().enumerate() {
        home.run(&["import", &home.write(name, contents), "--user", &number.to_string()]);
        assert_eq!(home.connect(&number.to_string()).listed(json!({}), "text"), expected, "{contents}");
    }
    let asked = json!({"query": "What is Bob allergic to?", "mode": "keyword"});
    assert_eq!(home.connect("5").recalled(asked, "text")[0], "Bob > Allergies: Shellfish");
}

#[test]
fn a_note_further_down_is_not_taken_for_a_later_version() {
    let (home, mut wire) = start();
    home.run(&["import", &home.write("notes.md", "- The ferry leaves at six\n- The ferry leaves at nine")]);
    let hits = wire.ok("recall", json!({"query": "ferry leaves", "mode": "keyword"}))["hits"].clone();
    assert_eq!([&hits[0]["later_than"], &hits[1]["later_than"]], [&Value::Null; 2]);
    assert_eq!(hits.as_array().unwrap().len(), 2);
}

#[test]
fn front_matter_or_the_files_name_gives_the_date_and_the_rest_is_meta() {
    let (mut home, mut wire) = start();
    home.variables.insert("TZ", "UTC0".into());
    home.write("in/notes.md", "---\ntitle: Trip\nDate: 2023-05-08\ntags: work, travel\npeople:\n  - Alice\nfile: a.pdf\n---\n- Ferry");
    home.write("in/2023-05-09.md", "- Hike");
    home.write("in/readme.md", "---\ndate: 01/02/2023\n---\n- Swim");
    home.write("in/index.md", "---\ntitle: a: b\n---\n");
    let report = home.run(&["import", &home.place("in")]);
    assert!(
        report.contains("readme.md: its date is kept only in `meta`") && report.contains("--date-order"),
        "{report}"
    );
    assert!(report.contains("index.md: its front matter is not valid YAML"), "{report}");

    let notes = wire.current();
    assert!(notes.keys().eq(["Hike", "Swim", "Trip: Ferry", "title: a: b"]), "{notes:?}");
    let (ferry, day) = (&notes["Trip: Ferry"], 1_683_504_000_000);
    assert_eq!([&ferry["observed_at"], &notes["Hike"]["observed_at"]], [day, day + DAY]);
    let meta = ["tags", "people", "note_file", "line"].map(|name| ferry["meta"][name].clone());
    assert_eq!(json!(meta), json!([["work", "travel"], ["Alice"], "a.pdf", 9]));

    home.run(&["import", &home.place("in"), "--date-order", "dmy"]);
    assert_eq!(wire.current()["Swim"]["observed_at"], 1_675_209_600_000_u64);
}

#[test]
fn a_folder_is_read_as_git_would_and_hits_cite_their_lines() {
    let (home, mut wire) = start();
    home.write("in/.gitignore", "private/\n*.draft.md\n");
    for name in
        ["notes.md", "deep/er/notes.TXT", "private/notes.md", "a.draft.md", ".trash/notes.md", "photo.png"]
    {
        home.write(&format!("in/{name}"), format!("\n\n- Kept in {name}"));
    }
    std::os::unix::fs::symlink(home.write("outside.md", "- Secret"), home.path("in/link.md")).unwrap();
    let report = home.json(&[
        "import",
        &home.place("in"),
        &home.write("readme.md", "Named"),
        &home.place("in/notes.md"),
    ]);
    let left_out = json!({"behind a symbolic link": 1, "hidden or ignored": 4, "not named .md or .txt": 1});
    assert_eq!(report["left_out"], left_out);
    assert_eq!(wire.current_texts(), ["Kept in deep/er/notes.TXT", "Kept in notes.md", "Named"]);
    let hit = home.run(&["recall", "deep", "--mode", "keyword"]);
    assert!(hit.contains("/in/deep/er/notes.TXT:3"), "{hit}");
}

#[test]
fn a_file_that_cannot_be_read_keeps_its_memories_and_an_encoding_spares_utf8() {
    let (home, mut wire) = start();
    let import = ["import", &home.place("in")];
    home.write("in/notes.md", "Tea");
    home.write("in/readme.md", "Crème");
    home.run(&import);
    home.write("in/notes.md", b"Caf\xe9");
    let message = home.fails(&import);
    assert!(["notes.md", "--encoding", "--skip-bad"].iter().all(|it| message.contains(it)), "{message}");
    home.run(&[&import[..], &["--skip-bad"]].concat());
    assert_eq!(wire.current_texts(), ["Crème", "Tea"]);
    home.run(&[&import[..], &["--encoding", "latin1"]].concat());
    assert_eq!(wire.current_texts(), ["Café", "Crème"]);
}

#[test]
fn notes_from_a_pipe_are_stored_once() {
    let (home, mut wire) = start();
    for _ in 0..2 {
        home.run_with_input(&["import", "-", "--format", "markdown"], b"# Bob\n## Allergies\n- Shellfish");
    }
    assert_eq!(wire.listed(json!({}), "text"), ["Bob > Allergies: Shellfish"]);
}
