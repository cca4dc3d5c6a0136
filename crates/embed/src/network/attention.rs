//! Self-attention within one text. Its matrices are so small that packing them for rten would cost more than
//! multiplying them.

use rten_simd::{Isa, SimdOp};
use rten_vecmath::Softmax;

/// A tile has this many rows and columns, so that it fits in the registers.
const ROWS: usize = 4;
const LANES: usize = 16;

type Lanes = [f32; LANES];

pub struct Attention<'a> {
    /// Each has a row of `width` numbers for every token.
    pub queries: &'a [f32],
    pub keys: &'a [f32],
    pub values: &'a [f32],
    pub attended: &'a mut [f32],
    pub width: usize,
    pub heads: usize,
}

/// Multiplies some rows by a stripe of columns.
#[inline(always)]
fn tile(rows: [&[f32]; ROWS], stripe: &[Lanes]) -> [Lanes; ROWS] {
    let [a, b, c, d] = rows;
    let mut sums = [[0.0; LANES]; ROWS];
    for ((((columns, a), b), c), d) in stripe.iter().zip(a).zip(b).zip(c).zip(d) {
        for (sums, factor) in sums.iter_mut().zip([a, b, c, d]) {
            *sums = std::array::from_fn(|lane| sums[lane] + factor * columns[lane]);
        }
    }
    sums
}

impl SimdOp for Attention<'_> {
    type Output = ();

    /// This is inlined into a function for each kind of processor, where the compiler turns it into SIMD.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { queries, keys, values, attended, width, heads } = self;
        let (tokens, size) = (queries.len() / width, width / heads);
        let scale = (size as f32).sqrt().recip();
        let mut key_stripes = vec![[0.0; LANES]; tokens.div_ceil(LANES) * size];
        let mut value_stripes = vec![[0.0; LANES]; size.div_ceil(LANES) * tokens];
        let mut scores: [_; ROWS] = std::array::from_fn(|_| vec![[0.0; LANES]; tokens.div_ceil(LANES)]);
        for head in 0..heads {
            let part = |token: usize| token * width + head * size..token * width + (head + 1) * size;
            for token in 0..tokens {
                for (stripe, key) in key_stripes[token / LANES * size..].iter_mut().zip(&keys[part(token)]) {
                    stripe[token % LANES] = key * scale;
                }
                for (stripe, values) in values[part(token)].chunks(LANES).enumerate() {
                    value_stripes[stripe * tokens + token][..values.len()].copy_from_slice(values);
                }
            }
            for first in (0..tokens).step_by(ROWS) {
                // The last tile repeats the last token.
                let group: [usize; ROWS] = std::array::from_fn(|row| (first + row).min(tokens - 1));
                for (at, stripe) in key_stripes.chunks_exact(size).enumerate() {
                    let products = tile(std::array::from_fn(|row| &queries[part(group[row])]), stripe);
                    scores.iter_mut().zip(products).for_each(|(scores, products)| scores[at] = products);
                }
                for scores in &mut scores {
                    Softmax::new_mut(&mut scores.as_flattened_mut()[..tokens]).eval(isa);
                }
                for (at, stripe) in value_stripes.chunks_exact(tokens).enumerate() {
                    let mixed = tile(std::array::from_fn(|row| scores[row].as_flattened()), stripe);
                    for (token, mixed) in group.into_iter().zip(mixed) {
                        let columns = &mut attended[part(token)][at * LANES..];
                        match columns.first_chunk_mut() {
                            Some(whole) => *whole = mixed,
                            None => columns.copy_from_slice(&mixed[..columns.len()]),
                        }
                    }
                }
            }
        }
    }
}
