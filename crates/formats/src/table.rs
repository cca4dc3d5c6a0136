//! Reads CSV with a header, as spreadsheets save it.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use memoryd_protocol::Error;
use serde_json::{Map, Value, json};

use crate::fields::{self, COLUMN_FIELDS, TEXT_NAMES, TIME_NAMES};
use crate::json::parse_json;
use crate::options::{DateOrder, Options};
use crate::parsed::{NO_TEXT, Parsed, ParsedRecords};
use crate::position::Position;
use crate::records::normalise_name;
use crate::{dates, jsonl, text};

/// The header may come after a title, within this many rows.
const TITLE_ROWS: usize = 20;
/// A column with one of these names often means something else, and then goes into `meta`.
const AMBIGUOUS_FIELDS: [&str; 5] = ["id", "kind", "tier", "origin", "model"];

fn filled_cells(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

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
    fn new(delimiter: u8, rows: usize, names: StringRecord, text_names: &[&str]) -> Option<Self> {
        let plain_names: Vec<_> = names.iter().map(normalise_name).collect();
        let first_of =
            |wanted: &[&str]| wanted.iter().find_map(|it| plain_names.iter().position(|name| name == it));
        let mut fields = vec![None; plain_names.len()];
        for field in COLUMN_FIELDS {
            if let Some(column) = first_of(&[&normalise_name(field)]) {
                fields[column] = Some(field);
            }
        }
        if let Some(column) = first_of(&TIME_NAMES) {
            fields[column] = Some("observed_at");
        }
        fields[first_of(text_names)?] = Some("text");
        Some(Self { delimiter, rows, names, fields })
    }

    /// A title such as "Notes" can look like a header, so a row with several columns is preferred.
    fn find(text: &str, text_column: Option<&str>) -> Result<Self> {
        let chosen = text_column.map(normalise_name);
        let text_names = chosen.as_deref().map_or(TEXT_NAMES.to_vec(), |name| vec![name]);
        let (mut headers, mut widest) = (Vec::new(), StringRecord::new());
        for delimiter in [b',', b';', b'\t', b'|'] {
            let mut cells_above = 0;
            for (number, row) in (1..=TITLE_ROWS).zip(rows(text, delimiter).map_while(Result::ok)) {
                let cells = filled_cells(&row);
                if cells > filled_cells(&widest) {
                    widest = row.clone();
                }
                // A row below one that is as wide is data, even if a cell of it says "Note".
                if cells_above < cells.max(2) || (number == 2 && chosen.is_some()) {
                    headers.extend(Header::new(delimiter, number, row, &text_names));
                }
                cells_above = cells;
            }
        }
        let header = headers.into_iter().min_by_key(|header| (filled_cells(&header.names) < 2, header.rows));
        let header = header.with_context(|| {
            let columns: Vec<_> =
                widest.iter().take(TITLE_ROWS).map(|name| format!("{:?}", Error::excerpt(name))).collect();
            format!(
                "it has no header that names a column of text ({}); give --text-column with one of {}",
                text_column.map_or_else(|| TEXT_NAMES.join(", "), String::from),
                columns.join(", ")
            )
        })?;
        let mut seen = std::collections::HashSet::new();
        if let Some(name) =
            header.names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase()))
        {
            bail!("its header has {:?} twice", Error::excerpt(name));
        }
        Ok(header)
    }

    fn parse(&self, row: &StringRecord, order: Option<DateOrder>) -> Result<Vec<Parsed>> {
        let (mut fields, mut extra) = (Map::new(), Map::new());
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let name = self.names.get(column).with_context(|| {
                format!(
                    "it has more cells than the header; put a text with {:?} in quotes",
                    self.delimiter as char
                )
            })?;
            match self.fields[column] {
                Some(field) => fields.insert(field.into(), read_cell(field, cell, order)?),
                None if name.is_empty() => extra.insert(format!("column {}", column + 1), cell.into()),
                None => extra.insert(name.to_lowercase(), cell.into()),
            };
        }
        if !["text", "value", "vector"].iter().any(|it| fields.contains_key(*it)) {
            return Ok(vec![NO_TEXT]);
        }
        let mut parsed = fields::set_aside_unfit(AMBIGUOUS_FIELDS, &mut fields, &mut extra);
        if !extra.is_empty() {
            let meta = fields.entry("meta").or_insert(json!({}));
            let meta = meta.as_object_mut().context("`meta` must be a JSON object")?;
            extra.into_iter().for_each(|(name, value)| fields::add_field(meta, name, value));
        }
        parsed.push(Value::from(fields).into());
        Ok(parsed)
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

/// Whether a row is only a line that a spreadsheet or a chat puts around a table.
fn is_framing(row: &StringRecord) -> bool {
    let first = row.get(0).unwrap_or_default();
    filled_cells(row) == 0
        || (filled_cells(row) == 1
            && (first.starts_with("```") && first.len() < 8 || first.starts_with("sep=")))
}

pub fn read(text: String, options: &Options) -> Result<ParsedRecords<'static>> {
    let (header, order) = (Header::find(&text, options.text_column.as_deref())?, options.date_order);
    check_quotes(&text, header.delimiter)?;
    let text = std::rc::Rc::<[u8]>::from(text.into_bytes());
    Ok(Box::new(rows(text.clone(), header.delimiter).enumerate().flat_map(move |(index, row)| {
        let row = match row {
            // Joined files repeat their header.
            Ok(row) if is_framing(&row) || row == header.names => return Vec::new(),
            Ok(row) => row,
            Err(error) => return vec![Err(error.into())],
        };
        // The reader counts the blank lines before a row as part of it.
        let (offset, line) = row.position().map_or((0, 1), |start| (start.byte() as usize, start.line()));
        let position =
            Position::Line(line + text[offset..].iter().take_while(|&&byte| byte == b'\n').count() as u64);
        if index < header.rows {
            return vec![Ok((position, Parsed::Skipped("above the header")))];
        }
        match header.parse(&row, order).context(position) {
            Ok(parsed) => parsed.into_iter().map(|parsed| Ok((position, parsed))).collect(),
            Err(error) => vec![Err(error)],
        }
    })))
}
