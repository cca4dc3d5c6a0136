//! Decides when a memory is hidden, and when its space is freed.

use memoryd_index::{ExpiryCause, Row, Table, Timeline};
use memoryd_protocol::{Fields, LATEST_TIME, Memory, Millis};

use crate::clock::HOUR_MS;
use crate::policy::Policy;

/// A memory that retention hides is kept this much longer, so that a wrong setting can be undone.
pub const GRACE_MS: Millis = HOUR_MS;

/// Returns the deadline that a write asks for, as an absolute time.
pub fn requested_expiry(fields: &Fields, now: Millis) -> Option<Millis> {
    let by_ttl = fields.ttl_ms.map(|ttl_ms| now.saturating_add_unsigned(ttl_ms).min(LATEST_TIME));
    by_ttl.or(fields.content.expires_at)
}

/// Returns when the memory is hidden, and why.
///
/// Its own TTL overrides its tier's retention, and its collection's maximum age limits both. A pinned memory
/// is subject only to its TTL.
pub fn deadline(memory: &Memory, written_at: Millis, policy: &Policy) -> Option<(Millis, ExpiryCause)> {
    let by_ttl = memory.content.expires_at.map(|expires_at| (expires_at, ExpiryCause::Ttl));
    if memory.content.pinned == Some(true) {
        return by_ttl;
    }
    let after = |ms: u64| written_at.saturating_add_unsigned(ms).min(LATEST_TIME);
    let by_retention = policy.retention.of(memory.tier).map(|ms| (after(ms as u64), ExpiryCause::Retention));
    let by_age = policy
        .collection(memory.tier, &memory.collection)
        .max_age_ms
        .map(|ms| (after(ms), ExpiryCause::MaxAge));
    by_ttl.or(by_retention).into_iter().chain(by_age).min_by_key(|(time, _)| *time)
}

/// Returns the memories on a timeline, each with the time at which a background task should act on it.
pub fn schedule<'a>(
    table: &'a Table,
    timeline: Timeline,
    policy: &Policy,
) -> impl Iterator<Item = (Millis, Row)> + use<'a> {
    let changed_at = policy.preferences.ages_changed_at;
    let acts_at = move |time: Millis| {
        if timeline == Timeline::Retention { time.max(changed_at) + GRACE_MS } else { time }
    };
    table.timeline(timeline).map(move |(time, slot)| (acts_at(time), table.row(slot)))
}
