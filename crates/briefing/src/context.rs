//! The answer of the MCP tool `context`.

use anyhow::Result;
use memoryd_client::Client;
use memoryd_client::protocol::{Context, Millis, Prompt};
use memoryd_projects::Collections;

use crate::briefing::briefing;
use crate::render::{Entry, lines};

const CONTEXT_TOKENS: usize = 1500;

/// Returns the memories that are relevant to `query`, or the briefing if there is no query. With `peek`, no memory
/// counts as used.
pub async fn context_text(
    client: &Client,
    collections: &Collections,
    query: Option<&str>,
    as_of: Option<Millis>,
    peek: bool,
) -> Result<String> {
    if query.is_none() && as_of.is_none() {
        let text = briefing(client, collections, None, CONTEXT_TOKENS).await?.text();
        return Ok(if text.is_empty() { "Nothing is remembered yet.".into() } else { text });
    }
    let (query, peek) = (query.map(Into::into), Some(peek));
    let mut context =
        Context { query, collections: Some(collections.all()), as_of, peek, ..Context::default() };
    context.options.max_tokens = Some(CONTEXT_TOKENS as u64);
    let Prompt { sections, notes, .. } = client.context(&context).await?;
    let titled = [
        ("## About the user", &sections.user),
        ("## Discoveries", &sections.discoveries),
        ("## Earlier conversation", &sections.long_term),
    ];
    let entries = titled.iter().flat_map(|(_, memories)| *memories).map(|it| Entry::noted(it, &notes));
    let (mut rendered, mut text) = (lines(collections, entries).into_iter(), Vec::new());
    for (title, memories) in titled.into_iter().filter(|(_, memories)| !memories.is_empty()) {
        text.push(title.to_owned());
        text.extend(rendered.by_ref().take(memories.len()));
    }
    Ok(if text.is_empty() {
        "Nothing is remembered that is relevant to this.".into()
    } else {
        text.join("\n")
    })
}
