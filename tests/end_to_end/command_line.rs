//! The commands, as a person or a script uses them.

use crate::support::*;

#[test]
fn a_memory_goes_from_remember_to_forget() {
    let home = Home::offline().with_clock();
    let stored = home.json(&[
        "remember",
        "Billing address is 12 Harbour Road",
        "--key",
        "address",
        "--ttl",
        "1h 30m",
        "--meta",
        r#"{"topic": "billing"}"#,
    ]);
    let id = stored["id"].as_str().unwrap();
    assert_eq!(home.json(&["get", id])["memory"]["expires_at"], START + 3 * HOUR / 2);
    assert!(home.run(&["get", "--key", "address"]).contains("12 Harbour Road"));
    assert!(
        home.run(&["recall", "billing", "address", "--where", r#"{"meta.topic": "billing"}"#]).contains(id)
    );

    assert_eq!(
        home.json(&["update", id, "--text", "Moved to Quay Street", "--unset", "meta", "--pin"])["version"],
        2
    );
    assert!(home.fails(&["update", id, "--text", "stale", "--if-version", "1"]).contains("conflict"));
    assert!(home.run(&["list", "--tier", "USER"]).contains("Moved to Quay Street"));
    assert_eq!(home.json(&["list", "--user", "other"]), json!({"memories": [], "cursor": null}));

    assert_eq!(home.run(&["forget", "--key", "address"]), "Forgot 1 memory\n");
    for command in ["get", "forget"] {
        assert!(home.fails(&[command, id]).contains("no such memory"));
    }
    assert_eq!(home.json(&["get", id]), json!({"memory": null}));
}

#[test]
fn remember_reads_standard_input_however_it_was_saved() {
    let (home, mut wire) = start();
    let utf16: Vec<u8> = "\u{feff}two\r\nlínes\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in ["two\nlínes\n".as_bytes(), "\u{feff}two\r\nlínes\r\n\r\n".as_bytes(), &utf16] {
        home.run_with_input(&["remember"], input);
    }
    assert_eq!(wire.listed(json!({}), "text"), ["two\nlínes"]);
    assert!(home.fails(&["remember"]).contains("unstorable_memory"));
}

#[test]
fn stored_text_cannot_command_the_terminal() {
    let (home, mut wire) = start();
    let hostile = "word \u{1b}[2J\u{1b}]0;title\u{7}\r\u{9b}31m\u{202e}\u{7f}\u{8}";
    let id = wire.put(json!({"text": hostile, "author": hostile, "key": hostile, "session": hostile, "collection": hostile, "value": hostile, "meta": {hostile: 1}}));
    let id = id.as_str().unwrap();
    let mut shown = [
        &["get", id][..],
        &["list"],
        &["recall", "word"],
        &["get", id, "--json"],
        &["export"],
        &["status", "--user", hostile],
    ]
    .map(|command| home.run(command))
    .to_vec();
    shown.extend([home.fails(&["import", hostile]), home.fails(&["list", "--tier", hostile])]);
    for text in shown {
        assert!(
            text.contains("word")
                && !text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{text:?}"
        );
    }
    assert_eq!(home.json(&["get", id])["memory"]["text"], hostile);
}

#[test]
fn forgetting_many_needs_a_yes() {
    let (home, mut wire) = start();
    wire.put_all(["a", "a", "b"].map(|session| json!({"session": session, "text": "t"})));
    assert!(home.fails(&["forget", "--session", "a"]).contains("2 memories"));
    assert!(home.fails(&["forget", "--all"]).contains("--yes"));
    assert!(home.fails(&["forget", "--yes"]).contains("say what to forget"));
    assert!(home.fails(&["forget", "--all", "--session", "a", "--yes"]).contains("cannot be used with"));
    assert_eq!(wire.count(json!({})), 3);
    assert_eq!(home.json(&["forget", "--session", "a", "--yes"]), json!({"deleted": 2}));
    assert_eq!(home.run(&["forget", "--all", "-y"]), "Forgot 1 memory\n");
}

#[test]
fn times_in_flags_are_local_unless_they_say_otherwise() {
    let (mut home, _) = start();
    home.variables.insert("TZ", "JST-9".into());
    for (text, time) in [("early", "2024-05-08T08:59"), ("late", "2024-05-08T00:00:00Z")] {
        home.run(&["remember", text, "--observed-at", time]);
    }
    assert_eq!(each(&home.json(&["list", "--since", "2024-05-08T09:00"])["memories"], "text"), ["late"]);
    assert_eq!(
        each(
            &home.json(&["list", "--since", "2024-05-08", "--until", "2024-05-08 09:00"])["memories"],
            "text"
        ),
        ["early"]
    );
}

#[test]
fn a_mistake_gets_one_line_that_names_it() {
    let (home, _) = start();
    for (command, cause) in [
        (&["remember", "t", "--ttl", "5"][..], "like 90s, 5m"),
        (&["remember", "t", "--ttl", "1mo"], "no fixed length"),
        (&["remember", "t", "--meta", "[1]"], "`--meta` must be a map"),
        (&["remember", "t", "--due-at", "01/02/2024"], "like 2024-05-08"),
        (&["remember", "t", "--tier", "working"], "`session` is required"),
        (&["list", "--where", "{kind"], "--where"),
        (&["list", "--where", r#"{"colour": 1}"#], "`where.colour`"),
        (&["recall"], "QUERY"),
        (&["remembr"], "'remember'"),
    ] {
        let message = home.fails(command);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn completions_need_no_daemon() {
    let home = Home::offline();
    for shell in ["bash", "zsh", "fish"] {
        assert!(home.run(&["completions", shell]).contains("min-score"));
    }
    assert!(!home.path("data").exists());
}
