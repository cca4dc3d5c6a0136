//! The operations on a connection and on the daemon itself, and their replies.

use crate::{Id, Member, Millis, Name, Tier, UserId, arguments, reply, text_enum};

arguments! {
    #[derive(Default)]
    pub struct Hello {
        pub protocol: Option<u64>,
        pub user: Option<UserId>,
        pub agent: Option<Name>,
        pub token: Option<Name>,
        /// If the daemon has its limit of connections, asks for one that takes only `info`, `stats` and `stop`.
        pub reserved: Option<bool>,
    }
}

reply! {
    pub struct Welcome {
        pub protocol: u64,
        pub version: String,
        pub user: UserId,
    }
}

arguments! {
    #[derive(Default)]
    pub struct Info {}
}

arguments! {
    #[derive(Default)]
    pub struct Stop {}
}

reply! {
    pub struct Stopping {
        pub pid: u64,
    }
}

reply! {
    pub struct DaemonInfo {
        pub version: String,
        pub protocol: u64,
        pub pid: u64,
        pub uptime_ms: u64,
        pub user: UserId,
        /// The number of this user's memories. The reply reveals nothing about other users.
        pub memories: u64,
        pub unembedded: u64,
        /// The user's expired memories that are hidden and not yet freed.
        pub expired: u64,
        /// Whether most of the user's memories are not English, while the model reads only English.
        pub needs_multilingual_model: Option<bool>,
        pub model: ModelInfo,
        pub tiers: Vec<TierInfo>,
        pub tasks: Vec<TaskInfo>,
        pub ram: RamInfo,
        /// The reasons why parts of the current configuration file are not in effect.
        pub notices: Vec<String>,
    }
}

text_enum! {
    pub enum ModelState {
        Downloading = "downloading",
        Ready = "ready",
        Unavailable = "unavailable",
    }
}

reply! {
    pub struct ModelInfo {
        pub name: Name,
        pub state: ModelState,
        /// The download's progress, or why the model is unavailable.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub detail: Option<String>,
    }
}

reply! {
    pub struct TierInfo {
        pub tier: Tier,
        pub backend: String,
        pub version: String,
        /// The server's URL, without its password.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        /// `durable`, `delayed` or `volatile`.
        pub durability: String,
        /// The reason why the backend is not durable.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub detail: Option<String>,
        /// The backend's capabilities, out of `shared` and `graph`.
        pub capabilities: Vec<String>,
        /// The user's memories in this tier.
        pub memories: u64,
    }
}

reply! {
    pub struct TaskInfo {
        pub name: Name,
        pub last_run: Option<Millis>,
        /// What its last run did, or why it failed.
        pub result: String,
        pub failures: u64,
        /// Whether its last run failed.
        pub failing: bool,
    }
}

reply! {
    pub struct RamInfo {
        pub resident_mb: u64,
        pub limit_mb: u64,
        pub cached_bytes: u64,
    }
}

arguments! {
    #[derive(Default)]
    pub struct Maintain {
        /// Counts what would be removed, and changes nothing.
        pub dry_run: Option<bool>,
    }
}

reply! {
    /// A memory that maintenance has removed, or would remove in a dry run.
    pub struct Going {
        pub user: UserId,
        pub id: Id,
    }
}

reply! {
    /// The report covers all users.
    #[derive(Default)]
    pub struct Maintained {
        pub expired: u64,
        pub past_retention: u64,
        /// The first few memories that expired or passed their retention.
        pub memories: Vec<Going>,
        pub recompressed: u64,
        /// This is negative if the settings now ask for less compression.
        pub bytes_saved: i64,
        pub dead_entries: u64,
        pub snapshots: u64,
        pub receipts: u64,
    }
}

arguments! {
    #[derive(Default)]
    pub struct Verify {
        pub repair: Option<bool>,
    }
}

reply! {
    pub struct Damage {
        /// This is absent if the damage belongs to no user, or the user's name is lost.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub user: Option<UserId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<Id>,
        pub problem: String,
        pub repaired: bool,
    }
}

reply! {
    /// The report covers all users.
    #[derive(Default)]
    pub struct Verified {
        pub records: u64,
        pub memories: u64,
        /// The number of faults that were not repaired.
        pub damaged: u64,
        pub repaired: u64,
        /// The first few faults, whether repaired or not.
        pub damage: Vec<Damage>,
    }
}
