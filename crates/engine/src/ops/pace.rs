//! Lets background work run at full speed while nothing reads, and slows it down while something does.

use std::time::{Duration, Instant};

use memoryd_db::Db;

/// A read that finds every core busy waits for a step to end, so steps are tiny while reads go on.
const RECORDS_DURING_READS: usize = 6;
const RECORDS_WHEN_IDLE: usize = 200;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub fn records_per_step(db: &Db) -> usize {
    if db.read_activity().is_recent() { RECORDS_DURING_READS } else { RECORDS_WHEN_IDLE }
}

/// While reads go on, pauses for three times as long as the step took.
pub async fn rest(db: &Db, step_started: Instant) {
    if db.read_activity().is_recent() {
        tokio::time::sleep(LONGEST_REST.min(3 * step_started.elapsed())).await;
    }
}
