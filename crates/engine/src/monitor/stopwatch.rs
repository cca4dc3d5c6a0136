//! Times requests.

use std::time::Instant;

use memoryd_db::Db;
use memoryd_protocol::UserId;

/// Records a request's time when it is dropped.
pub struct Stopwatch {
    db: Db,
    op: &'static str,
    user: UserId,
    started: Instant,
}

impl Stopwatch {
    /// Returns `None` if metrics are off.
    pub(crate) fn start(db: &Db, op: &'static str, user: &UserId, started: Instant) -> Option<Self> {
        db.settings().collects_metrics().then(|| Self { db: db.clone(), op, user: user.clone(), started })
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let took = self.started.elapsed();
        self.db.metrics().record(self.op, took);
        if let Some(user) = self.db.peek_user(&self.user) {
            user.metrics().record(self.op, took);
        }
    }
}
