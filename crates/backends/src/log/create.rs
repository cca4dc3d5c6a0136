//! Writes a new log from the contents of another store.

use std::sync::Arc;

use memoryd_store::{Bytes, Change, Head, Result};

use super::appender::Appender;
use super::entry::{NewEntry, Value};
use super::folder::Folder;
use super::keys::{Key, change_key, record_key};
use super::position::{LogState, Position};
use super::segments::Segments;
use crate::disk;
use crate::encoding::encode;

const ENTRY_BYTES: usize = 2 << 20;

/// Writes and syncs a log with these records at `head`. Any earlier log and index in the folder are removed.
///
/// `changes` are the entries of the change log after revision `trimmed`.
pub fn create(
    folder: &Folder,
    head: Head,
    trimmed: u64,
    records: impl Iterator<Item = Result<(Bytes, Bytes)>>,
    changes: impl Iterator<Item = Change>,
) -> Result<()> {
    disk::remove_if_exists(&folder.index())?;
    disk::remove_if_exists(&folder.log())?;
    disk::create_folder(&folder.log())?;
    let mut appender = Appender::open(Arc::new(Segments::list(folder.log())?), Position::default(), false)?;
    let keyring_checksum = folder.keyring().checksum_at(head)?;
    let mut state = LogState { head, keyring_checksum, trimmed, ..LogState::default() };

    let records = records.map(|record| record.map(|(key, value)| (record_key(&key), value.into_vec())));
    let changes = changes.map(|change| Ok((change_key(change.head.revision), encode(&change))));
    let mut values = records.chain(changes).peekable();
    while state.sequence == 0 || values.peek().is_some() {
        let mut group: Vec<(Key, Vec<u8>)> = Vec::new();
        let mut bytes = 0;
        while let Some((key, value)) = values.next_if(|_| bytes < ENTRY_BYTES).transpose()? {
            bytes += key.len() + value.len();
            group.push((key, value));
        }
        state.sequence += 1;
        let listed = group.iter().map(|(key, value)| (key.clone(), Some(Value::new(value))));
        appender.append(NewEntry::new(state, listed)?)?;
    }
    appender.cut_off()?;
    disk::sync(&folder.path)
}
