//! Arithmetic on whole vectors: their length, their cosine, and the rotation that comes before quantising.

use std::sync::LazyLock;

use memoryd_protocol::limits;

/// Vectors are padded to a multiple of this, which suits every kernel.
const WIDTH_STEP: usize = 64;

/// For each component, one pseudo-random bit for each round of the rotation.
static FLIPS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    (0..limits::VECTOR_DIMENSIONS as u32)
        .map(|at| xxhash_rust::xxh3::xxh3_64(&at.to_le_bytes()) as u32)
        .collect()
});

/// Returns the number of components that a vector has after its rotation.
pub fn width_of(dimensions: usize) -> usize {
    dimensions.next_multiple_of(WIDTH_STEP)
}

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
    let scale = dot(vector, vector).sqrt().recip();
    vector.iter().map(|x| x * scale).collect()
}

/// Applies a fixed pseudo-random rotation. It preserves angles and spreads a few large components over all of
/// them, so that one error estimate also holds for sparse and skewed vectors.
pub fn rotated(vector: &[f64]) -> Vec<f32> {
    let mut vector: Vec<f32> = vector.iter().map(|&x| x as f32).collect();
    let width = width_of(vector.len());
    vector.resize(width, 0.0);
    // The transform needs a power of two, so the rounds alternate between the front and the back.
    let span = 1 << width.ilog2();
    for round in 0..4u32 {
        for (x, flips) in vector.iter_mut().zip(&*FLIPS) {
            *x = f32::from_bits(x.to_bits() ^ (flips << round & 1 << 31));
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

/// `vector` must have at least 16 components.
fn hadamard(vector: &mut [f32]) {
    let scale = (vector.len() as f32).sqrt().recip();
    for block in vector.as_chunks_mut::<16>().0 {
        // Two passes over the rows of a square, with a transposition between them, keep to SIMD instructions.
        let square =
            four_point(std::array::from_fn(|row| std::array::from_fn(|at| block[4 * row + at] * scale)));
        let square = four_point(std::array::from_fn(|row| std::array::from_fn(|at| square[at][row])));
        block.copy_from_slice(square.as_flattened());
    }
    for half in (4..vector.len().ilog2()).map(|power| 1 << power) {
        for pair in vector.chunks_exact_mut(2 * half) {
            let (left, right) = pair.split_at_mut(half);
            butterfly(left, right, 1.0);
        }
    }
}

#[inline(always)]
fn four_point([mut a, mut b, mut c, mut d]: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    butterfly(&mut a, &mut b, 1.0);
    butterfly(&mut c, &mut d, 1.0);
    butterfly(&mut a, &mut c, 1.0);
    butterfly(&mut b, &mut d, 1.0);
    [a, b, c, d]
}
