//! The limits that apply across all connections.

use std::time::Duration;

/// The RAM that all large requests may hold at once. Unread replies may hold as much again.
pub const BUDGET_BYTES: usize = 2 * memoryd_protocol::limits::FRAME_BYTES;
/// A client is disconnected if it takes this long to send one request, or to read any byte of a reply.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the requests in flight have to finish when the daemon stops.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
/// The limit on concurrent backups and restores.
pub const MAX_TRANSFERS: usize = 4;
/// How many extra connections are accepted over the limit, to be refused or to serve `status` or `stop`.
pub const RESERVED_CONNECTIONS: usize = 64;
/// How long a reserved connection may wait between requests.
pub const RESERVED_IDLE_TIME: Duration = Duration::from_secs(1);
/// How long a reserved connection may stay open.
pub const RESERVED_TIME: Duration = Duration::from_secs(60);
