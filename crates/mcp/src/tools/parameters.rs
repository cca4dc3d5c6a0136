//! The tools' arguments. The model reads the doc comments.

use anyhow::{Context as _, Result};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use memoryd_client::protocol::Millis;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Scope {
    Project,
    Global,
}

#[derive(Deserialize, JsonSchema)]
pub struct InFolder {
    /// The full path of the project's folder. Give it if a reply names no project or the wrong one.
    pub folder: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    /// One fact, in a full sentence that makes sense without this conversation.
    pub text: String,
    /// `project` for a fact about this project only; `global` for a fact that applies everywhere, such as the user's preferences. Default: `project`, if there is one.
    pub scope: Option<Scope>,
    /// One of the user's own collections, in place of a scope.
    pub collection: Option<String>,
    /// Whether `context` always includes it. Pin only the few facts that matter in every task.
    pub pinned: Option<bool>,
    /// The ids of the memories that this fact makes outdated. They leave `recall` and `context`, and stay in `history`.
    pub replaces: Option<Vec<String>>,
    /// Makes it a reminder, which every briefing shows from this time on. Give a date or time like 2024-05-08T09:00, or a duration like "3 days".
    pub due: Option<String>,
    #[serde(flatten)]
    pub place: InFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct Recall {
    /// A question or a few words. It may name a time, like "last week".
    pub query: String,
    /// The most memories to return, up to 20. Default: 8.
    pub limit: Option<u64>,
    /// A past date or time, like 2024-05-08, to search what was known then. Leave it out for the present.
    pub as_of: Option<String>,
    /// Search only this one of the user's own collections.
    pub collection: Option<String>,
    #[serde(flatten)]
    pub place: InFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct Context {
    /// The task at hand, or the user's message. Leave it out for a general briefing.
    pub query: Option<String>,
    /// A past date or time, like 2024-05-08, to use what was known then. Leave it out for the present.
    pub as_of: Option<String>,
    #[serde(flatten)]
    pub place: InFolder,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Listing {
    Facts,
    Reminders,
    Conversations,
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    /// What to list. Default: `facts`.
    pub what: Option<Listing>,
    /// List only this scope.
    pub scope: Option<Scope>,
    /// List only this one of the user's own collections.
    pub collection: Option<String>,
    /// The most memories on the page, up to 50. Default: 20.
    pub limit: Option<u64>,
    /// The cursor at the end of the previous page. Repeat the other arguments with it.
    pub cursor: Option<String>,
    #[serde(flatten)]
    pub place: InFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct Update {
    /// The id that `recall` or `remember` returned.
    pub id: String,
    /// The whole new text.
    pub text: Option<String>,
    /// Whether `context` always includes it.
    pub pinned: Option<bool>,
    /// Moves the memory to this scope.
    pub scope: Option<Scope>,
    /// When to remind, as in `remember`, or "none" once the reminder has been dealt with.
    pub due: Option<String>,
    #[serde(flatten)]
    pub place: InFolder,
}

#[derive(Deserialize, JsonSchema)]
pub struct OneMemory {
    /// The id that `recall` or `remember` returned.
    pub id: String,
    #[serde(flatten)]
    pub place: InFolder,
}

/// Models fill an argument that they do not want with an empty text.
pub fn unless_blank(given: &Option<String>) -> Option<&str> {
    given.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub fn parse_as_of(given: &Option<String>) -> Result<Option<Millis>> {
    unless_blank(given)
        .map(|text| memoryd_formats::parse_as_of(text).context("`as_of` is not a time"))
        .transpose()
}

/// A time with no offset is local, and a date alone is the start of that day.
pub fn parse_due(text: &str) -> Result<Millis> {
    let local = |time: civil::DateTime| time.to_zoned_datetime(TimeZone::system());
    let from_now = |span: Span| Timestamp::now().to_zoned_datetime(TimeZone::system()).checked_add(span);
    let zoned = || {
        text.parse().and_then(local).or_else(|_| text.trim_start_matches("in ").parse().and_then(from_now))
    };
    let time = text.parse().or_else(|_| zoned().map(|time| time.timestamp())).ok();
    let time: Timestamp = time.context("`due` must be like 2024-05-08, 2024-05-08T09:00 or \"3 days\"")?;
    Ok(time.as_millisecond())
}
