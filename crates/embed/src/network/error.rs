//! The error of a model that fails while it runs.

use std::fmt::Display;

use crate::error::Error;

pub fn failed(error: impl Display) -> Error {
    Error(format!("the model failed: {error}"))
}
