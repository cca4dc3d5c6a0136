//! `remember`, `update` and `forget`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Address, Count, Delete, Fields, Forget, Place, Put, Selection, Set, Update, limits};

use super::context::Context;
use crate::{cli, output};

const UNTIL_ERASED: &str = "it is erased from the store within 24 hours, or now with `memoryd compact`";

fn read_standard_input() -> Result<String> {
    if io::stdin().is_terminal() {
        output::note("type the text, then Ctrl-D");
    }
    // Twice the limit is read, because CRLF line ends are shortened below.
    let (mut bytes, most) = (Vec::new(), limits::TEXT_BYTES);
    memoryd_formats::decoded(io::stdin()).take(2 * most as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= 2 * most, "standard input is longer than the limit of {most} bytes for a text");
    let text = String::from_utf8(bytes).ok().context("standard input is not UTF-8 text")?;
    Ok(text.replace("\r\n", "\n").trim_matches('\n').to_owned())
}

pub async fn remember(context: &Context, remember: cli::Remember) -> Result<()> {
    let text = match remember.text {
        None if remember.fields.value.is_some() => None,
        Some(text) if text != "-" => Some(text),
        _ => Some(read_standard_input()?),
    };
    let fields = remember.fields.fields(text, remember.place.place())?;
    let stored = context
        .client()
        .await?
        .put(&Put {
            fields,
            if_version: remember.if_version,
            supersedes: cli::names(&remember.supersedes),
            similar: remember.similar,
            request_key: None,
        })
        .await?;
    context.show(&stored, |stored| {
        let outcome = match (stored.duplicate, stored.version) {
            (true, _) => format!("Already remembered as {}", stored.id),
            (false, 1) => format!("Remembered as {}", stored.id),
            (false, version) => format!("Replaced {}, now at version {version}", stored.id),
        };
        if let Some(notice) = &stored.notice {
            output::note(notice);
        }
        let similar = stored.similar.iter().flatten().map(output::hit).collect::<Result<Vec<_>>>()?;
        Ok(match &similar[..] {
            [] => outcome,
            _ => format!(
                "{outcome}\nSimilar memories; to retire one, run `memoryd link {} supersedes ID`:\n{}",
                stored.id,
                similar.join("\n")
            ),
        })
    })
}

pub async fn update(context: &Context, update: cli::Update) -> Result<()> {
    let fields = update.fields.fields(update.text, Place::default())?;
    ensure!(
        fields != Fields::default() || !update.unset.is_empty(),
        "give something to change, such as --text or --unset"
    );
    let update = Update {
        address: update.address.address(),
        set: Some(Set(fields)),
        unset: Some(update.unset),
        if_version: update.if_version,
        request_key: None,
    };
    let updated = context.client().await?.update(&update).await?;
    context
        .show(&updated, |updated| Ok(format!("Updated {}, now at version {}", updated.id, updated.version)))
}

pub async fn forget(context: &Context, forget: cli::Forget) -> Result<()> {
    let address = match (&forget.id, &forget.key) {
        (Some(id), _) => Address::id(id.as_str()),
        (None, Some(key)) => Address { id: None, place: forget.selection.place_of(key)? },
        (None, None) => return forget_many(context, forget).await,
    };
    let deleted = context.client().await?.delete(&Delete { address, ..Delete::default() }).await?;
    context.show(&deleted, |deleted| {
        ensure!(deleted.deleted > 0, "there is no such memory");
        Ok("Forgot 1 memory".into())
    })?;
    note_remaining_copies(context, deleted.deleted > 0, UNTIL_ERASED);
    Ok(())
}

async fn forget_many(context: &Context, forget: cli::Forget) -> Result<()> {
    let selection = forget.selection.selection()?;
    ensure!(forget.all || !selection.is_empty(), "say what to forget: an id, --key, a selection, or --all");
    forget_selection(context, selection, forget.yes).await
}

/// An empty selection forgets the user.
pub async fn forget_selection(context: &Context, selection: Selection, is_confirmed: bool) -> Result<()> {
    let (client, is_all) = (context.client().await?, selection.is_empty());
    if !is_confirmed {
        confirm(context, &client, &selection).await?;
    }
    let deleted =
        client.forget(&Forget { all: is_all.then_some(true), selection, request_key: None }).await?;
    context.show(&deleted, |deleted| Ok(format!("Forgot {}", output::memories(deleted.deleted))))?;
    note_remaining_copies(
        context,
        deleted.deleted > 0,
        if is_all { "the user's key is destroyed" } else { UNTIL_ERASED },
    );
    Ok(())
}

fn note_remaining_copies(context: &Context, has_deleted: bool, in_the_store: &str) {
    if has_deleted && !context.json {
        output::note(&format!(
            "{in_the_store}; older backups still hold what was forgotten, and so do exports and source files"
        ));
    }
}

async fn confirm(context: &Context, client: &Client, selection: &Selection) -> Result<()> {
    let count = client.count(&Count { consistent: None, selection: selection.clone() }).await?.count;
    if count == 0 {
        return Ok(());
    }
    let what = format!(
        "{} of user {}",
        output::memories(count),
        output::escape_controls(context.settings.user.as_str())
    );
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    ensure!(can_ask, "this would forget {what}; add --yes to go ahead");
    let question = dialoguer::Confirm::new().with_prompt(format!("Forget {what}?"));
    ensure!(question.default(false).wait_for_newline(true).interact()?, "nothing was forgotten");
    Ok(())
}
