//! The bounds that hold across all connections.

use std::time::Duration;

/// The RAM that all large requests may hold at once. Unread replies may hold as much again.
pub const BUDGET_BYTES: usize = 2 * memoryd_protocol::limits::FRAME_BYTES;
/// A client is disconnected if it takes this long to send one request, or to read any byte of a reply.
pub const STALL: Duration = Duration::from_secs(30);
/// How long the requests in flight have to finish when the daemon stops.
pub const GRACE: Duration = Duration::from_secs(20);
/// The most connections that may have a backup or a restore under way.
pub const TRANSFERS: usize = 4;
/// The most connections beyond the limit. Each is told why it is refused, or serves `status` or `stop`.
pub const RESERVED_CONNECTIONS: usize = 64;
/// How long such a connection may wait between requests, and how long it may last in all.
pub const RESERVED_IDLE_TIME: Duration = Duration::from_secs(1);
pub const RESERVED_TIME: Duration = Duration::from_secs(60);
