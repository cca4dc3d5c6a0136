//! `setup` changes only its own part of the hosts' files, and `doctor` checks that part.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

const HOSTS: [&str; 7] = ["claude-code", "codex", "gemini", "cursor", "opencode", "claude-desktop", "vscode"];
const OWN_SETTINGS: [(&str, &str); 6] = [
    (
        ".claude.json",
        r#"{"numStartups":3,"big":12345678901234567890123,"mcpServers":{"db":{"command":"db"}}}"#,
    ),
    (
        ".claude/settings.json",
        "\u{feff}{\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"beep\"}]}],\r\n\t\t\"PostCompact\": []\r\n\t}\r\n}",
    ),
    (
        ".codex/config.toml",
        "# Mine\r\nmodel = 'small' # cheap\n\n[mcp_servers.db]\ncommand = \"db\"\n\n[tui]\n# The end\n",
    ),
    (".gemini/settings.json", "{\n    // Mine\n    \"theme\": \"dark\" // at night\n}\n"),
    (".cursor/hooks.json", "{ \"version\": 1, \"hooks\": {} }\n"),
    (".config/opencode/opencode.jsonc", "{\n  /* Mine */\n  \"model\": \"small\",\n}\n"),
];

fn with_own_settings() -> Workstation {
    let station = Workstation::new();
    OWN_SETTINGS.iter().for_each(|(name, text)| station.write(&format!("home/{name}"), text));
    station
}

fn host_files(station: &Workstation) -> BTreeMap<PathBuf, String> {
    let files =
        files_under(&station.home).into_iter().filter(|(path, _)| !path.iter().any(|it| it == "memoryd"));
    files.map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
}

