//! What the daemon keeps in RAM only to report it.

use std::sync::Arc;
use std::time::Instant;

use memoryd_protocol::Alert;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::connections::Connections;
use super::size_stats::SizeStatsCache;
use crate::tasks::status::TaskStatus;

pub struct Monitor {
    pub started: Instant,
    pub connections: Connections,
    pub sizes: SizeStatsCache,
    pub tasks: Arc<TaskStatus>,
    /// The active alerts.
    pub alerts: watch::Sender<Vec<Alert>>,
    /// The reasons why the configuration file is not wholly in force.
    pub notices: Mutex<Vec<String>>,
}

impl Monitor {
    pub fn new(tasks: Arc<TaskStatus>) -> Self {
        Self {
            started: Instant::now(),
            connections: Connections::default(),
            sizes: SizeStatsCache::default(),
            tasks,
            alerts: watch::Sender::default(),
            notices: Mutex::default(),
        }
    }
}
