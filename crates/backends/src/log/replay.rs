//! Reads the log's entries in order, without the one that a crash cut off.

use memoryd_store::{Head, Result};

use super::entry::{Completeness, Entries, Entry};
use super::position::Position;
use super::segments::Segments;

/// Visits each readable entry from `from` on. `acknowledged` is a commit that is known to have been synced.
///
/// An entry is written only after the one before it is synced, so only the last can have been cut off.
pub fn replay(
    segments: &Segments,
    from: Position,
    acknowledged: Option<Head>,
    mut visit: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let mut partial: Option<Entry> = None;
    for segment in segments.numbers().into_iter().filter(|&segment| segment >= from.segment) {
        let start = from.max(Position::start_of(segment));
        for entry in Entries::new(&segments.read_rest(start)?, start) {
            partial.take().map_or(Ok(()), &mut visit)?;
            match entry.completeness {
                Completeness::Partial => partial = Some(entry),
                _ => visit(entry)?,
            }
        }
    }
    partial
        .filter(|entry| entry.state.is_commit && Some(entry.state.head) == acknowledged)
        .map_or(Ok(()), visit)
}
