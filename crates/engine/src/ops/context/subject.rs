//! Builds a context's search from its query, biased towards the subject of the session.

use jiff::tz::TimeZone;
use memoryd_db::Reader;
use memoryd_index::{Query, SearchRequest, unit};
use memoryd_protocol::Context;

use crate::models::Models;
use crate::ops::read::search::{embed_query, question};

/// The background's weight against the query's 1: for a self-contained query, and for one that refers back.
const BACKGROUND_WEIGHTS: [f64; 2] = [0.25, 0.75];

/// Returns whether the query depends on the conversation, because it is short or has a word such as "its".
fn points_back(query: &str) -> bool {
    const WORDS: [&str; 17] = [
        "it", "its", "they", "them", "their", "this", "that", "these", "those", "he", "him", "his", "she",
        "her", "one", "same", "else",
    ];
    let words: Vec<&str> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.len() <= 4
        || words.iter().any(|word| WORDS.iter().any(|pointer| word.eq_ignore_ascii_case(pointer)))
}

/// With no query, the background is the query. This calls the model, so it must not run within a read.
pub fn search_request(
    reader: &Reader<'_>,
    models: &Models,
    time_zone: &TimeZone,
    context: &Context,
    background: Option<String>,
) -> Option<SearchRequest> {
    let (query, background) = match context.query.as_deref().filter(|query| !query.trim().is_empty()) {
        Some(query) => (query.to_owned(), background),
        None => (background?, None),
    };
    let embed = |text: &str| embed_query(reader, models, text).ok().flatten();
    let subject = reader.index().text_to_embed(&query);
    let mut vector = embed(&subject);
    if let Some((_, vector)) = &mut vector
        && let Some((_, background)) = background.as_deref().and_then(embed)
    {
        let weight = BACKGROUND_WEIGHTS[usize::from(points_back(&query))];
        *vector =
            unit(&vector.iter().zip(background).map(|(own, other)| own + weight * other).collect::<Vec<_>>());
    }
    Some(SearchRequest {
        background: background.as_deref().map(Query::new),
        vector,
        is_english_only: models.embedder.is_english_only(),
        ..question(&query, context.as_of.unwrap_or(reader.now()), time_zone)
    })
}
