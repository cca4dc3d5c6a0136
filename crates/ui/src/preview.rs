//! What a project's agent would be shown, made by the code that the hooks and the MCP server run.

use anyhow::{Context, Result};
use memoryd_briefing::{BRIEFING_TOKENS, Known, briefing, context_text, prompt_page, prompt_search};
use memoryd_client::Client;
use memoryd_client::protocol::{Id, Millis, Name, Recall};
use memoryd_projects::Collections;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Question {
    project: String,
    query: String,
    as_of: Option<Millis>,
}

#[derive(Serialize)]
pub struct Preview {
    /// What the hooks inject when a new session starts.
    start: String,
    /// What they add if the query is that session's first prompt.
    prompt: String,
    /// The answer of the MCP tool `context`.
    tool: String,
}

/// No memory counts as used.
pub async fn preview(client: &Client, named: &[Name], question: Question) -> Result<Preview> {
    let Question { project: name, query, as_of } = question;
    let project = memoryd_projects::find(client, &name).await?;
    let project = project.with_context(|| format!("There is no project named {name}."))?;
    let collections = &Collections { project: Some(project), named: named.to_vec() };

    let start = briefing(client, collections, None, BRIEFING_TOKENS).await?;
    let shown: Vec<String> = start.ids.iter().map(Id::to_string).collect();
    let known = Known { shown: shown.iter().map(String::as_str).collect(), ..Known::default() };
    let hits = match prompt_search(collections, &query, &known)? {
        Some(recall) => client.recall(&Recall { peek: Some(true), ..recall }).await?.hits,
        None => Vec::new(),
    };
    let prompt = prompt_page(collections, &query, &known, hits).text();
    let asked = Some(query.as_str()).filter(|query| !query.trim().is_empty());
    Ok(Preview {
        start: start.text(),
        prompt,
        tool: context_text(client, collections, asked, as_of, true).await?,
    })
}
