//! The operations on a session as a whole.

use crate::read::check_count;
use crate::{Member, Millis, Name, Result, arguments, limits, reply};

arguments! {
    #[derive(Default)]
    pub struct ListSessions checked by ListSessions::check {
        pub limit: Option<u64>,
        pub cursor: Option<String>,
        pub consistent: Option<bool>,
    }
}

impl ListSessions {
    fn check(&self) -> Result<()> {
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}

arguments! {
    pub struct DescribeSession {
        pub session: Name,
        pub consistent: Option<bool>,
    }
}

arguments! {
    pub struct PruneSession {
        pub session: Name,
        /// Turns.
        pub keep_last: u64,
        pub request_key: Option<Name>,
    }
}

arguments! {
    pub struct EndSession {
        pub session: Name,
        pub request_key: Option<Name>,
    }
}

reply! {
    #[derive(Default)]
    pub struct TierCounts {
        pub working: u64,
        pub session: u64,
        pub discovery: u64,
        pub user: u64,
    }
}

reply! {
    pub struct SessionInfo {
        pub session: Name,
        pub memories: u64,
        pub counts: TierCounts,
        pub agents: Vec<Name>,
        /// By `observed_at`.
        pub first_activity: Millis,
        pub last_activity: Millis,
    }
}

reply! {
    pub struct Sessions {
        /// The latest active first.
        pub sessions: Vec<SessionInfo>,
        pub cursor: Option<String>,
    }
}

reply! {
    pub struct Cleared {
        pub cleared: u64,
    }
}
