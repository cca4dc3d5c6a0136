//! `remember`, `update` and `forget`.

use anyhow::{Context as _, Result, ensure};
use memoryd_briefing::{lines, local_time};
use memoryd_client::protocol::{
    self, Address, Content, Delete, Fields, Id, Kind, Memory, Millis, Name, Place, PreviewForget, Put,
    Selection, Set, Similar, Tier, Unset,
};

use super::call::Call;
use super::parameters::{Remember, Update, parse_due, unless_blank};
use crate::daemon::request_key;
use crate::redaction::Redaction;

/// The number of earlier facts that `remember` shows.
const SIMILAR_FACTS: u64 = 3;
/// An earlier fact with a lower cosine is about something else.
const MIN_SIMILARITY: f64 = 0.2;
const MAX_REPLACED: usize = 20;

fn describe_due(due_at: Millis) -> String {
    format!(
        "It is due from {}. Once it is dealt with, call `update` with `due` set to none.",
        local_time(due_at)
    )
}

fn change(id: Id, collection: Option<Name>, content: Content) -> protocol::Update {
    let place = Place { collection, ..Place::default() };
    protocol::Update {
        address: Address::id(id.to_string()),
        set: Some(Set(Fields { place, content, ..Fields::default() })),
        request_key: request_key(),
        ..protocol::Update::default()
    }
}

async fn find_replaced(call: &Call<'_>, ids: &[String]) -> Result<Vec<Memory>> {
    ensure!(ids.len() <= MAX_REPLACED, "`replaces` takes at most {MAX_REPLACED} ids");
    let mut replaced = Vec::new();
    for id in ids.iter().filter(|id| !id.trim().is_empty()) {
        let which =
            || format!("nothing was saved, because of {:?} in `replaces`", protocol::Error::excerpt(id));
        replaced.push(call.find(id).await.with_context(which)?);
    }
    Ok(replaced)
}

/// Lists the facts that a new one may outdate. They can be in any scope, which `put` would not search.
async fn describe_similar(call: &Call<'_>, id: Id) -> Vec<String> {
    let selection = Selection {
        tiers: Some(vec![Tier::User, Tier::Discovery]),
        collections: Some(call.collections.all()),
        ..Selection::default()
    };
    let similar =
        Similar { limit: Some(SIMILAR_FACTS), peek: Some(true), selection, ..Similar::to(id.to_string()) };
    // The fact is saved, so a search that fails must not make the call look failed.
    let hits = match call.daemon.call(&similar).await {
        Ok(found) => found.hits,
        Err(error) => return vec![format!("Note: similar memories could not be found: {error:#}")],
    };
    // A keyword hit has no similarity, and shares at least one word.
    let near = hits.iter().filter(|hit| hit.similarity.is_none_or(|cosine| cosine >= MIN_SIMILARITY));
    let mut lines = lines(&call.collections, near.map(|hit| &hit.memory));
    if !lines.is_empty() {
        let advice = "Similar memories follow. If one is no longer true, call `remember` again with the same \
            text and its id in `replaces`. Leave those that still hold.";
        lines.insert(0, advice.into());
    }
    lines
}

