//! Builds the session of one conversation from a chat service's export.

use std::collections::HashSet;

use anyhow::{Result, bail};
use memoryd_protocol::{Digest, Millis};
use serde_json::{Map, Value, json};

use crate::dates;
use crate::options::DateOrder;
use crate::parsed::{NO_TEXT, Parsed, ParsedMemory};

const TITLE_BYTES: usize = 200;

pub struct Conversation {
    id: String,
    title: Option<String>,
    session: String,
    order: Option<DateOrder>,
    /// The time of the latest turn.
    time: Option<Millis>,
    parsed: Vec<Parsed>,
}

pub struct Turn<'a> {
    /// Identifies the turn within its conversation, in this export and in later ones.
    pub id: String,
    pub is_user: bool,
    pub text: String,
    pub time: &'a Value,
    pub meta: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    User,
    Assistant,
    System,
    Tool,
}

impl Role {
    pub fn parse(given: &Value) -> Result<Self> {
        Ok(match &*given.as_str().unwrap_or_default().trim().to_lowercase() {
            "user" | "human" => Self::User,
            "assistant" => Self::Assistant,
            "system" | "developer" => Self::System,
            "tool" | "critic" | "unknown" => Self::Tool,
            _ => bail!("a message's role is not user, human, assistant, system or tool"),
        })
    }
}

/// Returns the ids from the root of a tree down to `leaf`. A circle of parents ends the walk.
pub fn branch_to<'a>(leaf: Option<&'a str>, parent_of: impl Fn(&str) -> Option<&'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    let ancestors = std::iter::successors(leaf, |id| parent_of(id));
    let mut branch: Vec<_> = ancestors.take_while(|id| seen.insert(*id)).collect();
    branch.reverse();
    branch
}

impl Conversation {
    pub fn new(
        id: Option<String>,
        title: Option<String>,
        start: &Value,
        order: Option<DateOrder>,
    ) -> Result<Self> {
        let title = title.map(|title| title.trim().to_owned()).filter(|title| !title.is_empty());
        let id = id.unwrap_or_else(|| Digest::of(&(&title, start)).to_hex());
        // Many conversations share a title such as "New chat", and the start of an id may be only a time.
        let name = title.as_deref().unwrap_or("Untitled");
        let session = format!(
            "{} ({})",
            &name[..name.floor_char_boundary(TITLE_BYTES)],
            &Digest::of(&id).to_hex()[..8]
        );
        let time = dates::read_millis("time", start, order)?;
        Ok(Self { id, title, session, order, time, parsed: Vec::new() })
    }

    pub fn skip(&mut self, why: Parsed) {
        self.parsed.push(why);
    }

    pub fn add(&mut self, Turn { id, is_user, text, time, meta }: Turn<'_>) -> Result<()> {
        if text.trim().is_empty() {
            self.skip(NO_TEXT);
            return Ok(());
        }
        // A session is read in the order of its times, so a turn is never dated before the one that it follows.
        let own_time = dates::read_millis("time", time, self.order)?;
        let has_turns = self.parsed.iter().any(|it| matches!(it, Parsed::Memory(_)));
        self.time = if has_turns { own_time.max(self.time) } else { own_time.or(self.time) };
        let mut all_meta = Map::from_iter([
            ("title".to_owned(), self.title.clone().into()),
            ("conversation_id".to_owned(), self.id.clone().into()),
        ]);
        all_meta.extend(meta.as_object().cloned().unwrap_or_default());
        all_meta.retain(|_, value| !value.is_null());
        let fields = json!({
            "session": self.session,
            "origin": if is_user { "observation" } else { "intention" },
            "author": if is_user { "user" } else { "assistant" },
            "text": text,
            "observed_at": self.time,
            "meta": all_meta,
        });
        let identity = Some(json!({"session": self.id, "text": id}));
        self.parsed.push(Parsed::Memory(ParsedMemory { fields, user: None, identity }));
        Ok(())
    }

    pub fn finish(self) -> Vec<Parsed> {
        if self.parsed.is_empty() { vec![NO_TEXT] } else { self.parsed }
    }
}
