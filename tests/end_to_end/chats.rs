//! Importing conversations: ChatGPT's and Claude's exports, and logs of messages.

use std::io::Write;

use zip::write::{SimpleFileOptions, ZipWriter};

use crate::support::*;

const CHATGPT: &str = include_str!("../data/imports/chatgpt.json");
const CLAUDE: &str = include_str!("../data/imports/claude.json");
const ASKED_AT: u64 = 1_715_176_560_000;

fn zip_of(home: &Home, entries: &[(&str, &str)]) -> String {
    let mut zip = ZipWriter::new(std::fs::File::create(home.path("export.zip")).unwrap());
    for (name, contents) in entries {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(contents.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
    home.place("export.zip")
}

#[test]
fn chatgpts_chosen_branch_becomes_a_session_with_its_title_and_times() {
    let (home, mut wire) = start();
    let report = home.json(&["import", &home.write("conversations.json", CHATGPT)]);
    let left_out = json!({
        "calling a tool or giving its result": 1, "instructing the model": 1, "with an image, a sound or a file": 1,
        "on a branch that was edited away or regenerated": 1, "with the model's reasoning": 1,
    });
    assert_eq!(report["left_out"], left_out);
    assert_eq!(
        wire.rows(&["author", "text", "observed_at"]),
        json!([
            ["user", "Which ferry goes to Bergen?", ASKED_AT + 500],
            ["assistant", "The one at six.", ASKED_AT + 12_000],
            ["user", "Thanks", ASKED_AT + 12_000],
            ["user", "Thanks", ASKED_AT + DAY as u64],
        ])
    );
    let sessions = wire.listed(json!({}), "session");
    assert!(sessions.iter().all(|name| name.as_str().unwrap().starts_with("Ferry times (")));
    assert!(sessions[0] == sessions[2] && sessions[2] != sessions[3]);
    assert_eq!(
        wire.listed(json!({}), "meta")[1],
        json!({"title": "Ferry times", "conversation_id": "c-1", "model": "gpt-4o"})
    );

    let later_export = CHATGPT.replace("Ferry times", "Renamed").replace("\"user\"", "\"User \"");
    let report = home.json(&["import", &home.write("later.json", later_export)]);
    assert_eq!([&report["stored"], &report["skipped"]], [0, 4]);
}

#[test]
fn claudes_conversation_keeps_what_was_pasted_and_leaves_out_reasoning() {
    let (home, mut wire) = start();
    home.run(&["import", &home.write("conversations.json", CLAUDE)]);
    assert_eq!(
        wire.rows(&["author", "text", "observed_at"]),
        json!([
            ["user", "Satay with peanuts", ASKED_AT],
            ["user", "Is this menu safe?", ASKED_AT],
            ["assistant", "No, it has peanuts.", ASKED_AT + 60_000],
        ])
    );
    assert!(wire.listed(json!({}), "session")[0].as_str().unwrap().starts_with("Dinner menu ("));
}

#[test]
fn an_export_is_read_from_its_zip_file_or_its_unpacked_folder() {
    let (home, _wire) = start();
    let parts =
        [("x/conversations-000.json", CHATGPT), ("x/conversations-001.json", CLAUDE), ("x/user.json", "{}")];
    let report = home.json(&["import", &zip_of(&home, &parts)]);
    assert_eq!(
        (&report["stored"], &report["left_out"]["in the archive besides the conversations"]),
        (&json!(7), &json!(1))
    );
    for (name, contents) in parts {
        home.write(name, contents);
    }
    assert_eq!(home.json(&["import", &home.place("x")])["skipped"], 7);
    assert!(home.fails(&["import", &zip_of(&home, &[("a.md", "- note")])]).contains("unpack it"));
}

#[test]
fn a_circle_of_messages_is_read_once() {
    let (home, _wire) = start();
    let node = |parent: &str| json!({"parent": parent, "message": {"author": {"role": "user"}, "content": {"parts": [parent]}}});
    let circle = json!([{"current_node": "a", "mapping": {"a": node("b"), "b": node("a")}}]);
    assert_eq!(home.json(&["import", &home.write("circle.json", circle.to_string())])["stored"], 2);
}

#[test]
fn what_stands_beside_a_lines_messages_is_used_or_kept() {
    let (home, mut wire) = start();
    let line = json!({
        "timestamp": "2024-05-08T13:56:00Z", "model": "m", "name": "eval 1", "conversation_id": 7,
        "messages": [{"role": "user", "content": "Which ferry?", "rating": 5}], "response": "The one at six",
    });
    home.run(&["import", &home.write("log.jsonl", line.to_string())]);
    assert_eq!(
        wire.rows(&["session", "author", "text", "observed_at", "meta"]),
        json!([
            ["log/7", "user", "Which ferry?", ASKED_AT, {"rating": 5, "model": "m", "name": "eval 1"}],
            ["log/7", "assistant", "The one at six", ASKED_AT, {"model": "m", "name": "eval 1"}],
        ])
    );
}

#[test]
fn other_spellings_of_a_conversation_give_the_same_turns() {
    let (home, _wire) = start();
    let asked = json!({"role": "user", "content": "Tea?"});
    let spellings = [
        json!([{"type": "human", "content": "Tea?"}, {"type": "ai", "content": "Yes"}]),
        json!([{"type": "human", "data": {"content": "Tea?"}}, {"type": "ai", "data": {"content": "Yes"}}]),
        json!([{"conversations": [{"from": "human", "value": "Tea?"}, {"from": "gpt", "value": "Yes"}]}]),
        json!({"contents": [{"role": "user", "parts": [{"text": "Tea?"}]}, {"role": "model", "parts": [{"text": "Yes"}]}]}),
        json!([{"role": "user", "text": "Tea?"}, {"role": "assistant", "message": "Yes"}]),
        json!({"messages": [asked], "response": {"choices": [{"message": {"role": "assistant", "content": "Yes"}}]}}),
    ];
    for (number, spelling) in spellings.iter().enumerate() {
        home.run(&["import", &home.write("chat.json", spelling.to_string()), "--user", &number.to_string()]);
        let turns = home.connect(&number.to_string()).rows(&["session", "author", "text"]);
        assert_eq!(turns, json!([["chat", "user", "Tea?"], ["chat", "assistant", "Yes"]]), "{spelling}");
    }
}

#[test]
fn credentials_in_chats_and_notes_are_replaced_unless_they_are_to_be_kept() {
    let (home, _wire) = start();
    let token = made_up_token();
    let line = json!({"messages": [{"role": "user", "content": format!("Use {token}")}]});
    let files = [
        ("a.json", CHATGPT.replace("Which ferry", &token)),
        ("b.json", CLAUDE.replace("Satay", &token)),
        ("c.jsonl", line.to_string()),
        ("d.jsonl", json!({"role": "user", "content": "Hello", "headers": {"auth": token}}).to_string()),
        ("e.md", format!("- Use {token}")),
        ("f.md", format!("---\nkey: {token}\n---\n- Hello")),
    ];
    for (name, contents) in files {
        let file = home.write(name, contents);
        let report = home.run(&["import", &file, "--user", name]);
        assert!(report.contains("1 secret was replaced with [REDACTED]; --keep-secrets"), "{name}: {report}");
        assert!(!home.run(&["export", "--user", name]).contains(&token), "{name}");
        home.run(&["import", &file, "--keep-secrets", "--user", &format!("kept {name}")]);
        assert!(home.run(&["export", "--user", &format!("kept {name}")]).contains(&token), "{name}");
    }
}
