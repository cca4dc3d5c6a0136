//! Reads a file of notes, in Markdown or plain text.
//!
//! `front_matter` and `file_name` give what all of a file's notes share. `blocks` splits the rest, and `sections`
//! makes notes of the blocks.

mod blocks;
mod bullets;
mod file_name;
mod front_matter;
mod sections;

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use memoryd_protocol::{FileNote, FileNotes, Meta, Name, NoteFile, limits, note_keys};
use serde_json::{Value, json};

use self::blocks::Kind;
use self::front_matter::{FrontMatter, Opening};
use self::sections::Note;
use crate::options::Options;
use crate::parsed::{NO_TEXT, Parsed, ParsedRecords};
use crate::position::Position;
use crate::{jsonl, secrets, text};

pub struct Notes {
    pub file: NoteFile,
    /// The number of bullets and headings that have no text.
    pub empty: u64,
    /// The number of credentials that were replaced.
    pub redacted: usize,
    pub warning: Option<String>,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|it| found.eq_ignore_ascii_case(it)))
}

pub fn has_notes_extension(path: &Path) -> bool {
    has_extension(path, &["md", "markdown", "txt"])
}

fn read_text(file: impl Read, options: &Options) -> Result<String> {
    let bytes = text::read_bytes(file)?;
    // A folder has one encoding for all of its files, and only some of them may need it.
    let encoding = options.encoding.filter(|_| bytes.is_ascii() || str::from_utf8(&bytes).is_err());
    let source = text::read_all(text::transcoded(&bytes[..], encoding))?;
    ensure!(
        !source.contains('\0'),
        "it is not text; if it is UTF-16 with no byte-order mark, give --encoding utf-16le"
    );
    Ok(source.split_inclusive('\n').map(with_plain_marker).collect())
}

/// Word processors and web pages write their own bullets, and a no-break space after a marker.
fn with_plain_marker(line: &str) -> Cow<'_, str> {
    let text = line.trim_start_matches(' ');
    let indent = &line[..line.len() - text.len()];
    let is_marker = |word: &str| {
        let is_number = word.strip_suffix('.').is_some_and(|digits| digits.parse::<u32>().is_ok());
        is_number
            || ["-", "*", "+"].contains(&word)
            || (!word.is_empty() && word.bytes().all(|it| it == b'#'))
    };
    match text.split_once([' ', '\t', '\u{a0}']) {
        Some(("•", rest)) => format!("{indent}- {rest}").into(),
        Some((word, rest)) if is_marker(word) && text[word.len()..].starts_with('\u{a0}') => {
            format!("{indent}{word} {rest}").into()
        }
        _ => line.into(),
    }
}

/// Returns the memory that version 0.1.0 stored for a note, so that it is taken over and not doubled.
fn first_form(note: &Note, options: &Options) -> Option<memoryd_protocol::Incoming> {
    let text = note.first_form.as_ref()?;
    let fields = match note.headings.last() {
        Some(heading) => json!({"text": format!("{heading}: {text}"), "meta": {"headings": note.headings}}),
        None => json!({"text": text}),
    };
    jsonl::memory(fields, [("collection", &options.collection), ("session", &options.session)]).ok()
}

/// Returns the notes of `source`. Front matter that has to be searchable is the first of them.
fn split(source: &str, front_matter: Option<&FrontMatter<'_>>, is_plain_text: bool) -> Vec<Note> {
    let start = front_matter.map_or(0, |it| it.end);
    let blocks = blocks::split(&source[start..]);
    let has_body = blocks.iter().any(|block| !matches!(block.kind, Kind::Heading(..) | Kind::Rule));
    let opening = front_matter.filter(|it| !has_body || it.has_prose()).map(|it| Note {
        offset: it.start,
        headings: Vec::new(),
        text: it.text.trim().into(),
        first_form: None,
    });
    let body = sections::read(&source[start..], blocks, is_plain_text);
    opening
        .into_iter()
        .chain(body.into_iter().map(|note| Note { offset: start + note.offset, ..note }))
        .collect()
}

