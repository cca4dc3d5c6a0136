//! Finds the passages by which a long hit matched.

use memoryd_index::{Excerpt, Query};

use super::ranked::Ranked;
use crate::models::Models;

/// Up to this many pieces, a piece's place in the text follows well enough from its number.
const MAX_ESTIMATED_PIECES: usize = 8;

pub fn matching_passages(models: &Models, query: &Query, text: &str, hit: Option<&Ranked>) -> Excerpt {
    Excerpt::new(text, query, || {
        let (piece, pieces) = hit?.piece.filter(|&(_, pieces)| pieces > 1)?;
        let located = (pieces > MAX_ESTIMATED_PIECES).then(|| models.embedder.locate_piece(text, piece));
        // A piece overlaps the next one by about a third.
        let step = text.len() / pieces;
        Some(located.flatten().unwrap_or(piece * step..(piece + 1) * step + step / 3))
    })
}
