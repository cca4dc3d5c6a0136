//! Reads another program's JSON, which has a record on each line or one document with lists of records.

mod lists;
mod record;

use std::io::{BufRead, Cursor, Read};

use anyhow::{Context, Result, anyhow};
use serde::de::IgnoredAny;
use serde_json::Value;

use self::lists::Lists;
pub(crate) use self::record::{Record, normalise_name};
use crate::json::parse_json;
use crate::json_list::{ListItem, ListItems};
use crate::position::Position;
use crate::{jsonl, text};

/// The number of lines at the start of a file that show whether it has a record on each line.
const FIRST_LINES: usize = 100;
/// The first character that is not a space is looked for within this many bytes.
const FIRST_BYTES: u64 = 4096;

type Records<'a> = Box<dyn Iterator<Item = Result<(Position, Record)>> + 'a>;

fn placed(position: Position, record: Result<Record>) -> Result<(Position, Record)> {
    Ok((position, record.context(position)?))
}

fn of_list<'a>(file: impl BufRead + 'a) -> Records<'a> {
    let (mut lists, mut list) = (Lists::default(), None);
    Box::new(ListItems::new(file).flat_map(move |item| match item {
        Ok(ListItem { position, is_first, value }) => {
            list.take_if(|_| is_first);
            let mut records = Vec::new();
            lists.unpack(value, &mut list, &mut records);
            records.into_iter().map(|record| placed(position, record)).collect()
        }
        Err(error) => vec![Err(error)],
    }))
}

fn of_values<'a>(values: impl Iterator<Item = Result<(Option<Position>, Value)>> + 'a) -> Records<'a> {
    let (mut lists, mut values) = (Lists::default(), values.enumerate().peekable());
    let groups = std::iter::from_fn(move || {
        let (index, (line, value)) = match values.next()? {
            (index, Ok(value)) => (index, value),
            (_, Err(error)) => return Some(vec![Err(error)]),
        };
        let mut records = Vec::new();
        lists.unpack(value, &mut Some(0), &mut records);
        // If the whole document is on one line, an item's number is more useful than the line's.
        let line = line.filter(|_| index > 0 || values.peek().is_some() || records.len() == 1);
        let at = |number| line.unwrap_or(Position::Item(number));
        Some((1..).zip(records).map(|(number, record)| placed(at(number), record)).collect())
    });
    Box::new(groups.flatten())
}

/// Reads the file's first lines into `start`, and returns whether it has a record on each line.
fn is_by_line(file: &mut impl BufRead, start: &mut Vec<u8>) -> Result<bool> {
    let mut is_first = true;
    for _ in 0..FIRST_LINES {
        let Some(line) = text::raw_line(file)? else { break };
        start.extend(&line);
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let is_whole = serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(line)).is_ok();
        // If the first line is damaged, the second decides.
        if !is_first || is_whole || matches!(line.last(), Some(b'{' | b'[')) {
            return Ok(is_whole && (is_first || line.starts_with(b"{")));
        }
        is_first = false;
    }
    Ok(is_first)
}

/// Reads a decoded file. It may be of any size if it is a list, or has a record on each line.
pub(crate) fn read<'a>(mut file: impl BufRead + 'a) -> Result<Records<'a>> {
    let mut start = Vec::new();
    file.by_ref().take(FIRST_BYTES).read_to_end(&mut start)?;
    let is_list = start.trim_ascii_start().starts_with(b"[");
    let mut file = Cursor::new(start).chain(file);
    if is_list {
        return Ok(of_list(file));
    }
    let mut start = Vec::new();
    let is_by_line = is_by_line(&mut file, &mut start)?;
    let file = Cursor::new(start).chain(file);
    if !is_by_line {
        let document = parse_json(&text::read_all(file)?).map_err(|it| anyhow!("it is not JSON: {it}"))?;
        return Ok(of_values([Ok((None, document))].into_iter()));
    }
    Ok(of_values(text::lines(file).map(|line| {
        let (position, line) = line?;
        Ok((Some(position), jsonl::parse_line(&line).context(position)?))
    })))
}
