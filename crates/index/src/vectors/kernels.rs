//! The two inner loops, in plain Rust, AVX2, AVX-512 and NEON. The version is chosen at run time.
//!
//! This file imports nothing from the crate, so that `scripts/test-neon` can build it for another processor.

#![allow(unsafe_code)]

/// The number of vectors that are scanned in parallel.
pub const BLOCK: usize = 32;

/// The same eight sign bits of each vector in a block.
pub type SignRow = [u8; BLOCK];

/// The amounts that two rows' low four bits and high four bits add to a vector's sum.
///
/// Each table is repeated for both halves of its row, so that a register is loaded with one instruction.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct PairTables {
    low: [[u8; 16]; 4],
    high: [[u8; 16]; 4],
}

impl PairTables {
    pub fn new([low, high, next_low, next_high]: [[u8; 16]; 4]) -> Self {
        Self { low: [low, low, next_low, next_low], high: [high, high, next_high, next_high] }
    }
}

/// A fine code has this many 16-bit words for each group of components.
pub const GROUP_WORDS: usize = 16;
/// Component `i` of a group is in word `i % 16`, at bit `4 * (i / 16)`.
pub const GROUP: usize = 4 * GROUP_WORDS;

/// The limit on a table entry, which lets a row's two entries add up within a byte.
pub const MAX_ENTRY: u8 = 127;

/// Sums of this many pairs of rows fit in 16 bits.
const PAIRS_PER_PASS: usize = 128;

/// Codes that lie apart are prefetched this many ahead of the one that is being compared.
pub const PREFETCH_DISTANCE: usize = 8;
/// A scan prefetches this many bytes ahead, since the hardware stops at the end of a page.
const PREFETCH_BYTES: usize = 4096;

type RowPair = [SignRow; 2];

/// Calls `visit` with each block's sums of table entries. A block has two rows for each element of `tables`.
#[inline]
pub fn scan(rows: &[SignRow], tables: &[PairTables], visit: impl FnMut(&[u32; BLOCK])) {
    #[cfg(target_arch = "x86_64")]
    if avx512::is_available() {
        // SAFETY: the processor has the features.
        return unsafe { avx512::scan(rows, tables, visit) };
    }
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::scan(rows, tables, visit) };
    }
    #[cfg(target_arch = "aarch64")]
    if neon::is_available() {
        // SAFETY: the processor has the feature.
        return scan_with(rows, tables, |rows, tables| unsafe { neon::pass(rows, tables) }, visit);
    }
    scan_with(rows, tables, plain::pass, visit);
}

/// Asks the processor to prefetch the line that holds `address`. This does nothing except on x86-64.
#[inline(always)]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline]
pub fn prefetch_item<T>(item: &T) {
    prefetch_line(std::ptr::from_ref(item).cast());
}

#[inline]
pub fn prefetch<T>(data: &[T]) {
    let start = data.as_ptr().cast::<u8>();
    (0..size_of_val(data) + start.addr() % 64)
        .step_by(64)
        .for_each(|at| prefetch_line(start.wrapping_add(at)));
}

/// Returns one bit for each lane.
#[inline(always)]
pub fn set_bits(lanes: [bool; BLOCK]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the sizes match, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
        let halves =
            std::mem::transmute::<[i8; BLOCK], [__m128i; 2]>(std::array::from_fn(|at| -i8::from(lanes[at])));
        (_mm_movemask_epi8(halves[0]) | _mm_movemask_epi8(halves[1]) << 16).cast_unsigned()
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..BLOCK).fold(0, |bits, lane| bits | u32::from(lanes[lane]) << lane)
}

/// Multiplies a query by the four-bit levels of a fine code.
#[inline]
pub fn dot(query: &[[i16; GROUP]], code: &[[u16; GROUP_WORDS]]) -> i64 {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::dot(query, code) };
    }
    plain::dot(query, code)
}

/// This is inlined, so that `visit` is compiled with its caller's processor features.
#[inline(always)]
fn scan_with(
    rows: &[SignRow],
    tables: &[PairTables],
    pass: impl Fn(&[RowPair], &[PairTables]) -> [u16; BLOCK],
    mut visit: impl FnMut(&[u32; BLOCK]),
) {
    for block in rows.as_chunks().0.chunks_exact(tables.len()) {
        block.iter().for_each(|pair: &RowPair| {
            prefetch_line(pair.as_ptr().cast::<u8>().wrapping_add(PREFETCH_BYTES))
        });
        let mut sums = [0; BLOCK];
        for (rows, tables) in block.chunks(PAIRS_PER_PASS).zip(tables.chunks(PAIRS_PER_PASS)) {
            sums.iter_mut().zip(pass(rows, tables)).for_each(|(sum, part)| *sum += u32::from(part));
        }
        visit(&sums);
    }
}

mod plain {
    use super::{BLOCK, GROUP, GROUP_WORDS, PairTables, RowPair};

