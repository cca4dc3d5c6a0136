//! A selection and its `where` filter, parsed and ready to apply.

use memoryd_protocol::{Digest, Error, Memory, Name, Raw, Result, Selection, Tier, limits};
use roaring::RoaringBitmap;

use super::expression::{Expression, Predicate};
use super::facets::Facets;
use super::field::{Field, MemorySource, UnknownSource};
use super::parser::Parser;
use super::rows::{Rows, Selected};
use crate::cached_value::index_key;

/// A selection whose filter has been parsed.
#[derive(Debug, Default)]
pub struct Criteria {
    pub tiers: Option<Vec<Tier>>,
    pub collections: Option<Vec<Name>>,
    pub session: Option<Name>,
    pub filter: Option<Filter>,
}

impl Criteria {
    pub fn new(selection: &Selection) -> Result<Self> {
        Ok(Self {
            tiers: selection.tiers.clone(),
            collections: selection.collections.clone(),
            session: selection.session.clone(),
            filter: selection.filter().map(|filter| Filter::parse(filter.raw())).transpose()?,
        })
    }

    /// Whether every memory matches, whatever it contains, as with the filter `{"$and": [{}]}`.
    pub fn is_everything(&self) -> bool {
        let has_scope = self.tiers.is_some() || self.collections.is_some() || self.session.is_some();
        !has_scope
            && self.filter.as_ref().is_none_or(|filter| filter.root.evaluate(&UnknownSource) == Some(true))
    }

    /// Whether a memory matches. The memory must include its value if the filter reads the value.
    pub fn holds(&self, memory: &Memory) -> bool {
        self.tiers.as_ref().is_none_or(|tiers| tiers.contains(&memory.tier))
            && self.collections.as_ref().is_none_or(|names| names.contains(&memory.collection))
            && (self.session.is_none() || self.session == memory.session)
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.root.evaluate(&MemorySource::new(memory)) == Some(true))
    }

    pub fn reads_value(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.reads_value)
    }
}

#[derive(Debug)]
pub struct Filter {
    root: Expression,
    reads_value: bool,
}

impl Filter {
    pub fn parse(raw: Raw<'_>) -> Result<Self> {
        let mut parser = Parser::default();
        let root = match raw.bytes().len() {
            size if size > limits::TEXT_BYTES => {
                Err(Error::too_large(format!("is {size} bytes; the limit is {}", limits::TEXT_BYTES)))
            }
            _ => parser.filter(raw),
        };
        Ok(Self { root: root.map_err(|error| error.in_field("where"))?, reads_value: parser.reads_value })
    }

    pub(crate) fn select(&self, rows: Rows<'_>, facets: &Facets, scope: RoaringBitmap) -> Selected {
        self.root.select(rows, facets, scope)
    }

    /// Returns lists of field index keys. A matching memory has at least one key from each list. The lists
    /// only narrow the scope, so the filter must still be applied.
    pub(crate) fn required_index_keys(&self, indexed_paths: &[Name]) -> Vec<Vec<Digest>> {
        let mut required = Vec::new();
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            match node {
                Expression::All(nodes) => pending.extend(nodes),
                Expression::Predicate(Field::Path(path), predicate) if indexed_paths.contains(path) => {
                    required.extend(match predicate {
                        Predicate::Equals(operand) => index_key(path, operand.raw()).map(|one| vec![one]),
                        Predicate::In(set) => {
                            set.operands().map(|operand| index_key(path, operand.raw())).collect()
                        }
                        _ => None,
                    })
                }
                _ => {}
            }
        }
        required
    }
}
