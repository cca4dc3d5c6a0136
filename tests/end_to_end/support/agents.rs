//! Runs hooks and git on a workstation, as coding agents and their users do.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use super::{BARE, Value, Workstation, binary, each, json, succeeded, with};

/// It is put together here so that no scanner takes it for a real key.
pub const TOKEN: &str = concat!("ghp_", "k7Qm2Xv9Lp4Rt8Wz1Nc6Hb3Jd5Fg0Ys2Ae9U");

/// Fails if the program leaves some of its input unread.
pub fn with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

impl Workstation {
    /// Runs a shell's command line in the home folder.
    #[track_caller]
    pub fn shell(&self, line: &str) -> String {
        self.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        succeeded(self.program("sh", BARE).args(["-ec", line]).output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(BARE, &[arguments, &["--json"]].concat())).unwrap()
    }

    /// Returns one field of each memory that `list` selects.
    #[track_caller]
    pub fn listed(&self, field: &str, selection: &[&str]) -> Vec<Value> {
        each(&self.json(&[&["list", "-n", "1000"], selection].concat())["memories"], field)
    }

    /// Returns the hook's answer. If a busy machine has made the hook give up, the event is sent again.
    #[track_caller]
    pub fn hook(&self, host: &str, event: &Value) -> Value {
        self.run(BARE, &["start"]);
        let failures = self.home.join(".local/share/memoryd/hook-failures.json");
        for _ in 0..20 {
            let answer = succeeded(with_input(
                self.program(binary(), BARE).args(["hook", host]),
                event.to_string().as_bytes(),
            ));
            let failed = std::fs::read_to_string(&failures).unwrap_or_default();
            if !failed.contains("host") || !answer.is_empty() {
                return serde_json::from_str(&answer).unwrap_or_default();
            }
            assert!(failed.contains("gave up"), "{}", failed.trim());
            std::fs::remove_file(&failures).unwrap();
        }
        panic!("the hook always gives up");
    }

    /// Opens a session of Claude Code or Codex, which name their events alike.
    pub fn session(&self, host: &'static str, id: &str, folder: &str) -> Session<'_> {
        Session { station: self, host, common: json!({"session_id": id, "cwd": self.home.join(folder)}) }
    }
}

pub struct Session<'a> {
    station: &'a Workstation,
    host: &'static str,
    common: Value,
}

impl Session<'_> {
    pub fn event(&self, name: &str, fields: Value) -> Value {
        with(&self.common, with(&fields, json!({"hook_event_name": name})))
    }

    /// Returns the context that the hook adds.
    #[track_caller]
    pub fn fire(&self, name: &str, fields: Value) -> String {
        let answer = self.station.hook(self.host, &self.event(name, fields));
        answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn start(&self, source: &str) -> String {
        self.fire("SessionStart", json!({"source": source}))
    }

    #[track_caller]
    pub fn prompt(&self, text: &str) -> String {
        self.fire("UserPromptSubmit", json!({"prompt": text}))
    }

    #[track_caller]
    pub fn reply(&self, text: &str) {
        assert_eq!(self.fire("Stop", json!({"last_assistant_message": text})), "");
    }
}
