//! `remember` and `update`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result, ensure};
use memoryd_protocol::{Fields, Place, Put, Set, Update, limits};

use super::context::Context;
use crate::{cli, output};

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
