//! A fine code is a rotated unit vector with four bits for each component, followed by a scale.
//!
//! As in RaBitQ (Gao and Long, 2024), the scale makes the code's error perpendicular to the vector. So the
//! nearer a query is to the vector, the more exact is the estimate of their cosine.

use memoryd_protocol::Name;

use super::kernels::{self, GROUP, GROUP_WORDS};
use super::rotation::{rotated, unit};
use super::space_id::SpaceId;

/// The rotation makes components nearly normal. This step, in standard deviations, suits 16 levels best.
const STEP: f32 = 0.335;
const MIDDLE_LEVEL: f32 = 7.5;
/// The length of a code's error, given that step.
const ERROR_LENGTH: f32 = 0.11;
/// The bounds are this many standard deviations from the estimate. To lose a hit, two estimates must be wrong
/// by twice as much together.
const CONFIDENCE: f32 = 2.0;
/// An estimated angle is not trusted to have a smaller sine than this.
const LEAST_SINE: f32 = 0.03;

/// Returns the number of 16-bit words in a code.
pub fn code_words(width: usize) -> usize {
    width / 4 + 2
}

/// The codes of one memory's vectors.
pub struct Codes {
    pub(super) space: SpaceId,
    pub(super) words: Vec<u16>,
}

impl Codes {
    /// `vectors` must not be empty. Its vectors must all have the same size, and none may be zero.
    pub fn new(model: Name, vectors: &[Vec<f64>]) -> Self {
        let dimensions = vectors.first().map_or(1, Vec::len);
        let mut words = Vec::new();
        vectors.iter().for_each(|vector| encode(&rotated(&unit(vector)), &mut words));
        Self { space: SpaceId { model, dimensions }, words }
    }
}

fn encode(vector: &[f32], words: &mut Vec<u16>) {
    // Adding this rounds a small number to a whole one, and leaves that in the lowest bits.
    const ROUNDER: f32 = (1 << 23) as f32;
    let per_step = (vector.len() as f32).sqrt() / STEP;
    let mut products = [0.0; GROUP_WORDS];
    words.reserve(code_words(vector.len()));
    for group in vector.as_chunks::<GROUP>().0 {
        let mut packed = [0u32; GROUP_WORDS];
        for (nibble, components) in group.as_chunks::<GROUP_WORDS>().0.iter().enumerate() {
            for lane in 0..GROUP_WORDS {
                let rounded = (components[lane] * per_step + MIDDLE_LEVEL).clamp(0.0, 15.0) + ROUNDER;
                packed[lane] |= (rounded.to_bits() & 15) << (4 * nibble);
                products[lane] += (rounded - ROUNDER - MIDDLE_LEVEL) * components[lane];
            }
        }
        words.extend(packed.map(|word| word as u16));
    }
    words.extend(bytemuck::cast::<f32, [u16; 2]>(products.iter().sum::<f32>().recip()));
}

#[derive(Clone, Copy)]
pub struct Code<'a>(pub &'a [u16]);

impl<'a> Code<'a> {
    #[inline]
    fn levels_and_scale(self) -> (&'a [[u16; GROUP_WORDS]], f32) {
        let (levels, scale) = self.0.as_chunks();
        (levels, bytemuck::cast([scale[0], scale[1]]))
    }

    /// Returns the approximation of the rotated vector that the code holds.
    pub fn decoded(self) -> Vec<f32> {
        let (groups, scale) = self.levels_and_scale();
        let mut vector = Vec::with_capacity(groups.len() * GROUP);
        for words in groups {
            for shift in [0, 4, 8, 12] {
                vector
                    .extend(words.iter().map(|word| (f32::from(word >> shift & 15) - MIDDLE_LEVEL) * scale));
            }
        }
        vector
    }

    #[inline]
    pub fn cosine(self, query: &RotatedVector) -> f32 {
        let (levels, scale) = self.levels_and_scale();
        // The doubled levels have a whole number in their middle.
        let doubled = 2 * kernels::dot(query.whole.as_chunks().0, levels) - 15 * query.whole_sum;
        0.5 * doubled as f32 * query.step * scale
    }
}

/// A rotated unit vector, prepared for comparisons with codes.
pub struct RotatedVector {
    pub(super) components: Vec<f32>,
    /// The components in multiples of `step`.
    whole: Vec<i16>,
    whole_sum: i64,
    step: f32,
    /// The error bound for a perpendicular vector.
    error: f32,
}

impl RotatedVector {
    pub(super) fn new(components: Vec<f32>) -> Self {
        let step = components.iter().fold(0.0, |max, x| x.abs().max(max)) / f32::from(i16::MAX);
        let whole: Vec<i16> = components.iter().map(|x| (x / step + 0.5f32.copysign(*x)) as i16).collect();
        let error = CONFIDENCE * ERROR_LENGTH / (components.len() as f32).sqrt();
        Self { whole_sum: whole.iter().copied().map(i64::from).sum(), whole, step, error, components }
    }

    pub(super) fn widest_error(&self) -> f32 {
        self.error
    }

    /// Returns the bounds of a cosine, given its estimate.
    pub(super) fn bounds_of(&self, cosine: f32) -> (f32, f32) {
        let error = self.error * (1.0 - cosine * cosine).max(LEAST_SINE * LEAST_SINE).sqrt();
        (cosine - error, cosine + error)
    }
}
