//! Fetches a model's files into the Hugging Face cache, where other programs share them.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use ureq::http::{Method, Request, Response, StatusCode, Uri};

use crate::error::Error;
use crate::files::{self, CONFIG, POOLING, TOKENIZER, WEIGHTS};
use crate::http::{self, variable};

pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

/// The default model is pinned to a revision, and each of its files to a size and a checksum.
const DEFAULT_REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_FILES: [(&str, u64, &str); 2] = [
    (TOKENIZER, 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    (WEIGHTS[0], 22_972_370, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
];

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_REDIRECTS: usize = 10;
const CONNECT_TIME: Duration = Duration::from_secs(20);
const HEAD_TIME: Duration = Duration::from_secs(60);
const DOWNLOAD_TIME: Duration = Duration::from_secs(3600);

/// Whether `HF_HUB_OFFLINE` forbids downloads.
pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// Reads the same variables, in the same order, as Hugging Face's own library.
fn cache_folder() -> Result<PathBuf, Error> {
    let under = |name, rest| variable(name).map(|folder| PathBuf::from(folder).join(rest));
    under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| env::home_dir().map(|home| home.join(".cache/huggingface/hub")))
        .ok_or_else(|| Error("there is no home folder to keep the model in; set HF_HOME".into()))
}

/// Whether `part` is safe to use in a path or a URL without escaping.
fn is_safe_name(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

struct RemoteFile {
    name: &'static str,
    /// The size is 0 if the hub does not report it.
    bytes: u64,
    /// The hub reports a checksum only for large files.
    sha256: Option<String>,
}

impl RemoteFile {
    fn is_at(&self, path: &Path) -> bool {
        let found = fs::File::open(path).and_then(|file| files::sha256(file, |_| Ok(())));
        found.is_ok_and(|found| self.sha256.as_ref().is_none_or(|expected| *expected == found))
    }
}

fn default_files() -> Vec<RemoteFile> {
    DEFAULT_FILES.map(|(name, bytes, sha256)| RemoteFile { name, bytes, sha256: Some(sha256.into()) }).into()
}

#[derive(Clone, Debug)]
pub struct Repository {
    name: String,
    revision: Option<String>,
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        match &self.revision {
            Some(revision) => write!(formatter, "@{revision}"),
            None => Ok(()),
        }
    }
}

impl Repository {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (name, revision) = text.split_once('@').map_or((text, None), |(name, it)| (name, Some(it)));
        match name.split_once('/') {
            Some((owner, model)) if [owner, model].into_iter().chain(revision).all(is_safe_name) => {
                Ok(Self { name: name.into(), revision: revision.map(Into::into) })
            }
            _ => Err(Error("it must be OWNER/NAME on Hugging Face, or a folder such as ./model".into())),
        }
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT_MODEL && self.revision.is_none()
    }

    fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    fn home(&self) -> Result<PathBuf, Error> {
        Ok(cache_folder()?.join(format!("models--{}", self.name.replace('/', "--"))))
    }

    /// Names the file that pins the first commit used, since stored vectors cannot follow a moving branch.
    fn pin(&self) -> String {
        format!("refs/memoryd-{}", self.revision())
    }

    /// Returns the cached model's folder without verifying it. [`Self::is_intact`] checks the files.
    pub fn cached(&self) -> Option<PathBuf> {
        let home = self.home().ok()?;
        let read = |reference: String| fs::read_to_string(home.join(reference)).ok();
        let others =
            || is_offline().then(|| read(format!("refs/{}", self.revision())).or(self.revision.clone()))?;
        let commit =
            if self.is_default() { DEFAULT_REVISION.into() } else { read(self.pin()).or_else(others)? };
        Some(home.join("snapshots").join(commit.trim())).filter(|folder| files::weights_in(folder).is_ok())
    }

    /// Verifies the default model's checksums. Other models are verified only during their download.
    pub fn is_intact(&self, folder: &Path) -> bool {
        !self.is_default() || default_files().iter().all(|file| file.is_at(&folder.join(file.name)))
    }

    /// Calls `progress` with the downloaded and total bytes. A file that fails its checksum is not kept.
    pub fn download(&self, mut progress: impl FnMut(u64, u64)) -> Result<(), Error> {
        let (commit, wanted) =
            if self.is_default() { (DEFAULT_REVISION.into(), default_files()) } else { self.list()? };
        let home = self.home()?;
        let total = wanted.iter().map(|file| file.bytes).sum();
        let mut done = 0;
        for file in wanted {
            let path = home.join("snapshots").join(&commit).join(file.name);
            let mut arrived = |bytes| {
                done += bytes;
                progress(done.min(total), total);
            };
            if file.is_at(&path) {
                arrived(file.bytes);
                continue;
            }
            save(&path, |saved| self.fetch(&commit, &file, saved, &mut arrived))
                .map_err(|error| Error(format!("cannot download {} of {self}: {error}", file.name)))?;
        }
        let pin = home.join(self.pin());
        save(&pin, |saved| saved.write_all(commit.as_bytes())).map_err(|error| files::error_at(&pin, error))
    }

    /// Follows redirects, such as from a repository's old name. The token is sent only to the hub itself.
    fn request(&self, method: Method, revision: &str, file: &str) -> io::Result<Response<ureq::Body>> {
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let first = format!("{}/{}/resolve/{revision}/{file}", hub.trim_end_matches('/'), self.name);
        let first: Uri = first.parse().map_err(io::Error::other)?;
        let mut url = first.clone();
        let timeout = if method == Method::HEAD { HEAD_TIME } else { DOWNLOAD_TIME };
        for _ in 0..=MAX_REDIRECTS {
            let agent =
                http::agent_for(&url).timeout_connect(Some(CONNECT_TIME)).timeout_global(Some(timeout));
            let mut request = Request::builder().method(&method).uri(&url);
            if let Some(token) =
                variable("HF_TOKEN").filter(|_| !self.is_default() && http::is_same_origin(&url, &first))
            {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let request = request.body(()).map_err(io::Error::other)?;
            let answer = agent.build().new_agent().run(request).map_err(ureq::Error::into_io)?;
            let location = answer.headers().get("location").filter(|_| answer.status().is_redirection());
            let Some(next) = location.and_then(|location| http::resolve(&url, location.to_str().ok()?))
            else {
                return Ok(answer);
            };
            // A large file's size and checksum are on the hub's redirect, and not on the answer that it leads to.
            let has = |name| answer.headers().contains_key(name);
            let describes_file =
                has("x-repo-commit") && (has("x-linked-etag") || !http::is_same_origin(&url, &next));
            if method == Method::HEAD && describes_file {
                return Ok(answer);
            }
            url = next;
        }
        Err(io::Error::other(format!("the hub redirects more than {MAX_REDIRECTS} times")))
    }

    /// Returns the commit and the file's details, or `None` if the repository has no such file.
    fn describe(&self, revision: &str, name: &'static str) -> Result<Option<(String, RemoteFile)>, Error> {
        let failed = |problem: String| Error(format!("cannot download {self}: {problem}"));
        let answer = self.request(Method::HEAD, revision, name).map_err(|error| failed(error.to_string()))?;
        let status = answer.status();
        let header = |name| answer.headers().get(name)?.to_str().ok();
        match header("x-repo-commit").filter(|commit| is_safe_name(commit)) {
            _ if status == StatusCode::NOT_FOUND => Ok(None),
            Some(commit) if status.is_success() || status.is_redirection() => {
                let own = |name| header(name).filter(|_| status.is_success());
                let bytes =
                    header("x-linked-size").or(own("content-length")).and_then(|size| size.parse().ok());
                let tag = header("x-linked-etag").or(own("etag")).map(|tag| tag.trim_matches('"'));
                let sha256 = tag.filter(|tag| tag.len() == 64).map(Into::into);
                Ok(Some((commit.into(), RemoteFile { name, bytes: bytes.unwrap_or(0), sha256 })))
            }
            _ => Err(failed(format!(
                "the hub answers {status}; check the name, and HF_TOKEN for a private model"
            ))),
        }
    }

    fn list(&self) -> Result<(String, Vec<RemoteFile>), Error> {
        let missing_error = || files::no_model_in(self);
        let (commit, tokenizer) = self.describe(self.revision(), TOKENIZER)?.ok_or_else(missing_error)?;
        let find = |name| self.describe(&commit, name).map(|found| found.map(|(_, file)| file)).transpose();
        let weights = WEIGHTS.into_iter().find_map(find).ok_or_else(missing_error)?;
        let wanted = [CONFIG, POOLING].into_iter().filter_map(find).chain([Ok(tokenizer), weights]);
        let wanted = wanted.collect::<Result<_, _>>()?;
        Ok((commit, wanted))
    }

    fn fetch(
        &self,
        commit: &str,
        file: &RemoteFile,
        to: &mut dyn Write,
        mut arrived: impl FnMut(u64),
    ) -> io::Result<()> {
        let answer = self.request(Method::GET, commit, file.name)?;
        if !answer.status().is_success() {
            return Err(io::Error::other(format!("the hub answers {}", answer.status())));
        }
        let body =
            answer.into_body().into_reader().take(if file.bytes > 0 { file.bytes } else { MAX_FILE_BYTES });
        let found = files::sha256(body, |part| to.write_all(part).map(|()| arrived(part.len() as u64)))?;
        match &file.sha256 {
            Some(expected) if *expected != found => Err(io::Error::other("it does not match its checksum")),
            _ => Ok(()),
        }
    }
}

/// Writes a file atomically.
fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    write(&mut file)?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
