//! Plain files: `records`, which only grows until it is replaced whole, and `keyring`.
//!
//! Any beginning of `records` is the store as it once was, so it can be copied while it is in use.

mod contents;
mod entry;

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memoryd_store::{
    Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result, page, scan_end, scan_start, unbroken,
};
use parking_lot::{Mutex, RwLock};

use self::contents::Contents;
use self::entry::{Entry, MARK};
use crate::disk::{self, IoResult, KeyringFile};

/// The file is written anew once it is three times the size that it need be, and this much more.
const SLACK_BYTES: u64 = 32 << 20;
/// Records in one step of that, during which commits wait.
const STEP_RECORDS: usize = 1024;
const STEP_BYTES: u64 = 1 << 20;

pub struct FileBackend {
    folder: PathBuf,
    /// Held while the file is written anew. It has what the change log took of it the last time.
    renewing: Mutex<u64>,
    /// Taken before `contents`. It has whether the disk may differ from them, after an error.
    writing: Mutex<bool>,
    contents: RwLock<Contents>,
}

impl FileBackend {
    pub fn open(folder: PathBuf) -> Result<Self> {
        disk::create_folder(&folder)?;
        disk::sync(&folder.join(".."))?;
        let mut contents = Contents::open(&folder.join("records"))?;
        contents.read_on()?;
        KeyringFile(&folder).settle(contents.head)?;
        if KeyringFile(&folder).read()?.map(|keyring| crc32fast::hash(&keyring)) != contents.keyring_checksum
        {
            return Err(Error::Corrupt(format!(
                "the keyring and the records in {} are of different times; if it is a copy, copy it again",
                folder.display()
            )));
        }
        fs::remove_file(folder.join("records.new")).ok();
        Ok(Self {
            folder,
            renewing: Mutex::new(0),
            writing: Mutex::new(false),
            contents: RwLock::new(contents),
        })
    }

    /// A failed sync leaves pages that look written and are not, so the commit in doubt is undone.
    fn recover(&self, is_in_doubt: &mut bool) -> Result<()> {
        if *is_in_doubt {
            let contents = self.contents.read();
            contents
                .file
                .set_len(contents.length)
                .and_then(|()| contents.file.sync_data())
                .at(&contents.path)?;
            KeyringFile(&self.folder).settle(contents.head)?;
            *is_in_doubt = false;
        }
        Ok(())
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        let contents = self.contents.read();
        let Contents { file, path, length, .. } = &*contents;
        file.write_all_at(bytes, *length).and_then(|()| file.sync_data()).at(path)?;
        file.write_all_at(&MARK, length + bytes.len() as u64).at(path)?;
        let entry = contents.entry(*length)?;
        drop(contents);
        self.contents.write().apply(&entry);
        Ok(())
    }

    /// Writes what is live to `copy`. Gives the length of the old file that it then has all of.
    ///
    /// A record may be newer than that, which the entries from there on put right.
    fn copy_live(&self, copy: &Contents) -> Result<u64> {
        let contents = self.contents.read();
        let Contents { head, keyring_checksum, length, .. } = *contents;
        let logged: Vec<_> = contents.log.iter().map(|(_, offset)| *offset).collect();
        drop(contents);
        let mut output = BufWriter::new(&copy.file);
        let mut write = |records: Vec<_>, change| {
            let bytes = Entry::encode(head, keyring_checksum, &records, change);
            output.write_all(&bytes).and_then(|()| output.write_all(&MARK)).at(&copy.path)
        };
        let mut last = None::<Bytes>;
        loop {
            let records = self.scan(b"", last.as_ref().map(|key| &key[..]), STEP_RECORDS)?;
            last = records.last().map(|(key, _)| key.clone());
            write(records.into_iter().map(|(key, value)| (key, Some(value))).collect(), None)?;
            if last.is_none() {
                break;
            }
        }
        for offset in logged {
            let change = self.contents.read().entry(offset)?.table.change;
            write(Vec::new(), change)?;
        }
        output.flush().and_then(|()| copy.file.sync_data()).at(&copy.path).map(|()| length)
    }

