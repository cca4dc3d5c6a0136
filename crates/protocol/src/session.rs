//! The operations on a session as a whole.

use crate::checks::check_count;
use crate::{Member, Millis, Name, Result, Selection, Tier, arguments, limits, reply};

arguments! {
    #[derive(Default)]
    pub struct ListSessions checked by ListSessions::check {
        pub limit: Option<u64>,
        pub cursor: Option<String>,
        pub consistent: Option<bool>,
        ..selection: Selection,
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
        /// The number of turns to keep.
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

impl TierCounts {
    pub fn of(&mut self, tier: Tier) -> &mut u64 {
        match tier {
            Tier::Working => &mut self.working,
            Tier::Session => &mut self.session,
            Tier::Discovery => &mut self.discovery,
            Tier::User => &mut self.user,
        }
    }

    pub fn each(&self) -> [(Tier, u64); 4] {
        std::array::from_fn(|at| (Tier::ALL[at], *self.clone().of(Tier::ALL[at])))
    }
}

reply! {
    pub struct SessionInfo {
        pub session: Name,
        pub memories: u64,
        pub counts: TierCounts,
        pub agents: Vec<Name>,
        /// The earliest `observed_at` in the session. `last_activity` is the latest.
        pub first_activity: Millis,
        pub last_activity: Millis,
    }
}

reply! {
    pub struct Sessions {
        /// The sessions, with the most recently active first.
        pub sessions: Vec<SessionInfo>,
        pub cursor: Option<String>,
    }
}

reply! {
    pub struct Cleared {
        pub cleared: u64,
    }
}
