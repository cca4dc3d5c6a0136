//! Tracks whether memories are being read, so that background work can slow down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// After a read, more reads are expected for this long.
const READS_EXPECTED_FOR: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ReadActivity {
    has_been_read: AtomicBool,
    read_at: Mutex<Option<Instant>>,
}

impl ReadActivity {
    pub(crate) fn note_read(&self) {
        self.has_been_read.store(true, Ordering::Relaxed);
    }

    pub fn has_readers(&self) -> bool {
        let mut read_at = self.read_at.lock();
        if self.has_been_read.swap(false, Ordering::Relaxed) {
            *read_at = Some(Instant::now());
        }
        read_at.is_some_and(|at| at.elapsed() < READS_EXPECTED_FOR)
    }
}
