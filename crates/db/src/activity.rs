//! Tracks whether clients are making some kind of request, so that background work can slow down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// After a request, more are expected for this long.
const EXPECTED_FOR: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Activity {
    is_noted: AtomicBool,
    last_seen: Mutex<Option<Instant>>,
}

impl Activity {
    pub fn note(&self) {
        self.is_noted.store(true, Ordering::Relaxed);
    }

    pub fn is_recent(&self) -> bool {
        let mut last_seen = self.last_seen.lock();
        if self.is_noted.swap(false, Ordering::Relaxed) {
            *last_seen = Some(Instant::now());
        }
        last_seen.is_some_and(|at| at.elapsed() < EXPECTED_FOR)
    }
}
