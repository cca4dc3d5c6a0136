//! `stats`, and what the daemon's monitor looks at.
//!
//! Requests are timed by [`meters`]. Counts come from the indexes in RAM, and sizes from a [`survey`] of the
//! records. None of it is stored.

mod attendance;
mod meters;
mod survey;
mod vitals;

use std::sync::Arc;

use memoryd_protocol::{Figures, KindCounts, RamInfo, Result, Stats, Tier, TierCounts, UserId};

pub use self::attendance::{ConnectionGuard, Roll};
pub use self::meters::{Distribution, Meters, Stopwatch};
pub use self::survey::Surveys;
pub use self::vitals::Health;
use crate::Engine;
use crate::engine::Core;
use crate::failure::blocking;
use crate::users::{User, resident_mb};

/// The visible memories.
#[derive(Clone, Default)]
struct Census {
    memories: u64,
    tiers: TierCounts,
    kinds: KindCounts,
    unembedded: u64,
}

impl Census {
    fn of(core: &Core, user: &User) -> Self {
        let index = user.index.read();
        let visible = index.table().visible(core.clock.now());
        let mut census = Self { unembedded: index.unembedded(&visible).len(), ..Self::default() };
        index.table().rows(&visible).for_each(|row| census.count(row.tier, row.kind));
        census
    }

    fn count(&mut self, tier: Tier, kind: memoryd_protocol::Kind) {
        self.memories += 1;
        *self.tiers.of(tier) += 1;
        *self.kinds.of(kind) += 1;
    }

    fn add(&mut self, other: &Self) {
        self.memories += other.memories;
        self.unembedded += other.unembedded;
        other.tiers.each().into_iter().for_each(|(tier, count)| *self.tiers.of(tier) += count);
        other.kinds.each().into_iter().for_each(|(kind, count)| *self.kinds.of(kind) += count);
    }
}

impl Core {
    pub fn ram(&self) -> RamInfo {
        let limit_mb = self.tuning().config.memory_limit_mb;
        RamInfo { resident_mb: resident_mb(), limit_mb, cached_bytes: self.cache.bytes() }
    }

    /// `own` is `None` for the whole daemon.
    fn figures(&self, own: Option<&UserId>, users: &[UserId], measuring: bool) -> Figures {
        let (mut total, mut with_memories) = (survey::Survey::default(), 0);
        for id in users {
            let mut survey = self.surveys.last_of(id);
            self.users.peek(id).inspect(|user| survey.census = Census::of(self, user));
            with_memories += u64::from(survey.census.memories > 0);
            total.add(&survey);
        }
        let meters =
            own.map_or_else(|| Some(&self.meters).cloned(), |id| Some(self.users.peek(id)?.meters.clone()));
        let (meters, Census { memories, tiers, kinds, unembedded }) =
            (meters.unwrap_or_default(), total.census);
        Figures {
            user: own.cloned(),
            users: with_memories,
            memories,
            tiers,
            kinds,
            unembedded,
            stored_bytes: total.stored_bytes,
            saved_bytes: total.saved_bytes,
            disk_bytes: self.surveys.disk_bytes().filter(|_| own.is_none()),
            measuring,
            ram: self.ram(),
            operations: meters.latencies(),
            cache: meters.cache_use(),
            agents: self.roll.agents(own),
            tasks: self.tasks.describe(),
            last_backup: self.register.borrow().backed_up_at,
            alerts: own.is_none().then(|| self.alerts.borrow().clone()),
        }
    }
}

impl Engine {
    /// It loads no index, and answers with the last figures while a backend is out of reach.
    pub async fn stats(&self, user: &UserId, stats: Stats) -> Result<Figures> {
        let (core, own) = (Arc::clone(&self.core), (stats.all_users != Some(true)).then(|| user.clone()));
        let users = own.clone().map_or_else(|| core.all_users(), |own| vec![own]);
        let is_measured = self.survey(users.clone(), own.is_none()).await;
        blocking(move || Ok(core.figures(own.as_ref(), &users, !is_measured))).await
    }
}
