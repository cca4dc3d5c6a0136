//! Changes settings in `config.toml`, and keeps the rest of the file as its owner wrote it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use memoryd_embed::EmbedderConfig;
use serde_json::Value;

use super::file::{File, read_text};
use super::resolver::Resolver;
use super::{Settings, models, path_from};
use crate::files::replace_file;

/// The text of the settings file, with changes that are not saved yet.
pub struct Draft {
    path: PathBuf,
    text: String,
}

impl Draft {
    pub fn of(settings: &Settings) -> Result<Self> {
        Ok(Self { text: read_text(&settings.file)?, path: settings.file.clone() })
    }

    /// Returns the texts that could result from adding a setting, depending on how its table is written.
    fn additions(&self, name: &str, value: &Value) -> Vec<String> {
        let text = &self.text;
        let at_top = format!("{name} = {value}\n{text}");
        let Some((table, key)) = name.split_once('.') else { return vec![at_top] };
        let header = format!("[{table}]");
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        let Some(at) = lines.iter().position(|line| line.trim_start().to_lowercase().starts_with(&header))
        else {
            let gap = if text.is_empty() { "" } else { "\n" };
            return vec![format!("{text}{gap}{header}\n{key} = {value}\n"), at_top];
        };
        let line = format!("{}{key} = {value}\n", if lines[at].ends_with('\n') { "" } else { "\n" });
        lines.insert(at + 1, &line);
        vec![lines.concat()]
    }

    /// Sets a text or a number, which TOML writes as JSON does.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        let candidates = match File::parse(&self.text)?.span_of(name) {
            Some(span) => vec![format!("{}{value}{}", &self.text[..span.start], &self.text[span.end..])],
            None => self.additions(name, &value),
        };
        let edited = candidates.into_iter().find(|text| File::parse(text).is_ok_and(|file| file.has(name)));
        let advice =
            || format!("cannot edit {}; set `{name}` to {value} there yourself", self.path.display());
        self.text = edited.with_context(advice)?;
        Ok(())
    }

    /// Returns the embedding model that a daemon would use with this text.
    pub fn embedding(&self) -> Result<EmbedderConfig> {
        let mut resolver =
            Resolver { file: File::parse(&self.text)?, path: self.path.clone(), resolved: Vec::new() };
        let folder = self.path.parent().unwrap_or(&self.path);
        models::embedding(&mut resolver, &|text: &str| path_from(folder, text))
    }

    pub fn save(&self) -> Result<()> {
        // If the file is a symbolic link, its target is replaced and the link stays.
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        replace_file(&target, self.text.as_bytes())
            .with_context(|| format!("cannot write {}", target.display()))
    }
}
