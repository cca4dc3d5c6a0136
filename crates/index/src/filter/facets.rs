//! Memories grouped by their value in a field, so that a test is made once for each value.
//!
//! A field's groups are made when a large selection is first filtered by it. Rows never change and slots
//! only rise, so keeping them up to date is a matter of adding the newer slots.

use std::io::Write;

use foldhash::HashMap;
use memoryd_protocol::Token;
use parking_lot::Mutex;
use roaring::{MultiOps, RoaringBitmap};

use super::field::{Field, Found, InRam, Source};
use super::value::Value;
use crate::{Selected, Slot, Table};

/// The fields filtered by last keep their groups.
const MOST_FIELDS: usize = 16;
/// A field with more values, or a longer one, is tested row by row.
const MOST_VALUES: usize = 1024;
const VALUE_BYTES: usize = 1024;

struct Facet {
    field: Field,
    /// The slots below this are grouped.
    grouped: usize,
    /// `None` once there are too many.
    groups: Option<HashMap<Vec<u8>, RoaringBitmap>>,
}

#[derive(Default)]
pub struct Facets(Mutex<Vec<Facet>>);

/// The same bytes only for what no test can tell apart.
fn spell(found: &Found<'_>, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    bytes.clear();
    let (kind, value) = match found {
        Found::Given(value) => (b'g', value),
        Found::Implied(value) => (b'i', value),
        Found::Id(id) => return write!(bytes, "#{id}"),
        Found::Missing => return bytes.write_all(b"m"),
        Found::Unknown => return bytes.write_all(b"u"),
    };
    bytes.push(kind);
    match value {
        Value::Scalar(Token::Text(text)) => bytes.write_all(b"\"").and(bytes.write_all(text)),
        Value::Scalar(token) => write!(bytes, "{token:?}"),
        Value::Nested(raw) => bytes.write_all(b"[").and(bytes.write_all(raw.bytes())),
    }
}

impl Facet {
    fn catch_up(&mut self, table: &Table) -> Option<()> {
        let (mut groups, mut bytes) = (self.groups.take()?, Vec::new());
        for (slot, row) in (0..).zip(table.slots()).skip(self.grouped) {
            let Some(row) = row else { continue };
            spell(&InRam(row, table.indexed_paths()).find(&self.field), &mut bytes).ok()?;
            if let Some(group) = groups.get_mut(&bytes) {
                group.insert(slot);
            } else if groups.len() < MOST_VALUES && bytes.len() <= VALUE_BYTES {
                groups.insert(bytes.clone(), RoaringBitmap::from([slot]));
            } else {
                return None;
            }
        }
        (self.grouped, self.groups) = (table.slots().len(), Some(groups));
        Some(())
    }
}

impl Facets {
    /// The slots of `scope` by the verdict of `decide`, which looks at nothing but `field`.
    ///
    /// `None` if the field has too many values.
    pub fn sift(
        &self,
        table: &Table,
        field: &Field,
        scope: &RoaringBitmap,
        decide: impl Fn(Slot) -> Option<bool>,
    ) -> Option<Selected> {
        let mut facets = self.0.lock();
        let facet = match facets.iter().position(|facet| facet.field == *field) {
            Some(position) => facets.remove(position),
            None => Facet { field: field.clone(), grouped: 0, groups: Some(HashMap::default()) },
        };
        facets.truncate(MOST_FIELDS - 1);
        facets.insert(0, facet);
        facets[0].catch_up(table)?;

        let mut by_verdict: [Vec<&RoaringBitmap>; 3] = Default::default();
        for group in facets[0].groups.as_ref()?.values() {
            let is_live = |slot: &Slot| table.slots()[*slot as usize].is_some();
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
