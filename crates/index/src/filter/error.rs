//! The errors of an invalid filter.

use memoryd_protocol::{Code, Error, Raw};

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidFilter, message)
}

pub fn wrong_type(raw: Raw<'_>, wanted: &str) -> Error {
    invalid(raw.wrong_type(wanted).message)
}
