//! Reads the event that a host gives to a hook, and writes the hook's answer.

use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use memoryd_protocol::Name;
use serde_json::{Value, json};

use crate::edits::edited_files;
use crate::host::{Host, path_variable};
use crate::turn::{Role, Turn};

pub enum Action {
    /// A session starts. If `is_emptied`, the model no longer has what the session was shown before.
    Start {
        is_emptied: bool,
    },
    Prompt(Turn),
    Edit(Vec<String>),
    Reply(Turn),
    /// The conversation was compacted. Only Claude Code puts the summary in the event.
    Compacted(Option<Turn>),
    /// The conversation is about to be compacted, and no event will follow that.
    Compacting,
    Ignored,
}

pub struct Event {
    pub host: Host,
    pub name: String,
    pub session: Name,
    /// The folder in which the session started.
    pub folder: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    pub action: Action,
}

fn first_text<'a>(event: &'a Value, fields: &[&str]) -> Option<&'a str> {
    fields.iter().find_map(|field| event[field].as_str().filter(|text| !text.is_empty()))
}

fn action(name: &str, event: &Value) -> Result<Action> {
    let turn = |role, fields: &[&str]| {
        let prompt_id = first_text(event, &["prompt_id", "turn_id", "generation_id"]).map(Into::into);
        Some(Turn { prompt_id, ..Turn::new(role, first_text(event, fields)?)? })
    };
    // A subagent's prompts are written by the main agent, and its replies are that agent's tool output.
    let is_subagent = event["agent_id"].is_string();
    let action = match name {
        "SessionStart" | "sessionStart" => {
            Some(Action::Start { is_emptied: event["source"] == "compact" || event["source"] == "clear" })
        }
        "UserPromptSubmit" | "BeforeAgent" | "beforeSubmitPrompt" if !is_subagent => {
            event["prompt"].as_str().context("the event has no `prompt`")?;
            turn(Role::User, &["prompt"]).map(Action::Prompt)
        }
        "Stop" | "AfterAgent" | "afterAgentResponse" if !is_subagent => {
            let reply = turn(Role::Assistant, &["last_assistant_message", "prompt_response", "text"]);
            reply.filter(|reply| reply.text != "[no response text]").map(Action::Reply)
        }
        "PostToolUse" | "AfterTool" if event["tool_response"]["error"].is_null() => {
            let files = edited_files(event["tool_name"].as_str().unwrap_or_default(), &event["tool_input"]);
            (!files.is_empty()).then_some(Action::Edit(files))
        }
        "afterFileEdit" => first_text(event, &["file_path"]).map(|file| Action::Edit(vec![file.into()])),
        "PostCompact" if !is_subagent => Some(Action::Compacted(turn(Role::Summary, &["compact_summary"]))),
        "preCompact" => Some(Action::Compacting),
        _ => None,
    };
    Ok(action.unwrap_or(Action::Ignored))
}

impl Event {
    /// No error quotes the event, since it holds the user's words.
    pub fn parse(host: Host, input: &str) -> Result<Self> {
        let event = match memoryd_formats::parse_json(input.trim_start_matches('\u{feff}')) {
            Ok(event) => event,
            Err(error) => bail!("the event is not JSON: {error}"),
        };
        // Cursor also runs the hooks in Claude Code's settings.
        let host = if event["cursor_version"].is_string() { Host::Cursor } else { host };
        let name = first_text(&event, &["hook_event_name"]).context("the event has no `hook_event_name`")?;
        let session = first_text(&event, &["conversation_id", "session_id"])
            .context("the event has no `session_id`")?;
        let named = event["workspace_roots"][0].as_str().or(first_text(&event, &["cwd"])).map(PathBuf::from);
        // Claude Code's `cwd` follows the agent's shell, even out of the project.
        let start = path_variable("CLAUDE_PROJECT_DIR").filter(|_| host == Host::ClaudeCode);
        Ok(Self {
            host,
            name: name.into(),
            session: session.into(),
            folder: start.or(named),
            transcript: first_text(&event, &["transcript_path"]).map(Into::into),
            action: action(name, &event)?,
        })
    }

    /// Whether the briefing must wait for the first prompt. With `-p`, Gemini CLI puts it in front of that prompt,
    /// and drops both if the session is resumed.
    pub fn delays_briefing(&self) -> bool {
        let parent =
            || Command::new("ps").args(["-ww", "-o", "args=", "-p", &parent_id().to_string()]).output();
        let runs_one_prompt = |line: &str| {
            let mut flags = line.split([' ', '=']).skip_while(|word| !word.contains("gemini"));
            flags.any(|flag| flag == "-p" || flag == "--prompt")
        };
        self.host == Host::Gemini
            && parent().is_ok_and(|it| runs_one_prompt(&String::from_utf8_lossy(&it.stdout)))
    }

    /// Returns what to print, if anything. `context` is for the model, and `notice` for the person.
    pub fn answer(&self, context: Option<String>, notice: Option<String>) -> Option<Value> {
        if self.host == Host::Cursor {
            let goes_on = matches!(self.action, Action::Prompt(_)).then(|| ("continue", json!(true)));
            return Some(Value::from_iter(
                [("additional_context", json!(context?))].into_iter().chain(goes_on),
            ));
        }
        let context = context.map(|text| json!({"hookEventName": self.name, "additionalContext": text}));
        let fields = [("hookSpecificOutput", context), ("systemMessage", notice.map(Value::from))];
        let fields: Vec<_> = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        (!fields.is_empty()).then(|| Value::from_iter(fields))
    }
}
