//! The input of a transformer.

/// The tokens of one text or a pair of texts. The second text starts at `second_start`.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub tokens: &'a [u32],
    pub second_start: usize,
}
