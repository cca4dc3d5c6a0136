//! One function for each parser of outside input. None may panic, and each returns whether its input was
//! valid.

use std::sync::LazyLock;

use memoryd_backup::{Kind, Origin, Reader, Writer};
use memoryd_formats::{Format, Options};
use memoryd_index::{Criteria, DerivedFields, Filter, Row, Table};
use memoryd_protocol::{Digest, Memory, Raw, Result, frame};
use memoryd_seal::MasterKeys;

use crate::sample;

/// The key is fixed, so that a backup among the seeds opens in every run.
static KEYS: LazyLock<MasterKeys> =
    LazyLock::new(|| MasterKeys::read_from("00".repeat(32).as_bytes()).expect("the key has 64 digits"));

pub fn frames(body: &[u8]) -> bool {
    frame::read_request(body).map_err(|error| frame::error(frame::id_of(body), &error)).is_ok()
}

/// The index may leave a memory undecided, but must never disagree with a test of the whole record.
pub fn filters(filter: &[u8]) -> bool {
    static MEMORY: LazyLock<Memory> = LazyLock::new(sample::memory);

    let Ok(filter) = Raw::parse(filter).and_then(Filter::parse) else { return false };
    let criteria = Criteria { filter: Some(filter), ..Criteria::default() };
    let paths = vec!["meta.n".into()];
    let mut table = Table::new(paths.clone());
    table.push(&Row::new(&MEMORY, DerivedFields::default(), &paths));
    let selected = table.select(&criteria, 0);
    assert!(selected.matches.contains(0) == criteria.holds(&MEMORY) || selected.undecided.contains(0));
    true
}

pub fn import_lines(file: &[u8]) -> bool {
    let options = Options::default();
    let accepts =
        |format| memoryd_formats::read(format, file, &options).is_ok_and(|mut all| all.all(|it| it.is_ok()));
    // Any text is valid Markdown, so this result is ignored.
    accepts(Format::Markdown);
    accepts(Format::Csv) | Format::of("".as_ref(), file, &options).is_ok_and(accepts)
}

pub fn backup_of(chunk: &[u8]) -> Vec<u8> {
    let origin = Origin { store: Digest::of(&0), revision: 1, taken_at: 0 };
    let mut writer = Writer::new(Kind::Backup, KEYS.current(), origin);
    writer.add_encoded(chunk);
    writer.end();
    writer.take(usize::MAX)
}

fn read_backup(bytes: &[u8]) -> Result<()> {
    let mut reader = Reader::new(KEYS.clone());
    for part in bytes.chunks(97) {
        reader.give(part);
        while reader.next_chunk()?.is_some() {}
    }
    reader.finish()
}

/// Reads the input as a whole backup, and also as a chunk that someone with the key has sealed.
pub fn backups(input: &[u8]) -> bool {
    read_backup(input).is_ok() | read_backup(&backup_of(input)).is_ok()
}
