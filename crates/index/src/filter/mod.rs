//! Selections and their `where` filters: parsing and evaluation.

mod facets;
mod field;
mod tally;
mod value;

use memoryd_protocol::{Code, Digest, Error, Memory, Name, Raw, Result, Selection, Tier, Token, limits};
use roaring::RoaringBitmap;

pub(crate) use self::facets::Facets;
pub use self::field::at_path;
use self::field::{Field, Found, InRam, Source, Unseen, Whole};
pub use self::tally::Tally;
pub(crate) use self::value::posting;
use self::value::{Operand, Set, Value};
use crate::{Selected, Table};

/// In a smaller scope, looking at each row is as quick as using a field's groups.
const MANY_ROWS: u64 = 1024;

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

    /// Whether it holds every memory whatever they contain, as `{"$and": [{}]}` does.
    pub fn is_everything(&self) -> bool {
        let has_scope = self.tiers.is_some() || self.collections.is_some() || self.session.is_some();
        !has_scope && self.filter.as_ref().is_none_or(|filter| filter.root.evaluate(&Unseen) == Some(true))
    }

    /// Whether it holds a memory that has been read, with its value if the filter needs that.
    pub fn holds(&self, memory: &Memory) -> bool {
        self.tiers.as_ref().is_none_or(|tiers| tiers.contains(&memory.tier))
            && self.collections.as_ref().is_none_or(|names| names.contains(&memory.collection))
            && (self.session.is_none() || self.session == memory.session)
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.root.evaluate(&Whole::new(memory)) == Some(true))
    }

    pub fn reads_value(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.reads_value)
    }
}

#[derive(Debug)]
pub struct Filter {
    root: Node,
    reads_value: bool,
}

impl Filter {
    pub fn parse(raw: Raw<'_>) -> Result<Self> {
        let mut parser = Parser { conditions: 0, reads_value: false };
        let root = match raw.bytes().len() {
            size if size > limits::TEXT_BYTES => {
                Err(Error::too_large(format!("is {size} bytes; the limit is {}", limits::TEXT_BYTES)))
            }
            _ => parser.filter(raw),
        };
        Ok(Self { root: root.map_err(|error| error.in_field("where"))?, reads_value: parser.reads_value })
    }

    pub(crate) fn sift(&self, table: &Table, scope: RoaringBitmap) -> Selected {
        self.root.sift(table, scope)
    }

    /// Lists of postings, of each of which a match must have one. They only spare looking at the others.
    pub(crate) fn required_postings(&self, indexed_paths: &[Name]) -> Vec<Vec<Digest>> {
        let (mut required, mut open) = (Vec::new(), vec![&self.root]);
        while let Some(node) = open.pop() {
            match node {
                Node::All(nodes) => open.extend(nodes),
                Node::Test(Field::Path(path), test) if indexed_paths.contains(path) => {
                    required.extend(match test {
                        Test::Equals(operand) => posting(path, operand.raw()).map(|one| vec![one]),
                        Test::In(set) => set.operands().map(|operand| posting(path, operand.raw())).collect(),
                        _ => None,
                    })
                }
                _ => {}
            }
        }
        required
    }
}

#[derive(Debug)]
enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Test(Field, Test),
}

#[derive(Debug)]
enum Test {
    Equals(Operand),
    In(Set),
    /// Holds when the field's order against the operand passes the function.
    Ordered(fn(std::cmp::Ordering) -> bool, Operand),
    Contains(Operand),
    Exists,
}

impl Node {
    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The same verdicts as [`Self::evaluate`] gives each row of `scope`.
    fn sift(&self, table: &Table, mut scope: RoaringBitmap) -> Selected {
        let decide = |slot| self.evaluate(&InRam(table.row(slot), table.indexed_paths()));
        let mut undecided = RoaringBitmap::new();
        let by_groups = match self {
            _ if scope.len() < MANY_ROWS => None,
            Self::Test(field, _) => table.facets.sift(table, field, &scope, decide),
            Self::Not(node) => {
                let Selected { matches, undecided } = node.sift(table, scope.clone());
                return Selected { matches: scope - matches - &undecided, undecided };
            }
            Self::All(nodes) => {
                for node in nodes {
                    let sifted = node.sift(table, scope);
                    scope = sifted.matches | &sifted.undecided;
                    undecided |= sifted.undecided;
                }
                return Selected { matches: &scope - &undecided, undecided: undecided & scope };
            }
            Self::Any(nodes) => {
                let mut matches = RoaringBitmap::new();
                for node in nodes {
                    let sifted = node.sift(table, &scope - &matches);
                    matches |= sifted.matches;
                    undecided |= sifted.undecided;
                }
                return Selected { undecided: undecided - &matches, matches };
            }
        };
        by_groups.unwrap_or_else(|| {
            let passes = |&slot: &u32| decide(slot).unwrap_or_else(|| !undecided.insert(slot));
            Selected { matches: scope.iter().filter(passes).collect(), undecided }
        })
    }

