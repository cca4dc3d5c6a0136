//! `export` writes a selection as JSON Lines, one page at a time.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context as _, Result};
use memoryd_client::Client;
use memoryd_formats::{UserSettings, jsonl};
use memoryd_protocol::{Count, GetSettings, Id, List, ListProjects, Memory, Project, Selection};
use serde_json::json;

use super::context::Context;
use crate::{output, time};

const PAGE_MEMORIES: u64 = 1000;

#[derive(serde::Serialize)]
struct Exported {
    exported: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    damaged: Option<Vec<Id>>,
}

fn to_line(memory: &Memory) -> Result<String> {
    let mut line = serde_json::to_value(memory)?;
    for name in jsonl::TIME_FIELDS {
        if let Some(field) = line.get_mut(name) {
            *field = field.as_i64().map(time::rfc3339).into();
        }
    }
    output::json_text(&line)
}

/// Returns `None` if the user has changed no setting.
async fn settings_line(client: &Client) -> Result<Option<String>> {
    let projects = client.project_list(&ListProjects {}).await?.projects.into_iter().map(|it| it.project);
    // A project that is known only by its collection comes back with its memories.
    let projects = projects.filter(|project| *project != Project::named(&project.name)).collect();
    let settings = UserSettings { projects, saved: client.settings_get(&GetSettings {}).await? };
    (settings != UserSettings::default())
        .then(|| output::json_text(&json!({"settings": settings})))
        .transpose()
}

/// What an export holds.
struct Contents {
    settings_line: Option<String>,
    selection: Selection,
}

async fn write_lines(
    client: &Client,
    Contents { settings_line, selection }: Contents,
    to: impl Write,
    show_progress: bool,
) -> Result<Exported> {
    let total = client.count(&Count { selection: selection.clone(), ..Count::default() }).await?.count;
    let bar = show_progress
        .then(|| output::progress("Exporting", total, "{human_pos} of {human_len}"))
        .transpose()?;
    let mut list = List { limit: Some(PAGE_MEMORIES), with_vector: Some(true), selection, ..List::default() };
    let (mut to, mut written) = (BufWriter::new(to), 0);
    if let Some(line) = settings_line {
        writeln!(to, "{line}")?;
    }
    loop {
        let page = client.list(&list).await?;
        for memory in &page.memories {
            writeln!(to, "{}", to_line(memory)?)?;
        }
        written += page.memories.len() as u64;
        if let Some(bar) = &bar {
            bar.set_position(written);
        }
        list.cursor = page.cursor;
        if list.cursor.is_none() {
            to.flush()?;
            drop(bar);
            for id in page.damaged.iter().flatten() {
                output::note(&format!("left out memory {id}, which is damaged; see `memoryd verify`"));
            }
            return Ok(Exported { exported: written, damaged: page.damaged });
        }
    }
}

/// Replaces the file only once the export is complete. Only its owner can read the new file.
async fn write_file(client: &Client, contents: Contents, path: &Path) -> Result<Exported> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write_lines(client, contents, File::create(path)?, true).await;
    }
    let path = std::path::absolute(path)?;
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    let written = write_lines(client, contents, &mut temporary, true).await?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path)?;
    Ok(written)
}

pub async fn run(
    context: &Context,
    path: Option<&Path>,
    with_settings: bool,
    selection: Selection,
) -> Result<()> {
    let client = context.client().await?;
    let settings_line =
        if with_settings && selection.is_empty() { settings_line(&client).await? } else { None };
    let contents = Contents { settings_line, selection };
    let Some(path) = path.filter(|path| *path != "-") else {
        return write_lines(&client, contents, io::stdout(), !io::stdout().is_terminal()).await.map(drop);
    };
    let exported = write_file(&client, contents, path)
        .await
        .with_context(|| format!("cannot export to {}", path.display()))?;
    context.show(&exported, |Exported { exported, .. }| {
        Ok(format!(
            "Exported {}, unencrypted, to {}",
            output::memories(*exported),
            output::escape_controls(&path.to_string_lossy())
        ))
    })
}
