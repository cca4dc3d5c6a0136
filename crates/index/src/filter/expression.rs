//! A filter's expression tree, and its evaluation.
//!
//! Evaluation has three results: true, false, and `None` when the source does not hold a field that it needs.

use roaring::RoaringBitmap;

use super::facets::Facets;
use super::field::{Column, Field, FieldSource, Lookup};
use super::rows::{Rows, Selected};
use super::value::{Operand, OperandSet, Value};

/// In a smaller scope, evaluating each row is as fast as using a field's groups.
const MIN_ROWS_FOR_FACETS: u64 = 1024;

#[derive(Debug)]
pub enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Predicate(Field, Predicate),
}

#[derive(Debug)]
pub enum Predicate {
    Equals(Operand),
    In(OperandSet),
    /// Passes if the function accepts the ordering of the field's value against the operand.
    Ordered(fn(std::cmp::Ordering) -> bool, Operand),
    Contains(Operand),
    Exists,
}

impl Expression {
    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// Returns the same results as calling [`Self::evaluate`] on each row of `scope`.
    pub fn select(&self, rows: Rows<'_>, facets: &Facets, mut scope: RoaringBitmap) -> Selected {
        let decide = |slot| self.evaluate(&rows.source(slot));
        let mut undecided = RoaringBitmap::new();
        let by_groups = match self {
            _ if scope.len() < MIN_ROWS_FOR_FACETS => None,
            // Sessions are too many for a facet, and each hook's search leaves one out.
            Self::Predicate(Field::Column(Column::Session), Predicate::Equals(name)) => {
                let members =
                    name.raw().as_str().map(|name| rows.sessions.members_within(&name.into(), &scope));
                Some(Selected { matches: members.unwrap_or_default(), ..Selected::default() })
            }
            Self::Predicate(field, _) => facets.select(rows, field, &scope, decide),
            Self::Not(node) => {
                let Selected { matches, undecided } = node.select(rows, facets, scope.clone());
                return Selected { matches: scope - matches - &undecided, undecided };
            }
            Self::All(nodes) => {
                for node in nodes {
                    let selected = node.select(rows, facets, scope);
                    scope = selected.matches | &selected.undecided;
                    undecided |= selected.undecided;
                }
                return Selected { matches: &scope - &undecided, undecided: undecided & scope };
            }
            Self::Any(nodes) => {
                let mut matches = RoaringBitmap::new();
                for node in nodes {
                    let selected = node.select(rows, facets, &scope - &matches);
                    matches |= selected.matches;
                    undecided |= selected.undecided;
                }
                return Selected { undecided: undecided - &matches, matches };
            }
        };
        by_groups.unwrap_or_else(|| {
            let passes = |&slot: &u32| decide(slot).unwrap_or_else(|| !undecided.insert(slot));
            Selected { matches: scope.iter().filter(passes).collect(), undecided }
        })
    }

    pub fn evaluate(&self, source: &impl FieldSource) -> Option<bool> {
        let first = |nodes: &[Expression], decisive: bool| {
            let mut otherwise = Some(!decisive);
            for node in nodes {
                match node.evaluate(source) {
                    Some(answer) if answer == decisive => return Some(decisive),
                    Some(_) => {}
                    None => otherwise = None,
                }
            }
            otherwise
        };
        match self {
            Self::All(nodes) => first(nodes, false),
            Self::Any(nodes) => first(nodes, true),
            Self::Not(node) => node.evaluate(source).map(|answer| !answer),
            Self::Predicate(field, predicate) => match (source.find(field), predicate) {
                (Lookup::Unknown, _) => None,
                (Lookup::Missing, _) | (Lookup::Default(_), Predicate::Exists) => Some(false),
                (Lookup::Explicit(value) | Lookup::Default(value), _) => Some(predicate.passes(value)),
                (Lookup::Id(id), _) => Some(predicate.passes(Value::text(&id.to_string()))),
            },
        }
    }
}

impl Predicate {
    fn passes(&self, value: Value<'_>) -> bool {
        match self {
            Self::Equals(operand) => value.equals(operand.value()),
            Self::In(set) => set.contains(value),
            Self::Ordered(accepts, operand) => value.compare(operand.value()).is_some_and(accepts),
            Self::Contains(operand) => value.contains(operand.value()),
            Self::Exists => true,
        }
    }
}
