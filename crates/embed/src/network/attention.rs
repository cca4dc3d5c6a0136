//! Self-attention within one text. Its matrices are so small that packing them for rten would cost more than
//! multiplying them.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;

/// This many sums are worked on at once, so that none has to wait for its last addition.
const ROWS: usize = 8;
/// Lower weights could be subnormal numbers, which are slow to multiply.
const LEAST_EXPONENT: f32 = -60.0;

pub struct Attention<'a> {
    /// Each has a row of `width` numbers for every token.
    pub queries: &'a [f32],
    pub keys: &'a [f32],
    pub values: &'a [f32],
    pub attended: &'a mut [f32],
    pub width: usize,
    pub heads: usize,
}

/// Turns each lane's scores into weights that add up to 1.
#[inline(always)]
fn softmax<I: Isa>(isa: I, scores: &mut [f32]) {
    let ops = isa.f32();
    let mut highest = ops.splat(f32::MIN);
    for row in scores.chunks_exact(ops.len()) {
        highest = ops.max(highest, ops.load(row));
    }
    let mut sum = ops.zero();
    for row in scores.chunks_exact_mut(ops.len()) {
        let weights = Exp::apply(isa, ops.max(ops.sub(ops.load(row), highest), ops.splat(LEAST_EXPONENT)));
        sum = ops.add(sum, weights);
        ops.store(weights, row);
    }
    let share = ops.reciprocal(sum);
    for row in scores.chunks_exact_mut(ops.len()) {
        ops.store(ops.mul(ops.load(row), share), row);
    }
}

impl SimdOp for Attention<'_> {
    type Output = ();

    /// Each lane of the scores belongs to one query, so the softmax never has to combine lanes.
    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { queries, keys, values, attended, width, heads } = self;
        let ops = isa.f32();
        let (tokens, size, lanes) = (queries.len() / width, width / heads, ops.len());
        let scale = (size as f32).sqrt().recip();
        let mut query_columns = vec![0.0; size * lanes];
        // The last tiles of both products reach past the end.
        let mut scores = vec![0.0; (tokens + ROWS) * lanes];
        for head in 0..heads {
            let part = |token: usize| token * width + head * size..token * width + (head + 1) * size;
            for first in (0..tokens).step_by(lanes) {
                let end = tokens.min(first + lanes);
                for token in first..end {
                    for (row, query) in query_columns.chunks_exact_mut(lanes).zip(&queries[part(token)]) {
                        row[token - first] = query * scale;
                    }
                }
                for key in (0..tokens).step_by(ROWS) {
                    let keys: [_; ROWS] =
                        std::array::from_fn(|row| &keys[part((key + row).min(tokens - 1))][..size]);
                    let mut tile = [ops.zero(); ROWS];
                    for at in 0..size {
                        let queries = ops.load(&query_columns[at * lanes..]);
                        for row in 0..ROWS {
                            tile[row] = ops.mul_add(ops.splat(keys[row][at]), queries, tile[row]);
                        }
                    }
                    for (row, sums) in (key..).zip(tile) {
                        ops.store(sums, &mut scores[row * lanes..]);
                    }
                }
                softmax(isa, &mut scores[..tokens * lanes]);
                for query in (first..end).step_by(ROWS) {
                    for column in (0..size).step_by(lanes) {
                        let mut tile = [ops.zero(); ROWS];
                        for key in 0..tokens {
                            let weights = &scores[key * lanes + query - first..][..ROWS];
                            let (values, _) = ops.load_pad(&values[part(key)][column..]);
                            for row in 0..ROWS {
                                tile[row] = ops.mul_add(ops.splat(weights[row]), values, tile[row]);
                            }
                        }
                        for (token, sums) in (query..end).zip(tile) {
                            let columns = &mut attended[part(token)][column..];
                            if columns.len() >= lanes {
                                ops.store(sums, columns);
                            } else {
                                columns.copy_from_slice(&sums.to_array().as_ref()[..columns.len()]);
                            }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_formula_for_sizes_that_fill_no_tile() {
        for (tokens, heads, size) in [(1, 1, 1), (5, 2, 3), (16, 2, 16), (17, 3, 26), (41, 12, 32)] {
            let width = heads * size;
            let [queries, keys, values] = [1.0, 2.3, 3.7]
                .map(|seed| (0..tokens * width).map(|at| 3.0 * (seed * at as f32).sin()).collect::<Vec<_>>());
            let mut attended = vec![f32::NAN; tokens * width];
            Attention {
                queries: &queries,
                keys: &keys,
                values: &values,
                attended: &mut attended,
                width,
                heads,
            }
            .dispatch();
            for (at, found) in attended.into_iter().enumerate() {
                let (token, column) = (at / width, at % width);
                let head = column / size * size..(column / size + 1) * size;
                let product = |key: usize| {
                    head.clone()
                        .map(|it| f64::from(queries[token * width + it] * keys[key * width + it]))
                        .sum::<f64>()
                };
                let weights: Vec<_> =
                    (0..tokens).map(|key| (product(key) / (size as f64).sqrt()).exp()).collect();
                let mixed: f64 = weights
                    .iter()
                    .enumerate()
                    .map(|(key, it)| it * f64::from(values[key * width + column]))
                    .sum();
                let expected = mixed / weights.iter().sum::<f64>();
                assert!(
                    (f64::from(found) - expected).abs() < 1e-3,
                    "{tokens} tokens, at {at}: {found}, not {expected}"
                );
            }
        }
    }
}
