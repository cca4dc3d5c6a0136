//! Has the background tasks work at full speed while nobody reads, and tread lightly while somebody does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A read that finds every core busy waits for a step to end, so beside reads a step is tiny.
const RECORDS_BESIDE_READS: usize = 6;
const RECORDS_ALONE: usize = 200;
/// After a read, more are expected for this long.
const ALERT: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pace {
    has_been_read: AtomicBool,
    read_at: Mutex<Option<Instant>>,
}

impl Pace {
    pub fn note_read(&self) {
        self.has_been_read.store(true, Ordering::Relaxed);
    }

    fn has_readers(&self) -> bool {
        let mut read_at = self.read_at.lock();
        if self.has_been_read.swap(false, Ordering::Relaxed) {
            *read_at = Some(Instant::now());
        }
        read_at.is_some_and(|at| at.elapsed() < ALERT)
    }

    pub fn records_per_step(&self) -> usize {
        if self.has_readers() { RECORDS_BESIDE_READS } else { RECORDS_ALONE }
    }

    /// Beside reads, pauses for three times as long as the step took.
    pub async fn rest(&self, step_started: Instant) {
        if self.has_readers() {
            tokio::time::sleep(LONGEST_REST.min(3 * step_started.elapsed())).await;
        }
    }
}