    /// The caller holds `renewing`. Gives what the new file takes besides its records.
    fn renew(&self) -> Result<u64> {
        let path = self.folder.join("records.new");
        disk::check_room(&self.folder, self.contents.read().live_bytes + disk::LEAST_FREE_BYTES)?;
        disk::write_synced(&path, b"")?;
        let renew = || {
            let mut copy = Contents::open(&path)?;
            let copied = self.copy_live(&copy)?;
            copy.read_on()?;
            let mut is_in_doubt = self.writing.lock();
            self.recover(&mut is_in_doubt)?;
            let old = self.contents.read();
            for offset in (copied..old.length).step_by(STEP_BYTES as usize) {
                let mut bytes = vec![0; STEP_BYTES.min(old.length - offset) as usize];
                old.file.read_exact_at(&mut bytes, offset).at(&old.path)?;
                copy.file.write_all_at(&bytes, copy.length + offset - copied).at(&path)?;
            }
            copy.read_on()?;
            copy.trim(old.log.front().map_or(u64::MAX, |(first, _)| first - 1));
            copy.file.sync_data().and_then(|()| fs::rename(&path, &old.path)).at(&path)?;
            copy.path.clone_from(&old.path);
            let overhead = copy.length.saturating_sub(copy.live_bytes);
            drop(old);
            *self.contents.write() = copy;
            disk::sync(&self.folder).inspect_err(|_| *is_in_doubt = true).map(|()| overhead)
        };
        renew().inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn renew_if_due(&self) {
        let Some(mut overhead) = self.renewing.try_lock() else { return };
        let Contents { length, live_bytes, .. } = *self.contents.read();
        if length > 3 * (live_bytes + *overhead) + SLACK_BYTES {
            *overhead = self.renew().unwrap_or_else(|error| {
                tracing::warn!(%error, "the records could not be copied, so their file keeps its garbage for now");
                *overhead + SLACK_BYTES
            });
        }
    }
}

impl Backend for FileBackend {
    fn head(&self) -> Result<Head> {
        Ok(self.contents.read().head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let contents = self.contents.read();
        keys.iter()
            .map(|key| contents.records.get(key).map(|&spot| contents.value(spot)).transpose())
            .collect()
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let (contents, end) = (self.contents.read(), scan_end(prefix));
        let later = contents.records.range(Bytes::from(scan_start(prefix, after))..);
        let within = later.take_while(|(key, _)| ***key < end);
        page(within.map(|(key, &spot)| Ok((key.clone(), contents.value(spot)?))), limit)
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let (mut is_in_doubt, keyring) = (self.writing.lock(), KeyringFile(&self.folder));
        self.recover(&mut is_in_doubt)?;
        let Contents { head, keyring_checksum, .. } = *self.contents.read();
        if head != expected {
            return Ok(Outcome::Conflict);
        }
        disk::check_room_for(&self.folder, batch)?;
        let (head, new_keyring) = (head.after(batch), batch.keyring.as_ref());
        let keyring_checksum = new_keyring.map(|new| crc32fast::hash(new)).or(keyring_checksum);
        let entry = Entry::encode(head, keyring_checksum, &batch.records, Some(batch.change(head.revision)));
        *is_in_doubt = true;
        new_keyring.map_or(Ok(()), |new| keyring.stage(head, new))?;
        if let Err(error) =
            self.append(&entry).and_then(|()| new_keyring.map_or(Ok(()), |_| keyring.settle(head)))
        {
            tracing::error!(%error, "a commit failed part-way");
            return Ok(Outcome::Unknown);
        }
        *is_in_doubt = false;
        drop(is_in_doubt);
        self.renew_if_due();
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let contents = self.contents.read();
        let found = contents.changes(after).take(limit).collect::<Result<_>>()?;
        Ok(unbroken(after, limit, contents.head.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.contents.write().trim(revision);
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        KeyringFile(&self.folder).read()
    }

    fn reclaim(&self) -> Result<()> {
        let mut overhead = self.renewing.lock();
        self.renew().map(|new| *overhead = new)
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(disk::bytes_under(&self.folder))
    }

    fn info(&self) -> Info {
        Info::durable("file", env!("CARGO_PKG_VERSION"))
    }
}
