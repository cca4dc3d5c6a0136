//! Importing notes again, after the files or the memories have changed.

use std::fs;

use crate::support::*;

fn import(home: &Home, name: &str, contents: &str) -> Value {
    home.write(&format!("in/{name}"), contents);
    home.json(&["import", &home.place("in")])
}

fn ids(wire: &mut Wire) -> Vec<Value> {
    let mut ids: Vec<_> = wire.current().into_values().map(|memory| memory["id"].clone()).collect();
    ids.sort_by_key(Value::to_string);
    ids
}

#[test]
fn what_changed_or_went_is_superseded_and_the_rest_is_untouched() {
    let (home, mut wire) = start_with_clock();
    import(&home, "notes.md", "- Standup is at nine\n- The gate code is 4471\n- Likes tea");
    let before = wire.current();
    wire.ok("update", json!({"id": before["Standup is at nine"]["id"], "set": {"pinned": true}}));
    home.set_clock(START + DAY);
    let report = import(&home, "notes.md", "- Walks to work\n\n- Likes tea\n- Standup is at ten");
    assert_eq!(report, json!({"stored": 2, "skipped": 1, "expired": 0, "superseded": 2}));

    let after = wire.current();
    assert!(after.keys().eq(["Likes tea", "Standup is at ten", "Walks to work"]));
    let (tea, standup) = (&after["Likes tea"], &after["Standup is at ten"]);
    assert_eq!((&tea["id"], &tea["version"]), (&before["Likes tea"]["id"], &json!(1)));
    assert_eq!((&standup["pinned"], &standup["meta"]["line"]), (&json!(true), &json!(4)));
    let history = wire.ok("history", json!({"id": standup["id"]}));
    assert_eq!(history["memories"].as_array().unwrap().len(), 2);
    for (query, then, now) in [
        ("standup", "Standup is at nine", &["Standup is at ten"][..]),
        ("gate", "The gate code is 4471", &[]),
    ] {
        let asked = json!({"query": query, "mode": "keyword"});
        assert_eq!(wire.recalled(with(&asked, json!({"as_of": START + HOUR})), "text"), [then]);
        assert_eq!(wire.recalled(with(&asked, json!({"as_of": START + 2 * DAY})), "text"), now);
        assert_eq!(wire.recalled(asked, "text"), now);
    }
    import(&home, "notes.md", "- Standup is at nine\n- The gate code is 4471");
    assert_eq!(wire.current_texts(), ["Standup is at nine", "The gate code is 4471"]);
    wire.assert_verifies();
}

#[test]
fn renaming_a_heading_a_file_or_a_folder_keeps_ids_pins_and_vectors() {
    let (home, mut wire) = start_with_model(Home::online());
    import(&home, "Bob.md", "# Food\n- No shellfish\n- Likes tea");
    let before = ids(&mut wire);
    wire.ok("update", json!({"id": before[0], "set": {"pinned": true}}));
    wire.settle();
    let similarities = |wire: &mut Wire| {
        let hits = wire.ok("recall", json!({"query": "seafood", "mode": "semantic"}))["hits"].clone();
        hits.as_array().unwrap().iter().map(|hit| hit["similarity"].as_f64().unwrap()).collect::<Vec<_>>()
    };
    let with_first_vectors = similarities(&mut wire);

    import(&home, "Bob.md", "# Diet\n- No shellfish\n- Likes tea");
    fs::rename(home.path("in/Bob.md"), home.path("in/Robert.md")).unwrap();
    home.run(&["import", &home.place("in/Robert.md")]);
    fs::rename(home.path("in"), home.path("moved")).unwrap();
    assert_eq!(
        home.json(&["import", &home.place("moved")]),
        json!({"stored": 0, "skipped": 2, "expired": 0})
    );

    wire.settle();
    assert_eq!(wire.current_texts(), ["Robert > Diet: Likes tea", "Robert > Diet: No shellfish"]);
    assert_eq!((ids(&mut wire), similarities(&mut wire)), (before.clone(), with_first_vectors));
    let pinned = wire.get(json!({"id": before[0]}));
    assert!(
        pinned["pinned"] == true && pinned["meta"]["file"].as_str().unwrap().ends_with("/moved/Robert.md")
    );
}

