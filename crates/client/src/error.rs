//! The ways in which a call can fail.

use std::io::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The daemon answered with an error, which has a stable code.
    #[error(transparent)]
    Refused(#[from] memoryd_protocol::Error),
    #[error("cannot connect to the daemon: {0}")]
    Connect(std::io::Error),
    #[error("the socket belongs to another OS user (uid {0}), so nothing was sent to it")]
    ForeignDaemon(u32),
    /// A write may or may not have been applied. Send it again under the same `request_key`.
    #[error("the connection to the daemon was lost before it answered")]
    Disconnected,
    #[error("the daemon's reply cannot be read: {0}")]
    Unreadable(String),
}

impl Error {
    /// Whether a failure to connect means that no daemon is listening, or that it is shutting down.
    pub fn is_daemon_absent(&self) -> bool {
        match self {
            Self::Connect(error) => matches!(
                error.kind(),
                ErrorKind::NotFound
                    | ErrorKind::ConnectionRefused
                    | ErrorKind::ConnectionReset
                    | ErrorKind::WouldBlock
            ),
            other => matches!(other, Self::Disconnected),
        }
    }
}
