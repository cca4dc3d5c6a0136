//! `notes.list`: the files that a user has notes from.

use memoryd_db::Db;
use memoryd_protocol::{ListNoteFiles, Name, Result, SyncedFile, SyncedFiles, UserId};

const DEFAULT_LIMIT: u64 = 100;

pub async fn list_note_files(db: &Db, user: &UserId, args: ListNoteFiles) -> Result<SyncedFiles> {
    db.read(&db.user(user).await?, move |reader| {
        let (index, destination) = (reader.index(), args.destination.digest());
        let table = index.table();
        let mut paths: Vec<&Name> =
            table.note_files().filter(|path| Some(*path) > args.cursor.as_ref()).collect();
        paths.sort();
        let describe = |path: &Name| {
            let notes = table
                .in_note_file(path)
                .filter(|row| row.is_visible(reader.now()))
                .filter_map(|row| row.note().cloned());
            let current =
                notes.filter(|it| it.removed_at.is_none() && it.fingerprint.destination == destination);
            SyncedFile::new(path.clone(), current.map(|note| note.fingerprint.body))
        };
        let mut all = paths.into_iter().map(describe).filter(|file| !file.sample.is_empty());
        let files: Vec<_> = all.by_ref().take(args.limit.unwrap_or(DEFAULT_LIMIT) as usize).collect();
        let cursor = all.next().and(files.last()).map(|last| last.path.clone());
        Ok(SyncedFiles { files, cursor })
    })
    .await
}
