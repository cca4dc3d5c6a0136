//! `forget`, which names the findings that go with what it deletes.

use anyhow::{Context as _, Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{
    Address, Code, Delete, Deleted, Findings, Forget, ForgetPreview, Get, PreviewForget, Selection,
};

use super::context::Context;
use crate::{cli, output};

const UNTIL_ERASED: &str = "it is erased from the store within 24 hours, or now with `memoryd compact`";
const NO_SUCH_MEMORY: &str = "there is no such memory";

pub async fn forget(context: &Context, forget: cli::Forget) -> Result<()> {
    let address = match (&forget.id, &forget.key) {
        (Some(id), _) => Address::id(id.as_str()),
        (None, Some(key)) => Address { id: None, place: forget.selection.place_of(key)? },
        (None, None) => return forget_many(context, forget).await,
    };
    let client = context.client().await?;
    let preview = preview_one(&client, &address).await?;
    if forget.dry_run {
        return show_preview(context, &preview.context(NO_SUCH_MEMORY)?);
    }
    if let Some(preview) = &preview {
        confirm(context, preview, preview.deleted_findings.count > 0 && !forget.yes && output::can_ask())?;
    }
    let deleted = client.delete(&Delete { address, ..Delete::default() }).await?;
    ensure!(deleted.deleted > 0 || context.json, NO_SUCH_MEMORY);
    report(context, &deleted, preview.map_or(0, |it| it.deleted_findings.count), UNTIL_ERASED)
}

/// Returns `None` if the memory is missing or damaged. A damaged memory can still be deleted.
async fn preview_one(client: &Client, address: &Address) -> Result<Option<ForgetPreview>> {
    let found = match client.get(&Get { address: address.clone(), peek: Some(true), ..Get::default() }).await
    {
        Err(memoryd_client::Error::Refused(error)) if error.code == Code::Corrupt => None,
        found => found?.memory,
    };
    let Some(memory) = found else { return Ok(None) };
    Ok(Some(client.forget_preview(&PreviewForget::of(memory.id)?).await?))
}

async fn forget_many(context: &Context, forget: cli::Forget) -> Result<()> {
    let selection = forget.selection.selection()?;
    ensure!(forget.all || !selection.is_empty(), "say what to forget: an id, --key, a selection, or --all");
    if forget.dry_run {
        let preview = context.client().await?.forget_preview(&PreviewForget { selection }).await?;
        return show_preview(context, &preview);
    }
    forget_selection(context, selection, forget.yes).await
}

/// An empty selection forgets the user.
pub async fn forget_selection(context: &Context, selection: Selection, is_confirmed: bool) -> Result<()> {
    let (client, is_all) = (context.client().await?, selection.is_empty());
    let preview = client.forget_preview(&PreviewForget { selection: selection.clone() }).await?;
    confirm(context, &preview, !is_confirmed && preview.selected > 0)?;
    let deleted =
        client.forget(&Forget { all: is_all.then_some(true), selection, request_key: None }).await?;
    let in_the_store = if is_all { "the user's key is destroyed" } else { UNTIL_ERASED };
    report(context, &deleted, preview.deleted_findings.count, in_the_store)
}

fn amount(memories: u64, findings: u64) -> String {
    let memories = output::memories(memories);
    match findings {
        0 => memories,
        1 => format!("{memories} and 1 linked finding"),
        _ => format!("{memories} and {findings} linked findings"),
    }
}

fn details(preview: &ForgetPreview) -> Result<Vec<String>> {
    let pinned = |count| format!("this includes {} that you or an agent pinned", output::memories(count));
    let mut lines = Vec::from_iter((preview.pinned > 0).then(|| pinned(preview.pinned)));
    for (fate, Findings { count, memories }) in
        [("this finding goes too", &preview.deleted_findings), ("this finding stays", &preview.kept_findings)]
    {
        for memory in memories {
            lines.push(format!("{fate}: {} ({})", output::one_line(memory)?, memory.id));
        }
        let unlisted = count - memories.len() as u64;
        lines.extend((unlisted > 0).then(|| format!("so do {unlisted} more")));
    }
    Ok(lines)
}

fn show_preview(context: &Context, preview: &ForgetPreview) -> Result<()> {
    context.show(preview, |preview| {
        let total = format!("Would forget {}", amount(preview.selected, preview.deleted_findings.count));
        Ok([vec![total], details(preview)?].concat().join("\n  "))
    })
}

/// Names what else goes or stays, and then asks whether to go ahead if it `must_ask`.
fn confirm(context: &Context, preview: &ForgetPreview, must_ask: bool) -> Result<()> {
    let user = output::escape_controls(context.settings.user.as_str());
    let what = format!("{} of user {user}", amount(preview.selected, preview.deleted_findings.count));
    ensure!(!must_ask || output::can_ask(), "this would forget {what}; add --yes to go ahead");
    details(preview)?.iter().for_each(|line| output::note(line));
    if !must_ask {
        return Ok(());
    }
    let question = dialoguer::Confirm::new().with_prompt(format!("Forget {what}?"));
    ensure!(question.default(false).wait_for_newline(true).interact()?, "nothing was forgotten");
    Ok(())
}

fn report(context: &Context, deleted: &Deleted, findings: u64, in_the_store: &str) -> Result<()> {
    context.show(deleted, |deleted| Ok(format!("Forgot {}", amount(deleted.deleted, findings))))?;
    if deleted.deleted > 0 && !context.json {
        output::note(&format!(
            "{in_the_store}; older backups still hold what was forgotten, and so do exports and source files"
        ));
    }
    Ok(())
}
