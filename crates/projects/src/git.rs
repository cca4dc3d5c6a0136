//! Asks git about a repository. Each call takes the same time however large the repository is.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

/// A repository's earliest commit is looked for among this many of its latest.
const COMMITS: &str = "--max-count=1000";

/// Returns what git prints, or `None` if it fails or is not installed.
fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).env("GIT_NO_LAZY_FETCH", "1");
    // These are set for a program that runs inside one of git's own hooks.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_COMMON_DIR");
    let output = git.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

/// A repository, by the folder of its data. All its work trees have the same one.
#[derive(Clone)]
pub struct Repository(pub PathBuf);

impl Repository {
    pub fn around(folder: &Path) -> Option<Self> {
        // Starting git takes a tenth of a hook's time, and the usual layout does not need it.
        let nearest = folder.ancestors().map(|top| top.join(".git")).find(|data| data.exists());
        let is_ours =
            |data: &Path| data.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
        match nearest.filter(|data| data.join("HEAD").is_file() && is_ours(data)) {
            Some(data) => data.canonicalize().ok().map(Self),
            None => Self::by_git(folder),
        }
    }

    fn by_git(folder: &Path) -> Option<Self> {
        git(folder, &["rev-parse", "--git-common-dir"])
            .and_then(|found| folder.join(found).canonicalize().ok())
            .map(Self)
    }

    /// Returns the repository that a remote with a local path refers to.
    pub fn at(path: &Path) -> Option<Self> {
        let with_suffix = PathBuf::from(format!("{}.git", path.display()));
        let is_top = |path: &&Path| path.join(".git").exists() || path.join("HEAD").is_file();
        Self::by_git([path, &with_suffix].into_iter().find(is_top)?)
    }

    /// Returns the main work tree, or the repository itself if it is bare or a submodule.
    pub fn folder(&self) -> &Path {
        self.0.parent().filter(|_| self.0.ends_with(".git")).unwrap_or(&self.0)
    }

    fn git(&self, arguments: &[&str]) -> Option<String> {
        git(self.folder(), arguments)
    }

    /// Returns the URL of `origin`, or of the only remote. A remote that leads to a template or to the
    /// repository that this one was forked from does not count.
    pub fn remote(&self) -> Result<Option<String>> {
        let listed =
            self.git(&["remote", "--verbose"]).context("git cannot list the repository's remotes")?;
        let remotes =
            listed.lines().filter_map(|line| Some(line.split_once(" (fetch)")?.0)?.split_once('\t'));
        let own: Vec<_> = remotes.filter(|(name, _)| !["upstream", "template"].contains(name)).collect();
        let origin = own.iter().find(|(name, _)| *name == "origin" || own.len() == 1);
        Ok(origin.map(|(_, url)| (*url).to_owned()))
    }

    pub fn early_commit(&self) -> Option<String> {
        self.git(&["rev-list", "--first-parent", COMMITS, "HEAD", "--"])?.lines().last().map(Into::into)
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        commit.bytes().all(|byte| byte.is_ascii_hexdigit()) && self.git(&["cat-file", "-e", commit]).is_some()
    }
}
