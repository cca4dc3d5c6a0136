//! A fine code is a rotated unit vector with eight bits for each component.

use std::ops::Range;

use memoryd_protocol::Name;
use serde::{Deserialize, Serialize};

use super::kernels;
use super::space_id::SpaceId;

/// Codes are padded to a multiple of this, which suits every kernel.
const WIDTH_STEP: usize = 64;

/// The error bound in quantisation steps: five standard deviations of an error that is uniform over one step.
const ERROR_STEPS: f32 = 5.0 * 0.289;

/// Keeps eight independent sums, so that the processor can add them in parallel.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, a_rest) = a.as_chunks::<8>();
    let (b, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

/// `query` must have unit length.
pub fn cosine(query: &[f64], vector: &[f64]) -> f64 {
    (dot(query, vector) / dot(vector, vector).sqrt()).clamp(-1.0, 1.0)
}

/// Returns `vector` scaled to unit length.
pub fn unit(vector: &[f64]) -> Vec<f64> {
    let length = dot(vector, vector).sqrt();
    vector.iter().map(|x| x / length).collect()
}

/// Applies a fixed pseudo-random rotation. It preserves angles and spreads a few large components over all of
/// them, so that one error estimate also holds for sparse and skewed vectors.
pub fn rotated(vector: &[f64]) -> Vec<f32> {
    let mut vector: Vec<f32> = vector.iter().map(|&x| x as f32).collect();
    let width = vector.len().next_multiple_of(WIDTH_STEP);
    vector.resize(width, 0.0);
    // The transform needs a power of two, so the rounds alternate between the front and the back.
    let span = 1 << width.ilog2();
    for round in 0..4u32 {
        for (index, x) in (0u32..).zip(&mut vector) {
            let mixed = (index + 1 + (round << 16)).wrapping_mul(0x9e37_79b9);
            let sign = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) & (1 << 31);
            *x = f32::from_bits(x.to_bits() ^ sign);
        }
        let start = if round % 2 == 0 { 0 } else { width - span };
        hadamard(&mut vector[start..start + span]);
        if span < width {
            // The two spans may barely overlap, so this mixes the halves.
            let (front, back) = vector.split_at_mut(width / 2);
            butterfly(front, back, std::f32::consts::FRAC_1_SQRT_2);
        }
    }
    vector
}

#[inline(always)]
fn butterfly(left: &mut [f32], right: &mut [f32], scale: f32) {
    for (a, b) in left.iter_mut().zip(right) {
        (*a, *b) = ((*a + *b) * scale, (*a - *b) * scale);
    }
}

fn hadamard(vector: &mut [f32]) {
    let scale = (vector.len() as f32).sqrt().recip();
    for [a, b, c, d] in vector.as_chunks_mut().0 {
        let (p, q, r, s) = (*a + *b, *a - *b, *c + *d, *c - *d);
        [*a, *b, *c, *d] = [p + r, q + s, p - r, q - s].map(|x| x * scale);
    }
    for half in (2..vector.len().ilog2()).map(|power| 1 << power) {
        for pair in vector.chunks_exact_mut(2 * half) {
            let (left, right) = pair.split_at_mut(half);
            butterfly(left, right, 1.0);
        }
    }
}

/// The codes of one memory's vectors.
pub struct Codes {
    pub(super) space: SpaceId,
    pub(super) pieces: FineCodes,
}

impl Codes {
    /// `vectors` must not be empty. Its vectors must all have the same size, and none may be zero.
    pub fn new(model: Name, vectors: &[Vec<f64>]) -> Self {
        let dimensions = vectors.first().map_or(1, Vec::len);
        let mut pieces = FineCodes::new(dimensions);
        vectors.iter().for_each(|vector| pieces.push(&rotated(&unit(vector))));
        Self { space: SpaceId { model, dimensions }, pieces }
    }
}

#[derive(Serialize, Deserialize)]
pub struct FineCodes {
    width: usize,
    #[serde(with = "signed_bytes")]
    components: Vec<i8>,
    /// The quantisation step of each code.
    steps: Vec<f32>,
}

mod signed_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(components: &[i8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(components))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<i8>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| bytemuck::cast_slice(bytes).to_vec())
    }
}

impl FineCodes {
    pub fn new(dimensions: usize) -> Self {
        Self { width: dimensions.next_multiple_of(WIDTH_STEP), components: Vec::new(), steps: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    fn push(&mut self, vector: &[f32]) {
        let step = vector.iter().fold(0.0, |max, x| x.abs().max(max)) / 127.0;
        self.components.extend(vector.iter().map(|x| (x / step + 0.5f32.copysign(*x)) as i8));
        self.steps.push(step);
    }

    pub fn extend(&mut self, other: &Self, pieces: Range<usize>) {
        self.components.extend(&other.components[pieces.start * self.width..pieces.end * self.width]);
        self.steps.extend(&other.steps[pieces]);
    }

    fn code(&self, piece: usize) -> &[i8] {
        &self.components[piece * self.width..][..self.width]
    }

    /// Returns the approximation of the rotated vector that the code holds.
    pub fn decoded(&self, piece: usize) -> impl Iterator<Item = f32> {
        let step = self.steps[piece];
        self.code(piece).iter().map(move |&x| f32::from(x) * step)
    }

    pub fn prefetch(&self, piece: usize) {
        kernels::prefetch(self.code(piece));
        kernels::prefetch(&self.steps[piece..=piece]);
    }

    pub fn cosine_bounds(&self, piece: usize, query: &[f32]) -> (f32, f32) {
        let dot = kernels::dot(query, self.code(piece));
        let step = self.steps[piece];
        ((dot - ERROR_STEPS) * step, (dot + ERROR_STEPS) * step)
    }
}
