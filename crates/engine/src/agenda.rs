//! What a user's memories need from the background tasks.
//!
//! One small record for each user lets a restarted daemon find that work without loading every index.
//! It is committed with the writes that cause the work, and may name work that has since been done.

use memoryd_index::{Index, Timeline};
use memoryd_protocol::{Digest, Id, Millis, Tier, UserId, reply};

use crate::engine::Core;
use crate::lifetime;
use crate::sharing::Duty;
use crate::store::Store;
use crate::transaction::Staged;

reply! {
    #[derive(Default)]
    pub struct Agenda {
        pub user: UserId,
        /// The tiers in which this store holds memories of the user.
        pub tiers: Vec<Tier>,
        /// The last commit that changed one of those.
        pub last_change: u64,
        pub has_backlog: bool,
        /// Of the model that `has_backlog` is about.
        pub model: Option<Digest>,
        pub has_unjudged: bool,
        pub next_expiry: Option<Millis>,
        pub next_past_retention: Option<Millis>,
        pub next_due: Option<Millis>,
        pub oldest_receipt: Option<Millis>,
        /// Of the retention settings that `next_past_retention` rests on.
        pub retention: Option<Digest>,
        /// Of the compression settings that all the records follow, if they all follow the same.
        pub compression: Option<Digest>,
        /// While detection is on, the user's newest turn; and the last that it has looked at.
        pub last_turn: Option<Id>,
        pub detected_up_to: Option<Id>,
    }
}

impl Agenda {
    pub fn next_on(&self, timeline: Timeline) -> Option<Millis> {
        match timeline {
            Timeline::Ttl => self.next_expiry,
            Timeline::Retention => self.next_past_retention,
            Timeline::Due | Timeline::Unannounced => self.next_due,
        }
    }

    /// The agenda as it will be once `staged` is committed as `revision`.
    pub fn after(core: &Core, store: &Store, staged: &Staged, index: &Index, revision: u64) -> Self {
        let (user, policy, compression) =
            (&staged.user.id, staged.user.policy(), Some(core.tuning().compression_digest));
        let mut old = store.agenda(user).unwrap_or(Self { compression, ..Self::default() });
        staged.notes.iter().for_each(|note| note(&mut old));

        let tables = [index.table(), &staged.rows];
        let next_on = |timeline| {
            let firsts = tables.map(|table| lifetime::schedule(table, timeline, &policy).next());
            firsts.into_iter().flatten().map(|(time, _)| time).min()
        };
        let embedded =
            staged.embedded.iter().filter(|embedded| embedded.suits(index.table().by_id(embedded.id)));
        let mut unjudged = index.table().rows(index.table().unjudged());
        let new_turns = staged.rows.all().filter(|row| row.tier == Tier::Session).map(|row| row.id);
        let changes_memories = !staged.changes.is_empty() || !staged.embedded.is_empty();
        Self {
            user: user.clone(),
            tiers: store
                .tiers
                .iter()
                .copied()
                .filter(|&tier| tables.iter().any(|table| table.in_tier(tier).is_some()))
                .collect(),
            last_change: if changes_memories { revision } else { old.last_change },
            has_backlog: index.backlog(false).len() + index.backlog(true).len() > embedded.count() as u64
                || staged.rows.all().any(|row| row.books.embeds.is_some()),
            model: Some(core.model_digest),
            has_unjudged: !staged.rows.unjudged().is_empty()
                || unjudged.any(|row| !staged.latest.contains_key(&row.id)),
            next_expiry: next_on(Timeline::Ttl),
            next_past_retention: next_on(Timeline::Retention),
            next_due: next_on(Timeline::Unannounced),
            oldest_receipt: staged
                .receipts
                .values()
                .map(|receipt| receipt.at)
                .chain(old.oldest_receipt)
                .min(),
            retention: Some(policy.retention_digest),
            compression: old.compression.filter(|_| old.compression == compression),
            last_turn: new_turns.chain(old.last_turn).max().filter(|_| policy.detects()),
            detected_up_to: old.detected_up_to,
        }
    }
}

impl Store {
    pub fn set_agenda(&self, core: &Core, agenda: Agenda) {
        let has_work = agenda.has_backlog || agenda.has_unjudged || agenda.last_turn > agenda.detected_up_to;
        self.agendas.lock().insert(agenda.user.clone(), agenda);
        if has_work {
            core.work_arrived.send_replace(());
        }
    }
}

impl Core {
    /// As [`Self::users_with`], but for the stores in which `duty` is another daemon's.
    pub fn users_owed(
        &self,
        duty: Option<Duty>,
        is_wanted: impl Fn(&Agenda) -> bool,
    ) -> Vec<(usize, UserId)> {
        let mut users = self.users_with(is_wanted);
        users.retain(|(store, _)| duty.is_none_or(|duty| self.stores[*store].has_duty(duty)));
        users
    }

    /// Each store's position, with each of its users whose agenda passes `is_wanted`.
    pub fn users_with(&self, is_wanted: impl Fn(&Agenda) -> bool) -> Vec<(usize, UserId)> {
        let in_store = |(position, store): (usize, &Store)| {
            store.users_with(&is_wanted).into_iter().map(move |user| (position, user))
        };
        self.stores.iter().enumerate().flat_map(in_store).collect()
    }

    /// The last turn that detection has looked at and the newest, if those differ.
    pub fn turns_to_detect(&self, user: &UserId) -> Option<(Option<Id>, Id)> {
        let agenda_of = |tier| self.stores[self.store_of(tier)].agenda(user);
        let last = agenda_of(Tier::Session)?.last_turn?;
        let done = agenda_of(Tier::Discovery).and_then(|agenda| agenda.detected_up_to);
        (done < Some(last)).then_some((done, last))
    }
}