/// Returns `title`, unless a heading above all of the notes already says it.
fn needed_title(title: Option<String>, notes: &[Note]) -> Option<String> {
    let title = title?;
    let words_of = |text: &str| -> HashSet<String> {
        text.split(|it: char| !it.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let words = words_of(&title);
    let says_it = |note: &Note| words_of(note.headings.first().unwrap_or(&note.text)).is_superset(&words);
    let mut headed = notes.iter().filter(|note| !note.headings.is_empty() || notes.len() == 1).peekable();
    let is_said = headed.peek().is_some() && headed.all(says_it);
    (!is_said).then(|| title[..title.floor_char_boundary(limits::NAME_BYTES / 2)].into())
}

/// Reads the notes of the file at `path`. The caller sets the file's time of modification.
pub fn read(path: &str, file: impl Read, options: &Options) -> Result<Notes> {
    let source = read_text(file, options)?;
    let (front_matter, mut warning) = match front_matter::read(&source) {
        Opening::FrontMatter(front_matter) => (Some(front_matter), None),
        Opening::Invalid => (None, Some("its front matter is not valid YAML, and was read as text".into())),
        Opening::Text => (None, None),
    };
    let stated =
        front_matter.as_ref().map_or(Ok(None), |it| it.date(options.date_order)).unwrap_or_else(|error| {
            warning = Some(format!("its date is kept only in `meta`: {error}"));
            None
        });
    let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
    let (named_day, stem) = file_name::split_date(&stem);
    let (notes, empty): (Vec<_>, Vec<_>) =
        split(&source, front_matter.as_ref(), has_extension(path.as_ref(), &["txt"]))
            .into_iter()
            .partition(|note| !note.text.is_empty());
    let title = front_matter.as_ref().and_then(FrontMatter::title).map(String::from);
    let title = needed_title(title.or_else(|| file_name::subject(stem)), &notes);

    let mut meta = front_matter.map(|it| Value::from(it.fields));
    let mut redacted = meta.as_mut().filter(|_| !options.keep_secrets).map_or(0, secrets::redact_texts);
    let mut without_secrets = |mut text: String| {
        redacted += if options.keep_secrets { 0 } else { secrets::redact_text(&mut text) };
        text
    };
    let line_starts: Vec<usize> = source.match_indices('\n').map(|(at, _)| at + 1).collect();
    let notes = notes.into_iter().map(|note| FileNote {
        line: line_starts.partition_point(|&start| start <= note.offset) as u64 + 1,
        imported_as: first_form(&note, options),
        headings: Some(note.headings.into_iter().map(|it| Name::from(without_secrets(it))).collect()),
        text: without_secrets(note.text),
    });
    let file = NoteFile {
        notes: FileNotes(notes.collect()),
        title: title.map(|title| without_secrets(title).into()),
        meta: meta.map(|meta| Meta::new(&meta)).transpose()?,
        observed_at: stated.or(named_day),
        ..NoteFile::empty(path.into())
    };
    file.check().map_err(|error| anyhow::anyhow!(error.message))?;
    Ok(Notes { file, empty: empty.len() as u64, redacted, warning })
}

/// Reads notes that come from no file, such as those of a pipe. They cannot be kept in step with anything.
pub(crate) fn read_as_records(file: impl Read, options: &Options) -> Result<ParsedRecords<'static>> {
    let Notes { file, empty, redacted, warning } = read("", file, options)?;
    let remarks =
        (0..empty).map(|_| NO_TEXT).chain(warning.map(Parsed::Warning)).chain([Parsed::Redacted(redacted)]);
    let mut parsed: Vec<_> = remarks.map(|remark| Ok((Position::Line(1), remark))).collect();
    for note in &file.notes.0 {
        let mut meta = serde_json::to_value(&file.meta)?;
        if !note.headings().is_empty() {
            meta[note_keys::HEADINGS] = json!(note.headings());
        }
        let fields = json!({"text": note.full_text(file.title.as_ref()), "meta": meta, "observed_at": file.observed_at});
        parsed.push(Ok((Position::Line(note.line), fields.into())));
    }
    Ok(Box::new(parsed.into_iter()))
}
