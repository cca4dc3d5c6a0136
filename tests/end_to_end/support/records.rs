//! Damages chosen records of the default backend, in place.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memoryd_backends::BackendSpec;
use memoryd_protocol::Id;

use super::{Home, Value, files_under};

/// A byte in the middle of a stored record.
pub struct StoredByte(std::path::PathBuf, u64);

impl StoredByte {
    /// A second call undoes the first. The daemon may be running.
    pub fn flip(&self) {
        let file = File::options().read(true).write(true).open(&self.0).unwrap();
        let mut byte = [0];
        file.read_exact_at(&mut byte, self.1)
            .and_then(|()| file.write_all_at(&[byte[0] ^ 1], self.1))
            .unwrap();
    }
}

/// Finds the last record whose backend key passes `is_wanted`. No daemon may be running.
pub fn stored_record(home: &Home, is_wanted: impl Fn(&[u8]) -> bool) -> StoredByte {
    let backend = "sled".parse::<BackendSpec>().unwrap().open(&home.path("data")).unwrap();
    let next =
        |after: Option<&[u8]>| Some(backend.scan(b"", after, 1000).unwrap()).filter(|page| !page.is_empty());
    let pages = std::iter::successors(next(None), |page| next(Some(&page[page.len() - 1].0)));
    let (_, value) = pages.flatten().filter(|(key, _)| is_wanted(key)).last().unwrap();
    let find = |(path, bytes): (_, Vec<u8>)| {
        let start = bytes.windows(value.len()).rposition(|window| window[..17] == value[..17])?;
        Some(StoredByte(path, (start + value.len() / 2) as u64))
    };
    files_under(&home.path("data/log")).into_iter().rev().find_map(find).unwrap()
}

/// Finds a user's record by its kind, as `docs/storage.md` lists them, and by its memory's id if it has one.
pub fn user_record(home: &Home, kind: u8, id: Option<&Value>) -> StoredByte {
    let name = id.map(|id| id.as_str().unwrap().parse::<Id>().unwrap().to_bytes());
    stored_record(home, |key| key.get(17) == Some(&kind) && name.is_none_or(|name| key.ends_with(&name)))
}
