//! The names of the fields that a caller can write.

use crate::text_enum;

text_enum! {
    /// A field that `update` can clear, or reset to its default.
    pub enum Unset {
        Key = "key",
        Session = "session",
        Collection = "collection",
        Kind = "kind",
        Origin = "origin",
        Author = "author",
        Text = "text",
        Value = "value",
        Meta = "meta",
        Category = "category",
        Vector = "vector",
        Model = "model",
        Embed = "embed",
        Importance = "importance",
        Confidence = "confidence",
        Pinned = "pinned",
        ObservedAt = "observed_at",
        ExpiresAt = "expires_at",
        TtlMs = "ttl_ms",
        DueAt = "due_at",
        Superseded = "superseded",
    }
}
