//! Text to vector, and the cross-encoder that judges a text against a query.
//!
//! Depends on no other memoryd crate. Start at [`Embedder`], which is all that the engine knows of a
//! model. [`Choice::start`] gives one that runs in process or one that calls an endpoint.

mod choice;
mod endpoint;
mod files;
mod http;
mod hub;
mod local;
mod network;
mod rerank;
mod sentences;
mod source;

pub use choice::{Choice, Prefixes, Runner};
pub use endpoint::Endpoint;
pub use rerank::{DEFAULT_RERANKER, Reranker};
pub use source::{DEFAULT_MODEL, Source};

/// Its message never quotes a text.
#[derive(Clone, Debug, thiserror::Error)]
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

/// A text's position, and the vector of its next piece, or `None` if the model will not take that piece.
pub type Piece = (usize, Option<Vec<f32>>);

/// In the order of their texts, each worked out as it is asked for.
pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece, Error>> + 'a>;

/// Calls that embed may block for as long as the model takes. Every vector has unit length.
pub trait Embedder: Send + Sync {
    /// Vectors are comparable only when their models have the same name.
    fn name(&self) -> &str;

    fn state(&self) -> State;

    /// The RAM that its next use will take up, which is 0 once it is loaded.
    fn mb_to_load(&self) -> u64 {
        0
    }

    /// Loads it ahead of its first use, which will report any failure.
    fn warm_up(&self) {}

    /// How many texts it pays to embed at once.
    fn batch_size(&self) -> usize {
        1
    }

    /// One vector, from the start of `query`. It never waits behind documents.
    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error>;

    /// For each text one piece or more, which overlap and cover it.
    fn embed_documents<'a>(&'a self, texts: &'a [&'a str]) -> Result<Pieces<'a>, Error>;
}

/// `None` if it has no direction.
fn at_unit_length(vector: &[f32]) -> Option<Vec<f32>> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    length.is_normal().then(|| vector.iter().map(|x| x / length).collect())
}
