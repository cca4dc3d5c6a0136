//! SQLite, with a write-ahead log that is synced at every commit.

use std::path::PathBuf;
use std::time::Duration;

use memoryd_store::{
    Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result, consecutive_changes, page, scan_end,
    scan_start,
};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};

use crate::disk;
use crate::encoding::{decode, encode};
use crate::keyring_file::KeyringFile;

/// The number of idle read connections that stay open. Each has a cache of 2 MB.
const IDLE_READERS: usize = 4;

/// Incremental vacuuming lets commits continue during a `reclaim`.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY NOT NULL, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS log (revision INTEGER PRIMARY KEY, change BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS head (one INTEGER PRIMARY KEY CHECK (one = 1), head BLOB NOT NULL);";

pub struct SqliteBackend {
    folder: PathBuf,
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Writer>,
}

struct Writer {
    connection: Connection,
    /// Whether a staged keyring may still need to be installed or removed.
    has_staged_keyring: bool,
}

fn from_sqlite(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Error::Corrupt(format!("SQLite: {error}"))
        }
        _ => Error::Unavailable(format!("SQLite: {error}")),
    }
}

fn connect(folder: &std::path::Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(folder.join("store.db"))?;
    connection.busy_timeout(Duration::from_secs(5)).map(|()| connection)
}

fn read_head(connection: &Connection) -> Result<Head> {
    let mut select = connection.prepare_cached("SELECT head FROM head").map_err(from_sqlite)?;
    let head: Option<Vec<u8>> = select.query_row([], |row| row.get(0)).optional().map_err(from_sqlite)?;
    head.map_or(Ok(Head::default()), |head| decode(&head))
}

fn write(connection: &Connection, head: Head, batch: &Batch) -> rusqlite::Result<()> {
    let mut put = connection.prepare_cached(
        "INSERT INTO records VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
    )?;
    let mut delete = connection.prepare_cached("DELETE FROM records WHERE key = ?")?;
    for (key, value) in &batch.records {
        match value {
            Some(value) => put.execute([&key[..], &value[..]])?,
            None => delete.execute([&key[..]])?,
        };
    }
    let change = params![head.revision as i64, encode(&batch.change(head.revision))];
    connection.prepare_cached("INSERT INTO log VALUES (?, ?)")?.execute(change)?;
    connection.prepare_cached("REPLACE INTO head VALUES (1, ?)")?.execute([encode(&head)]).map(drop)
}

impl SqliteBackend {
    pub fn open(folder: PathBuf) -> Result<Self> {
        disk::create_folder(&folder)?;
        // SQLite gives its other files the mode of this one.
        disk::open_private(&folder.join("store.db"))?;
        disk::sync(&folder.join(".."))?;
        let writer = connect(&folder).map_err(from_sqlite)?;
        writer.execute_batch(SCHEMA).map_err(from_sqlite)?;
        KeyringFile(&folder).recover(read_head(&writer)?)?;
        let writer = Mutex::new(Writer { connection: writer, has_staged_keyring: false });
        Ok(Self { folder, readers: Mutex::default(), writer })
    }

    /// Runs `read` in a transaction, so that it sees the store as of one commit.
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| connect(&self.folder), Ok).map_err(from_sqlite)?;
        let answer = read(&*connection.transaction().map_err(from_sqlite)?);
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(connection);
        }
        answer
    }
}

impl Backend for SqliteBackend {
    fn head(&self) -> Result<Head> {
        self.read(read_head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.read(|connection| {
            let mut select =
                connection.prepare_cached("SELECT value FROM records WHERE key = ?").map_err(from_sqlite)?;
            let get =
                |key: &Bytes| select.query_row([&key[..]], |row| row.get::<_, Vec<u8>>(0).map(Bytes::from));
            keys.iter().map(get).map(|value| value.optional().map_err(from_sqlite)).collect()
        })
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.read(|connection| {
            let select = "SELECT key, value FROM records WHERE key >= ? AND key < ? ORDER BY key";
            let mut select = connection.prepare_cached(select).map_err(from_sqlite)?;
            let rows = select.query_map([scan_start(prefix, after), scan_end(prefix)], |row| {
                Ok((row.get::<_, Vec<u8>>(0)?.into(), row.get::<_, Vec<u8>>(1)?.into()))
            });
            page(rows.map_err(from_sqlite)?.map(|row| row.map_err(from_sqlite)), limit)
        })
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let Writer { connection, has_staged_keyring } = &mut *self.writer.lock();
        let keyring = KeyringFile(&self.folder);
        let transaction =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(from_sqlite)?;
        let found = read_head(&transaction)?;
        let head = expected.after(batch);
        if *has_staged_keyring {
            keyring.finish_staged(found)?;
            *has_staged_keyring = false;
        }
        if found != expected {
            return Ok(Outcome::Conflict);
        }
        disk::check_free_space_for_database(&self.folder, batch)?;
        if let Some(new) = &batch.keyring {
            *has_staged_keyring = true;
            keyring.stage(head, new)?;
        }
        write(&transaction, head, batch).map_err(from_sqlite)?;
        let finish_staged = |()| if *has_staged_keyring { keyring.finish_staged(head) } else { Ok(()) };
        if let Err(error) = transaction.commit().map_err(from_sqlite).and_then(finish_staged) {
            tracing::error!(%error, "a commit failed part-way");
            return Ok(Outcome::Unknown);
        }
        *has_staged_keyring = false;
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.read(|connection| {
            let select = "SELECT change FROM log WHERE revision > ? ORDER BY revision";
            let mut select = connection.prepare_cached(select).map_err(from_sqlite)?;
            let rows =
                select.query_map([after as i64], |row| row.get::<_, Vec<u8>>(0)).map_err(from_sqlite)?;
            let found =
                rows.take(limit).map(|row| decode(&row.map_err(from_sqlite)?)).collect::<Result<_>>()?;
            Ok(consecutive_changes(after, limit, read_head(connection)?.revision, found))
        })
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.writer
            .lock()
            .connection
            .execute("DELETE FROM log WHERE revision <= ?", [revision as i64])
            .map(drop)
            .map_err(from_sqlite)
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        KeyringFile(&self.folder).read()
    }

    fn reclaim(&self) -> Result<()> {
        let step = |connection: &Connection| {
            // The pragma returns a row for each page that it frees.
            let freed =
                connection.prepare("PRAGMA incremental_vacuum(1024)")?.query_map([], |_| Ok(()))?.count();
            if freed == 0 {
                connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
            }
            Ok(freed)
        };
        while step(&self.writer.lock().connection).map_err(from_sqlite)? > 0 {}
        Ok(())
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(disk::bytes_under(&self.folder))
    }

    fn info(&self) -> Info {
        Info::durable("sqlite", rusqlite::version())
    }
}
