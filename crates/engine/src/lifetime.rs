//! When a memory is hidden, and when its space is freed.

use memoryd_index::{Row, Table};
use memoryd_protocol::{Fields, LATEST_TIME, Memory, Millis, Tier};

pub const HOUR_MS: Millis = 60 * 60 * 1000;

/// What retention hides is kept a while longer, so that a wrong clock does not destroy it at once.
const RETENTION_GRACE_MS: Millis = HOUR_MS;

fn retention_ms(tier: Tier) -> Option<Millis> {
    (tier == Tier::Working).then_some(HOUR_MS)
}

/// The deadline that a write asks for, as an absolute time.
pub fn requested_expiry(fields: &Fields, now: Millis) -> Option<Millis> {
    let by_ttl = fields.ttl_ms.map(|ttl_ms| now.saturating_add_unsigned(ttl_ms).min(LATEST_TIME));
    by_ttl.or(fields.content.expires_at)
}

/// A memory's own TTL overrides its tier's retention. A pin exempts it from retention only.
pub fn hidden_at(memory: &Memory, written_at: Millis) -> Option<Millis> {
    let by_retention = retention_ms(memory.tier).filter(|_| memory.content.pinned != Some(true));
    memory.content.expires_at.or(by_retention.map(|retention_ms| written_at + retention_ms))
}

pub fn freed_at(row: &Row) -> Option<Millis> {
    row.expires_at().or(row.books.hidden_at.map(|hidden_at| hidden_at + RETENTION_GRACE_MS))
}

pub fn next_to_free(table: &Table) -> Option<Millis> {
    [true, false].into_iter().filter_map(|by_ttl| freed_at(table.by_deadline(by_ttl).next()?)).min()
}

pub fn due_to_free(table: &Table, now: Millis) -> impl Iterator<Item = &Row> {
    let is_due = move |row: &&Row| freed_at(row).is_some_and(|freed_at| freed_at <= now);
    [true, false].into_iter().flat_map(move |by_ttl| table.by_deadline(by_ttl).take_while(is_due))
}
