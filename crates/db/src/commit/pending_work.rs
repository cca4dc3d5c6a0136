//! Works out a user's pending background work after a commit.

use memoryd_index::{Index, Timeline};
use memoryd_protocol::Tier;
use memoryd_records::{PendingWork, Store, lifetime};

use crate::settings::Settings;
use crate::transaction::changes::PendingChanges;

/// Returns the user's pending work as it will be once `changes` are committed as `revision`.
pub(crate) fn pending_work_after(
    settings: &Settings,
    store: &Store,
    changes: &PendingChanges,
    index: &Index,
    revision: u64,
) -> PendingWork {
    let user = &changes.user.id;
    let policy = changes.user.policy();
    let compression = Some(settings.config().compression_digest);
    let mut old = store.pending_work(user).unwrap_or(PendingWork { compression, ..PendingWork::default() });
    for edit in &changes.pending_work_edits {
        edit(&mut old);
    }

    let tables = [index.table(), &changes.rows];
    let next_on = |timeline| {
        let firsts = tables.map(|table| lifetime::schedule(table, timeline, &policy).next());
        firsts.into_iter().flatten().map(|(time, _)| time).min()
    };
    let embedded =
        changes.embedded.iter().filter(|embedded| embedded.is_valid_for(index.table().by_id(embedded.id)));
    let mut unjudged = index.table().rows(index.table().unjudged());
    let new_turns = changes.rows.all().filter(|row| row.tier == Tier::Session).map(|row| row.id);
    let changes_memories = !changes.memories.is_empty() || !changes.embedded.is_empty();
    PendingWork {
        user: user.clone(),
        tiers: store
            .tiers
            .iter()
            .copied()
            .filter(|&tier| tables.iter().any(|table| table.in_tier(tier).is_some()))
            .collect(),
        last_change: if changes_memories { revision } else { old.last_change },
        has_backlog: index.backlog(false).len() + index.backlog(true).len() > embedded.count() as u64
            || changes.rows.all().any(|row| row.derived.embeds.is_some()),
        model: Some(settings.model_digest()),
        has_unjudged: !changes.rows.unjudged().is_empty()
            || unjudged.any(|row| !changes.latest.contains_key(&row.id)),
        next_expiry: next_on(Timeline::Ttl),
        next_past_retention: next_on(Timeline::Retention),
        next_due: next_on(Timeline::DueEventPending),
        oldest_receipt: changes.receipts.values().map(|receipt| receipt.at).chain(old.oldest_receipt).min(),
        retention: Some(policy.retention_digest),
        compression: old.compression.filter(|_| old.compression == compression),
        last_turn: new_turns.chain(old.last_turn).max().filter(|_| policy.detects()),
        detected_up_to: old.detected_up_to,
    }
}
