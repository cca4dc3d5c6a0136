//! Where memoryd's files are. Every process of an OS user gets the same answer, whatever its environment.
//!
//! MCP hosts, cron and `ssh` pass `HOME` and few other variables. So when an XDG variable moves a folder,
//! the binary leaves a link to the new place in the default one, and processes without the variable follow it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub const SETTINGS_FILE: &str = "config.toml";
pub const KEY_FILE: &str = "key";
pub const STORE_FOLDER: &str = "data";
pub const SOCKET_FILE: &str = "memoryd.sock";
const MOVED_LINK: &str = "moved-to";

/// A folder that an XDG variable can move.
#[derive(Clone, Debug)]
pub struct Folder {
    /// The folder's path when no variable is set.
    pub default: PathBuf,
    /// The path that this process's variable names, if it differs from the default.
    pub named: Option<PathBuf>,
}

/// The XDG specification says to ignore a relative path.
pub fn xdg_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Whether both paths lead to one existing file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|found| Some(found) == identity(b))
}

impl Folder {
    fn fixed(default: PathBuf) -> Self {
        Self { default, named: None }
    }

    fn movable(default: PathBuf, variable: &str) -> Self {
        let named = xdg_variable(variable).map(|base| base.join("memoryd"));
        Self { named: named.filter(|named| *named != default && !is_same_file(named, &default)), default }
    }

    pub fn link(&self) -> PathBuf {
        self.default.join(MOVED_LINK)
    }

    /// Returns the path to which some process's variable has moved the folder.
    pub fn moved(&self) -> Option<PathBuf> {
        fs::read_link(self.link()).ok().map(|target| self.default.join(target))
    }

    /// Returns the folder in which a process without the variable finds `entry`.
    pub fn shared_folder_with(&self, entry: &str) -> Option<PathBuf> {
        self.moved().into_iter().chain([self.default.clone()]).find(|folder| folder.join(entry).exists())
    }

    /// Returns the folder that the variable names, if it has `entry`.
    pub fn named_folder_with(&self, entry: &str) -> Option<PathBuf> {
        self.named.clone().filter(|folder| folder.join(entry).exists())
    }

    /// Returns the folder that has `entry`, or else the one in which to create it.
    pub fn folder_for(&self, entry: &str) -> PathBuf {
        let found = self.named_folder_with(entry).or_else(|| self.shared_folder_with(entry));
        let moved = || self.moved().filter(|folder| folder.is_dir());
        found.or_else(moved).or_else(|| self.named.clone()).unwrap_or_else(|| self.default.clone())
    }

    /// Returns the folder whose `entry` other processes use, if this process uses a different copy.
    pub fn conflicting_folder(&self, entry: &str) -> Option<PathBuf> {
        let own = self.named_folder_with(entry)?.join(entry);
        self.shared_folder_with(entry).filter(|shared| !is_same_file(&own, &shared.join(entry)))
    }
}

#[derive(Clone, Debug)]
pub struct Folders {
    /// Holds the settings and the key.
    pub config: Folder,
    /// Holds the store and the log.
    pub state: Folder,
    /// Whether `MEMORYD_HOME` selects a separate instance, with its own store and daemon.
    pub is_separate: bool,
}

impl Folders {
    pub fn find() -> io::Result<Self> {
        if let Some(home) = env::var_os("MEMORYD_HOME").filter(|home| !home.is_empty()) {
            let home = Folder::fixed(std::path::absolute(home)?);
            return Ok(Self { config: home.clone(), state: home, is_separate: true });
        }
        let home =
            env::home_dir().ok_or_else(|| io::Error::other("there is no home folder; set MEMORYD_HOME"))?;
        Ok(if cfg!(target_os = "macos") {
            Self {
                config: Folder::fixed(home.join("Library/Preferences/memoryd")),
                state: Folder::fixed(home.join("Library/Application Support/memoryd")),
                is_separate: false,
            }
        } else {
            Self {
                config: Folder::movable(home.join(".config/memoryd"), "XDG_CONFIG_HOME"),
                state: Folder::movable(home.join(".local/share/memoryd"), "XDG_DATA_HOME"),
                is_separate: false,
            }
        })
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.folder_for(SETTINGS_FILE).join(SETTINGS_FILE)
    }

    /// The path that leads to the store's daemon, whichever other socket that daemon also serves.
    ///
    /// It stays in the default folder when the store moves. The exceptions are a variable that names a second
    /// store, which has its own daemon, and a home in which the default folder cannot be created.
    pub fn socket(&self) -> PathBuf {
        let state = &self.state;
        let uses_named_folder = state.conflicting_folder(STORE_FOLDER).is_some() || !state.default.is_dir();
        state.named.as_ref().filter(|_| uses_named_folder).unwrap_or(&state.default).join(SOCKET_FILE)
    }
}
