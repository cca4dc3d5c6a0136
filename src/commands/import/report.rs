//! What an import has stored, and what it has left out and why.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use memoryd_protocol::{Imported, Name, NotesSynced};
use serde::Serialize;

use crate::output;

/// Further warnings are only counted.
const MAX_WARNINGS: usize = 20;

/// Returns the start of the message for an error in the first pass.
pub fn refusal(file: &str) -> String {
    format!("nothing was imported from {file}")
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

#[derive(Default, Serialize)]
pub struct Report {
    pub stored: u64,
    /// The number of memories that were already stored, or that the input repeats.
    pub skipped: u64,
    expired: u64,
    #[serde(skip_serializing_if = "is_zero")]
    superseded: u64,
    #[serde(skip_serializing_if = "is_zero")]
    forgotten: u64,
    /// The number of credentials that were replaced.
    #[serde(skip_serializing_if = "is_zero")]
    pub redacted: usize,
    /// The number of settings and indexes that were restored.
    #[serde(skip_serializing_if = "is_zero")]
    pub settings: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    left_out: BTreeMap<&'static str, u64>,
    /// The users that the input names.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub users: BTreeSet<Name>,
    /// The projects that transcripts were imported into.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub projects: BTreeSet<Name>,
    /// The number of transcripts that could not be read whole.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "is_zero")]
    more_warnings: u64,
    #[serde(skip)]
    skips_bad: bool,
}

impl Report {
    pub fn new(skips_bad: bool) -> Self {
        Self { skips_bad, ..Self::default() }
    }

    /// `why` is worded to follow a count, as in "3 with no text".
    pub fn leave_out(&mut self, why: &'static str, count: u64) {
        if count > 0 {
            *self.left_out.entry(why).or_default() += count;
        }
    }

    pub fn warn(&mut self, file: &str, warning: &str) {
        let warning = format!("{file}: {warning}");
        match self.warnings.len() {
            _ if self.warnings.contains(&warning) => {}
            MAX_WARNINGS => self.more_warnings += 1,
            _ => self.warnings.push(warning),
        }
    }

    /// Records a record or a file that cannot be read. Without `--skip-bad` it fails.
    pub fn skip_bad(&mut self, file: &str, error: &anyhow::Error) -> Result<()> {
        ensure!(self.skips_bad, "{}: {error:#}. To import all but that, give --skip-bad", refusal(file));
        self.leave_out("with an error", 1);
        self.warn(file, &format!("{error:#}"));
        Ok(())
    }

    pub fn add_failure(&mut self, file: &str, error: &anyhow::Error) {
        self.failed += 1;
        self.warn(file, &format!("it was not imported whole: {error:#}"));
    }

    pub fn add_imported(&mut self, counts: &Imported) {
        self.stored += counts.stored;
        self.skipped += counts.skipped;
        self.expired += counts.expired;
        self.forgotten += counts.forgotten;
    }

    pub fn add_synced(&mut self, counts: &NotesSynced) {
        self.stored += counts.stored;
        self.skipped += counts.unchanged;
        self.superseded += counts.superseded;
        self.forgotten += counts.forgotten;
    }

    fn counts(&self) -> String {
        let mut line = format!("Imported {}", output::memories(self.stored));
        if self.settings > 0 {
            line += &format!(
                " and {} {}",
                self.settings,
                if self.settings == 1 { "setting" } else { "settings" }
            );
        }
        if self.superseded > 0 {
            line += &format!("; superseded {} that changed or went", self.superseded);
        }
        let reasons = [
            ("already stored or repeated", self.skipped),
            ("expired", self.expired),
            ("forgotten earlier, which --revive would bring back", self.forgotten),
        ];
        let reasons = reasons.into_iter().chain(self.left_out.clone()).filter(|(_, count)| *count > 0);
        line.extend(reasons.map(|(why, count)| format!("; skipped {count} {why}")));
        line
    }

    fn users(&self) -> Option<String> {
        let user = self.users.first()?;
        let is_word = user.chars().all(|it| it.is_alphanumeric() || "-_.@".contains(it));
        let argument =
            if is_word { user.to_string() } else { output::shell_quoted(std::path::Path::new(&**user)) };
        Some(match self.users.len() {
            1 => format!("The file names a user: give --user {argument} to see their memories"),
            count => format!("The file names {count} users: `memoryd user list` shows them"),
        })
    }

    pub fn describe(&self) -> Result<String> {
        let secrets = (self.redacted > 0)
            .then(|| format!("{}; --keep-secrets turns that off", memoryd_secrets::describe(self.redacted)));
        let names: Vec<&str> = self.projects.iter().map(|name| &**name).collect();
        let projects = (!names.is_empty()).then(|| format!("Projects: {}", names.join(", ")));
        let more =
            (self.more_warnings > 0).then(|| format!("There were {} more warnings", self.more_warnings));
        let lines = [self.counts()]
            .into_iter()
            .chain(projects)
            .chain(secrets)
            .chain(self.users())
            .chain(self.warnings.clone())
            .chain(more);
        Ok(lines.map(|line| output::escape_controls(&line)).collect::<Vec<_>>().join("\n"))
    }
}
