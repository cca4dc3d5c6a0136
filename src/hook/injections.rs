//! Records what a session has been shown, so that nothing is shown twice. The viewer displays the same record.

use std::collections::HashSet;

use anyhow::{Result, bail};
use jiff::Timestamp;
use memoryd_client::Error;
use memoryd_protocol::{Address, Code, Get, Id, Millis, Packed, Put};
use serde::{Deserialize, Serialize};

use super::session::Session;

const KEY: &str = "injected";
/// Claude Code can resume a session for this long.
const TTL_MS: u64 = 30 * 24 * 60 * 60 * 1000;
const MAX_ENTRIES: usize = 500;
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    Start,
    Prompt,
    /// The host has compacted or cleared the conversation, so the model has lost what came before.
    Compact,
}

#[derive(Clone, Deserialize, Serialize)]
struct Entry {
    at: Millis,
    event: Occasion,
    ids: Vec<String>,
}

pub struct Injections {
    saved: Vec<Entry>,
    added: Vec<Entry>,
    version: u64,
}

impl Injections {
    pub async fn load(session: &Session<'_>) -> Result<Self> {
        let get = Get { address: Address { id: None, place: session.state_place(KEY) }, ..Get::default() };
        let memory = session.client.get(&get).await?.memory;
        let saved = memory.as_ref().and_then(|it| it.content.value.as_ref()?.to().ok()).unwrap_or_default();
        Ok(Self { saved, added: Vec::new(), version: memory.map_or(0, |it| it.version) })
    }

    fn newest_first(&self) -> impl Iterator<Item = &Entry> {
        self.saved.iter().chain(&self.added).rev()
    }

    pub fn is_empty(&self) -> bool {
        self.newest_first().next().is_none()
    }

    /// Returns the memories that the model still has.
    pub fn shown(&self) -> HashSet<&str> {
        let current = self.newest_first().take_while(|entry| entry.event != Occasion::Compact);
        current.flat_map(|entry| &entry.ids).map(String::as_str).collect()
    }

    pub fn compacted_at(&self) -> Option<Millis> {
        self.newest_first().find(|entry| entry.event == Occasion::Compact).map(|entry| entry.at)
    }

    /// Whether the conversation has been compacted, and no briefing has followed.
    pub fn needs_briefing(&self) -> bool {
        self.newest_first().next().is_some_and(|entry| entry.event == Occasion::Compact)
    }

    pub fn add(&mut self, event: Occasion, ids: &[Id]) {
        let ids = ids.iter().map(Id::to_string).collect();
        self.added.push(Entry { at: Timestamp::now().as_millisecond(), event, ids });
    }

    pub async fn save(mut self, session: &Session<'_>) -> Result<()> {
        if self.added.is_empty() {
            return Ok(());
        }
        for _ in 0..ATTEMPTS {
            let all = [&self.saved[..], &self.added].concat();
            let value = Packed::new(&&all[all.len().saturating_sub(MAX_ENTRIES)..])?;
            let put = Put { if_version: Some(self.version), ..session.state_put(KEY, value, TTL_MS) };
            match session.client.put(&put).await {
                Err(Error::Refused(refusal)) if refusal.code == Code::Conflict => {
                    self = Self { added: self.added, ..Self::load(session).await? };
                }
                saved => return Ok(saved.map(drop)?),
            }
        }
        bail!("other hooks keep changing the session's record")
    }
}
