//! Decides what kind of input each path is.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memoryd_formats::{Format, Options};
use memoryd_hosts::Transcript;
use memoryd_sync::Folder;

use super::notes::NoteFiles;
use super::record_file::{Bytes, RecordFile};
use super::report::{Report, refusal};
use super::{archive, transcripts};

const HOSTS: [&str; 3] = [".claude", ".codex", ".gemini"];
/// The folders beside the transcripts in which hosts keep text files.
const HOST_FOLDERS: [&str; 5] = ["memory", "plans", "session-memory", "tool-outputs", "tool-results"];

pub struct Inputs {
    pub records: Vec<RecordFile>,
    pub notes: NoteFiles,
    pub transcripts: Vec<Transcript>,
    format: Option<Format>,
    options: Options,
}

impl Inputs {
    /// `format` applies to the files that are named, and not to those in a folder.
    pub fn gather(
        paths: &[PathBuf],
        format: Option<Format>,
        options: Options,
        report: &mut Report,
    ) -> Result<Self> {
        let mut inputs = Self {
            records: Vec::new(),
            transcripts: Vec::new(),
            notes: NoteFiles::new(options.clone()),
            format,
            options,
        };
        for path in paths {
            if path == "-" {
                inputs.add_pipe("standard input", "".as_ref(), io::stdin())?;
                continue;
            }
            let name = path.display().to_string();
            let unreadable = || format!("cannot read {name}");
            let kind = path.metadata().with_context(unreadable)?;
            if kind.is_dir() {
                inputs.add_folder(Folder::scan(path, &[]).with_context(unreadable)?, report)?;
            } else if kind.is_file() {
                inputs.add_file(path, report).with_context(|| refusal(&name))?;
            } else {
                inputs.add_pipe(&name, path, File::open(path).with_context(unreadable)?)?;
            }
        }
        Ok(inputs)
    }

    fn add_file(&mut self, path: &Path, report: &mut Report) -> Result<()> {
        if self.format.is_none() && archive::is_archive(path) {
            self.records.extend(archive::conversations_in(path, &self.options, report)?);
            return Ok(());
        }
        if self.format.is_none()
            && let Some(transcript) = Transcript::recognise(path)?
        {
            self.transcripts.push(transcript);
            return Ok(());
        }
        let file = RecordFile::new(
            path.display().to_string(),
            path,
            Bytes::At(path.into()),
            self.format,
            &self.options,
        )?;
        match file.format {
            Format::Markdown => self.notes.add_file(path.canonicalize()?),
            _ => self.records.push(file),
        }
        Ok(())
    }

    fn add_pipe(&mut self, name: &str, path: &Path, pipe: impl Read) -> Result<()> {
        let bytes = Bytes::copy_of(pipe).with_context(|| format!("cannot read {name}"))?;
        if let (None, Bytes::Copied(copy)) = (self.format, &bytes)
            && let Some(transcript) = Transcript::recognise_copy(name, copy)?
        {
            self.transcripts.push(transcript);
            return Ok(());
        }
        let file = RecordFile::new(name.into(), path, bytes, self.format, &self.options);
        self.records.push(file.with_context(|| refusal(name))?);
        Ok(())
    }

    fn add_folder(&mut self, folder: Folder, report: &mut Report) -> Result<()> {
        let is_hidden = folder.root.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let found = if is_hidden {
            transcripts::in_host_folder(&folder.root)
        } else {
            transcripts::among(&folder.other_files)
        };
        // The other files in a host's folder, or in a copy of it, are its own notes, logs and tools' output.
        let is_hosts = |note: &PathBuf| {
            note.strip_prefix(&folder.root)
                .is_ok_and(|path| path.iter().any(|name| HOST_FOLDERS.iter().any(|it| name == *it)))
        };
        let is_in_host = folder.root.iter().any(|name| HOSTS.iter().any(|it| name == *it));
        if !found.is_empty() && (is_in_host || folder.notes.iter().all(is_hosts)) {
            let others = (folder.notes.len() + folder.other_files.len()).saturating_sub(found.len());
            report.leave_out("other files in a folder of transcripts", others as u64);
            self.transcripts.extend(found);
            return Ok(());
        }
        report.leave_out("transcripts among notes, which must be named to be imported", found.len() as u64);
        let found: HashSet<PathBuf> = found.into_iter().map(|transcript| transcript.path).collect();
        for path in folder.other_files.iter().filter(|path| !found.contains(*path)) {
            if !self.add_if_recognised(path) {
                report.leave_out("not named .md or .txt", 1);
            }
        }
        report.leave_out("hidden or ignored", folder.count_ignored());
        report.leave_out("behind a symbolic link", folder.links);
        self.notes.add_folder(folder, report)
    }

    /// Adds a file of a folder that is not a note, if it is certain to be something to import.
    fn add_if_recognised(&mut self, path: &Path) -> bool {
        let open =
            || RecordFile::new(path.display().to_string(), path, Bytes::At(path.into()), None, &self.options);
        let file = archive::is_conversations(path).then(open).and_then(Result::ok);
        let chats = file.filter(|file| matches!(file.format, Format::Chatgpt | Format::Claude));
        chats.map(|file| self.records.push(file)).is_some()
    }
}
