//! Takes the conversations out of the zip file that ChatGPT or Claude exports.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memoryd_formats::Options;
use zip::ZipArchive;

use super::record_file::{Bytes, RecordFile};
use super::report::Report;

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

/// A large export has several files, such as `conversations-001.json`.
pub fn is_conversations(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with("conversations") && name.ends_with(".json")
}

pub fn conversations_in(path: &Path, options: &Options, report: &mut Report) -> Result<Vec<RecordFile>> {
    let mut archive =
        ZipArchive::new(BufReader::new(File::open(path)?)).context("it is not a whole zip file")?;
    let names: Vec<String> =
        archive.file_names().map(|name| Ok(name?.into_owned())).collect::<Result<_>>()?;
    let mut files = Vec::new();
    for name in names.into_iter().filter(|name| !name.ends_with('/')) {
        if is_conversations(name.as_ref()) {
            let bytes =
                Bytes::copy_of(archive.by_name(&name)?).with_context(|| format!("cannot unpack {name}"))?;
            let file =
                RecordFile::new(format!("{name} in {}", path.display()), name.as_ref(), bytes, None, options);
            files.push(file.context(name)?);
        } else {
            report.leave_out("in the archive besides the conversations", 1);
        }
    }
    ensure!(
        !files.is_empty(),
        "it holds no conversations.json; unpack it, and import its files or its folder"
    );
    Ok(files)
}
