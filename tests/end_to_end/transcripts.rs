//! Events and transcripts that were recorded from the real hosts give the same turns. `scripts/test-hosts` records them.

use std::path::Path;

use crate::support::*;

const TURNS: &[&str] = &["--tier", "session"];
const FOLDERS: [&str; 3] = ["claude/projects", "codex/sessions", "gemini/tmp"];

/// Returns a workstation with the transcripts in their places, and the events in their order.
fn recorded() -> (Workstation, Vec<Value>) {
    let (station, fixtures) = (Workstation::new(), Path::new("tests/data/hosts"));
    station.shell("git init -q shop; git init -q blog; ln -s shop webshop");
    for (path, bytes) in files_under(fixtures) {
        let text = String::from_utf8(bytes).unwrap().replace("{SECRET}", TOKEN);
        let name = format!("home/.{}", path.strip_prefix(fixtures).unwrap().display());
        station.write(&name, &text.replace("{HOME}", station.home.to_str().unwrap()));
    }
    let events = std::fs::read_to_string(station.home.join(".events.jsonl")).unwrap();
    let events = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (station, events)
}

fn import_all(station: &Workstation) -> Value {
    let folders = FOLDERS.map(|folder| format!(".{folder}"));
    station.json(&[&["import"], &folders.each_ref().map(String::as_str)[..]].concat())
}

/// Spaces are left out, since a host joins the parts of a reply differently in its transcript.
fn turns(station: &Workstation) -> Vec<String> {
    let memories = station.json(&[&["list", "-n", "1000"], TURNS].concat())["memories"].take();
    let describe = |it: &Value| {
        json!([it["collection"], it["agent"], it["session"], it["author"], it["text"], it["meta"]["files"]])
    };
    let mut turns: Vec<_> = memories
        .as_array()
        .unwrap()
        .iter()
        .map(|it| describe(it).to_string().replace(r"\n", "").replace(' ', ""))
        .collect();
    turns.sort();
    turns
}

#[test]
fn hooks_and_transcripts_store_the_same_turns_in_either_order() {
    let replay = |station: &Workstation, events: &[Value]| {
        events.iter().for_each(|it| drop(station.hook(it["host"].as_str().unwrap(), &it["event"])));
    };
    let (hooked, events) = recorded();
    replay(&hooked, &events);
    let expected = turns(&hooked);
    for host in ["claude-code", "codex", "gemini"] {
        let reply = format!(r#"Notedinafileby{host}.",["{host}.txt"]"#);
        assert!(expected.iter().any(|turn| turn.contains(&reply)), "{host}: {expected:#?}");
    }
    assert_eq!(expected.iter().filter(|turn| turn.contains(r#""summary""#)).count(), 3);
    assert_eq!(import_all(&hooked)["stored"], 0);

    let (imported, events) = recorded();
    assert_eq!(import_all(&imported)["stored"], expected.len());
    assert_eq!(turns(&imported), expected);
    replay(&imported, &events);
    assert_eq!(turns(&imported), expected);
    for unwanted in [TOKEN, "salary", "THOUGHT", "INPUT", "memoryd:"] {
        assert!(!expected.concat().contains(unwanted), "{unwanted}");
    }
}

#[test]
fn setup_imports_them_and_a_forgotten_project_stays_forgotten() {
    let (station, _) = recorded();
    station.run(BARE, &["project", "capture", "off", "./blog"]);
    let said = station.shell("memoryd setup --yes || true");
    assert!(
        said.contains("2 turns of projects whose capture is off") && said.contains("3 secrets were"),
        "{said}"
    );
    assert!(turns(&station).iter().all(|turn| turn.contains("project:shop")));
    station.run(BARE, &["project", "forget", "shop", "--yes"]);
    assert_eq!(import_all(&station)["stored"], 0);
}

fn claude_line(session: &str, minute: u32, kind: &str, content: Value) -> String {
    let time = format!("2024-05-08T13:{minute:02}:00Z");
    json!({"type": kind, "sessionId": session, "cwd": "/gone/shop", "timestamp": time, "message": {"content": content}}).to_string()
}

#[test]
fn times_are_kept_and_lines_that_cannot_be_used_are_counted() {
    let station = Workstation::new();
    let output = json!([{"type": "tool_result", "content": "x".repeat(17 << 20)}]);
    let lines = |session| {
        [
            claude_line(session, 1, "user", json!("go on")),
            claude_line(session, 2, "hologram", json!("new")),
            claude_line(session, 3, "assistant", json!([{"type": "text", "text": "Done."}])),
            claude_line(session, 4, "user", json!("go on")),
        ]
        .join("\r\n")
    };
    station.write(
        "home/chats/a.jsonl",
        &format!("{}\n{}\n{{\"cut", lines("a"), claude_line("a", 5, "user", output)),
    );
    station.write("home/chats/fork.jsonl", &lines("b"));
    let said = station.run(BARE, &["import", "chats"]);
    for part in ["Imported 3 ", "2 lines of unknown kinds", "1 lines longer", "1 lines that are not JSON"] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert!(station.shell("cat chats/fork.jsonl | memoryd --user other import -").contains("Imported 3 "));
    let minutes = [1, 3, 4].map(|minute| 1_715_173_200_000_i64 + minute * 60_000);
    assert_eq!(station.listed("observed_at", &["--project", "shop", "--session", "a"]), minutes);
}

#[test]
fn a_folder_of_notes_is_not_mistaken_for_a_hosts_because_of_one_transcript() {
    let station = Workstation::new();
    station.write("home/folder/chat.jsonl", &claude_line("a", 1, "user", json!("A turn")));
    station.write("home/folder/a/tool-results/1.txt", "Some output.");
    station.run(BARE, &["import", "folder"]);
    assert_eq!(station.listed("text", &[]), ["A turn"]);
    station.write("home/folder/notes.md", "A note.");
    assert!(station.run(BARE, &["import", "folder"]).contains("1 transcripts among notes"));
    assert!(station.listed("text", &[]).contains(&json!("A note.")));
}

#[test]
fn a_repository_that_is_cloned_after_the_import_finds_its_conversations() {
    let station = Workstation::new();
    for name in ["shop", "blog"] {
        let folder = station.home.canonicalize().unwrap().join(name);
        let line = claude_line(name, 1, "user", json!(format!("About the {name}")));
        station.write(
            &format!("home/chats/{name}.jsonl"),
            &line.replace("/gone/shop", folder.to_str().unwrap()),
        );
    }
    station.shell("memoryd import chats; git init -q blog; git init -q shop; git -C shop commit -q --allow-empty -m Start");
    assert_eq!(station.listed("text", &["--project", "./shop"]), ["About the shop"]);
    assert!(station.listed("text", &["--project", "./blog"]).is_empty());
}