    fn evaluate(&self, source: &impl Source) -> Option<bool> {
        let first = |nodes: &[Node], decisive: bool| {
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
            Self::Test(field, test) => match (source.find(field), test) {
                (Found::Unknown, _) => None,
                (Found::Missing, _) | (Found::Implied(_), Test::Exists) => Some(false),
                (Found::Given(value) | Found::Implied(value), _) => Some(test.passes(value)),
                (Found::Id(id), _) => Some(test.passes(Value::text(&id.to_string()))),
            },
        }
    }
}

impl Test {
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

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidFilter, message)
}

fn wrong_type(raw: Raw<'_>, wanted: &str) -> Error {
    invalid(raw.wrong_type(wanted).message)
}

struct Parser {
    conditions: usize,
    reads_value: bool,
}

impl Parser {
    fn count_condition(&mut self) -> Result<()> {
        self.conditions += 1;
        if self.conditions > limits::FILTER_CONDITIONS {
            return Err(Error::too_large(format!(
                "passes the limit of {} conditions",
                limits::FILTER_CONDITIONS
            )));
        }
        Ok(())
    }

    /// Each entry of a map is a condition, and all must hold.
    fn each_entry(
        &mut self,
        map: Raw<'_>,
        mut parse: impl FnMut(&mut Self, &str, Raw<'_>) -> Result<Node>,
    ) -> Result<Node> {
        match map.token() {
            Token::Map(0) => self.count_condition()?,
            Token::Map(_) => {}
            _ => return Err(wrong_type(map, "a map")),
        }
        let mut nodes = Vec::new();
        for (name, operand) in map.entries() {
            self.count_condition()?;
            let name = name.as_str().ok_or_else(|| invalid("must have text keys"))?;
            nodes.push(parse(self, name, operand).map_err(|error| error.in_field(name))?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::All(nodes) })
    }

    fn filter(&mut self, raw: Raw<'_>) -> Result<Node> {
        self.each_entry(raw, |parser, name, operand| match (name, operand.token()) {
            // An empty list matches nothing, even under `$and`: a `forget` must not take it for "all".
            ("$and" | "$or", Token::List(length)) => {
                let nodes = operand.children().map(|part| parser.filter(part)).collect::<Result<_>>()?;
                Ok(if name == "$and" && length > 0 { Node::All(nodes) } else { Node::Any(nodes) })
            }
            ("$and" | "$or", _) => Err(wrong_type(operand, "a list of filters")),
            ("$not", _) => parser.filter(operand).map(Node::negated),
            _ => {
                let field = Field::parse(name)?;
                parser.reads_value |= field.is_in_value();
                parser.condition(&field, operand)
            }
        })
    }

    fn condition(&mut self, field: &Field, raw: Raw<'_>) -> Result<Node> {
        if raw.entries().any(|(name, _)| name.as_str().is_some_and(|name| name.starts_with('$'))) {
            return self.each_entry(raw, |parser, name, operand| parser.operator(field, name, operand));
        }
        self.operator(field, if matches!(raw.token(), Token::List(_)) { "$in" } else { "$eq" }, raw)
    }

    fn operator(&mut self, field: &Field, name: &str, raw: Raw<'_>) -> Result<Node> {
        use std::cmp::Ordering;

        let operand = |raw| field.check_operand(raw).and_then(|()| Operand::new(raw));
        let ordered = |accepts: fn(Ordering) -> bool| match raw.token() {
            Token::Text(_) | Token::Int(_) | Token::F32(_) | Token::F64(_) => {
                Ok(Test::Ordered(accepts, operand(raw)?))
            }
            _ => Err(wrong_type(raw, "a number or text")),
        };
        let test = match (name, raw.token()) {
            ("$eq" | "$ne", _) => Test::Equals(operand(raw)?),
            ("$in" | "$nin", Token::List(_)) => Test::In(raw.children().map(operand).collect::<Result<_>>()?),
            ("$in" | "$nin", _) => return Err(wrong_type(raw, "a list")),
            ("$gt", _) => ordered(Ordering::is_gt)?,
            ("$gte", _) => ordered(Ordering::is_ge)?,
            ("$lt", _) => ordered(Ordering::is_lt)?,
            ("$lte", _) => ordered(Ordering::is_le)?,
            ("$contains", _) => Test::Contains(operand(raw)?),
            ("$exists", Token::Bool(_)) => Test::Exists,
            ("$exists", _) => return Err(wrong_type(raw, "true or false")),
            ("$not", _) => return self.condition(field, raw).map(Node::negated),
            _ => {
                return Err(invalid(
                    "is not one of $eq $ne $gt $gte $lt $lte $in $nin $exists $contains $not",
                ));
            }
        };
        let is_negative =
            matches!((name, raw.token()), ("$ne" | "$nin", _) | ("$exists", Token::Bool(false)));
        let node = Node::Test(field.clone(), test);
        Ok(if is_negative { node.negated() } else { node })
    }
}