fn attempt(station: &Workstation, arguments: &[&str]) -> (bool, String) {
    let output = station.program(binary(), BARE).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// The round trip fails if a busy machine makes a hook give up.
#[track_caller]
fn set_up(station: &Workstation, arguments: &[&str]) -> (bool, String) {
    let mut attempts = (0..20).map(|_| attempt(station, &[&["setup", "--yes"], arguments].concat()));
    attempts.find(|(_, said)| !said.contains("gave up")).unwrap()
}

fn finding(station: &Workstation, host: &str) -> String {
    let output = station.program(binary(), BARE).args(["doctor", "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    report["findings"].as_array().unwrap().iter().find(|it| it["check"] == host).unwrap().to_string()
}

#[test]
fn a_second_run_changes_nothing_and_removal_restores_every_byte() {
    let station = with_own_settings();
    let before = host_files(&station);
    assert!(attempt(&station, &["setup", "--dry-run"]).1.contains("add the hooks for SessionStart"));
    assert!(attempt(&station, &["setup"]).1.contains("add --yes"));
    assert_eq!(host_files(&station), before);

    let (succeeded, said) = set_up(&station, &HOSTS);
    assert!(succeeded && said.contains("Tested: a hook stored") && said.contains("/hooks"), "{said}");
    let after = host_files(&station);
    assert_eq!(after.values().filter(|text| text.contains(&binary())).count(), 10);
    for kept in
        ["12345678901234567890123", "beep", "'small' # cheap", "# The end", "// at night", "/* Mine */"]
    {
        assert!(after.values().any(|text| text.contains(kept)), "{kept}");
    }
    assert!(
        station.listed("id", &[]).is_empty() && station.json(&["project", "list"])["projects"] == json!([])
    );

    assert_eq!(set_up(&station, &[]).1.matches("nothing to change").count(), 10);
    assert_eq!(host_files(&station), after);
    assert!(set_up(&station, &["--remove"]).0);
    assert_eq!(host_files(&station), before);
    assert!(!station.home.join(".config/Code").exists());
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_alone_with_the_reason() {
    for (name, text, reason) in [
        (".gemini/settings.json", "{\n\"a\": 1\n\"b\": 2}", "line 2"),
        (".gemini/settings.json", "[]", "not a JSON object"),
        (".gemini/settings.json", r#"{"hooks": {"AfterAgent": 5}}"#, "`hooks.AfterAgent` is not a list"),
        (".codex/config.toml", "a = 1\nb =", "not valid TOML: line 2"),
        (".cursor/mcp.json", r#"{"mcpServers": {"memoryd": {"command": "other"}}}"#, "another MCP server"),
    ] {
        let station = Workstation::new();
        station.write(&format!("home/{name}"), text);
        station.write("home/.claude/settings.json", "");
        let (succeeded, said) = set_up(&station, &[]);
        assert!(!succeeded && said.contains(reason) && said.contains("Tested"), "{said}");
        assert_eq!(fs::read_to_string(station.home.join(name)).unwrap(), text);
    }
}

#[test]
fn links_modes_later_edits_and_the_users_own_entry_are_kept() {
    let station = Workstation::new();
    let own = r#"{"mcpServers": {"memory": {"command": "memoryd", "args": ["mcp", "--user", "work"]}}}"#;
    station.write("home/.claude.json", own);
    station
        .shell("mkdir .claude; echo {} > dotfile; chmod 640 dotfile; ln -s ../dotfile .claude/settings.json");
    assert!(set_up(&station, &["claude-code"]).0);
    let dotfile = station.home.join("dotfile");
    let mut settings: Value = serde_json::from_slice(&fs::read(&dotfile).unwrap()).unwrap();
    settings["hooks"]["Stop"][0]["hooks"].as_array_mut().unwrap().push(json!({"command": "beep"}));
    fs::write(&dotfile, settings.to_string()).unwrap();

    assert!(set_up(&station, &["--remove"]).0);
    assert_eq!(
        fs::read_to_string(&dotfile).unwrap(),
        r#"{"hooks":{"Stop":[{"hooks":[{"command":"beep"}]}]}}"#
    );
    assert_eq!(dotfile.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_to_string(station.home.join(".claude.json")).unwrap(), own);
}

#[test]
fn the_hooks_use_the_store_and_user_that_setup_was_given() {
    let station = Workstation::new();
    let with_store = "MEMORYD_HOME=\"$HOME/it's \\$mine\" memoryd --user work";
    station.shell(&format!("for try in 1 2 3 4 5; do ! {with_store} setup --yes codex || break; done"));
    let hooks: Value =
        serde_json::from_slice(&fs::read(station.home.join(".codex/hooks.json")).unwrap()).unwrap();
    let event = station.session("codex", "a", "").event("Stop", json!({"last_assistant_message": "Done"}));
    let command = hooks["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    eventually("the turn is stored", || {
        station.shell(&format!("echo '{event}' | {command}; {with_store} list")).contains("Done")
    });
    station.shell(&format!("{with_store} stop"));
}

#[test]
fn doctor_says_what_each_host_still_needs() {
    let station = with_own_settings();
    assert!(finding(&station, "gemini").contains("run `memoryd setup gemini`"));
    set_up(&station, &[]);
    assert!(finding(&station, "gemini").contains(r#""ok""#));
    assert!(finding(&station, "codex").contains("until you trust them"));
    for event in ["session_start", "user_prompt_submit", "stop", "post_compact", "post_tool_use"] {
        let table =
            format!("[hooks.state.\"$HOME/.codex/hooks.json:{event}:0:0\"]\ntrusted_hash = \"sha256:0\"");
        station.shell(&format!("cat >> .codex/config.toml <<END\n{table}\nEND"));
    }
    assert!(finding(&station, "codex").contains(r#""ok""#));

    let path = station.home.join(".gemini/settings.json");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(&binary(), "/gone/memoryd")).unwrap();
    assert!(finding(&station, "gemini").contains("/gone/memoryd, which does not exist"));
    assert!(set_up(&station, &["gemini"]).0 && !fs::read_to_string(&path).unwrap().contains("/gone/"));
}
