use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use memoryd_backends::BackendSpec;
use memoryd_store::{Backend, Batch, Bytes, Outcome, Result};
use tempfile::TempDir;

pub type Records = BTreeMap<Bytes, Bytes>;

pub const BACKENDS: [&str; 2] = ["sled", "file"];

pub struct Store {
    data: TempDir,
    backend: &'static str,
}

impl Store {
    pub fn new(backend: &'static str) -> Self {
        Self { data: TempDir::new().unwrap(), backend }
    }

    pub fn spec(&self) -> BackendSpec {
        self.backend.parse().unwrap()
    }

    pub fn data(&self) -> &Path {
        self.data.path()
    }

    pub fn try_open(&self) -> Result<Box<dyn Backend>> {
        self.spec().open(self.data())
    }

    pub fn open(&self) -> Box<dyn Backend> {
        self.try_open().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.data().join(if self.backend == "file" { "file" } else { "" }).join(name)
    }

    /// Returns the files under `name`, in the order of their names.
    pub fn files(&self, name: &str) -> Vec<PathBuf> {
        files_under(&self.path(name))
    }

    pub fn bytes(&self, name: &str) -> u64 {
        self.files(name).iter().map(|path| path.metadata().map_or(0, |file| file.len())).sum()
    }

    pub fn copy(&self) -> Self {
        let copy = Self::new(self.backend);
        for path in files_under(self.data()) {
            let to = copy.data().join(path.strip_prefix(self.data()).unwrap());
            fs::create_dir_all(to.parent().unwrap()).and_then(|()| fs::copy(&path, to)).unwrap();
        }
        copy
    }

    /// Writes 30 commits that add, replace and delete records. Returns the open backend and its records.
    pub fn fill(&self) -> (Box<dyn Backend>, Records) {
        let backend = self.open();
        for n in 1..=30u8 {
            let value = Some(Bytes::from(vec![n; 40]));
            let mut records = vec![(Bytes::from([n]), value.clone()), (Bytes::from("last"), value)];
            records.extend(n.is_multiple_of(3).then(|| (Bytes::from([n - 1]), None)));
            let batch =
                Batch { id: n.into(), records, keyring: Some(Bytes::from([n; 9])), ..Batch::default() };
            assert_eq!(backend.commit(backend.head().unwrap(), &batch).unwrap(), Outcome::Committed);
        }
        let records = everything(&*backend);
        assert_eq!(records.len(), 21);
        (backend, records)
    }
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return Vec::from_iter(path.exists().then(|| path.to_owned()));
    };
    let mut files: Vec<_> = entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    files.sort();
    files
}

pub fn everything(backend: &dyn Backend) -> Records {
    let mut records = Records::new();
    loop {
        let page = backend.scan(b"", records.keys().next_back().map(|key| &key[..]), 500).unwrap();
        if page.is_empty() {
            return records;
        }
        records.extend(page);
    }
}

pub fn key(n: u32) -> Bytes {
    Bytes::from(format!("x{n:07}"))
}

pub fn commit(backend: &dyn Backend, records: impl IntoIterator<Item = (Bytes, Option<Bytes>)>) {
    let batch = Batch { id: rand::random(), records: records.into_iter().collect(), ..Batch::default() };
    assert_eq!(backend.commit(backend.head().unwrap(), &batch).unwrap(), Outcome::Committed);
}

pub fn edit(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Returns the length of a segment without the zeros that it has grown by.
pub fn used_length(path: &Path) -> usize {
    let bytes = fs::read(path).unwrap();
    bytes.windows(4).rposition(|window| window == b"\xc1m2\x01").unwrap() + 20
}

/// Returns how many of `expected` are reported as damaged. Every other record must be right.
pub fn count_damaged(backend: &dyn Backend, expected: &Records) -> usize {
    let found = everything(backend);
    assert!(found.keys().eq(expected.keys()), "a record is missing, or a deleted one is back");
    assert!(found.iter().all(|(key, value)| value.is_empty() || *value == expected[key]), "a value is wrong");
    found.values().filter(|value| value.is_empty()).count()
}
