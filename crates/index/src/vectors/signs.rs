//! A sign code has one bit for each component of a vector, after the centre of all vectors is subtracted.
//!
//! The estimate and its error follow RaBitQ (Gao and Long, 2024). With `r = x − centre`,
//! `q·x = q·centre + centre·r + (q − centre)·r`, and the last term is near
//! `(q − centre)·sign(r) × |r|² / |r|₁`.
//!
//! After the rotation, half of the components give the same estimate with twice the error. That is enough to
//! rule out most vectors of a large space, so only the first halves are laid out for scanning.

use std::f32::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};

use super::kernels::{self, BLOCK, MAX_ENTRY, PairTables, SignRow};
use crate::part::as_bytes;

/// The margins in standard deviations. Even the last true neighbour is missed only about once in a hundred. Few
/// vectors get as far as their whole code, so a wider margin costs little there.
const HALF_CONFIDENCE: f32 = 2.4;
const WHOLE_CONFIDENCE: f32 = 3.0;
/// Factors and bounds are stored in multiples of this.
const UNIT: f32 = 1.0 / 8192.0;

/// Each vector's scale, multiplied by the root of the width, and its offset.
type Factors = [[i16; BLOCK]; 2];

/// An upper bound on a vector's cosine with the query, less the query's product with the centre.
pub type Bound = i16;

