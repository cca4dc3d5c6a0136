//! A file's bytes as text.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memoryd_protocol::limits;

use crate::Position;

/// Of a file that is not read a line at a time.
const WHOLE_BYTES: usize = 256 << 20;
const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8";

/// UTF-8, from a file that may start with a byte-order mark for UTF-8 or UTF-16.
pub fn decoded(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

pub(crate) fn line_at(text: &[u8], offset: usize) -> Position {
    Position::Line(text[..offset].iter().filter(|&&byte| byte == b'\n').count() as u64 + 1)
}

/// With each line ended by a line feed alone.
pub(crate) fn whole(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    decoded(file).take(WHOLE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= WHOLE_BYTES, "it is larger than the limit of {WHOLE_BYTES} bytes; split it");
    let text = str::from_utf8(&bytes)
        .map_err(|error| anyhow::anyhow!(NOT_UTF8).context(line_at(&bytes, error.valid_up_to())))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

/// The next line without the space around it, or `None` at the end.
pub(crate) fn line(file: &mut impl BufRead) -> Result<Option<String>> {
    let (mut bytes, most) = (Vec::new(), limits::FRAME_BYTES);
    let length = file.take(most as u64 + 1).read_until(b'\n', &mut bytes)?;
    ensure!(length <= most, "it is longer than the limit of {most} bytes");
    let line = str::from_utf8(&bytes).ok().context(NOT_UTF8)?;
    // Joining files leaves their byte-order marks at the starts of lines.
    Ok((length > 0).then(|| line.trim_start_matches('\u{feff}').trim().to_owned()))
}

/// The lines that are not blank.
pub(crate) fn lines(mut file: impl BufRead) -> impl Iterator<Item = Result<(Position, String)>> {
    let positions = (1..).map(Position::Line);
    let all =
        positions.map_while(move |at| Some(line(&mut file).context(at).transpose()?.map(|it| (at, it))));
    all.filter(|line| !matches!(line, Ok((_, text)) if text.is_empty()))
}
