//! Text to vector.
//!
//! Depends on no other memoryd crate. Start at [`Embedder`], which is all that the engine knows;
//! [`LocalEmbedder`] fetches the default model and runs it in process.

mod download;
mod local;
mod transformer;

pub use local::LocalEmbedder;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Downloading {
        bytes: u64,
        total_bytes: u64,
    },
    Ready,
    /// With the reason.
    Unavailable(String),
}

/// The vectors of a text's pieces, each worked out as it is asked for.
pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Vec<f32>, Error>> + 'a>;

/// Calls that embed may block for as long as the model takes.
pub trait Embedder: Send + Sync {
    /// Vectors are comparable only when their models have the same name.
    fn name(&self) -> &str;

    fn state(&self) -> State;

    /// The RAM that its next use will take up, which is 0 once it is loaded.
    fn mb_to_load(&self) -> u64 {
        0
    }

    /// One vector, from the start of `query`. It never waits behind documents.
    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error>;

    /// One vector or more, for overlapping pieces that cover `text`.
    fn embed_document(&self, text: &str) -> Result<Pieces<'_>, Error>;
}
