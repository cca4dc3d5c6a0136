//! Decodes a file's bytes as text.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memoryd_protocol::limits;

use crate::position::Position;

/// The size limit for a file that is read whole instead of line by line.
const MAX_FILE_BYTES: usize = 256 << 20;
const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8";

/// Returns a reader of UTF-8. The file may start with a byte-order mark for UTF-8 or UTF-16.
pub fn decoded(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

pub(crate) fn line_at(text: &[u8], offset: usize) -> Position {
    Position::Line(text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1)
}

/// Reads the whole file, and converts every line ending to a line feed.
pub(crate) fn read_all(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    decoded(file).take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than the limit of {MAX_FILE_BYTES} bytes; split it");
    let text = str::from_utf8(&bytes)
        .map_err(|error| anyhow::anyhow!(NOT_UTF8).context(line_at(&bytes, error.valid_up_to())))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

/// Returns the next line, trimmed, or `None` at the end of the file.
pub(crate) fn line(file: &mut impl BufRead) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let limit = limits::FRAME_BYTES;
    let length = file.take(limit as u64 + 1).read_until(b'\n', &mut bytes)?;
    ensure!(length <= limit, "it is longer than the limit of {limit} bytes");
    let line = str::from_utf8(&bytes).ok().context(NOT_UTF8)?;
    // Joining files leaves their byte-order marks at the starts of lines.
    Ok((length > 0).then(|| line.trim_start_matches('\u{feff}').trim().to_owned()))
}

/// Returns the lines that are not blank, with their positions.
pub(crate) fn lines(mut file: impl BufRead) -> impl Iterator<Item = Result<(Position, String)>> {
    let positions = (1..).map(Position::Line);
    let all =
        positions.map_while(move |at| Some(line(&mut file).context(at).transpose()?.map(|it| (at, it))));
    all.filter(|line| !matches!(line, Ok((_, text)) if text.is_empty()))
}
