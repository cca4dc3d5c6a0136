//! A sign code has one bit for each component of a vector, after the centre of all vectors is subtracted.
//!
//! The estimate and its error follow RaBitQ (Gao and Long, 2024). With `r = x − centre`,
//! `q·x = q·centre + centre·r + (q − centre)·r`, and the last term is near
//! `(q − centre)·sign(r) × |r|² / |r|₁`.
//!
//! After the rotation, half of the components give the same estimate with twice the error. That is enough to
//! rule out most vectors of a large space, so the two halves are stored apart.

use std::f32::consts::FRAC_PI_2;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::kernels::{self, BLOCK, MAX_ENTRY, PairTables, SignRow};
use crate::part::as_bytes;

/// The margin in standard deviations. Even the last true neighbour is missed only about once in a hundred.
const CONFIDENCE: f32 = 2.4;
/// Factors are stored in multiples of this.
const FACTOR_UNIT: f32 = 1.0 / 8192.0;
/// If the first half leaves more of a block's vectors than this, its second half is quicker to read than their
/// fine codes.
const FEW_LEFT: u32 = 1;

/// Each vector's scale, multiplied by the root of the width, and its offset.
type Factors = [[i16; BLOCK]; 2];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignCodes {
    /// The codes, in blocks of [`BLOCK`] vectors. A block has one row for every eight components.
    #[serde(with = "as_bytes")]
    first_halves: Vec<SignRow>,
    #[serde(with = "as_bytes")]
    second_halves: Vec<SignRow>,
    /// Indexed by block.
    #[serde(with = "as_bytes")]
    factors: Vec<Factors>,
    count: usize,
}

impl SignCodes {
    pub fn blocks(&self) -> usize {
        self.factors.len()
    }

    pub fn push(&mut self, vector: &[f32], centre: &[f32]) {
        let (block, lane, half_rows) = (self.count / BLOCK, self.count % BLOCK, vector.len() / 16);
        self.factors.resize(block + 1, Factors::default());
        // There are eight running sums of each kind, which the compiler turns into SIMD instructions.
        let mut sums = [[0.0f32; 8]; 3];
        let mut eights = vector.as_chunks::<8>().0.iter().zip(centre.as_chunks::<8>().0);
        for half in [&mut self.first_halves, &mut self.second_halves] {
            half.resize((block + 1) * half_rows, [0; BLOCK]);
            for (row, (vector, centre)) in half[block * half_rows..].iter_mut().zip(&mut eights) {
                let residual: [f32; 8] = std::array::from_fn(|bit| vector[bit] - centre[bit]);
                row[lane] = (0..8).fold(0, |bits, bit| bits | u8::from(residual[bit] > 0.0) << bit);
                for bit in 0..8 {
                    sums[0][bit] += residual[bit] * residual[bit];
                    sums[1][bit] += residual[bit].abs();
                    sums[2][bit] += residual[bit] * centre[bit];
                }
            }
        }
        let [squares, absolutes, offset] = sums.map(|lanes| lanes.iter().sum::<f32>());
        let scale = squares / absolutes.max(f32::MIN_POSITIVE) * (vector.len() as f32).sqrt();
        for (factors, factor) in self.factors[block].iter_mut().zip([scale, offset]) {
            factors[lane] = (factor / FACTOR_UNIT).ceil() as i16;
        }
        self.count += 1;
    }

