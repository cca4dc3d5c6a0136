//! Records what each file was like before `setup` changed it, so that `--remove` takes out only what was put in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memoryd_hosts::settings::Existing;
use serde::{Deserialize, Serialize};

use super::file::read;
use crate::files::replace_file;
use crate::settings::Settings;

#[derive(Clone, Deserialize, Serialize)]
pub struct Receipt {
    pub existing: Existing,
    /// The folders that were created for the file, the innermost first.
    pub folders: Vec<PathBuf>,
}

pub struct Receipts {
    path: PathBuf,
    files: BTreeMap<PathBuf, Receipt>,
}

impl Receipts {
    pub fn load(settings: &Settings) -> Result<Self> {
        let path = settings.data.with_file_name("setup.json");
        let parse = || anyhow::Ok(serde_json::from_str(read(&path)?.as_deref().unwrap_or("{}"))?);
        let files = parse()
            .with_context(|| format!("cannot read {}; delete it, and run this again", path.display()))?;
        Ok(Self { path, files })
    }

    pub fn of(&self, file: &Path) -> Option<&Receipt> {
        self.files.get(file)
    }

    pub fn set(&mut self, file: &Path, receipt: Option<Receipt>) -> Result<()> {
        self.files.remove(file);
        self.files.extend(receipt.map(|receipt| (file.to_owned(), receipt)));
        replace_file(&self.path, &serde_json::to_vec_pretty(&self.files)?)
    }
}
