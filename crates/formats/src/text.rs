//! Decodes a file's bytes as text.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memoryd_protocol::limits;

use crate::options::Encoding;
use crate::position::Position;

/// The size limit for a file that is read whole instead of line by line.
pub(crate) const MAX_FILE_BYTES: usize = 256 << 20;
pub(crate) const NOT_UTF8: &str = "it is not UTF-8; name its encoding, as in --encoding windows-1252";

/// Returns a reader of UTF-8. The file may start with a byte-order mark for UTF-8 or UTF-16.
pub fn decoded(file: impl Read) -> impl BufRead {
    transcoded(file, None)
}

/// Like [`decoded`], for a file that is in `encoding` unless it starts with a byte-order mark.
pub(crate) fn transcoded(file: impl Read, encoding: Option<Encoding>) -> impl BufRead {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding.map(|it| it.0)).bom_override(true).utf8_passthru(true).strip_bom(true);
    BufReader::new(builder.build(file))
}

pub(crate) fn line_at(text: &[u8], offset: usize) -> Position {
    Position::Line(text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1)
}

pub(crate) fn read_bytes(file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than the limit of {MAX_FILE_BYTES} bytes; split it");
    Ok(bytes)
}

/// Reads the whole of a decoded file, and converts every line ending to a line feed.
pub(crate) fn read_all(file: impl Read) -> Result<String> {
    let bytes = read_bytes(file)?;
    let text = str::from_utf8(&bytes)
        .map_err(|error| anyhow!("{}: {NOT_UTF8}", line_at(&bytes, error.valid_up_to())))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

/// Returns the next line, or `None` at the end of the file. A line above the limit is cut just after it.
pub(crate) fn raw_line(file: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = file.by_ref().take(limits::FRAME_BYTES as u64 + 1).read_until(b'\n', &mut bytes)?;
    Ok((length > 0).then_some(bytes))
}

fn checked_line(bytes: &[u8]) -> Result<String> {
    let limit = limits::FRAME_BYTES;
    ensure!(bytes.len() <= limit, "it is longer than the limit of {limit} bytes");
    let line = str::from_utf8(bytes).ok().context(NOT_UTF8)?;
    // Joining files leaves their byte-order marks at the starts of lines.
    Ok(line.trim_start_matches('\u{feff}').trim().to_owned())
}

fn next_line(file: &mut impl BufRead, at: Position) -> Result<Option<(Position, String)>> {
    let Some(bytes) = raw_line(file)? else { return Ok(None) };
    if !bytes.ends_with(b"\n") {
        file.skip_until(b'\n')?;
    }
    Ok(Some((at, checked_line(&bytes).context(at)?)))
}

/// Returns the lines that are not blank, trimmed, with their positions.
pub(crate) fn lines(mut file: impl BufRead) -> impl Iterator<Item = Result<(Position, String)>> {
    let all = (1..).map(Position::Line).map_while(move |at| next_line(&mut file, at).transpose());
    all.filter(|line| !matches!(line, Ok((_, text)) if text.is_empty()))
}
