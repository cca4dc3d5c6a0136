//! `recall`, `context`, `list` and `history`.

use anyhow::Result;
use memoryd_briefing::{context_text, filter, lines};
use memoryd_client::protocol::{self, Address, Count, Selection, Tier};
use serde_json::json;

use super::call::Call;
use super::parameters::{Context, List, Listing, Recall, parse_as_of, unless_blank};

const MAX_HITS: u64 = 20;
const LISTED: u64 = 20;
const MAX_LISTED: u64 = 50;

/// Joins the lines of a reply, and says if a project's memories are missing from it.
fn reply(call: &Call<'_>, lines: impl IntoIterator<Item = String>) -> String {
    let advice = "Note: no project is known, so no project's memories are included. If you are in one, give its `folder`.";
    lines.into_iter().chain(call.lacks_folder.then(|| advice.into())).collect::<Vec<_>>().join("\n")
}

pub async fn recall(call: Call<'_>, given: Recall) -> Result<String> {
    let recall = protocol::Recall {
        limit: given.limit.map(|limit| limit.min(MAX_HITS)),
        selection: call.select(None, &given.collection)?,
        only_relevant: Some(true),
        as_of: parse_as_of(&given.as_of)?,
        ..protocol::Recall::query(given.query)
    };
    let protocol::Recalled { hits, notice, .. } = call.daemon.call(&recall).await?;
    let remarks = [
        hits.is_empty().then(|| "Nothing matches: no memory is relevant to this.".into()),
        notice.map(|it| format!("Note: {it}")),
    ];
    Ok(reply(&call, lines(&call.collections, &hits).into_iter().chain(remarks.into_iter().flatten())))
}

pub async fn context(call: Call<'_>, given: Context) -> Result<String> {
    let (collections, query, as_of) =
        (&call.collections, unless_blank(&given.query), parse_as_of(&given.as_of)?);
    let text = call
        .daemon
        .run(|client| async move { context_text(&client, collections, query, as_of, false).await });
    Ok(reply(&call, [text.await?]))
}

pub async fn list(call: Call<'_>, given: List) -> Result<String> {
    let current = json!({"$ne": true});
    let (tiers, conditions) = match given.what.unwrap_or(Listing::Facts) {
        Listing::Facts => (vec![Tier::User, Tier::Discovery], json!({"superseded": current})),
        Listing::Reminders => {
            (Tier::ALL.to_vec(), json!({"superseded": current, "due_at": {"$exists": true}}))
        }
        Listing::Conversations => (vec![Tier::Session], json!({})),
    };
    let selection = Selection {
        tiers: Some(tiers),
        r#where: filter(conditions)?,
        ..call.select(given.scope, &given.collection)?
    };
    let total = call.daemon.call(&Count { selection: selection.clone(), ..Count::default() }).await?.count;
    let list = protocol::List {
        limit: Some(given.limit.unwrap_or(LISTED).min(MAX_LISTED)),
        cursor: unless_blank(&given.cursor).map(Into::into),
        newest_first: Some(true),
        selection,
        ..protocol::List::default()
    };
    let page = call.daemon.call(&list).await?;
    let heading = format!("{} of {total}, newest first:", page.memories.len());
    let more = page.cursor.map(|cursor| format!("For the next page, give `cursor`: {cursor}"));
    Ok(reply(&call, [heading].into_iter().chain(lines(&call.collections, &page.memories)).chain(more)))
}

pub async fn history(call: Call<'_>, id: &str) -> Result<String> {
    let address = Address::id(call.find(id).await?.id.to_string());
    let history = protocol::History { address, ..protocol::History::default() };
    let mut memories = call.daemon.call(&history).await?.memories;
    let collections = call.collections.all();
    memories.retain(|memory| collections.contains(&memory.collection));
    let older = memories.len().saturating_sub(MAX_HITS as usize);
    let note = (older > 0).then(|| format!("Older versions left out: {older}"));
    Ok(note.into_iter().chain(lines(&call.collections, &memories[older..])).collect::<Vec<_>>().join("\n"))
}