#[test]
fn a_correction_in_the_store_outlasts_imports_of_the_same_note() {
    let (home, mut wire) = start();
    import(&home, "notes.md", "# Team\n- Likes tae");
    let id = ids(&mut wire).remove(0);
    wire.ok("update", json!({"id": id, "set": {"text": "Likes tea"}}));
    import(&home, "notes.md", "# People\n\n- Likes tae");
    assert_eq!(wire.rows(&["id", "text"]), json!([[id, "Likes tea"]]));
}

#[test]
fn a_forgotten_note_stays_away_through_renames_and_takes_no_other_with_it() {
    let (home, mut wire) = start();
    import(&home, "Alice.md", "# Food\n- Peanuts\n- Likes tea");
    let peanuts = wire.current()["Alice > Food: Peanuts"]["id"].clone();
    wire.ok("delete", json!({"id": peanuts}));
    assert_eq!(import(&home, "Alice.md", "# Diet\n- Peanuts\n- Likes tea")["forgotten"], 1);
    fs::rename(home.path("in/Alice.md"), home.path("in/Alicia.md")).unwrap();
    for _ in 0..2 {
        import(&home, "Bob.md", "# Diet\n- Peanuts\n- Likes jam");
        assert_eq!(
            wire.current_texts(),
            ["Alicia > Diet: Likes tea", "Bob > Diet: Likes jam", "Bob > Diet: Peanuts"]
        );
    }
}

#[test]
fn a_deleted_or_ignored_file_is_superseded_but_an_empty_folder_changes_nothing() {
    let (home, mut wire) = start();
    home.write("in/sub/notes.md", "Deleted");
    home.write("in/readme.md", "Ignored");
    home.run(&["import", &home.write("in-other/notes.md", "Elsewhere")]);
    import(&home, "notes.md", "Kept");
    fs::remove_dir_all(home.path("in/sub")).unwrap();
    assert_eq!(import(&home, ".gitignore", "readme.md")["superseded"], 2);

    fs::remove_dir_all(home.path("in")).unwrap();
    assert!(home.fails(&["import", &home.place("in")]).contains("cannot read"));
    fs::create_dir(home.path("in")).unwrap();
    assert!(home.run(&["import", &home.place("in")]).contains("nothing was superseded"));
    assert_eq!(wire.current_texts(), ["Elsewhere", "Kept"]);
}

#[test]
fn what_version_0_1_stored_from_a_file_is_taken_over() {
    let (home, mut wire) = start();
    let stored = |text: &str| json!({"text": text, "meta": {"headings": ["Team", "Rules"]}});
    wire.ok(
        "import",
        json!({"memories": [stored("Rules: Be kind.\n\nNever:"), stored("Rules: Deploy on Fridays")]}),
    );
    let before = ids(&mut wire);
    import(&home, "notes.md", "# Team\n## Rules\nBe kind.\n\nNever:\n- Deploy on Fridays");
    assert_eq!(wire.current_texts(), ["Team > Rules: Be kind.", "Team > Rules: Never: Deploy on Fridays"]);
    assert_eq!(ids(&mut wire), before);
}

#[test]
fn notes_stay_in_step_after_an_export_to_another_store() {
    let (home, _wire) = start();
    import(&home, "notes.md", "- Likes tea\n- Lives in Oslo");
    let (other, mut copy) = start();
    other.run_with_input(&["import", "-"], home.run(&["export"]).as_bytes());
    other.run(&["import", &home.write("in/notes.md", "- Likes tea\n- Lives in Bergen")]);
    assert_eq!(
        (copy.current_texts(), copy.count(json!({}))),
        (vec!["Likes tea".into(), "Lives in Bergen".into()], 3)
    );
}
