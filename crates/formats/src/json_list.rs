//! Reads a JSON list one item at a time, because years of chats make a list too large to hold in RAM.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::json::parse_json;
use crate::position::Position;
use crate::text::{MAX_FILE_BYTES, NOT_UTF8};

/// The items of the lists in a file. A file may have several lists, such as one on each line.
pub(crate) struct ListItems<R> {
    file: R,
    line: u64,
    /// The number of lists that have begun.
    lists: u64,
    /// The number of items so far in the list that is open.
    items: Option<u64>,
}

pub(crate) struct ListItem {
    pub position: Position,
    pub is_first: bool,
    pub value: Value,
}

/// Follows JSON far enough to find where a list's item ends.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_text: bool,
    is_escaped: bool,
}

impl Nesting {
    fn ends_item(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.in_text => self.is_escaped = true,
            b'"' => self.in_text = !self.in_text,
            _ if self.in_text => {}
            b',' | b']' if self.depth == 0 => return true,
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        false
    }
}

fn parse_item(bytes: &[u8], first_line: u64) -> Result<Value> {
    if bytes.trim_ascii().is_empty() {
        bail!(
            "line {}: nothing follows a comma",
            first_line + bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
        );
    }
    parse_json(str::from_utf8(bytes).ok().context(NOT_UTF8)?).map_err(|error| {
        let message = error.to_string();
        let problem = message.split(" at line ").next().unwrap_or_default();
        anyhow!("line {} is not JSON: {problem}", first_line + (error.line() as u64).saturating_sub(1))
    })
}

impl<R: BufRead> ListItems<R> {
    pub fn new(file: R) -> Self {
        Self { file, line: 1, lists: 0, items: None }
    }

    /// Returns the bytes before the first that `is_end` accepts, and that byte unless the file ends first.
    fn read_until(&mut self, mut is_end: impl FnMut(u8) -> bool) -> Result<(Vec<u8>, Option<u8>)> {
        let mut bytes = Vec::new();
        loop {
            let buffer = self.file.fill_buf()?;
            let at = buffer.iter().position(|&byte| is_end(byte));
            let (end, length) = (at.map(|at| buffer[at]), buffer.len());
            bytes.extend_from_slice(&buffer[..at.unwrap_or(length)]);
            self.file.consume(at.map_or(length, |at| at + 1));
            ensure!(
                bytes.len() <= MAX_FILE_BYTES,
                "line {}: an item is larger than {MAX_FILE_BYTES} bytes",
                self.line
            );
            if end.is_some() || length == 0 {
                self.line += bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
                return Ok((bytes, end));
            }
        }
    }

    /// Returns false at the end of the file.
    fn open_list(&mut self) -> Result<bool> {
        // Joining files leaves their byte-order marks between the lists.
        let is_space = |byte: u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(&byte);
        match self.read_until(|byte| !is_space(byte))?.1 {
            None => return Ok(false),
            Some(b'[') => (self.lists, self.items) = (self.lists + 1, Some(0)),
            Some(_) => {
                bail!("line {}: it is not JSON: something other than a list follows a list", self.line)
            }
        }
        Ok(true)
    }

    fn next_item(&mut self) -> Result<Option<ListItem>> {
        while self.items.is_some() || self.open_list()? {
            let (mut nesting, first_line) = (Nesting::default(), self.line);
            let (bytes, end) = self.read_until(|byte| nesting.ends_item(byte))?;
            let number = self.items.take().unwrap_or_default() + 1;
            match end {
                None => bail!(
                    "it is not JSON: the file ends within item {number} of a list, from line {first_line} on"
                ),
                Some(b',') => self.items = Some(number),
                Some(_) if number == 1 && bytes.trim_ascii().is_empty() => continue,
                Some(_) => {}
            }
            let position = if self.lists == 1 { Position::Item(number) } else { Position::Line(first_line) };
            let value = parse_item(&bytes, first_line).context(position)?;
            return Ok(Some(ListItem { position, is_first: number == 1, value }));
        }
        Ok(None)
    }
}

impl<R: BufRead> Iterator for ListItems<R> {
    type Item = Result<ListItem>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_item().transpose()
    }
}
