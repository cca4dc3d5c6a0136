//! Parses a `where` filter into an expression tree.

use memoryd_protocol::{Error, Raw, Result, Token, limits};

use super::error::{invalid, wrong_type};
use super::expression::{Expression, Predicate};
use super::field::Field;
use super::value::Operand;

#[derive(Default)]
pub struct Parser {
    conditions: usize,
    pub reads_value: bool,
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
        mut parse: impl FnMut(&mut Self, &str, Raw<'_>) -> Result<Expression>,
    ) -> Result<Expression> {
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
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Expression::All(nodes) })
    }

    pub fn filter(&mut self, raw: Raw<'_>) -> Result<Expression> {
        self.each_entry(raw, |parser, name, operand| match (name, operand.token()) {
            // An empty list matches nothing, even under `$and`, so that `forget` cannot read it as "all".
            ("$and" | "$or", Token::List(length)) => {
                let nodes = operand.children().map(|part| parser.filter(part)).collect::<Result<_>>()?;
                Ok(if name == "$and" && length > 0 { Expression::All(nodes) } else { Expression::Any(nodes) })
            }
            ("$and" | "$or", _) => Err(wrong_type(operand, "a list of filters")),
            ("$not", _) => parser.filter(operand).map(Expression::negated),
            _ => {
                let field = Field::parse(name)?;
                parser.reads_value |= field.is_in_value();
                parser.condition(&field, operand)
            }
        })
    }

    fn condition(&mut self, field: &Field, raw: Raw<'_>) -> Result<Expression> {
        if raw.entries().any(|(name, _)| name.as_str().is_some_and(|name| name.starts_with('$'))) {
            return self.each_entry(raw, |parser, name, operand| parser.operator(field, name, operand));
        }
        self.operator(field, if matches!(raw.token(), Token::List(_)) { "$in" } else { "$eq" }, raw)
    }

    fn operator(&mut self, field: &Field, name: &str, raw: Raw<'_>) -> Result<Expression> {
        use std::cmp::Ordering;

        let operand = |raw| field.check_operand(raw).and_then(|()| Operand::new(raw));
        let ordered = |accepts: fn(Ordering) -> bool| match raw.token() {
            Token::Text(_) | Token::Int(_) | Token::F32(_) | Token::F64(_) => {
                Ok(Predicate::Ordered(accepts, operand(raw)?))
            }
            _ => Err(wrong_type(raw, "a number or text")),
        };
        let predicate = match (name, raw.token()) {
            ("$eq" | "$ne", _) => Predicate::Equals(operand(raw)?),
            ("$in" | "$nin", Token::List(_)) => {
                Predicate::In(raw.children().map(operand).collect::<Result<_>>()?)
            }
            ("$in" | "$nin", _) => return Err(wrong_type(raw, "a list")),
            ("$gt", _) => ordered(Ordering::is_gt)?,
            ("$gte", _) => ordered(Ordering::is_ge)?,
            ("$lt", _) => ordered(Ordering::is_lt)?,
            ("$lte", _) => ordered(Ordering::is_le)?,
            ("$contains", _) => Predicate::Contains(operand(raw)?),
            ("$exists", Token::Bool(_)) => Predicate::Exists,
            ("$exists", _) => return Err(wrong_type(raw, "true or false")),
            ("$not", _) => return self.condition(field, raw).map(Expression::negated),
            _ => {
                return Err(invalid(
                    "is not one of $eq $ne $gt $gte $lt $lte $in $nin $exists $contains $not",
                ));
            }
        };
        let is_negative =
            matches!((name, raw.token()), ("$ne" | "$nin", _) | ("$exists", Token::Bool(false)));
        let node = Expression::Predicate(field.clone(), predicate);
        Ok(if is_negative { node.negated() } else { node })
    }
}
