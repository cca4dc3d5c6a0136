//! A file of records, which can be read more than once.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use memoryd_formats::{Format, ImportItem, Options};

use crate::output;

/// The most that is copied from a pipe, or unpacked from an archive.
const MAX_COPY_BYTES: u64 = 16 << 30;

pub enum Bytes {
    /// The file is opened for each pass, since an import may name more files than can be open at once.
    At(PathBuf),
    Copied(File),
}

impl Bytes {
    /// Copies what can be read only once to an unnamed temporary file.
    pub fn copy_of(source: impl Read) -> Result<Self> {
        let mut copy = tempfile::tempfile()?;
        let length = io::copy(&mut source.take(MAX_COPY_BYTES + 1), &mut copy)?;
        ensure!(
            length <= MAX_COPY_BYTES,
            "it is larger than {MAX_COPY_BYTES} bytes; save it as a file first"
        );
        Ok(Self::Copied(copy))
    }

    fn open(&self) -> io::Result<File> {
        let mut file = match self {
            Self::At(path) => File::open(path)?,
            Self::Copied(copy) => copy.try_clone()?,
        };
        file.rewind().map(|()| file)
    }
}

pub struct RecordFile {
    /// How messages refer to it.
    pub name: Rc<str>,
    pub format: Format,
    bytes: Bytes,
    options: Options,
}

impl RecordFile {
    /// `path` gives the extension and the default name of a session.
    pub fn new(
        name: String,
        path: &Path,
        bytes: Bytes,
        format: Option<Format>,
        options: &Options,
    ) -> Result<Self> {
        let title = path.file_stem().map_or(options.title.clone(), |stem| stem.display().to_string());
        let format = format.map_or_else(|| Format::of(path, bytes.open()?, options), Ok)?;
        Ok(Self { name: name.into(), format, bytes, options: Options { title, ..options.clone() } })
    }

    pub fn read(&self, task: &'static str) -> Result<impl Iterator<Item = Result<ImportItem>>> {
        let file = self.bytes.open()?;
        let bar = output::progress(task, file.metadata()?.len(), "{bytes} of {total_bytes}")?;
        memoryd_formats::read(self.format, bar.wrap_read(file), &self.options)
    }
}
