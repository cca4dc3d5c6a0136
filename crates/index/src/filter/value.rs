//! How filters compare values.

use std::cmp::Ordering;

use memoryd_protocol::{Decode, Packed, Raw, Result, Token};

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Scalar(Token<'a>),
    /// A list or a map.
    Nested(Raw<'a>),
}

impl<'a> Value<'a> {
    pub fn of(raw: Raw<'a>) -> Self {
        match raw.token() {
            Token::List(_) | Token::Map(_) => Self::Nested(raw),
            scalar => Self::Scalar(scalar),
        }
    }

    pub fn text(text: &'a str) -> Self {
        Self::Scalar(Token::Text(text.as_bytes()))
    }

    /// Numbers compare with numbers, and texts with texts. Any other pair has no order.
    pub fn compare(self, other: Value<'_>) -> Option<Ordering> {
        let (Value::Scalar(left), Value::Scalar(right)) = (self, other) else { return None };
        match (left, right) {
            (Token::Text(left), Token::Text(right)) => Some(left.cmp(right)),
            (Token::Int(left), Token::Int(right)) => Some(left.cmp(&right)),
            (Token::Int(left), _) => compare_exactly(left, right.as_f64()?),
            (_, Token::Int(right)) => compare_exactly(right, left.as_f64()?).map(Ordering::reverse),
            _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
        }
    }

    pub fn equals(self, other: Value<'_>) -> bool {
        let same = |left, right| Value::of(left).equals(Value::of(right));
        match (self, other) {
            (Value::Scalar(left), Value::Scalar(right)) => {
                self.compare(other).map_or(left == right, Ordering::is_eq)
            }
            (Value::Nested(left), Value::Nested(right)) if left.token() == right.token() => {
                match left.token() {
                    Token::List(_) => {
                        left.children().zip(right.children()).all(|(left, right)| same(left, right))
                    }
                    _ => {
                        let (left, right) = (by_key(left), by_key(right));
                        left.into_iter()
                            .zip(right)
                            .all(|(left, right)| same(left.0, right.0) && same(left.1, right.1))
                    }
                }
            }
            _ => false,
        }
    }

    /// Whether `part` is a substring of this text, or an item of this list.
    pub fn contains(self, part: Value<'_>) -> bool {
        match (self, part) {
            (Value::Scalar(Token::Text(text)), Value::Scalar(Token::Text(part))) => {
                String::from_utf8_lossy(text).contains(&*String::from_utf8_lossy(part))
            }
            (Value::Nested(list), _) if matches!(list.token(), Token::List(_)) => {
                list.children().any(|item| Value::of(item).equals(part))
            }
            _ => false,
        }
    }
}

fn by_key(map: Raw<'_>) -> Vec<(Raw<'_>, Raw<'_>)> {
    let mut entries: Vec<_> = map.entries().collect();
    entries.sort_by_key(|(key, _)| key.as_str().ok_or(key.bytes()));
    entries
}

/// Above 2⁵³ a float cannot tell neighbouring integers apart, so a tie is compared again as integers.
fn compare_exactly(integer: i128, float: f64) -> Option<Ordering> {
    Some((integer as f64).partial_cmp(&float)?.then_with(|| integer.cmp(&(float as i128))))
}

#[derive(Debug)]
pub struct Operand(Packed);

impl Operand {
    pub fn new(raw: Raw<'_>) -> Result<Self> {
        Packed::decode(raw).map(Self)
    }

    pub fn raw(&self) -> Raw<'_> {
        self.0.raw()
    }

    pub fn value(&self) -> Value<'_> {
        Value::of(self.0.raw())
    }
}

/// The operands of `$in`. Texts and numbers are sorted, so that each row needs only a binary search.
#[derive(Debug, Default)]
pub struct OperandSet {
    texts: Vec<Operand>,
    numbers: Vec<Operand>,
    others: Vec<Operand>,
}

impl FromIterator<Operand> for OperandSet {
    fn from_iter<I: IntoIterator<Item = Operand>>(operands: I) -> Self {
        let mut set = Self::default();
        for operand in operands {
            match operand.value() {
                Value::Scalar(Token::Text(_)) => set.texts.push(operand),
                Value::Scalar(token) if token.as_f64().is_some() => set.numbers.push(operand),
                _ => set.others.push(operand),
            }
        }
        for sorted in [&mut set.texts, &mut set.numbers] {
            sorted.sort_by(|a, b| a.value().compare(b.value()).unwrap_or(Ordering::Equal));
        }
        set
    }
}

impl OperandSet {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.texts.iter().chain(&self.numbers).chain(&self.others)
    }

    pub fn contains(&self, value: Value<'_>) -> bool {
        let sorted = match value {
            Value::Scalar(Token::Text(_)) => &self.texts,
            Value::Scalar(token) if token.as_f64().is_some() => &self.numbers,
            _ => return self.others.iter().any(|operand| value.equals(operand.value())),
        };
        sorted.binary_search_by(|operand| operand.value().compare(value).unwrap_or(Ordering::Less)).is_ok()
    }
}
