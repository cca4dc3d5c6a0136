//! Follows a conversation through a transcript, and keeps its prompts, final replies and summaries.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;

use memoryd_protocol::{Digest, Millis, Name};
use serde_json::Value;

use crate::turn::{Role, Turn};

/// What the model says in one turn is held only up to this size.
const REPLY_BYTES: usize = 16 << 20;

/// What a transcript's reader finds.
pub enum Line {
    Turn {
        session: Name,
        /// The folder in which the session started, and its repository's URL if the host notes that.
        folder: Option<PathBuf>,
        remote: Option<String>,
        turn: Box<Turn>,
    },
    /// The reason is worded to follow a count, as in "3 lines of unknown kinds".
    Skipped(&'static str),
}

pub struct Conversation {
    pub session: Name,
    pub folder: Option<PathBuf>,
    pub remote: Option<String>,
    /// A subagent's prompts are written by the main agent, and its replies are that agent's tool output.
    pub is_subagent: bool,
    pub found: VecDeque<Line>,
    /// The time of the line that is being read.
    pub now: Option<Millis>,
    /// The time of a summary after which the host is writing earlier messages again, with new ids and times.
    pub copying_since: Option<Millis>,
    reply: String,
    replied_at: Option<Millis>,
    files: BTreeSet<String>,
    /// The messages that have been read, for a host that writes a message again when it changes.
    seen: HashSet<Digest>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self {
            session: "transcript".into(),
            folder: None,
            remote: None,
            is_subagent: false,
            found: VecDeque::new(),
            now: None,
            copying_since: None,
            reply: String::new(),
            replied_at: None,
            files: BTreeSet::new(),
            seen: HashSet::new(),
        }
    }
}

impl Conversation {
    pub fn set_time(&mut self, timestamp: &Value) {
        self.now = timestamp.as_str().and_then(|text| memoryd_formats::parse_exact(text).ok()).or(self.now);
    }

    pub fn set_session(&mut self, id: &Value) {
        if let Some(id) = id.as_str().filter(|id| !id.is_empty() && **id != *self.session) {
            self.end_reply();
            self.session = id.into();
        }
    }

    /// Keeps the first folder that is named, since the agent's shell may move on from there.
    pub fn set_folder(&mut self, folder: Option<&str>) {
        if self.folder.is_none() {
            self.folder = folder.map(PathBuf::from).filter(|folder| folder.is_absolute());
        }
    }

    pub fn is_new_message(&mut self, id: &Value) -> bool {
        id.is_null() || self.seen.insert(Digest::of(id))
    }

    pub fn skip(&mut self, why: &'static str) {
        self.found.push_back(Line::Skipped(why));
    }

    pub fn skip_unknown(&mut self) {
        self.skip("lines of unknown kinds");
    }

    fn push(&mut self, turn: Option<Turn>, at: Option<Millis>) {
        let Some(turn) = turn.filter(|_| !self.is_subagent) else { return };
        self.found.push_back(Line::Turn {
            session: self.session.clone(),
            folder: self.folder.clone(),
            remote: self.remote.clone(),
            turn: Box::new(Turn { at, ..turn }),
        });
    }

    /// Takes a message in the user's role, which ends the reply before it even if the host wrote the message.
    pub fn prompt(&mut self, message: &str) {
        self.end_reply();
        self.push(Turn::new(Role::User, message), self.now);
    }

    pub fn summary(&mut self, message: &str) {
        self.push(Turn::new(Role::Summary, message), self.now);
    }

    /// Adds to what the model has said, which is its final reply unless `drop_reply` follows.
    pub fn say(&mut self, text: &str) {
        if !text.is_empty() && self.reply.len() < REPLY_BYTES {
            self.reply.extend([text, "\n"]);
            self.replied_at = self.now;
        }
    }

    pub fn drop_reply(&mut self) {
        self.reply.clear();
    }

    pub fn edit(&mut self, files: Vec<String>) {
        self.files.extend(files);
    }

    pub fn end_reply(&mut self) {
        let reply = Turn::new(Role::Assistant, &std::mem::take(&mut self.reply));
        let reply = reply.map(|reply| Turn { files: std::mem::take(&mut self.files), ..reply });
        self.push(reply, self.replied_at);
    }
}
