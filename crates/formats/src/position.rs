//! The positions that errors and entries refer to.

use std::fmt;

/// The position of a record in its file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    Line(u64),
    /// An item of a JSON list.
    Item(u64),
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Item(number) => write!(formatter, "item {number}"),
        }
    }
}
