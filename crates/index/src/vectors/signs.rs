//! A sign code has one bit for each component of a vector, after the centre of all vectors is subtracted.
//!
//! The estimate and its error follow RaBitQ (Gao and Long, 2024). With `r = x − centre`,
//! `q·x = q·centre + centre·r + (q − centre)·r`, and the last term is near
//! `(q − centre)·sign(r) × |r|² / |r|₁`.

use super::codes::FineCodes;
use super::kernels::{self, BLOCK, MAX_ENTRY, SignRow, Tables};

/// The margin in standard deviations. Even the last true neighbour is missed only about once in a hundred.
const CONFIDENCE: f32 = 2.4;

/// The centre is recomputed whenever the number of vectors grows fourfold, until it is based on this many.
const CENTRE_SAMPLE_SIZE: usize = 16_384;

#[derive(Default)]
pub struct SignCodes {
    centre: Vec<f32>,
    centred_on: usize,
    /// The codes, in blocks of [`BLOCK`] vectors. A block has one row for every eight components.
    rows: Vec<SignRow>,
    /// Indexed by block.
    factors: Vec<Factors>,
    pieces: usize,
}

#[derive(Default)]
struct Factors {
    scales: [f32; BLOCK],
    offsets: [f32; BLOCK],
    /// The standard deviation of the estimate, for a query at distance 1 from the centre.
    errors: [f32; BLOCK],
}

impl SignCodes {
    /// Adds the codes of the pieces that `fine` has gained.
    pub fn catch_up(&mut self, fine: &FineCodes) {
        if self.centred_on < CENTRE_SAMPLE_SIZE && fine.len() >= 4 * self.centred_on {
            let mut centre = vec![0.0; fine.width()];
            let sample = (0..fine.len()).step_by(fine.len().div_ceil(CENTRE_SAMPLE_SIZE));
            let share = (sample.len() as f32).recip();
            for piece in sample {
                centre.iter_mut().zip(fine.decoded(piece)).for_each(|(sum, x)| *sum += x * share);
            }
            *self = Self { centre, centred_on: fine.len(), ..Self::default() };
        }
        for piece in self.pieces..fine.len() {
            let residual: Vec<f32> =
                fine.decoded(piece).zip(&self.centre).map(|(x, centre)| x - centre).collect();
            self.push(&residual);
        }
    }

    fn push(&mut self, residual: &[f32]) {
        let rows_per_block = residual.len() / 8;
        let lane = self.pieces % BLOCK;
        if lane == 0 {
            self.rows.resize(self.rows.len() + rows_per_block, [0; BLOCK]);
            self.factors.push(Factors::default());
        }
        let first_row = self.rows.len() - rows_per_block;
        // There are eight running sums of each kind, which the compiler turns into SIMD instructions.
        let mut sums = [[0.0f32; 8]; 3];
        let eights = residual.as_chunks::<8>().0.iter().zip(self.centre.as_chunks::<8>().0);
        for (row, (residual, centre)) in self.rows[first_row..].iter_mut().zip(eights) {
            for bit in 0..8 {
                row[lane] |= u8::from(residual[bit] > 0.0) << bit;
                sums[0][bit] += residual[bit] * residual[bit];
                sums[1][bit] += residual[bit].abs();
                sums[2][bit] += residual[bit] * centre[bit];
            }
        }
        let [squares, absolutes, offset] = sums.map(|lanes| lanes.iter().sum::<f32>());
        let scale = squares / absolutes.max(f32::MIN_POSITIVE);
        let width = residual.len() as f32;
        let Factors { scales, offsets, errors } = &mut self.factors[self.pieces / BLOCK];
        (scales[lane], offsets[lane]) = (scale, offset);
        errors[lane] = ((scale * scale * width - squares).max(0.0) / (width - 1.0)).sqrt();
        self.pieces += 1;
    }

    /// Returns an upper bound on each piece's cosine with `query`, which the cosine is very unlikely to
    /// exceed. The blocks before the one that holds `first_piece` are skipped.
    pub fn cosine_upper_bounds(&self, query: &[f32], first_piece: usize) -> UpperBounds {
        let first_block = first_piece / BLOCK;
        let centred: Vec<f32> = query.iter().zip(&self.centre).map(|(q, centre)| q - centre).collect();
        let base: f32 = query.iter().zip(&self.centre).map(|(q, centre)| q * centre).sum();
        let margin = CONFIDENCE * centred.iter().map(|x| x * x).sum::<f32>().sqrt();
        let (tables, step, lowest) = lookup_tables(&centred);

        let mut blocks = Vec::with_capacity(self.factors.len());
        kernels::scan(&self.rows[first_block * (query.len() / 8)..], &tables, |sums| {
            let Factors { scales, offsets, errors } = &self.factors[first_block + blocks.len()];
            let mut upper_bounds = [0.0; BLOCK];
            for lane in 0..BLOCK {
                let estimate = scales[lane] * (lowest + step * sums[lane] as i32 as f32);
                upper_bounds[lane] = base + offsets[lane] + estimate + margin * errors[lane];
            }
            // Halving the range, with a comparison that ignores NaN, compiles to SIMD instructions.
            let mut highs = upper_bounds;
            for half in [16, 8, 4, 2, 1] {
                for lane in 0..half {
                    highs[lane] =
                        if highs[lane] > highs[lane + half] { highs[lane] } else { highs[lane + half] };
                }
            }
            blocks.push(Block { upper_bounds, highest: highs[0] });
        });
        UpperBounds { first_block, blocks }
    }
}

pub struct Block {
    pub upper_bounds: [f32; BLOCK],
    pub highest: f32,
}

pub struct UpperBounds {
    first_block: usize,
    blocks: Vec<Block>,
}

impl UpperBounds {
    /// Returns each block with the number of its first piece. The last block may extend past the last piece.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, &Block)> {
        (self.first_block * BLOCK..).step_by(BLOCK).zip(&self.blocks)
    }
}

/// Builds a table for every four components, with the query's product with all 16 sign patterns as bytes.
///
/// Returns `(tables, step, lowest)`. A sum of such bytes represents `lowest + step × sum`.
fn lookup_tables(query: &[f32]) -> (Vec<Tables>, f32, f32) {
    let reach = |four: &[f32; 4]| four.iter().map(|x| x.abs()).sum::<f32>();
    let fours = query.as_chunks::<4>().0;
    let step = fours.iter().map(reach).fold(f32::MIN_POSITIVE, f32::max) * 2.0 / f32::from(MAX_ENTRY);
    let table = |four: &[f32; 4]| {
        std::array::from_fn(|signs| {
            let product: f32 =
                (0..4).map(|bit| if signs >> bit & 1 == 1 { four[bit] } else { -four[bit] }).sum();
            ((product + reach(four)) / step + 0.5) as u8
        })
    };
    let tables = fours.as_chunks::<2>().0.iter().map(|[low, high]| [table(low), table(high)]).collect();
    (tables, step, -fours.iter().map(reach).sum::<f32>())
}