    pub fn pass(rows: &[RowPair], tables: &[PairTables]) -> [u16; BLOCK] {
        let mut sums = [0; BLOCK];
        for (pair, tables) in rows.iter().zip(tables) {
            for (row, at) in pair.iter().zip([0, 2]) {
                let (low, high) = (&tables.low[at], &tables.high[at]);
                for (sum, bits) in sums.iter_mut().zip(row) {
                    *sum += u16::from(low[usize::from(bits & 15)]) + u16::from(high[usize::from(bits >> 4)]);
                }
            }
        }
        sums
    }

    /// The compiler turns this into NEON instructions.
    pub fn dot(query: &[[i16; GROUP]], code: &[[u16; GROUP_WORDS]]) -> i64 {
        let mut sums = [0; GROUP_WORDS];
        for (query, words) in query.iter().zip(code) {
            for (nibble, query) in query.as_chunks::<GROUP_WORDS>().0.iter().enumerate() {
                for lane in 0..GROUP_WORDS {
                    sums[lane] += i32::from(query[lane]) * i32::from(words[lane] >> (4 * nibble) & 15);
                }
            }
        }
        sums.into_iter().map(i64::from).sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{BLOCK, GROUP, GROUP_WORDS, PairTables, RowPair, SignRow};

    #[inline]
    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
    }

    #[target_feature(enable = "avx2")]
    pub fn scan(rows: &[SignRow], tables: &[PairTables], visit: impl FnMut(&[u32; BLOCK])) {
        super::scan_with(rows, tables, |rows, tables| pass(rows, tables), visit);
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn pass(rows: &[RowPair], tables: &[PairTables]) -> [u16; BLOCK] {
        // A 16-bit lane holds two vectors' bytes. Subtracting the odd sums from the whole leaves the even
        // sums.
        let (mut whole, mut odd) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for (pair, tables) in rows.iter().zip(tables) {
            // SAFETY: the sizes match, and any bits are valid registers.
            let (pair, [low, high]) = unsafe {
                let tables = [tables.low, tables.high];
                (
                    transmute::<RowPair, [__m256i; 2]>(*pair),
                    transmute::<[[[u8; 16]; 4]; 2], [[__m256i; 2]; 2]>(tables),
                )
            };
            for (at, row) in pair.into_iter().enumerate() {
                let look_up =
                    |table, bits| _mm256_shuffle_epi8(table, _mm256_and_si256(bits, _mm256_set1_epi8(15)));
                let entries =
                    _mm256_add_epi8(look_up(low[at], row), look_up(high[at], _mm256_srli_epi16::<4>(row)));
                whole = _mm256_add_epi16(whole, entries);
                odd = _mm256_add_epi16(odd, _mm256_srli_epi16::<8>(entries));
            }
        }
        in_order(whole, odd)
    }

    /// Recovers each vector's sum, in order, from the sums of the whole 16-bit lanes and of their upper
    /// bytes.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn in_order(whole: __m256i, odd: __m256i) -> [u16; BLOCK] {
        let even = _mm256_sub_epi16(whole, _mm256_slli_epi16::<8>(odd));
        let (first, second) = (_mm256_unpacklo_epi16(even, odd), _mm256_unpackhi_epi16(even, odd));
        let in_order = [
            _mm256_permute2x128_si256::<0x20>(first, second),
            _mm256_permute2x128_si256::<0x31>(first, second),
        ];
        // SAFETY: the sizes match, and any bits are valid integers.
        unsafe { transmute::<[__m256i; 2], [u16; BLOCK]>(in_order) }
    }

    #[target_feature(enable = "avx2")]
    pub fn dot(query: &[[i16; GROUP]], code: &[[u16; GROUP_WORDS]]) -> i64 {
        let mut sums = _mm256_setzero_si256();
        for (query, words) in query.iter().zip(code) {
            // SAFETY: the sizes match, and any bits are valid registers.
            let (query, mut words) = unsafe {
                (
                    transmute::<[i16; GROUP], [__m256i; 4]>(*query),
                    transmute::<[u16; GROUP_WORDS], __m256i>(*words),
                )
            };
            for part in query {
                let levels = _mm256_and_si256(words, _mm256_set1_epi16(15));
                sums = _mm256_add_epi32(sums, _mm256_madd_epi16(part, levels));
                words = _mm256_srli_epi16::<4>(words);
            }
        }
        // SAFETY: the sizes match, and any bits are valid integers.
        unsafe { transmute::<__m256i, [i32; 8]>(sums) }.into_iter().map(i64::from).sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{BLOCK, PairTables, RowPair, SignRow};

    #[inline]
    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl")
    }

