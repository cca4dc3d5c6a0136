//! The timestamps by which the table keeps some memories sorted.

use memoryd_protocol::Millis;

use crate::ExpiryCause;
use crate::packed_rows::PackedRow;

#[derive(Clone, Copy, PartialEq)]
pub enum Timeline {
    /// The time at which a TTL hides the memory.
    Ttl,
    /// The time at which retention or the collection's `max_age_ms` hides the memory.
    Retention,
    Due,
    /// The due time of a memory for which no `due` event has been sent yet.
    DueEventPending,
}

impl Timeline {
    pub(super) const ALL: [Self; 4] = [Self::Ttl, Self::Retention, Self::Due, Self::DueEventPending];

    pub(super) fn time_of(self, row: PackedRow<'_>) -> Option<Millis> {
        let is_by_ttl = || row.attributes().expiry_cause == ExpiryCause::Ttl;
        match self {
            Self::Ttl => row.hidden_at().filter(|_| is_by_ttl()),
            Self::Retention => row.hidden_at().filter(|_| !is_by_ttl()),
            Self::Due => row.rare().due_at,
            Self::DueEventPending => row.rare().due_at.filter(|_| !row.attributes().is_due_event_sent),
        }
    }
}
