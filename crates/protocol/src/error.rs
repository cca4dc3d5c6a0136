//! Errors, with the stable codes that programs match on.

use serde::Serialize;

use crate::word_enum;

pub type Result<T, E = Error> = std::result::Result<T, E>;

word_enum! {
    pub enum Code {
        InvalidRequest = "invalid_request",
        InvalidFilter = "invalid_filter",
        InvalidVector = "invalid_vector",
        DimensionMismatch = "dimension_mismatch",
        EmbeddingSpaceMismatch = "embedding_space_mismatch",
        UnstorableMemory = "unstorable_memory",
        UnsafeMemoryConfiguration = "unsafe_memory_configuration",
        NotFound = "not_found",
        Conflict = "conflict",
        Rejected = "rejected",
        TooLarge = "too_large",
        QuotaExceeded = "quota_exceeded",
        Unauthorized = "unauthorized",
        Unsupported = "unsupported",
        Unavailable = "unavailable",
        Corrupt = "corrupt",
    }
}

/// The message may quote the caller's input, so it goes to the caller and never to a log.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The position of the failing operation in a batch or import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u64>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), index: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(Code::TooLarge, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    /// Names the field that is wrong. Calls from the innermost field outward build a path such as `set.text`.
    pub fn in_field(mut self, field: &str) -> Self {
        let field = Self::excerpt(field);
        self.message = match self.message.strip_prefix('`') {
            Some(inner) => format!("`{field}.{inner}"),
            None => format!("`{field}` {}", self.message),
        };
        self
    }

    pub fn at_index(mut self, index: usize) -> Self {
        self.index = Some(index as u64);
        self
    }

    /// Returns the start of a caller's text, which is enough to recognise it and keeps a message short.
    pub fn excerpt(text: &str) -> &str {
        &text[..text.floor_char_boundary(80)]
    }
}
