//! Stores a session's turns, each only once, with the files that were edited.

use std::path::Path;

use anyhow::{Result, bail};
use memoryd_briefing::filter;
use memoryd_hosts::{Role, Turn};
use memoryd_protocol::{Address, Batch, Delete, Digest, Import, List, Memory, Packed, Selection, Step, Tier};
use serde_json::{Value, json};

use super::session::Session;

const EDIT_PREFIX: &str = "edited ";
/// No reply takes longer than this.
const EDIT_TTL_MS: u64 = 24 * 60 * 60 * 1000;
const EDITS: usize = 1000;
const EQUAL_TURNS: u64 = 10_000;
/// An attempt fails only for an equal turn that has been forgotten, or that another hook has just stored.
const ATTEMPTS: usize = 16;

#[derive(Default)]
pub struct Captured {
    pub is_new: bool,
    pub secrets: usize,
}

async fn write_all(session: &Session<'_>, ops: Vec<Step>) -> Result<()> {
    if !ops.is_empty() {
        session.client.batch(&Batch { ops, request_key: None }).await?;
    }
    Ok(())
}

/// Each file gets a memory of its own, since the hooks of parallel tool calls run at the same time.
pub async fn note_edits(session: &Session<'_>, files: &[String]) -> Result<()> {
    let put = |file: &String| {
        let key = format!("{EDIT_PREFIX}{}", Digest::of(file).to_hex());
        anyhow::Ok(Step::Put(session.state_put(&key, Packed::new(file)?, EDIT_TTL_MS)))
    };
    write_all(
        session,
        files.iter().filter(|_| session.is_captured()).take(EDITS).map(put).collect::<Result<_>>()?,
    )
    .await
}

async fn noted_edits(session: &Session<'_>) -> Result<Vec<Memory>> {
    let selection = session.select_state(filter(json!({"key": {"$contains": EDIT_PREFIX}}))?);
    Ok(session.client.list(&List { limit: Some(EDITS as u64), selection, ..List::default() }).await?.memories)
}

async fn newest_turns(session: &Session<'_>, conditions: Value, limit: u64) -> Result<Vec<Memory>> {
    let (tiers, r#where) = (Some(vec![Tier::Session]), filter(conditions)?);
    let selection = Selection { tiers, collections: None, session: Some(session.id().clone()), r#where };
    let fields = Some(vec!["meta".into()]);
    let list = List { limit: Some(limit), newest_first: Some(true), fields, selection, ..List::default() };
    Ok(session.client.list(&list).await?.memories)
}

/// Returns the number of equal turns that the session already has, or `None` if this turn is a duplicate. As in an
/// import, a turn that equals the one just before it counts as a duplicate.
async fn count_repeats(session: &Session<'_>, turn: &Turn) -> Result<Option<u64>> {
    let last = newest_turns(session, json!({}), 1).await?.pop();
    // The two times differ only for an imported turn. If that is the latest, the import has stored this turn too.
    if last.as_ref().is_some_and(|last| last.observed_at != last.created_at) {
        return Ok(None);
    }
    let last = last.map(|last| last.id);
    let equal =
        newest_turns(session, json!({"author": turn.author(), "text": turn.text}), EQUAL_TURNS).await?;
    let has_same_prompt = |memory: &Memory| {
        let meta: Option<Value> = memory.content.meta.as_ref().and_then(|meta| meta.to().ok());
        meta.zip(turn.prompt_id.as_deref()).is_some_and(|(meta, id)| meta["prompt_id"] == id)
    };
    let is_stored = equal.iter().any(|memory| Some(memory.id) >= last || has_same_prompt(memory));
    Ok((!is_stored).then_some(equal.len() as u64))
}

/// Returns false if the turn was stored before.
async fn store(session: &Session<'_>, turn: &Turn) -> Result<bool> {
    let (folder, mut repeat) = (session.event.folder.as_deref().unwrap_or(Path::new("")), 0);
    for _ in 0..ATTEMPTS {
        let memory = turn.memory(
            session.event.host,
            session.id(),
            &session.collections.for_writing(),
            folder,
            repeat,
        )?;
        // With `more`, the daemon does not check every link in the store.
        let import = Import { memories: vec![memory], more: Some(true), ..Import::default() };
        if session.client.import(&import).await?.stored > 0 {
            return Ok(true);
        }
        // A summary is read again at each prompt, for as long as it is near the end of its transcript.
        if turn.role == Role::Summary {
            return Ok(false);
        }
        let Some(count) = count_repeats(session, turn).await? else { return Ok(false) };
        repeat = count.max(repeat + 1);
    }
    bail!("the turn was not stored, because too many equal ones have been forgotten")
}

pub async fn capture(session: &Session<'_>, turn: &Turn) -> Result<Captured> {
    if !session.is_captured() {
        return Ok(Captured::default());
    }
    let mut turn = turn.clone();
    let secrets = if session.settings.agents.redacts_secrets { turn.redact() } else { 0 };
    let edits = if turn.role == Role::Assistant { noted_edits(session).await? } else { Vec::new() };
    turn.files.extend(edits.iter().filter_map(|edit| edit.content.value.as_ref()?.to::<String>().ok()));
    if !store(session, &turn).await? {
        return Ok(Captured::default());
    }
    let delete = |edit: &Memory| {
        Step::Delete(Delete { address: Address::id(edit.id.to_string()), ..Delete::default() })
    };
    write_all(session, edits.iter().map(delete).collect()).await?;
    Ok(Captured { is_new: true, secrets })
}
