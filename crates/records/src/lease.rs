//! The write lease of a shared store.
//!
//! A daemon whose commit met a conflict takes the lease, which makes the other daemons wait. That keeps
//! quick writes from starving a slow one.

use std::time::{Duration, Instant};

use memoryd_protocol::Result;
use memoryd_store::{Backend, WRITE_LEASE};

use crate::error::{from_store, too_busy};

/// The usual lease time, which is how long the others wait if the holder dies.
pub const SHORT_LEASE: Duration = Duration::from_secs(2);

pub const LONG_LEASE: Duration = Duration::from_secs(20);

/// How long a write waits for the lease, and how long it keeps retrying after conflicts.
pub const LEASE_TIMEOUT: Duration = Duration::from_secs(30);

const RETRY_INTERVAL: std::ops::Range<Duration> = Duration::from_micros(250)..Duration::from_millis(20);

/// Takes the write lease, which ends with this daemon's next commit or after `time`.
pub fn wait_for_write_lease(backend: &dyn Backend, time: Duration) -> Result<()> {
    let Some(leases) = backend.leases() else { return Ok(()) };
    let started = Instant::now();
    while !leases.lease(WRITE_LEASE, time).map_err(from_store)? {
        if started.elapsed() > LEASE_TIMEOUT {
            return Err(too_busy());
        }
        std::thread::sleep((started.elapsed() / 16).clamp(RETRY_INTERVAL.start, RETRY_INTERVAL.end));
    }
    Ok(())
}
