//! The error type of this crate.

/// An error from a model. Its message never quotes a user's text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);
