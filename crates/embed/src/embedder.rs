//! The interface that every embedding model implements.

use std::ops::Range;

use crate::error::Error;
use crate::network::Cores;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Downloading {
        bytes: u64,
        total_bytes: u64,
    },
    Ready,
    /// The model cannot be used, for the given reason.
    Unavailable(String),
}

/// A text's position, and the vector of its next piece, or `None` if the model rejects that piece.
pub type Piece = (usize, Option<Vec<f32>>);

/// Yields the pieces in the order of their texts, and computes them a few at a time.
pub type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece, Error>> + 'a>;

/// An embedding model. A call may block for as long as the model takes. Every vector has unit length.
pub trait Embedder: Send + Sync {
    /// Vectors are comparable only when their models have the same name.
    fn name(&self) -> &str;

    fn state(&self) -> State;

    /// Returns the RAM that the model's next use will allocate, which is 0 once it is loaded.
    fn mb_to_load(&self) -> u64 {
        0
    }

    /// Whether the model is known to read only English. To such a model, all texts in another language look
    /// alike.
    fn is_english_only(&self) -> bool {
        false
    }

    /// Loads the model early. Any failure is reported at its first use.
    fn warm_up(&self) {}

    /// Returns the number of texts that the model embeds efficiently in one call.
    fn batch_size(&self, _cores: Cores) -> usize {
        1
    }

    /// Embeds the start of `query` as one vector. A query never waits behind documents.
    fn embed_query(&self, query: &str) -> Result<Vec<f32>, Error>;

    /// Returns the bytes of `text` that its piece number `piece` covers. It returns `None` if the pieces all
    /// have about the same number of bytes, or if the model is unavailable.
    fn locate_piece(&self, _text: &str, _piece: usize) -> Option<Range<usize>> {
        None
    }

    /// Embeds each text as one or more overlapping pieces that cover it.
    fn embed_documents<'a>(&'a self, texts: &'a [&'a str], cores: Cores) -> Result<Pieces<'a>, Error>;
}

/// Scales a vector to unit length. Returns `None` if it has no direction.
pub fn normalised(vector: &[f32]) -> Option<Vec<f32>> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    length.is_normal().then(|| vector.iter().map(|x| x / length).collect())
}
