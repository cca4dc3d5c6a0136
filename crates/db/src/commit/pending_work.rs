//! Works out a user's pending background work after a commit.

use memoryd_index::{Index, Row, Table, Timeline};
use memoryd_protocol::{EventType, Millis, Tier};
use memoryd_records::{ErasureState, PendingWork, Preferences, RecordKind, Store, lifetime};

use crate::settings::Settings;
use crate::transaction::changes::PendingChanges;

/// Returns the user's pending work as it will be once `changes` are committed as `revision`.
pub(crate) fn pending_work_after(
    settings: &Settings,
    store: &Store,
    changes: &PendingChanges,
    index: &Index,
    revision: u64,
    now: Millis,
) -> PendingWork {
    let user = &changes.user.id;
    let policy = changes.user.policy();
    let compression = Some(settings.config().compression_digest);
    let mut old = store.pending_work(user).unwrap_or_else(|| {
        // A user who has memories here has lost this record, and with it the note of any deletion.
        let is_new = store.tiers.iter().all(|&tier| index.table().in_tier(tier).is_none());
        PendingWork { compression, erasure: is_new.then(ErasureState::default), ..PendingWork::default() }
    });
    for edit in &changes.pending_work_edits {
        edit(&mut old);
    }

    let tables = [index.table(), &changes.rows];
    let next_on = |timeline| {
        let firsts = tables.map(|table| lifetime::schedule(table, timeline, &policy).next());
        firsts.into_iter().flatten().map(|(time, _)| time).min()
    };
    let embedded = changes.embedded.iter().filter(|embedded| embedded.is_valid_for(index.table()));
    let mut unjudged = index.table().unjudged().iter().map(|slot| index.table().version_ref(slot));
    let new_turns = changes.written().filter(|row| row.tier == Tier::Session).map(|row| row.id);
    let changes_memories = !changes.memories.is_empty()
        || !changes.embedded.is_empty()
        || changes.records.keys().any(|(kind, _)| *kind == RecordKind::Fields);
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
            || changes.written().any(|row| row.derived.embeds.is_some()),
        model: Some(settings.model_digest()),
        has_unjudged: !changes.rows.unjudged().is_empty()
            || unjudged.any(|it| !changes.latest.contains_key(&it.id)),
        next_expiry: next_on(Timeline::Ttl),
        next_past_retention: next_on(Timeline::Retention),
        next_due: next_on(Timeline::DueEventPending),
        last_announced: old.last_announced,
        oldest_receipt: changes.receipts.values().map(|receipt| receipt.at).chain(old.oldest_receipt).min(),
        retention: Some(policy.retention_digest),
        compression: old.compression.filter(|_| old.compression == compression),
        last_turn: new_turns.chain(old.last_turn).max().filter(|_| policy.detects()),
        detected_up_to: old.detected_up_to,
        last_id: old.last_id,
        erasure: Some(old.erasure().with_deletion(earliest_deletion(changes, index.table(), now))),
    }
}

/// Returns the time from which the user regards something that `changes` remove or overwrite as gone.
fn earliest_deletion(changes: &PendingChanges, committed: &Table, now: Millis) -> Option<Millis> {
    // An expired memory has been gone since its deadline, even if the daemon was not running then.
    let gone_at = |row: &Row| row.derived.hidden_at.map_or(now, |at| at.max(row.derived.written_at).min(now));
    let of_memories = changes.memories.iter().filter_map(|change| {
        let new = &change.row;
        let is_put = change.event == Some(EventType::Put);
        let is_overwritten = |old: &Row| {
            // A duplicate `put` keeps the version and the content.
            let is_edited = (old.version, old.updated_at) != (new.version, new.updated_at);
            is_edited
                || (is_put && !old.is_visible(now))
                || old.links().iter().any(|it| !new.links().contains(it))
        };
        match committed.by_id(new.id) {
            _ if change.outcome.is_err() => Some(gone_at(new)),
            Some(old) => is_overwritten(&old).then(|| gone_at(&old)),
            // A version that this commit replaces is never stored, but its event names its session and collection.
            None => {
                let last = &changes.memories[changes.latest[&new.id]];
                (last.outcome.is_ok() && last.row.version != new.version).then_some(now)
            }
        }
    });
    let removes_records = changes.records.iter().any(|((kind, _), plain)| match kind {
        RecordKind::Fields | RecordKind::LargeValue | RecordKind::Vectors => plain.is_none(),
        RecordKind::Preferences => changes.user.policy().preferences != Preferences::default(),
        // These may be all that has kept a forgotten user's name in the store.
        RecordKind::Receipts | RecordKind::Tombstone => plain.is_none() && committed.stored() == 0,
        RecordKind::Usage | RecordKind::Snapshot => false,
    });
    of_memories.chain(removes_records.then_some(now)).min()
}
