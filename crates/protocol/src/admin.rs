//! The operations on a connection and on the daemon itself, and their replies.

use crate::{Member, Name, Tier, UserId, arguments, reply, text_enum};

arguments! {
    #[derive(Default)]
    pub struct Hello {
        pub protocol: Option<u64>,
        pub user: Option<UserId>,
        pub agent: Option<Name>,
        pub token: Option<Name>,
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
        /// The user's own; nothing is told of other users.
        pub memories: u64,
        pub unembedded: u64,
        /// The user's expired memories that are hidden and not yet freed.
        pub expired: u64,
        pub model: ModelInfo,
        pub tiers: Vec<TierInfo>,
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
        /// `durable` or `volatile`.
        pub durability: String,
        pub capabilities: Vec<String>,
        /// The user's memories in this tier.
        pub memories: u64,
    }
}
