//! Reads CSV with a header, as spreadsheets save it.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use memoryd_protocol::{Error, Id};
use serde_json::{Map, Value, json};

use crate::json::parse_json;
use crate::options::DateOrder;
use crate::parsed::{NO_TEXT, Parsed, ParsedRecords};
use crate::position::Position;
use crate::records::normalise_name;
use crate::{dates, jsonl, text};

/// The header may come after a title, within this many rows.
const TITLE_ROWS: usize = 20;
/// The text column is the first of these that the header has.
const TEXT_COLUMNS: [&str; 7] = ["text", "memory", "content", "message", "fact", "note", "notes"];
const TIME_COLUMNS: [&str; 3] = ["observedat", "timestamp", "date"];
const OTHER_FIELDS: [&str; 22] = [
    "id",
    "key",
    "tier",
    "session",
    "collection",
    "kind",
    "origin",
    "author",
    "agent",
    "category",
    "value",
    "meta",
    "vector",
    "model",
    "embed",
    "importance",
    "confidence",
    "pinned",
    "created_at",
    "updated_at",
    "expires_at",
    "due_at",
];

fn rows<Text: AsRef<[u8]>>(text: Text, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut format = ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
    format.from_reader(Cursor::new(text)).into_records()
}

struct Header {
    delimiter: u8,
    /// The number of rows up to and including the header.
    rows: usize,
    names: StringRecord,
    /// The memory's field for each column. The others go into `meta`.
    fields: Vec<Option<&'static str>>,
}

impl Header {
    fn new(delimiter: u8, rows: usize, names: StringRecord) -> Option<Self> {
        let plain_names: Vec<_> = names.iter().map(normalise_name).collect();
        let first_of =
            |wanted: &[&str]| wanted.iter().find_map(|it| plain_names.iter().position(|name| name == it));
        let mut fields: Vec<_> = plain_names
            .iter()
            .map(|name| OTHER_FIELDS.into_iter().find(|it| normalise_name(it) == *name))
            .collect();
        fields[first_of(&TEXT_COLUMNS)?] = Some("text");
        if let Some(column) = first_of(&TIME_COLUMNS) {
            fields[column] = Some("observed_at");
        }
        Some(Self { delimiter, rows, names, fields })
    }

    /// A title such as "Notes" can look like a header, so a row with several columns is preferred.
    fn find(text: &str) -> Result<Self> {
        let headers = [b',', b';', b'\t', b'|'].into_iter().flat_map(|delimiter| {
            let rows = (1..=TITLE_ROWS).zip(rows(text, delimiter).map_while(Result::ok));
            rows.filter_map(move |(number, row)| Header::new(delimiter, number, row))
        });
        let is_wide = |header: &Self| header.names.iter().filter(|name| !name.is_empty()).count() > 1;
        let header = headers.min_by_key(|header| (!is_wide(header), header.rows)).with_context(|| {
            format!("it has no header that names a column of text: {}", TEXT_COLUMNS.join(", "))
        })?;
        let mut seen = std::collections::HashSet::new();
        if let Some(name) =
            header.names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase()))
        {
            bail!("its header has {:?} twice", Error::excerpt(name));
        }
        Ok(header)
    }

    fn parse(&self, row: &StringRecord, order: Option<DateOrder>) -> Result<Parsed> {
        let (mut fields, mut extra) = (Map::new(), Map::new());
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let name = self.names.get(column).with_context(|| {
                format!(
                    "it has more cells than the header; put a text with {:?} in quotes",
                    self.delimiter as char
                )
            })?;
            match self.fields[column].filter(|&field| field != "id" || cell.parse::<Id>().is_ok()) {
                Some(field) => fields.insert(field.into(), read_cell(field, cell, order)?),
                None if name.is_empty() => extra.insert(format!("column {}", column + 1), cell.into()),
                None => extra.insert(name.to_lowercase(), cell.into()),
            };
        }
        if !["text", "value", "vector"].iter().any(|it| fields.contains_key(*it)) {
            return Ok(NO_TEXT);
        }
        if !extra.is_empty() {
            let meta = fields.entry("meta").or_insert(json!({}));
            meta.as_object_mut().context("`meta` must be a JSON object")?.extend(extra);
        }
        Ok(Value::from(fields).into())
    }
}

fn read_cell(field: &str, cell: &str, order: Option<DateOrder>) -> Result<Value> {
    let fault = |wanted| anyhow!("`{field}` is {:?}; it must be {wanted}", Error::excerpt(cell));
    match field {
        _ if jsonl::TIME_FIELDS.contains(&field) => dates::read(field, &cell.into(), order),
        "value" => Ok(parse_json(cell).unwrap_or_else(|_| cell.into())),
        "meta" | "vector" => parse_json(cell).map_err(|_| fault("JSON")),
        "pinned" | "embed" => match &*cell.to_lowercase() {
            "true" | "yes" | "y" | "1" => Ok(true.into()),
            "false" | "no" | "n" | "0" => Ok(false.into()),
            _ => Err(fault("true or false")),
        },
        // Neither field can exceed 1, so a comma must be a decimal separator.
        "importance" | "confidence" => {
            let number = cell.replace(',', ".");
            let number = number.strip_suffix('%').map_or(number.clone(), |it| format!("{}e-2", it.trim()));
            number
                .parse()
                .ok()
                .and_then(serde_json::Number::from_f64)
                .map(Value::from)
                .ok_or_else(|| fault("from 0 to 1"))
        }
        _ => Ok(cell.into()),
    }
}

/// Reports an unclosed quote, which the CSV reader would silently extend to the end of the file.
fn check_quotes(text: &str, delimiter: u8) -> Result<()> {
    const END: &str = "\u{0}end";
    if let Some(last) = rows(format!("{text}\n{END}"), delimiter).last().transpose()? {
        let start = last.position().map_or(0, |at| at.byte() as usize).min(text.len());
        let line = text::line_at(text.as_bytes(), text.len() - text[start..].trim_start_matches('\n').len());
        ensure!(last == [END][..], "{line}: a quote is never closed");
    }
    Ok(())
}

pub fn read(text: String, order: Option<DateOrder>) -> Result<ParsedRecords<'static>> {
    let header = Header::find(&text)?;
    check_quotes(&text, header.delimiter)?;
    let text = std::rc::Rc::<[u8]>::from(text.into_bytes());
    Ok(Box::new(rows(text.clone(), header.delimiter).skip(header.rows).filter_map(move |row| {
        let row = match row {
            // Joined files repeat their header.
            Ok(row) if row.iter().all(str::is_empty) || row == header.names => return None,
            // A table copied from a chat ends with a code fence.
            Ok(row) if row == ["```"][..] => return None,
            Ok(row) => row,
            Err(error) => return Some(Err(error.into())),
        };
        // The reader counts the blank lines before a row as part of it.
        let start = row.position()?;
        let blank = text[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let position = Position::Line(start.line() + blank as u64);
        Some(header.parse(&row, order).context(position).map(|parsed| (position, parsed)))
    })))
}
