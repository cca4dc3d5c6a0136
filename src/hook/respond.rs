//! Does what each kind of event needs, and prints the answer. A write that fails does not hold the answer back.

use std::time::Duration;

use anyhow::Result;
use memoryd_briefing::{BRIEFING_TOKENS, Known, briefing, prompt_page, prompt_search};
use memoryd_hosts::{Action, Event, Host, Turn, as_notes, latest_summary};
use memoryd_protocol::{Hit, Id, Mode, Recall, Recalled};
use tokio::time::{Instant, timeout_at};

use super::capture::{Captured, capture, note_edits};
use super::injections::{Injections, Occasion};
use super::session::{Session, connect};
use crate::output;
use crate::settings::Settings;

/// A model that is loading or busy gets until this long after the hook's start. Then the search is by keyword.
const MODEL_LIMIT: Duration = Duration::from_millis(600);

fn answer(event: &Event, pages: &[String], captured: Option<&Captured>) -> Result<()> {
    let notes: Vec<&str> = pages.iter().map(String::as_str).filter(|page| !page.is_empty()).collect();
    let context = (!notes.is_empty()).then(|| as_notes(&notes.join("\n")));
    let secrets = captured.map(|it| it.secrets).filter(|&count| count > 0);
    let notice = secrets.map(|count| format!("memoryd: {} before storing", memoryd_secrets::describe(count)));
    event.answer(context, notice).map_or(Ok(()), |answer| output::print(&output::json_text(&answer)?))
}

async fn brief(session: &Session<'_>, injections: &mut Injections) -> Result<String> {
    let page = briefing(&session.client, &session.collections, Some(session.id()), BRIEFING_TOKENS).await?;
    let shown = injections.shown();
    // A resumed session still has its briefing, except in Gemini CLI.
    let is_lost = |id: &Id| session.event.host == Host::Gemini || !shown.contains(&*id.to_string());
    let is_news = page.ids.iter().any(is_lost);
    if is_news || injections.needs_briefing() {
        injections.add(Occasion::Start, &page.ids);
    }
    Ok(if is_news { page.text() } else { String::new() })
}

fn summary_in_transcript(event: &Event) -> Option<Turn> {
    latest_summary(event.host, event.transcript.as_deref()?).ok()?
}

async fn start(session: &Session<'_>, is_emptied: bool) -> Result<()> {
    if session.event.delays_briefing() {
        return Ok(());
    }
    let mut injections = Injections::load(session).await?;
    if is_emptied {
        injections.add(Occasion::Compact, &[]);
    }
    answer(session.event, &[brief(session, &mut injections).await?], None)?;
    injections.save(session).await
}

/// Gemini CLI has no event for a compaction, so a new summary in its transcript is the only sign of one.
async fn notice_compaction(session: &Session<'_>, injections: &mut Injections) {
    if session.event.host == Host::Gemini
        && let Some(summary) = summary_in_transcript(session.event)
        && capture(session, &summary).await.is_ok_and(|captured| captured.is_new)
    {
        injections.add(Occasion::Compact, &[]);
    }
}

/// Returns `None` if the model takes too long. On its own connection, such a search holds up no later request.
async fn search_by_meaning(
    session: &Session<'_>,
    recall: &Recall,
    began: Instant,
) -> Option<Result<Recalled>> {
    let hybrid = async { Ok(connect(session.event, session.settings).await?.recall(recall).await?) };
    timeout_at(began + MODEL_LIMIT, hybrid).await.ok()
}

/// The search comes first, since it would otherwise wait until the prompt itself is embedded.
async fn search_and_capture(
    session: &Session<'_>,
    turn: &Turn,
    recall: Option<Recall>,
    began: Instant,
) -> (Result<Vec<Hit>>, Result<Captured>) {
    let Some(recall) = recall else { return (Ok(Vec::new()), capture(session, turn).await) };
    let in_time = search_by_meaning(session, &recall, began).await;
    let captured = capture(session, turn).await;
    let recalled = match in_time {
        Some(recalled) => recalled,
        None => {
            session.client.recall(&Recall { mode: Some(Mode::Keyword), ..recall }).await.map_err(Into::into)
        }
    };
    (recalled.map(|it| it.hits), captured)
}

async fn prompt(session: &Session<'_>, turn: &Turn, began: Instant) -> Result<()> {
    let mut injections = Injections::load(session).await?;
    notice_compaction(session, &mut injections).await;
    let is_due = injections.needs_briefing() || (injections.is_empty() && session.event.delays_briefing());
    let briefing = if is_due { brief(session, &mut injections).await? } else { String::new() };
    let known = Known {
        session: Some(session.id()),
        compacted_at: injections.compacted_at(),
        shown: injections.shown(),
    };
    let recall = prompt_search(&session.collections, &turn.text, &known)?;
    let (hits, captured) = search_and_capture(session, turn, recall, began).await;
    let page = prompt_page(&session.collections, &turn.text, &known, hits?);
    answer(session.event, &[briefing, page.text()], captured.as_ref().ok())?;
    if !page.ids.is_empty() {
        injections.add(Occasion::Prompt, &page.ids);
    }
    captured.and(injections.save(session).await)
}

pub async fn to(event: &Event, settings: &Settings) -> Result<()> {
    let began = Instant::now();
    let session = &Session::open(event, settings).await?;
    match &event.action {
        Action::Start { is_emptied } => start(session, *is_emptied).await,
        Action::Prompt(turn) => prompt(session, turn, began).await,
        Action::Edit(files) => note_edits(session, files).await,
        Action::Reply(turn) => answer(event, &[], Some(&capture(session, turn).await?)),
        Action::Compacted(summary) => match summary.clone().or_else(|| summary_in_transcript(event)) {
            Some(summary) => answer(event, &[], Some(&capture(session, &summary).await?)),
            None => Ok(()),
        },
        Action::Compacting => {
            let mut injections = Injections::load(session).await?;
            injections.add(Occasion::Compact, &[]);
            injections.save(session).await
        }
        Action::Ignored => Ok(()),
    }
}
