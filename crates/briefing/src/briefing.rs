//! What an agent is told at its start: pinned memories, due reminders, recent facts and the last session.

use anyhow::Result;
use jiff::Timestamp;
use memoryd_client::Client;
use memoryd_client::protocol::{Count, List, Memory, Name, Origin, Packed, Selection, Tier};
use memoryd_projects::Collections;
use serde_json::{Value, json};

use crate::page::Page;

/// The size of the briefing that a hook gives.
pub const BRIEFING_TOKENS: usize = 1000;
const FACT_TIERS: [Tier; 2] = [Tier::User, Tier::Discovery];
/// No budget has room for more memories of one kind.
const LISTED: u64 = 50;
const LAST_TURNS: u64 = 8;
const PINNED_TOKENS: usize = 200;
const FACT_TOKENS: usize = 80;
const TURN_TOKENS: usize = 110;
/// The room that facts leave for the last session, and for the count of the facts that are not shown.
const SESSION_RESERVE: usize = 360;
const COUNT_RESERVE: usize = 30;

/// Converts JSON to a selection's `where`.
pub fn filter(conditions: Value) -> Result<Option<Packed>> {
    Ok(Some(Packed::new(&conditions)?))
}

fn select(tiers: &[Tier], collections: Vec<Name>, conditions: Value) -> Result<Selection> {
    let r#where = filter(conditions)?;
    Ok(Selection { tiers: Some(tiers.to_vec()), collections: Some(collections), session: None, r#where })
}

async fn newest(client: &Client, selection: Selection, limit: u64) -> Result<Vec<Memory>> {
    let fields = Some(["text", "meta"].map(Into::into).to_vec());
    let list = List { limit: Some(limit), newest_first: Some(true), fields, selection, ..List::default() };
    let mut memories = client.list(&list).await?.memories;
    memories.retain(|memory| memory.content.searchable_text().is_some());
    Ok(memories)
}

/// Returns the last prompt of the project's latest other session, and the last reply before or after it.
async fn last_exchange(
    client: &Client,
    collections: &Collections,
    current: Option<&Name>,
) -> Result<Vec<Memory>> {
    let own = if collections.project.is_some() {
        collections.of_project().to_vec()
    } else {
        vec![collections.for_writing()]
    };
    let others = current.map_or(json!({}), |session| json!({"session": {"$ne": session}}));
    let Some(last) = newest(client, select(&[Tier::Session], own.clone(), others)?, 1).await?.pop() else {
        return Ok(Vec::new());
    };
    let selection = Selection { session: last.session, ..select(&[Tier::Session], own, json!({}))? };
    let turns = newest(client, selection, LAST_TURNS).await?;
    let latest =
        |is_reply| turns.iter().find(|turn| (turn.content.origin == Some(Origin::Intention)) == is_reply);
    let mut exchange: Vec<Memory> = [false, true].into_iter().filter_map(latest).cloned().collect();
    exchange.sort_by_key(|turn| (turn.observed_at, turn.id));
    Ok(exchange)
}

/// Returns a page of about `tokens` tokens, which is empty if nothing is stored. `session` is the agent's own.
pub async fn briefing<'a>(
    client: &Client,
    collections: &'a Collections,
    session: Option<&Name>,
    tokens: usize,
) -> Result<Page<'a>> {
    let current = json!({"$ne": true});
    let (all, now) = (collections.all(), Timestamp::now().as_millisecond());
    // A folder of notes would crowd out everything else, so a note is shown only if it is pinned or relevant.
    let facts = |collections| {
        select(
            &FACT_TIERS,
            collections,
            json!({"superseded": current, "meta.fingerprint": {"$exists": false}}),
        )
    };
    let pinned = select(&FACT_TIERS, all.clone(), json!({"pinned": true, "superseded": current}))?;
    let due = select(&FACT_TIERS, all.clone(), json!({"due_at": {"$lte": now}, "superseded": current}))?;
    let count =
        Count { selection: select(&FACT_TIERS, all, json!({"superseded": current}))?, ..Count::default() };
    let (pinned, due, own, shared, exchange, total) = tokio::try_join!(
        newest(client, pinned, LISTED),
        newest(client, due, LISTED),
        newest(client, facts(collections.of_project().to_vec())?, LISTED),
        newest(client, facts(collections.shared())?, LISTED),
        last_exchange(client, collections, session),
        async { anyhow::Ok(client.count(&count).await?.count) },
    )?;

    let mut page = Page::new(collections, tokens);
    let reserve = COUNT_RESERVE + if exchange.is_empty() { 0 } else { SESSION_RESERVE };
    page.add(Some("## Reminders that are due"), &due, FACT_TOKENS, reserve.max(tokens * 2 / 3));
    let pinned_left_out = page.add(Some("## Pinned"), &pinned, PINNED_TOKENS, reserve);
    // The project's facts get two places for each global fact's one.
    let ranked = |facts, step| (0..).step_by(step).zip(facts);
    let mut recent: Vec<(usize, &Memory)> = ranked(&own, 1).chain(ranked(&shared, 2)).collect();
    recent.sort_by_key(|&(rank, _)| rank);
    page.add(Some("## Recent facts"), recent.into_iter().map(|(_, fact)| fact), FACT_TOKENS, reserve);
    let unshown = total.saturating_sub(page.ids.len() as u64);
    if unshown > 0 {
        let of_them = if pinned_left_out > 0 { ", some of them pinned" } else { "" };
        page.add_line(format!(
            "Facts not shown: {unshown}{of_them}. The `recall` and `list` tools find them."
        ));
    }
    page.add(Some("## Where the last session stopped"), &exchange, TURN_TOKENS, 0);
    Ok(page)
}
