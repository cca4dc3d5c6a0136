//! The time, which tests can control.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use memoryd_protocol::{LATEST_TIME, Millis};

pub enum Clock {
    System,
    /// Stands still at the milliseconds since 1970 that this file holds.
    File(PathBuf),
}

impl Clock {
    pub fn now(&self) -> Millis {
        let now = match self {
            Self::System => {
                SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
            }
            Self::File(path) => {
                std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0)
            }
        };
        now.clamp(0, LATEST_TIME)
    }
}
