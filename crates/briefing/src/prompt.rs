//! Chooses the memories that a hook adds to a prompt.

use std::collections::HashSet;

use anyhow::Result;
use memoryd_client::protocol::{Hit, Millis, Name, Recall, Selection, Tier};
use memoryd_projects::Collections;
use serde_json::json;

use crate::briefing::filter;
use crate::page::Page;
use crate::render::Entry;

/// With the hook's first and last line, this makes about 600.
const PROMPT_TOKENS: usize = 560;
const HIT_TOKENS: usize = 160;
const CANDIDATES: u64 = 16;
/// Unlike a search, nobody has asked for these memories, so each needs this share of the best hit's score.
const SHARE_OF_BEST: f64 = 0.6;
/// For the same reason, nothing is added unless one hit has this score or this cosine.
const SURE_SCORE: f64 = 0.25;
const SURE_COSINE: f64 = 0.3;
/// A long prompt is searched by this much of its start and of its end. The middle is usually pasted.
const QUERY_END_BYTES: usize = 400;
/// A message that has only these words just tells the agent to carry on, or says that it has.
const EMPTY_WORDS: &str = "a again agreed ahead all alright and carry continue cool correct do does done fine for go \
    going good got great hello hey hi i is it keep let lets lgtm looks me next nice no nope now ok okay on perfect \
    please proceed resume retry right s so sounds stop sure thank thanks that the this to try wait works y yeah yep yes you";

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn has_subject(text: &str) -> bool {
    words(text).any(|word| !EMPTY_WORDS.split_whitespace().any(|empty| empty == word))
}

fn query_of(prompt: &str) -> String {
    // A query can be sent to an embedding endpoint.
    let text = memoryd_secrets::redact(prompt).text.replace(memoryd_secrets::MARKER, "");
    if text.len() <= 2 * QUERY_END_BYTES {
        return text;
    }
    let (head, tail) =
        (text.floor_char_boundary(QUERY_END_BYTES), text.ceil_char_boundary(text.len() - QUERY_END_BYTES));
    format!("{}\n{}", &text[..head], &text[tail..])
}

/// What a session's model already has.
#[derive(Default)]
pub struct Known<'a> {
    /// The model has this session's turns since its last compaction, and that compaction's summary.
    pub session: Option<&'a Name>,
    pub compacted_at: Option<Millis>,
    pub shown: HashSet<&'a str>,
}

/// Returns the search for a prompt, or `None` if the prompt has no subject.
pub fn prompt_search(collections: &Collections, prompt: &str, known: &Known<'_>) -> Result<Option<Recall>> {
    let query = query_of(prompt);
    if !has_subject(&query) {
        return Ok(None);
    }
    let mut unknown =
        vec![json!({"session": {"$ne": known.session}}), json!({"tier": {"$ne": Tier::Session}})];
    unknown.extend(
        known.compacted_at.map(|at| json!({"observed_at": {"$lt": at}, "author": {"$ne": "summary"}})),
    );
    let selection = Selection {
        tiers: Some(vec![Tier::User, Tier::Discovery, Tier::Session]),
        collections: Some(collections.all()),
        session: None,
        r#where: if known.session.is_some() { filter(json!({"$or": unknown}))? } else { None },
    };
    let fields = Some(["text", "meta"].map(Into::into).to_vec());
    Ok(Some(Recall {
        limit: Some(CANDIDATES),
        only_relevant: Some(true),
        fields,
        selection,
        ..Recall::query(query)
    }))
}

/// Fills a page with the best of the hits of [`prompt_search`].
pub fn prompt_page<'a>(
    collections: &'a Collections,
    prompt: &str,
    known: &Known<'_>,
    mut hits: Vec<Hit>,
) -> Page<'a> {
    // The same words in an earlier session tell the model nothing.
    let tells_more = |text: &str| has_subject(text) && !words(text).eq(words(prompt));
    hits.retain(|hit| hit.memory.content.text.as_deref().is_some_and(tells_more));
    if !hits.iter().any(|hit| hit.score >= SURE_SCORE || hit.similarity >= Some(SURE_COSINE)) {
        hits.clear();
    }
    let least = hits.first().map_or(0.0, |best| best.score * SHARE_OF_BEST);
    hits.retain(|hit| {
        (hit.score >= least || hit.later_than.is_some()) && !known.shown.contains(&*hit.memory.id.to_string())
    });
    let mut page = Page::new(collections, PROMPT_TOKENS);
    page.add(None, hits.iter().map(|hit| Entry::from(hit).without_score()), HIT_TOKENS, 0);
    page
}