    /// Visits the vectors of `blocks` whose cosine with the query could reach `threshold`, in order.
    pub fn candidates(
        &self,
        blocks: Range<usize>,
        query: &SignQuery,
        threshold: f32,
        mut visit: impl FnMut(usize),
    ) {
        let half_rows = 2 * query.tables[0].len();
        let rows = |blocks: Range<usize>| blocks.start * half_rows..blocks.end * half_rows;
        let least = (threshold - query.base) / FACTOR_UNIT;
        let mut left = SmallVec::<[(usize, u32, [u32; BLOCK]); 16]>::new();
        let mut block = blocks.start;
        kernels::scan(
            &self.first_halves[rows(blocks)],
            &query.tables[0],
            true,
            #[inline(always)]
            |sums| {
                let lanes = query.by_half.lanes_reaching(least, sums, &self.factors[block]);
                if lanes != 0 {
                    if lanes.count_ones() > FEW_LEFT {
                        kernels::prefetch(&self.second_halves[rows(block..block + 1)]);
                    }
                    left.push((block, lanes, *sums));
                }
                block += 1;
            },
        );
        for (block, mut lanes, first) in left {
            if lanes.count_ones() > FEW_LEFT {
                kernels::scan(
                    &self.second_halves[rows(block..block + 1)],
                    &query.tables[1],
                    false,
                    #[inline(always)]
                    |second| {
                        let sums = std::array::from_fn(|lane| first[lane] + second[lane]);
                        lanes &= query.by_whole.lanes_reaching(least, &sums, &self.factors[block]);
                    },
                );
            }
            while lanes != 0 {
                let position = block * BLOCK + lanes.trailing_zeros() as usize;
                lanes &= lanes - 1;
                if position < self.count {
                    visit(position);
                }
            }
        }
    }
}

/// Turns a sum of table entries into an upper bound on `(q − centre)·r`, for a scale of 1.
struct UpperBound {
    slope: f32,
    intercept: f32,
}

impl UpperBound {
    /// `scanned` is the part of `centred` that the sum covers, and `step` is the unit of the table entries.
    fn new(centred: &[f32], scanned: &[f32], step: f32) -> Self {
        let (width, count) = (centred.len() as f32, scanned.len() as f32);
        let lowest = -scanned.iter().map(|x| x.abs()).sum::<f32>();
        let distance = centred.iter().map(|x| x * x).sum::<f32>().sqrt();
        let error = distance * (count.recip() - (FRAC_PI_2 * width).recip()).sqrt();
        let weight = width.sqrt() / count;
        Self { slope: weight * step, intercept: weight * lowest + CONFIDENCE * error }
    }

    /// Returns a bit for each vector whose bound, with its offset, is at least `least`.
    #[inline(always)]
    fn lanes_reaching(&self, least: f32, sums: &[u32; BLOCK], [scales, offsets]: &Factors) -> u32 {
        kernels::set_bits(std::array::from_fn(|lane| {
            let bound = self.slope * sums[lane].cast_signed() as f32 + self.intercept;
            f32::from(scales[lane]) * bound + f32::from(offsets[lane]) >= least
        }))
    }
}

/// A query, prepared for scanning the sign codes around one centre.
pub struct SignQuery {
    /// The tables of the first half and of the second.
    tables: [Vec<PairTables>; 2],
    /// The query's product with the centre.
    base: f32,
    by_half: UpperBound,
    by_whole: UpperBound,
}

impl SignQuery {
    /// Builds a table for every four components, with the query's product with all 16 sign patterns as bytes.
    pub fn new(query: &[f32], centre: &[f32]) -> Self {
        let centred: Vec<f32> = query.iter().zip(centre).map(|(q, centre)| q - centre).collect();
        let reach = |four: &[f32; 4]| four.iter().map(|x| x.abs()).sum::<f32>();
        let widest = centred.as_chunks().0.iter().map(reach).fold(f32::MIN_POSITIVE, f32::max);
        let step = widest * 2.0 / f32::from(MAX_ENTRY);
        let table = |four: &[f32; 4]| {
            let mut sums = [reach(four) - four.iter().sum::<f32>(); 16];
            for signs in 1..16usize {
                sums[signs] = sums[signs & (signs - 1)] + 2.0 * four[signs.trailing_zeros() as usize];
            }
            sums.map(|sum| (sum / step + 0.5) as u8)
        };
        let tables_of = |half: &[f32]| {
            let pairs = half.as_chunks::<4>().0.as_chunks::<4>().0.iter();
            pairs.map(|fours| PairTables::new(fours.each_ref().map(table))).collect()
        };
        let (first, second) = centred.split_at(centred.len() / 2);
        Self {
            tables: [first, second].map(tables_of),
            base: query.iter().zip(centre).map(|(q, centre)| q * centre).sum(),
            by_half: UpperBound::new(&centred, first, step),
            by_whole: UpperBound::new(&centred, &centred, step),
        }
    }
}
