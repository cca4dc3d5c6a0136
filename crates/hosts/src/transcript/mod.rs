//! Reads a host's transcript line by line, so that its size does not matter.
//!
//! Each host has a module that passes its lines to the `Conversation`, which finds the turns that a hook would have.

mod claude;
mod codex;
mod conversation;
mod gemini;

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memoryd_formats::{decoded, parse_json};
use serde_json::Value;

use self::conversation::Conversation;
pub use self::conversation::Line;
use crate::host::Host;
use crate::turn::{Role, Turn};

/// A longer line is a tool's output or an image, and is skipped without being held in RAM.
const LINE_BYTES: usize = 16 << 20;
/// A transcript is recognised by one of its first lines.
const FIRST_LINES: usize = 50;
/// A hook looks for a summary in this much of the end of a transcript.
const TAIL_BYTES: u64 = 2 << 20;

pub struct Transcript {
    pub host: Host,
    pub path: PathBuf,
    /// Gemini CLI used to write one JSON document.
    is_one_document: bool,
    /// What came through a pipe. `path` is then only its name.
    copy: Option<File>,
}

enum Parsed {
    Record(Value),
    Unreadable(&'static str),
}

fn next_line(file: &mut impl BufRead) -> io::Result<Option<Parsed>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        if file.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
    }
    if line.len() == LINE_BYTES && !line.ends_with(b"\n") {
        file.skip_until(b'\n')?;
        return Ok(Some(Parsed::Unreadable("lines longer than 16 MiB")));
    }
    let record = parse_json(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}'));
    Ok(Some(record.map_or(Parsed::Unreadable("lines that are not JSON"), Parsed::Record)))
}

fn open(path: &Path, copy: Option<&File>) -> io::Result<File> {
    copy.map_or_else(|| File::open(path), |mut copy| copy.rewind().and_then(|()| copy.try_clone()))
}

fn read_record(host: Host, record: &Value, conversation: &mut Conversation) {
    match host {
        Host::Codex => codex::read(record, conversation),
        Host::Gemini => gemini::read(record, conversation),
        _ => claude::read(record, conversation),
    }
}

impl Transcript {
    /// Returns `None` if the file is not a transcript of Claude Code, Codex or Gemini CLI.
    pub fn recognise(path: &Path) -> io::Result<Option<Self>> {
        Self::recognise_in(path, None)
    }

    pub fn recognise_copy(name: &str, copy: &File) -> io::Result<Option<Self>> {
        Self::recognise_in(name.as_ref(), Some(copy.try_clone()?))
    }

    fn recognise_in(path: &Path, copy: Option<File>) -> io::Result<Option<Self>> {
        let mut file = decoded(open(path, copy.as_ref())?);
        let transcript =
            |host, is_one_document| Some(Self { host, path: path.to_owned(), is_one_document, copy });
        let mut start = Vec::new();
        file.by_ref().take(gemini::HEADER_BYTES).read_to_end(&mut start)?;
        if gemini::is_start_of_document(&String::from_utf8_lossy(&start)) {
            return Ok(transcript(Host::Gemini, true));
        }
        if !start.trim_ascii_start().starts_with(b"{") {
            return Ok(None);
        }
        let mut file = start.chain(file);
        for _ in 0..FIRST_LINES {
            match next_line(&mut file)? {
                Some(Parsed::Record(record)) if gemini::is_header(&record) => {
                    return Ok(transcript(Host::Gemini, false));
                }
                Some(Parsed::Record(record)) if codex::is_own(&record) => {
                    return Ok(transcript(Host::Codex, false));
                }
                Some(Parsed::Record(record)) if claude::is_own(&record) => {
                    return Ok(transcript(Host::ClaudeCode, false));
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    /// Returns the turns in order, and a note of each line that could not be used.
    pub fn read(&self) -> Result<impl Iterator<Item = Result<Line>> + use<>> {
        let (host, mut conversation) = (self.host, Conversation::default());
        let mut file = decoded(open(&self.path, self.copy.as_ref())?);
        if let Some(name) = self.path.file_stem() {
            conversation.session = name.to_string_lossy().as_ref().into();
        }
        if host == Host::Gemini {
            conversation.folder = gemini::folder_of(&self.path);
        }
        if self.is_one_document {
            gemini::read_document(&mut file, &mut conversation).context("it is not a whole JSON document")?;
        }
        Ok(std::iter::from_fn(move || {
            while conversation.found.is_empty() {
                match next_line(&mut file) {
                    Ok(Some(Parsed::Record(record))) => read_record(host, &record, &mut conversation),
                    Ok(Some(Parsed::Unreadable(why))) => conversation.skip(why),
                    Ok(None) => {
                        conversation.end_reply();
                        break;
                    }
                    Err(error) => return Some(Err(error.into())),
                }
            }
            conversation.found.pop_front().map(Ok)
        }))
    }
}

/// Returns the summary of a recent compaction, for the hosts that give it to no hook.
pub fn latest_summary(host: Host, path: &Path) -> io::Result<Option<Turn>> {
    let sign = if host == Host::Gemini { "<state_snapshot>" } else { r#""compacted""# };
    // Opening a pipe would block.
    if !path.is_file() {
        return Ok(None);
    }
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    let mut conversation = Conversation::default();
    for record in
        String::from_utf8_lossy(&tail).lines().filter(|line| line.contains(sign)).flat_map(parse_json)
    {
        read_record(host, &record, &mut conversation);
    }
    Ok(conversation.found.into_iter().rev().find_map(|line| match line {
        Line::Turn { turn, .. } if turn.role == Role::Summary => Some(*turn),
        _ => None,
    }))
}
