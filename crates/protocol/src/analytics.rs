//! `analytics`: what a user's memories are about, and when and how they are used.

use crate::checks::check_count;
use crate::{Error, Member, Memory, Millis, Name, Packed, Result, Selection, arguments, limits, reply};

arguments! {
    #[derive(Default)]
    pub struct Analytics checked by Analytics::check {
        pub since: Option<Millis>,
        pub until: Option<Millis>,
        /// The length of each ranking.
        pub limit: Option<u64>,
        /// Any field that a filter can name.
        pub group_by: Option<Name>,
        /// An IANA time zone, which overrides the daemon's.
        pub time_zone: Option<Name>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

impl Analytics {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(10) as usize
    }

    pub fn period(&self) -> std::ops::Range<Millis> {
        self.since.unwrap_or(Millis::MIN)..self.until.unwrap_or(Millis::MAX)
    }

    fn check(&self) -> Result<()> {
        if self.period().is_empty() {
            return Err(Error::invalid("`since` must be before `until`"));
        }
        check_count("limit", self.limit, limits::REPORT_ITEMS)
    }
}

reply! {
    pub struct Analysis {
        /// This is `None` if the daemon's time zone has no name.
        pub time_zone: Option<Name>,
        /// `memories` counts those observed within the period, and `earlier` those observed before it.
        pub memories: u64,
        pub earlier: u64,
        pub sessions: u64,
        pub active_days: u64,
        pub agents: Vec<Frequency>,
        pub categories: Vec<Frequency>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub groups: Option<Vec<Frequency>>,
        /// `hours` starts at midnight, and `weekdays` starts on Monday.
        pub hours: Vec<Activity>,
        pub weekdays: Vec<Activity>,
        /// The days with any activity, in order.
        pub days: Vec<ActiveDay>,
        /// This field and the next two ignore the period.
        pub most_recalled: Vec<Recollection>,
        pub never_recalled: u64,
        pub oldest_never_recalled: Vec<Memory>,
        /// Whether a limit left out a value, a day or a memory.
        pub truncated: bool,
    }
}

reply! {
    pub struct Frequency {
        pub value: Packed,
        pub count: u64,
    }
}

reply! {
    #[derive(Copy, Default)]
    pub struct Activity {
        /// The number of memories, by their `observed_at`.
        pub writes: u64,
        /// The number of requests that returned a memory.
        pub reads: u64,
    }
}

reply! {
    pub struct ActiveDay {
        /// A date, such as 2024-05-08.
        pub day: String,
        ..activity: Activity,
    }
}

reply! {
    pub struct Recollection {
        pub memory: Memory,
        pub recalls: u64,
        pub last_recalled_at: Millis,
    }
}
