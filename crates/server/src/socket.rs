//! The listening socket and its file.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use tokio::net::{UnixListener, UnixStream};

/// Dropping the socket leaves its file, since another listener may have taken the path by then.
pub struct Socket(UnixListener);

impl Socket {
    /// Listens on `path`. It removes a stale socket there, or a link to one, but never any other file.
    ///
    /// The caller must hold a lock for `path`, or two daemons could remove each other's new socket.
    pub async fn bind(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|file| !file.file_type().is_socket()) {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "a file that is not a socket is there"));
        }
        if path.symlink_metadata().is_ok() {
            match UnixStream::connect(path).await.map_err(|error| error.kind()) {
                Err(ErrorKind::ConnectionRefused | ErrorKind::NotFound) => fs::remove_file(path)?,
                _ => return Err(io::Error::new(ErrorKind::AddrInUse, "another program is listening on it")),
            }
        }
        let listener = UnixListener::bind(path)?;
        // macOS cannot set the mode before binding. Until it is set, the peer check keeps others out.
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(Self(listener))
    }

    /// Takes over a socket from a service manager, which keeps it open after the daemon exits.
    pub fn inherit(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener).map(Self)
    }

    pub(crate) async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.0.accept().await?.0)
    }
}