/// Unlike `ceil` and a cast, this becomes SIMD instructions.
#[inline(always)]
fn round_up(number: f32) -> i16 {
    // Adding this rounds a small number to a whole one, and leaves that in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    ((number + 0.5).clamp(i16::MIN.into(), i16::MAX.into()) + ROUNDER).to_bits() as i16
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignCodes {
    /// These are in blocks of [`BLOCK`] vectors. A block has one row for every eight components.
    #[serde(with = "as_bytes")]
    first_halves: Vec<SignRow>,
    /// Each vector's bytes are together.
    #[serde(with = "as_bytes")]
    second_halves: Vec<u8>,
    /// Indexed by block.
    #[serde(with = "as_bytes")]
    factors: Vec<Factors>,
}

impl SignCodes {
    pub fn push(&mut self, vector: &[f32], centre: &[f32]) {
        let half_bytes = vector.len() / 16;
        let position = self.second_halves.len() / half_bytes;
        let (block, lane) = (position / BLOCK, position % BLOCK);
        self.factors.resize(block + 1, Factors::default());
        self.first_halves.resize((block + 1) * half_bytes, [0; BLOCK]);
        self.second_halves.resize((position + 1) * half_bytes, 0);
        let first = self.first_halves[block * half_bytes..].iter_mut().map(|row| &mut row[lane]);
        let bytes = first.chain(&mut self.second_halves[position * half_bytes..]);
        // There are eight running sums of each kind, which the compiler turns into SIMD instructions.
        let mut sums = [[0.0f32; 8]; 3];
        for (byte, (vector, centre)) in
            bytes.zip(vector.as_chunks::<8>().0.iter().zip(centre.as_chunks::<8>().0))
        {
            let residual: [f32; 8] = std::array::from_fn(|bit| vector[bit] - centre[bit]);
            *byte = (0..8).fold(0, |bits, bit| bits | u8::from(residual[bit] > 0.0) << bit);
            for bit in 0..8 {
                sums[0][bit] += residual[bit] * residual[bit];
                sums[1][bit] += residual[bit].abs();
                sums[2][bit] += residual[bit] * centre[bit];
            }
        }
        let [squares, absolutes, offset] = sums.map(|lanes| lanes.iter().sum::<f32>());
        let scale = squares / absolutes.max(f32::MIN_POSITIVE) * (vector.len() as f32).sqrt();
        for (factors, factor) in self.factors[block].iter_mut().zip([scale, offset]) {
            factors[lane] = (factor / UNIT).ceil() as i16;
        }
    }

    /// Appends each block's bounds by the first halves. The last block may have lanes without a vector.
    pub fn scan(&self, query: &SignQuery, bounds: &mut Vec<[Bound; BLOCK]>) {
        let start = bounds.len();
        bounds.resize(start + self.factors.len(), [0; BLOCK]);
        let mut blocks = bounds[start..].iter_mut().zip(&self.factors);
        kernels::scan(
            &self.first_halves,
            &query.first_tables,
            #[inline(always)]
            |sums| {
                let Some((bounds, [scales, offsets])) = blocks.next() else { return };
                *bounds = std::array::from_fn(|lane| {
                    round_up(
                        f32::from(scales[lane]) * query.by_half.of(sums[lane]) + f32::from(offsets[lane]),
                    )
                });
            },
        );
    }

    #[inline]
    fn second_half(&self, position: usize, query: &SignQuery) -> &[u8] {
        &self.second_halves[position * query.second_tables.len()..][..query.second_tables.len()]
    }

    /// Prefetches what [`Self::whole_bound`] reads.
    #[inline]
    pub fn prefetch(&self, position: usize, query: &SignQuery) {
        let bytes = self.second_half(position, query);
        [bytes.first(), bytes.last()].into_iter().flatten().for_each(kernels::prefetch_item);
        self.factors[position / BLOCK]
            .iter()
            .for_each(|factors| kernels::prefetch_item(&factors[position % BLOCK]));
    }

    /// Returns a vector's bound by its whole code, given the one by its first half.
    #[inline]
    pub fn whole_bound(&self, position: usize, query: &SignQuery, by_half: Bound) -> Bound {
        let bytes = self.second_half(position, query).iter().zip(&query.second_tables);
        let sum = bytes.map(|(&byte, table)| u32::from(table[usize::from(byte)])).sum();
        let [scales, offsets] = &self.factors[position / BLOCK];
        let [scale, offset] = [scales[position % BLOCK], offsets[position % BLOCK]].map(f32::from);
        // The first half's sum now has half of the weight that it had in `by_half`.
        let term = query.by_whole.of(sum) - query.by_half.intercept / 2.0;
        round_up((offset + f32::from(by_half)) / 2.0 + scale * term)
    }
}

/// Turns a sum of table entries into an upper bound on `(q − centre)·r`, for a scale of 1.
struct UpperBound {
    slope: f32,
    intercept: f32,
}

impl UpperBound {
    /// `scanned` is the part of `centred` that the sum covers, and `step` is the unit of the table entries.
    fn new(centred: &[f32], scanned: &[f32], step: f32, confidence: f32) -> Self {
        let (width, count) = (centred.len() as f32, scanned.len() as f32);
        let lowest = -scanned.iter().map(|x| x.abs()).sum::<f32>();
        let distance = centred.iter().map(|x| x * x).sum::<f32>().sqrt();
        let error = distance * (count.recip() - (FRAC_PI_2 * width).recip()).sqrt();
        let weight = width.sqrt() / count;
        Self { slope: weight * step, intercept: weight * lowest + confidence * error }
    }

    #[inline(always)]
    fn of(&self, sum: u32) -> f32 {
        self.slope * sum.cast_signed() as f32 + self.intercept
    }
}

/// A query, prepared for the sign codes around one centre.
pub struct SignQuery {
    first_tables: Vec<PairTables>,
    /// Each byte of a second half has a table.
    second_tables: Vec<[u8; 256]>,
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
            sums.map(|sum| round_up(sum / step - 0.5) as u8)
        };
        let tables: Vec<[u8; 16]> = centred.as_chunks().0.iter().map(table).collect();
        let (first, second) = tables.split_at(tables.len() / 2);
        let of_byte =
            |[low, high]: &[[u8; 16]; 2]| bytemuck::cast(high.map(|high| low.map(|low| low + high)));
        Self {
            first_tables: first.as_chunks().0.iter().copied().map(PairTables::new).collect(),
            second_tables: second.as_chunks().0.iter().map(of_byte).collect(),
            base: query.iter().zip(centre).map(|(q, centre)| q * centre).sum(),
            by_half: UpperBound::new(&centred, &centred[..centred.len() / 2], step, HALF_CONFIDENCE),
            by_whole: UpperBound::new(&centred, &centred, step, WHOLE_CONFIDENCE),
        }
    }

    /// Returns the lowest bound of a vector that may have this cosine.
    pub fn least_bound(&self, cosine: f32) -> Bound {
        ((cosine - self.base) / UNIT).floor() as Bound
    }
}
