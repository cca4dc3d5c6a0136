//! Reads `config.toml` without interpreting its values.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Each setting's value as text, with its line and its bytes in the file, under its dotted name in lower case.
#[derive(Default)]
pub struct File(BTreeMap<String, (String, usize, Range<usize>)>);

/// A missing file counts as empty.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    match fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(text),
        file => memoryd_formats::decoded(file?).take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?,
    };
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of {MAX_FILE_BYTES} bytes");
    Ok(text)
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let line_at = |offset: usize| text.get(..offset).unwrap_or_default().matches('\n').count() + 1;
        let table = DeTable::parse(text).map_err(|error| {
            anyhow!("line {}: {}", line_at(error.span().map_or(0, |span| span.start)), error.message())
        })?;

        let (mut file, mut open) = (Self::default(), vec![(String::new(), table.get_ref())]);
        while let Some((prefix, table)) = open.pop() {
            for (key, value) in table {
                let (name, line) =
                    (prefix.clone() + &key.get_ref().to_lowercase(), line_at(key.span().start));
                let span = value.span();
                let value = match value.get_ref() {
                    DeValue::Table(inner) => {
                        open.push((name + ".", inner));
                        continue;
                    }
                    // The tables of a list, such as `[[sources]]`, are numbered from 1.
                    DeValue::Array(items)
                        if items.iter().all(|item| item.get_ref().is_table()) && !items.is_empty() =>
                    {
                        let tables = items.iter().filter_map(|item| item.get_ref().as_table());
                        open.extend(
                            (1..).zip(tables).map(|(number, inner)| (format!("{name}.{number}."), inner)),
                        );
                        continue;
                    }
                    DeValue::String(text) => text.to_string(),
                    DeValue::Array(_) => text[value.span()].to_owned(),
                    _ => text[value.span()].replace('_', ""),
                };
                ensure!(
                    file.0.insert(name.clone(), (value, line, span)).is_none(),
                    "line {line}: `{name}` is set twice"
                );
            }
        }
        Ok(file)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// `table` ends with a dot.
    pub fn has_table(&self, table: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(table))
    }

    pub fn value_of(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|(value, ..)| value.clone())
    }

    pub fn take(&mut self, name: &str) -> Option<(String, usize)> {
        self.0.remove(name).map(|(value, line, _)| (value, line))
    }

    pub fn span_of(&self, name: &str) -> Option<Range<usize>> {
        self.0.get(name).map(|(.., span)| span.clone())
    }

    pub fn refuse_unknown<'a>(&self, known: impl Iterator<Item = &'a str>) -> Result<()> {
        let Some((name, (_, line, _))) = self.0.iter().next() else { return Ok(()) };
        // A top-level setting that is added at the end of the file ends up in the last table.
        let similarity = |known: &str| match name.rsplit_once('.') {
            Some((_, inner)) if inner == known => 1.0,
            _ => strsim::normalized_damerau_levenshtein(name, known),
        };
        let nearest =
            known.max_by(|a, b| similarity(a).total_cmp(&similarity(b))).filter(|it| similarity(it) > 0.6);
        let hint = match nearest {
            Some(known) if similarity(known) == 1.0 => format!("`{known}` goes above the first [table]"),
            Some(known) => format!("did you mean `{known}`?"),
            None => "`memoryd config` lists them".into(),
        };
        bail!("line {line}: there is no setting `{name}`; {hint}")
    }
}
