//! The formats, and how a file's format is detected.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use memoryd_protocol::text_enum;

use crate::chats::messages;
use crate::options::Options;
use crate::position::Position;
use crate::records::{self, Record};
use crate::{fields, text};

/// A file may open with a header or a damaged line, so this many records are tried.
const FIRST_RECORDS: usize = 20;

text_enum! {
    pub enum Format {
        Jsonl = "jsonl",
        Json = "json",
        Graph = "graph",
        Mem0 = "mem0",
        Prism = "prism",
        Messages = "messages",
        Chatgpt = "chatgpt",
        Claude = "claude",
        Csv = "csv",
        Markdown = "markdown",
    }
}

impl Format {
    /// Detects the format from the extension, or for JSON from the fields of the first records.
    pub fn of(path: &Path, file: impl Read, options: &Options) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let file = text::transcoded(file, options.encoding);
        let records = match &*extension {
            "csv" | "tsv" => return Ok(Self::Csv),
            "md" | "markdown" => return Ok(Self::Markdown),
            _ => records::read(file),
        };
        let mut records = match records {
            Ok(records) => records.take(FIRST_RECORDS).peekable(),
            Err(_) if extension == "txt" => return Ok(Self::Markdown),
            Err(error) if extension == "json" => return Err(error),
            // The reader of memoryd's own format will report the error.
            Err(_) => return Ok(Self::Jsonl),
        };
        let fallback = match records.peek() {
            None | Some(Err(_)) if extension == "txt" => return Ok(Self::Markdown),
            _ if options.text_column.is_some() => return Ok(Self::Json),
            Some(Ok((Position::Line(_), Record { list: 0, .. }))) => Self::Jsonl,
            Some(Err(error)) if matches!(error.downcast_ref(), Some(Position::Line(_))) => Self::Jsonl,
            _ => Self::Json,
        };
        Ok(records.flatten().find_map(|(_, record)| Self::of_record(&record, fallback)).unwrap_or(fallback))
    }

    fn of_record(record: &Record, fallback: Self) -> Option<Self> {
        let has = |name| record.has(name);
        Some(if has("entitytype") || has("relationtype") {
            Self::Graph
        } else if has("mapping") {
            Self::Chatgpt
        } else if has("chatmessages") {
            Self::Claude
        } else if has("memory") {
            Self::Mem0
        } else if has("content") && has("collection") && has("id") {
            Self::Prism
        } else if messages::is_message(record) {
            Self::Messages
        } else if !fields::TEXT_NAMES.into_iter().any(has) {
            return (has("value") || has("vector")).then_some(fallback);
        } else if has("text") && record.names().all(fields::resembles_own) {
            // A misspelt field is reported by the reader of memoryd's own format.
            fallback
        } else {
            Self::Json
        })
    }

    pub(crate) fn is_chat(self) -> bool {
        matches!(self, Self::Messages | Self::Chatgpt | Self::Claude)
    }
}
