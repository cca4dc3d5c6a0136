//! A prompt, a final reply or a summary, and the memory that it becomes.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use memoryd_protocol::{Content, Digest, Fields, Incoming, Meta, Millis, Name, Origin, Place};
use serde::Serialize;

use crate::host::Host;
use crate::text;

/// A longer turn is mostly a pasted log or file, so only its start and its end are kept.
const TEXT_BYTES: usize = 64 << 10;
const FILES: usize = 100;
/// Hosts add to the end of a summary, so this many of its first characters identify it.
const SUMMARY_START: usize = 2000;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Role {
    User,
    Assistant,
    Summary,
}

#[derive(Clone)]
pub struct Turn {
    pub role: Role,
    pub text: String,
    /// The files that were edited on the way to this reply.
    pub files: BTreeSet<String>,
    /// The time in the transcript. A hook's turn takes the daemon's time.
    pub at: Option<Millis>,
    /// The host's id for the prompt that this turn belongs to.
    pub prompt_id: Option<String>,
    /// This is the same whether a hook or a transcript gave the turn, and whether or not it is redacted.
    pub digest: Digest,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_id: Option<&'a str>,
}

fn shortened(text: &str) -> String {
    if text.len() <= TEXT_BYTES {
        return text.into();
    }
    // A cut between words leaves no half of a credential, which would not be recognised.
    let start = &text[..text.floor_char_boundary(TEXT_BYTES * 3 / 4)];
    let end = &text[text.ceil_char_boundary(text.len() - TEXT_BYTES / 4)..];
    let start = start.rsplit_once(char::is_whitespace).map_or(start, |(words, _)| words);
    let end = end.split_once(['\n']).or(end.split_once(' ')).map_or(end, |(_, words)| words);
    format!("{start}\n[… {} bytes left out]\n{end}", text.len() - start.len() - end.len())
}

impl Turn {
    /// Returns `None` if nothing is left once private text and the host's own are removed.
    pub fn new(role: Role, message: &str) -> Option<Self> {
        let text = match role {
            Role::User => text::typed_by_person(message),
            Role::Assistant => text::without_notes(message),
            Role::Summary => text::without_notes(text::summary(message)),
        };
        let text = shortened(memoryd_secrets::without_private(&text).trim());
        // Hosts join the parts of a message with different spaces in their events and in their transcripts.
        let letters = text.chars().filter(|c| !c.is_whitespace());
        let letters: String =
            letters.take(if role == Role::Summary { SUMMARY_START } else { usize::MAX }).collect();
        let digest = Digest::of(&(role, letters));
        Some(Self { role, text, files: BTreeSet::new(), at: None, prompt_id: None, digest })
            .filter(|turn| !turn.text.is_empty())
    }

    /// Replaces credentials, and returns their number.
    pub fn redact(&mut self) -> usize {
        let redacted = memoryd_secrets::redact(&self.text);
        let count = redacted.count;
        self.text = redacted.text.into_owned();
        count
    }

    pub fn author(&self) -> &'static str {
        match self.role {
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Summary => "summary",
        }
    }

    /// Returns the memory to import. `repeat` is the number of equal turns before it in the session, and `folder`
    /// is where the host ran.
    pub fn memory(
        &self,
        host: Host,
        session: &Name,
        collection: &Name,
        folder: &Path,
        repeat: u64,
    ) -> Result<Incoming> {
        let relative = |file: &String| {
            Path::new(file).strip_prefix(folder).map_or(file.clone(), |it| it.display().to_string())
        };
        let details = Details {
            files: self.files.iter().take(FILES).map(relative).collect(),
            prompt_id: self.prompt_id.as_deref(),
        };
        let has_details = !details.files.is_empty() || details.prompt_id.is_some();
        let content = Content {
            origin: Some(if self.role == Role::User { Origin::Observation } else { Origin::Intention }),
            author: Some(self.author().into()),
            text: Some(self.text.clone()),
            meta: has_details.then(|| Meta::new(&details)).transpose()?,
            ..Content::default()
        };
        let place = Place {
            session: Some(session.clone()),
            collection: Some(collection.clone()),
            ..Place::default()
        };
        Ok(Incoming {
            source_id: Some(format!("turn {}", Digest::of(&(session, self.digest, repeat)).to_hex()).into()),
            agent: Some(host.as_str().into()),
            fields: Fields { observed_at: self.at, place, content, ..Fields::default() },
            ..Incoming::default()
        })
    }
}