pub async fn remember(call: Call<'_>, mut given: Remember) -> Result<String> {
    let mut redaction = Redaction::new(call.redacts_secrets);
    redaction.apply(&mut given.text)?;
    let mut notes: Vec<String> = redaction.notes().collect();
    let mut put = Put { request_key: request_key(), ..Put::text(given.text) };
    let replaced = find_replaced(&call, &given.replaces.unwrap_or_default()).await?;
    let ids: Vec<Name> = replaced.iter().map(|memory| memory.id.to_string().into()).collect();
    put.supersedes = Some(ids).filter(|ids| !ids.is_empty());
    let due_at = unless_blank(&given.due).map(parse_due).transpose()?;
    (put.fields.kind, put.fields.content.due_at) = (due_at.map(|_| Kind::Prospective), due_at);
    // The new fact takes the old one's place, so by default it keeps its pin and its scope.
    let replaces_pinned = replaced.iter().any(|memory| memory.content.pinned == Some(true));
    put.fields.content.pinned = given.pinned.unwrap_or(replaces_pinned).then_some(true);
    let chosen = call.chosen(given.scope, &given.collection)?.and_then(|all| all.into_iter().next());
    let mut inherited = replaced.iter().map(|memory| memory.collection.clone());
    let inherited = inherited.find(|it| chosen.is_none() && !call.collections.of_project().contains(it));
    if call.lacks_folder && chosen.is_none() && inherited.is_none() {
        let advice = "Note: no project is known, so every project will see this. If it is about one project, call \
            `update` with `scope` set to project and that project's `folder`.";
        notes.push(advice.into());
    }
    let written = chosen.unwrap_or_else(|| call.collections.for_writing());
    put.fields.place.collection = Some(written.clone());
    let stored = call.daemon.call(&put).await?;
    // An earlier call may have saved the text already, so that memory is changed and none is saved twice.
    let moved = inherited.filter(|collection| *collection != written);
    if moved.is_some() || (stored.duplicate && due_at.is_some()) {
        call.daemon.call(&change(stored.id, moved.clone(), Content { due_at, ..Content::default() })).await?;
    }

    let what = if stored.duplicate { "Already remembered" } else { "Remembered" };
    let mut lines =
        vec![format!("{what} as [{}] ({})", stored.id, call.collections.describe(&moved.unwrap_or(written)))];
    let retired = replaced.iter().filter(|memory| memory.id != stored.id);
    lines.extend(retired.map(|memory| format!("It replaces {}", call.label(memory))));
    lines.extend(due_at.map(describe_due).into_iter().chain(notes));
    lines.extend(describe_similar(&call, stored.id).await);
    Ok(lines.join("\n"))
}

pub async fn update(call: Call<'_>, given: Update) -> Result<String> {
    let due = unless_blank(&given.due);
    let has_change = given.text.is_some() || given.pinned.is_some() || given.scope.is_some() || due.is_some();
    ensure!(has_change, "give `text`, `pinned`, `scope` or `due`");
    let memory = call.find(&given.id).await?;
    let (mut text, mut redaction) = (given.text, Redaction::new(call.redacts_secrets));
    text.iter_mut().try_for_each(|text| redaction.apply(text))?;
    let due_at = due.filter(|due| !due.eq_ignore_ascii_case("none")).map(parse_due).transpose()?;
    let collection = call.chosen(given.scope, &None)?.and_then(|all| all.into_iter().next());
    let update = protocol::Update {
        if_version: Some(memory.version),
        unset: (due.is_some() && due_at.is_none()).then(|| vec![Unset::DueAt]),
        ..change(
            memory.id,
            collection.clone(),
            Content { text, pinned: given.pinned, due_at, ..Content::default() },
        )
    };
    call.daemon.call(&update).await?;
    let updated = Memory { collection: collection.unwrap_or(memory.collection), ..memory };
    let lines = [format!("Updated {}", call.label(&updated))].into_iter().chain(due_at.map(describe_due));
    Ok(lines.chain(redaction.notes()).collect::<Vec<_>>().join("\n"))
}

pub async fn forget(call: Call<'_>, id: &str) -> Result<String> {
    let memory = call.find(id).await?;
    let mut findings = call.daemon.call(&PreviewForget::of(memory.id)?).await?.deleted_findings;
    let address = Address::id(memory.id.to_string());
    call.daemon
        .call(&Delete { address, if_version: Some(memory.version), request_key: request_key() })
        .await?;
    let forgot = format!(
        "Forgot [{}]. It is erased from the store within 24 hours. Backups and source files still have it.",
        memory.id
    );
    let heading = (findings.count > 0)
        .then(|| format!("Findings that were made from it and went with it: {}", findings.count));
    findings.memories.retain(|finding| call.collections.all().contains(&finding.collection));
    Ok([forgot]
        .into_iter()
        .chain(heading)
        .chain(lines(&call.collections, &findings.memories))
        .collect::<Vec<_>>()
        .join("\n"))
}