    #[target_feature(enable = "avx512bw,avx512vl")]
    pub fn scan(rows: &[SignRow], tables: &[PairTables], visit: impl FnMut(&[u32; BLOCK])) {
        super::scan_with(rows, tables, |rows, tables| pass(rows, tables), visit);
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vl")]
    fn pass(rows: &[RowPair], tables: &[PairTables]) -> [u16; BLOCK] {
        let (mut whole, mut odd) = (_mm512_setzero_si512(), _mm512_setzero_si512());
        for (pair, tables) in rows.iter().zip(tables) {
            // SAFETY: the sizes match, and any bits are valid registers.
            let (rows, [low, high]) = unsafe {
                let tables = [tables.low, tables.high];
                (transmute::<RowPair, __m512i>(*pair), transmute::<[[[u8; 16]; 4]; 2], [__m512i; 2]>(tables))
            };
            let look_up =
                |table, bits| _mm512_shuffle_epi8(table, _mm512_and_si512(bits, _mm512_set1_epi8(15)));
            let entries = _mm512_add_epi8(look_up(low, rows), look_up(high, _mm512_srli_epi16::<4>(rows)));
            whole = _mm512_add_epi16(whole, entries);
            odd = _mm512_add_epi16(odd, _mm512_srli_epi16::<8>(entries));
        }
        let halves_added =
            |sums| _mm256_add_epi16(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64::<1>(sums));
        super::avx2::in_order(halves_added(whole), halves_added(odd))
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;
    use std::mem::transmute;

    use super::{BLOCK, PairTables, RowPair, SignRow};

    pub fn is_available() -> bool {
        std::arch::is_aarch64_feature_detected!("neon")
    }

    #[target_feature(enable = "neon")]
    pub fn pass(rows: &[RowPair], tables: &[PairTables]) -> [u16; BLOCK] {
        let mut sums = [vdupq_n_u16(0); 4];
        for (pair, tables) in rows.iter().zip(tables) {
            for (row, at) in pair.iter().zip([0, 2]) {
                // SAFETY: the sizes match, and any bits are valid registers.
                let (halves, [low, high]) = unsafe {
                    let tables = [tables.low[at], tables.high[at]];
                    (
                        transmute::<SignRow, [uint8x16_t; 2]>(*row),
                        transmute::<[[u8; 16]; 2], [uint8x16_t; 2]>(tables),
                    )
                };
                for (half, bits) in halves.into_iter().enumerate() {
                    let low = vqtbl1q_u8(low, vandq_u8(bits, vdupq_n_u8(15)));
                    let high = vqtbl1q_u8(high, vshrq_n_u8::<4>(bits));
                    sums[2 * half] = vaddq_u16(sums[2 * half], vaddl_u8(vget_low_u8(low), vget_low_u8(high)));
                    sums[2 * half + 1] = vaddq_u16(sums[2 * half + 1], vaddl_high_u8(low, high));
                }
            }
        }
        // SAFETY: the sizes match, and any bits are valid integers.
        unsafe { transmute::<[uint16x8_t; 4], [u16; BLOCK]>(sums) }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    const WIDTHS: [usize; 5] = [64, 384, 1024, 1088, 16_384];

    fn bytes(mut state: u64) -> impl FnMut() -> u8 {
        move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8
        }
    }

    #[test]
    fn the_simd_scan_gives_the_plain_sums() {
        let mut byte = bytes(1);
        for width in WIDTHS {
            let rows: Vec<SignRow> = (0..3 * width / 8).map(|_| from_fn(|_| byte())).collect();
            let mut random = || PairTables::new(from_fn(|_| from_fn(|_| byte() / 2)));
            let tables: Vec<PairTables> = (0..width / 16).map(|_| random()).collect();
            let highest = vec![PairTables::new([[MAX_ENTRY; 16]; 4]); width / 16];
            for (tables, is_highest) in [(tables, false), (highest, true)] {
                let (mut quick, mut slow) = (Vec::new(), Vec::new());
                scan(&rows, &tables, |sums| quick.push(*sums));
                scan_with(&rows, &tables, plain::pass, |sums| slow.push(*sums));
                assert_eq!((quick.len(), &quick), (3, &slow));
                #[cfg(target_arch = "x86_64")]
                if avx2::is_available() {
                    quick.clear();
                    // SAFETY: the processor has the features.
                    unsafe { avx2::scan(&rows, &tables, |sums| quick.push(*sums)) };
                    assert_eq!(quick, slow);
                }
                assert_eq!(slow == [[127 * width as u32 / 4; BLOCK]; 3], is_highest);
            }
        }
    }

    #[test]
    fn the_simd_dot_gives_the_plain_product() {
        let mut byte = bytes(2);
        for groups in WIDTHS.map(|width| width / GROUP) {
            let query: Vec<_> =
                (0..groups).map(|_| from_fn(|_| i16::from_le_bytes([byte(), byte()]))).collect();
            let code: Vec<_> =
                (0..groups).map(|_| from_fn(|_| u16::from_le_bytes([byte(), byte()]))).collect();
            assert_eq!(dot(&query, &code), plain::dot(&query, &code));
            let highest = dot(&vec![[i16::MAX; GROUP]; groups], &vec![[u16::MAX; GROUP_WORDS]; groups]);
            assert_eq!(highest, 15 * i64::from(i16::MAX) * (groups * GROUP) as i64);
        }
    }
}
