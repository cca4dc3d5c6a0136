//! `stats`: what is stored, how quickly it is served, and what is wrong.

use crate::{Kind, Member, Millis, Name, RamInfo, TaskInfo, TierCounts, UserId, arguments, reply, text_enum};

arguments! {
    #[derive(Default)]
    pub struct Stats {
        pub all_users: Option<bool>,
    }
}

reply! {
    pub struct Figures {
        /// This is `None` if the statistics cover the whole daemon.
        pub user: Option<UserId>,
        /// The number of users who have memories.
        pub users: u64,
        pub memories: u64,
        pub tiers: TierCounts,
        pub kinds: KindCounts,
        pub unembedded: u64,
        /// The size of the sealed memories, without their vectors.
        pub stored_bytes: u64,
        pub saved_bytes: u64,
        /// The total size of the backends. It is reported only for the whole daemon.
        pub disk_bytes: Option<u64>,
        /// Whether the records are still being read, so that the sizes and the counts may be too low.
        pub measuring: bool,
        pub ram: RamInfo,
        pub operations: Vec<Latency>,
        pub cache: CacheUse,
        pub agents: Vec<ConnectedAgent>,
        pub tasks: Vec<TaskInfo>,
        pub last_backup: Option<Millis>,
        /// The active alerts. They are reported only for the whole daemon.
        pub alerts: Option<Vec<Alert>>,
    }
}

reply! {
    #[derive(Default)]
    pub struct KindCounts {
        pub episodic: u64,
        pub semantic: u64,
        pub prospective: u64,
        pub procedural: u64,
        pub working: u64,
    }
}

impl KindCounts {
    pub fn of(&mut self, kind: Kind) -> &mut u64 {
        match kind {
            Kind::Episodic => &mut self.episodic,
            Kind::Semantic => &mut self.semantic,
            Kind::Prospective => &mut self.prospective,
            Kind::Procedural => &mut self.procedural,
            Kind::Working => &mut self.working,
        }
    }

    pub fn each(&self) -> [(Kind, u64); 5] {
        std::array::from_fn(|at| (Kind::ALL[at], *self.clone().of(Kind::ALL[at])))
    }
}

reply! {
    pub struct Latency {
        pub op: Name,
        pub count: u64,
        pub mean_ms: f64,
        pub median_ms: f64,
        pub p99_ms: f64,
    }
}

reply! {
    pub struct CacheUse {
        pub hits: u64,
        pub misses: u64,
        /// This is `None` before the first read.
        pub hit_rate: Option<f64>,
    }
}

reply! {
    pub struct ConnectedAgent {
        pub agent: Option<Name>,
        /// This is `None` if the agent's token does not cover the user that it named.
        pub user: Option<UserId>,
        pub connections: u64,
    }
}

text_enum! {
    pub enum AlertKind {
        RamPressure = "ram_pressure",
        LowDisk = "low_disk",
        Backlog = "backlog",
        TaskFailing = "task_failing",
        BackupFailed = "backup_failed",
        Damage = "damage",
        KeyMissing = "key_missing",
        BackendUnreachable = "backend_unreachable",
    }
}

text_enum! {
    pub enum AlertState {
        Raised = "raised",
        Cleared = "cleared",
    }
}

reply! {
    pub struct Alert {
        pub kind: AlertKind,
        /// The task or the backend that the alert is about.
        pub subject: Option<String>,
        pub state: AlertState,
        pub message: String,
        /// The time at which the alert was raised.
        pub since: Millis,
    }
}

impl Alert {
    /// Returns the alerts that were cleared or raised between the active alerts `before` and `after`.
    pub fn changes(before: &[Self], after: &[Self]) -> Vec<Self> {
        let cleared = before.iter().filter(|alert| !after.contains(alert));
        let cleared = cleared.map(|alert| Self { state: AlertState::Cleared, ..alert.clone() });
        cleared.chain(after.iter().filter(|alert| !before.contains(alert)).cloned()).collect()
    }
}
