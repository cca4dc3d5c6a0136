//! Groups memories by their value in a field, so that a predicate is evaluated once for each value.
//!
//! A field's groups are built when a large selection is first filtered by that field. Rows never change and
//! slots only increase, so an update only has to add the newer slots.

use std::io::Write;

use foldhash::HashMap;
use memoryd_protocol::Token;
use parking_lot::Mutex;
use roaring::{MultiOps, RoaringBitmap};

use super::field::{Field, FieldSource, Lookup};
use super::rows::{Rows, Selected};
use super::value::Value;
use crate::Slot;

/// Groups are kept for this many of the most recently used fields.
const MAX_FIELDS: usize = 16;
/// A field with more distinct values than this, or with a longer value, is evaluated row by row.
const MAX_VALUES: usize = 1024;
const MAX_VALUE_BYTES: usize = 1024;

struct Facet {
    field: Field,
    /// The slots below this are grouped.
    grouped: usize,
    /// This is `None` once the field has too many values, or one that is too long.
    groups: Option<HashMap<Vec<u8>, RoaringBitmap>>,
}

#[derive(Default)]
pub struct Facets(Mutex<Vec<Facet>>);

/// Writes a group's key. Two values get the same key only if no predicate can tell them apart.
fn write_group_key(found: &Lookup<'_>, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    bytes.clear();
    let (kind, value) = match found {
        Lookup::Explicit(value) => (b'g', value),
        Lookup::Default(value) => (b'i', value),
        Lookup::Id(id) => return write!(bytes, "#{id}"),
        Lookup::Missing => return bytes.write_all(b"m"),
        Lookup::Unknown => return bytes.write_all(b"u"),
    };
    bytes.push(kind);
    match value {
        Value::Scalar(Token::Text(text)) => bytes.write_all(b"\"").and(bytes.write_all(text)),
        Value::Scalar(token) => write!(bytes, "{token:?}"),
        Value::Nested(raw) => bytes.write_all(b"[").and(bytes.write_all(raw.bytes())),
    }
}

impl Facet {
    fn catch_up(&mut self, rows: Rows<'_>) -> Option<()> {
        let mut groups = self.groups.take()?;
        let mut bytes = Vec::new();
        for slot in rows.live.range(self.grouped as Slot..) {
            write_group_key(&rows.source(slot).find(&self.field), &mut bytes).ok()?;
            if let Some(group) = groups.get_mut(&bytes) {
                group.insert(slot);
            } else if groups.len() < MAX_VALUES && bytes.len() <= MAX_VALUE_BYTES {
                groups.insert(bytes.clone(), RoaringBitmap::from([slot]));
            } else {
                return None;
            }
        }
        self.grouped = rows.packed.len();
        self.groups = Some(groups);
        Some(())
    }
}

impl Facets {
    /// Selects from `scope` by calling `decide` once for each group. `decide` must read only `field`.
    ///
    /// Returns `None` if the field cannot be grouped.
    pub fn select(
        &self,
        rows: Rows<'_>,
        field: &Field,
        scope: &RoaringBitmap,
        decide: impl Fn(Slot) -> Option<bool>,
    ) -> Option<Selected> {
        let mut facets = self.0.lock();
        let facet = match facets.iter().position(|facet| facet.field == *field) {
            Some(position) => facets.remove(position),
            None => Facet { field: field.clone(), grouped: 0, groups: Some(HashMap::default()) },
        };
        facets.truncate(MAX_FIELDS - 1);
        facets.insert(0, facet);
        facets[0].catch_up(rows)?;

        let mut by_verdict: [Vec<&RoaringBitmap>; 3] = Default::default();
        for group in facets[0].groups.as_ref()?.values() {
            let is_live = |slot: &Slot| rows.live.contains(*slot);
            if let Some(slot) = group.max().filter(is_live).or_else(|| group.iter().rev().find(is_live)) {
                by_verdict[decide(slot).map_or(2, usize::from)].push(group);
            }
        }
        let [failing, passing, undecided] = by_verdict;
        let within_scope = |groups: Vec<&RoaringBitmap>| scope & &groups.union();
        let undecided = within_scope(undecided);
        let size = |groups: &[&RoaringBitmap]| groups.iter().map(|group| group.len()).sum::<u64>();
        let matches = if size(&passing) <= size(&failing) {
            within_scope(passing)
        } else {
            scope - failing.union() - &undecided
        };
        Some(Selected { matches, undecided })
    }
}
