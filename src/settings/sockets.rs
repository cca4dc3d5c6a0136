//! The paths that lead to the daemon, and the locks that tell whether it is running.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use memoryd_client::folders::{Folders, SOCKET_FILE, STORE_FOLDER, is_same_file, xdg_variable};
use memoryd_protocol::Digest;
use rustix::process::geteuid;

use crate::files::{create_parent, replace_with_link};

#[derive(Clone)]
pub struct Sockets {
    /// The socket that commands try first. It is the standard one unless a setting names another.
    pub chosen: PathBuf,
    /// The daemon that holds the store always serves this one. No XDG variable changes it.
    pub standard: PathBuf,
    /// Links to the standard socket, in the places that this process's variables suggest.
    aliases: Vec<PathBuf>,
    /// The link in the usual runtime folder, for a process that has no `XDG_RUNTIME_DIR`.
    guessed_alias: Option<PathBuf>,
    /// Whether the standard socket is in `/tmp`, because its usual path is too long for a socket.
    is_in_tmp: bool,
}

/// The folder that systemd and elogind make for this OS user at login.
pub fn usual_runtime_folder() -> PathBuf {
    format!("/run/user/{}", geteuid().as_raw()).into()
}

/// The daemon that serves `socket` holds this lock until its process ends.
pub fn lock_of(socket: &Path) -> PathBuf {
    socket.with_added_extension("lock")
}

/// Whether two paths name the same entry, which need not exist.
fn is_same_entry(a: &Path, b: &Path) -> bool {
    let is_same_folder = a.parent().zip(b.parent()).is_some_and(|(a, b)| is_same_file(a, b));
    a == b || (is_same_folder && a.file_name() == b.file_name())
}

fn short_path_for(long: &Path) -> PathBuf {
    let digest = Digest::of(&long.to_string_lossy()).bits() as u64;
    Path::new(&format!("/tmp/memoryd-{}-{digest:016x}", geteuid().as_raw())).join(SOCKET_FILE)
}

/// Links `alias` to `socket`, unless a real socket listens there or another kind of file is in the way.
pub fn link(alias: &Path, socket: &Path) -> Result<()> {
    let is_stale = || UnixStream::connect(alias).is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused);
    let is_free = match alias.symlink_metadata().map(|file| file.file_type()) {
        Ok(kind) if kind.is_symlink() => !is_same_file(alias, socket),
        Ok(kind) => kind.is_socket() && is_stale(),
        Err(_) => true,
    };
    if is_free && !is_same_entry(alias, socket) { replace_with_link(alias, socket) } else { Ok(()) }
}

impl Sockets {
    pub fn new(folders: &Folders) -> Self {
        let (mut standard, mut aliases, mut guessed_alias) = (folders.socket(), Vec::new(), None);
        if !folders.is_separate && !cfg!(target_os = "macos") {
            let in_runtime_folder = |folder: PathBuf| folder.join("memoryd").join(SOCKET_FILE);
            aliases.extend(xdg_variable("XDG_RUNTIME_DIR").map(in_runtime_folder));
            guessed_alias = aliases.is_empty().then(|| in_runtime_folder(usual_runtime_folder()));
            let state = &folders.state;
            let moved =
                state.moved().filter(|it| it.is_dir() && state.conflicting_folder(STORE_FOLDER).is_none());
            aliases.extend(state.named.iter().chain(&moved).map(|folder| folder.join(SOCKET_FILE)));
        }
        let is_in_tmp = SocketAddr::from_pathname(&standard).is_err();
        if is_in_tmp {
            let short = short_path_for(&standard);
            aliases.push(std::mem::replace(&mut standard, short));
        }
        Self { chosen: standard.clone(), standard, aliases, guessed_alias, is_in_tmp }
    }

    pub fn choose(&mut self, socket: PathBuf) {
        if !self.aliases.iter().chain([&self.standard]).any(|known| is_same_entry(known, &socket)) {
            self.chosen = socket;
        }
    }

    /// Whether `socket` is the chosen one, or an alias of it.
    pub fn is_chosen(&self, socket: &Path) -> bool {
        socket == self.chosen || (self.chosen == self.standard && self.others().any(|alias| alias == socket))
    }

    /// The paths other than the chosen one at which the store's daemon may be listening.
    pub fn others(&self) -> impl Iterator<Item = &Path> {
        let all = [&self.standard].into_iter().chain(&self.aliases).chain(&self.guessed_alias);
        all.filter(|path| **path != self.chosen).map(PathBuf::as_path)
    }

    /// The one command that is starting a daemon holds this lock.
    pub fn start_lock(&self) -> PathBuf {
        self.standard.with_added_extension("start")
    }

    /// The file in which the service's daemon records why it could not start.
    pub fn start_error_file(&self) -> PathBuf {
        self.standard.with_added_extension("error")
    }

    pub fn clear_start_error(&self) {
        fs::remove_file(self.start_error_file()).ok();
    }

    /// Creates the standard socket's folder, and closes it to other OS users unless they share it.
    pub fn prepare_standard_folder(&self) -> Result<()> {
        let folder = create_parent(&self.standard)?;
        let found = if self.is_in_tmp { folder.symlink_metadata()? } else { folder.metadata()? };
        let is_shared = found.uid() != geteuid().as_raw() || found.mode() & 0o1000 != 0;
        ensure!(
            !(is_shared && self.is_in_tmp),
            "{} belongs to another OS user; have it removed, or set MEMORYD_HOME to a shorter path",
            folder.display()
        );
        if !is_shared && found.mode() & 0o077 != 0 {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    /// Points the aliases at the standard socket. Failures are ignored, since commands need no alias.
    pub fn link_aliases(&self) {
        for alias in &self.aliases {
            link(alias, &self.standard).ok();
        }
    }

    /// Recreates the aliases that are missing, or that point into a folder that no longer exists.
    pub fn restore_aliases(&self) {
        for alias in self.aliases.iter().chain(&self.guessed_alias) {
            let is_vacant = match fs::read_link(alias) {
                Ok(target) => !target.parent().is_some_and(Path::is_dir),
                Err(error) => error.kind() == ErrorKind::NotFound,
            };
            // Only a login may create a runtime folder.
            if is_vacant && alias.ancestors().nth(2).is_some_and(Path::is_dir) {
                replace_with_link(alias, &self.standard).ok();
            }
        }
    }
}
