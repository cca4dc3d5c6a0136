//! `import`: one pass checks all of the input, and a second stores it.
//!
//! `inputs` decides what each path is. `records`, `notes` and `transcripts` store their kind of input, and add what
//! they did to the `report`.

mod archive;
mod batches;
mod inputs;
mod notes;
mod record_file;
mod records;
mod report;
mod settings;
mod transcripts;
mod vectors;

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use memoryd_formats::Options;

use self::batches::Batches;
use self::inputs::Inputs;
use self::records::CheckedFile;
use self::report::Report;
use self::transcripts::Rules;
use super::context::Context;
use crate::{cli, output};

fn options_of(flags: &cli::Import) -> Options {
    Options {
        collection: flags.collection.as_deref().map(Into::into),
        session: flags.session.as_deref().map(Into::into),
        date_order: flags.date_order,
        encoding: flags.encoding,
        text_column: flags.text_column.clone(),
        keep_secrets: flags.keep_secrets,
        title: "imported".into(),
    }
}

pub async fn run(context: &Context, flags: cli::Import) -> Result<()> {
    let (options, mut report) = (options_of(&flags), Report::new(flags.skip_bad));
    let redacts_secrets = context.settings.agents.redacts_secrets && !flags.keep_secrets;
    let rules = Rules { collection: options.collection.clone(), redacts_secrets };
    let Inputs { records, mut notes, transcripts, .. } =
        Inputs::gather(&flags.paths, flags.format, options, &mut report)?;
    let mut records =
        records.into_iter().map(|file| CheckedFile::read(file, &mut report)).collect::<Result<Vec<_>>>()?;
    notes.check(&mut report)?;
    let client = context.client().await?;
    for file in &mut records {
        file.check_with_daemon(&client, &mut report).await?;
    }

    let store = async {
        let mut batches = Batches::new(&client, flags.revive).await?;
        for file in records {
            file.store(&client, &mut batches, &mut report).await?;
        }
        transcripts::store(&client, transcripts, &rules, &mut batches, &mut report).await?;
        batches.finish(&mut report).await?;
        notes.store(&client, flags.revive, &mut report).await
    };
    store.await.with_context(|| {
        format!("the import stopped after {}, and is safe to run again", output::memories(report.stored))
    })?;
    context.show(&report, Report::describe)?;
    ensure!(
        report.failed == 0 || flags.skip_bad,
        "{} of the transcripts could not be read whole",
        report.failed
    );
    Ok(())
}

/// Imports the transcripts in the hosts' own folders, and returns the report.
pub async fn import_transcripts(context: &Context, folders: &[PathBuf]) -> Result<String> {
    let found = folders.iter().flat_map(|folder| transcripts::in_host_folder(folder)).collect();
    let rules = Rules { collection: None, redacts_secrets: context.settings.agents.redacts_secrets };
    let (client, mut report) = (context.client().await?, Report::default());
    let mut batches = Batches::new(&client, false).await?;
    transcripts::store(&client, found, &rules, &mut batches, &mut report).await?;
    batches.finish(&mut report).await?;
    report.describe()
}
