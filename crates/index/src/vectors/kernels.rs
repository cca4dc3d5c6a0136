//! The two inner loops, in plain Rust, AVX2, AVX-512 and NEON. The version is chosen at run time.
//!
//! This file imports nothing from the crate, so that `scripts/test-neon` can build it for another processor.

#![allow(unsafe_code)]

/// The number of vectors that are scanned in parallel.
pub const BLOCK: usize = 32;

/// The same eight sign bits of each vector in a block.
pub type SignRow = [u8; BLOCK];

/// The amounts that a row's low four bits and its high four bits add to a vector's sum.
pub type Tables = [[u8; 16]; 2];

/// The limit on a table entry, which lets a row's two entries add up within a byte.
pub const MAX_ENTRY: u8 = 127;

/// Sums of this many rows fit in 16 bits.
const ROWS_PER_PASS: usize = 256;

/// Calls `visit` with each block's sums of table entries. A block has one row for each element of `tables`.
pub fn scan(rows: &[SignRow], tables: &[Tables], visit: impl FnMut(&[u32; BLOCK])) {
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

/// Asks the processor to prefetch `data`. This does nothing except on x86-64.
pub fn prefetch<T>(data: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in data.chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: it is only a hint, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = data;
}

/// `query` and `code` must have the same length, which must be a multiple of 32.
pub fn dot(query: &[f32], code: &[i8]) -> f32 {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::dot(query, code) };
    }
    #[cfg(target_arch = "aarch64")]
    if neon::is_available() {
        // SAFETY: the processor has the feature.
        return unsafe { neon::dot(query, code) };
    }
    plain::dot(query, code)
}

/// This is inlined, so that `visit` is compiled with its caller's processor features.
#[inline(always)]
fn scan_with<T>(
    rows: &[SignRow],
    tables: &[T],
    pass: impl Fn(&[SignRow], &[T]) -> [u16; BLOCK],
    mut visit: impl FnMut(&[u32; BLOCK]),
) {
    for block in rows.chunks_exact(tables.len()) {
        let mut sums = [0; BLOCK];
        for (rows, tables) in block.chunks(ROWS_PER_PASS).zip(tables.chunks(ROWS_PER_PASS)) {
            sums.iter_mut().zip(pass(rows, tables)).for_each(|(sum, part)| *sum += u32::from(part));
        }
        visit(&sums);
    }
}

mod plain {
    use super::{BLOCK, SignRow, Tables};

    pub fn pass(rows: &[SignRow], tables: &[Tables]) -> [u16; BLOCK] {
        let mut sums = [0; BLOCK];
        for (row, [low, high]) in rows.iter().zip(tables) {
            for (sum, bits) in sums.iter_mut().zip(row) {
                *sum += u16::from(low[usize::from(bits & 15)]) + u16::from(high[usize::from(bits >> 4)]);
            }
        }
        sums
    }

    pub fn dot(query: &[f32], code: &[i8]) -> f32 {
        query.iter().zip(code).map(|(q, &x)| q * f32::from(x)).sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{BLOCK, SignRow, Tables};

    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn scan(rows: &[SignRow], tables: &[Tables], visit: impl FnMut(&[u32; BLOCK])) {
        super::scan_with(rows, tables, |rows, tables| pass(rows, tables), visit);
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    fn pass(rows: &[SignRow], tables: &[Tables]) -> [u16; BLOCK] {
        // A 16-bit lane holds two vectors' bytes. Subtracting the odd sums from the whole leaves the even
        // sums.
        let (mut whole, mut odd) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for (row, tables) in rows.iter().zip(tables) {
            // The hardware prefetcher stops at the end of each page.
            _mm_prefetch::<_MM_HINT_T0>(row.as_ptr().wrapping_add(4096).cast());
            // SAFETY: the sizes match, and any bits are a valid register.
            let (row, [low, high]) =
                unsafe { (transmute::<SignRow, __m256i>(*row), transmute::<Tables, [__m128i; 2]>(*tables)) };
            let look_up = |table, bits| {
                _mm256_shuffle_epi8(
                    _mm256_broadcastsi128_si256(table),
                    _mm256_and_si256(bits, _mm256_set1_epi8(15)),
                )
            };
            let entries = _mm256_add_epi8(look_up(low, row), look_up(high, _mm256_srli_epi16::<4>(row)));
            whole = _mm256_add_epi16(whole, entries);
            odd = _mm256_add_epi16(odd, _mm256_srli_epi16::<8>(entries));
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

    #[target_feature(enable = "avx2,fma")]
    pub fn dot(query: &[f32], code: &[i8]) -> f32 {
        let mut sums = [_mm256_setzero_ps(); 4];
        for (query, code) in query.as_chunks::<32>().0.iter().zip(code.as_chunks::<32>().0) {
            // SAFETY: the sizes match, and any bits are valid registers and integers.
            let (query, code) = unsafe {
                (transmute::<[f32; 32], [__m256; 4]>(*query), transmute::<[i8; 32], [i64; 4]>(*code))
            };
            for part in 0..4 {
                let floats = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(code[part])));
                sums[part] = _mm256_fmadd_ps(query[part], floats, sums[part]);
            }
        }
        let sum = _mm256_add_ps(_mm256_add_ps(sums[0], sums[1]), _mm256_add_ps(sums[2], sums[3]));
        // SAFETY: the sizes match, and any bits are valid floats.
        unsafe { transmute::<__m256, [f32; 8]>(sum) }.iter().sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{BLOCK, SignRow, Tables};

    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl")
    }

    /// A register holds two rows, so each pair of rows gets one register of low tables and one of high
    /// tables.
    #[target_feature(enable = "avx512bw,avx512vl")]
    pub fn scan(rows: &[SignRow], tables: &[Tables], visit: impl FnMut(&[u32; BLOCK])) {
        let pair = |[first, second]: &[Tables; 2]| {
            // SAFETY: the sizes match, and any bits are a valid register.
            [0, 1].map(|half| unsafe {
                transmute::<[[u8; 16]; 4], __m512i>([first[half], first[half], second[half], second[half]])
            })
        };
        let paired: Vec<__m512i> = tables.as_chunks().0.iter().flat_map(pair).collect();
        super::scan_with(rows, &paired, |rows, tables| pass(rows, tables), visit);
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vl")]
    fn pass(rows: &[SignRow], tables: &[__m512i]) -> [u16; BLOCK] {
        let (mut whole, mut odd) = (_mm512_setzero_si512(), _mm512_setzero_si512());
        for (rows, &[low, high]) in rows.as_chunks::<2>().0.iter().zip(tables.as_chunks().0) {
            _mm_prefetch::<_MM_HINT_T0>(rows.as_ptr().wrapping_add(128).cast());
            // SAFETY: the sizes match, and any bits are a valid register.
            let rows = unsafe { transmute::<[SignRow; 2], __m512i>(*rows) };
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

    use super::{BLOCK, SignRow, Tables};

    pub fn is_available() -> bool {
        std::arch::is_aarch64_feature_detected!("neon")
    }

    #[target_feature(enable = "neon")]
    pub fn pass(rows: &[SignRow], tables: &[Tables]) -> [u16; BLOCK] {
        let mut sums = [vdupq_n_u16(0); 4];
        for (row, tables) in rows.iter().zip(tables) {
            // SAFETY: the sizes match, and any bits are a valid register.
            let (halves, [low, high]) = unsafe {
                (transmute::<SignRow, [uint8x16_t; 2]>(*row), transmute::<Tables, [uint8x16_t; 2]>(*tables))
            };
            for (half, bits) in halves.into_iter().enumerate() {
                let low = vqtbl1q_u8(low, vandq_u8(bits, vdupq_n_u8(15)));
                let high = vqtbl1q_u8(high, vshrq_n_u8::<4>(bits));
                sums[2 * half] = vaddq_u16(sums[2 * half], vaddl_u8(vget_low_u8(low), vget_low_u8(high)));
                sums[2 * half + 1] = vaddq_u16(sums[2 * half + 1], vaddl_high_u8(low, high));
            }
        }
        // SAFETY: the sizes match, and any bits are valid integers.
        unsafe { transmute::<[uint16x8_t; 4], [u16; BLOCK]>(sums) }
    }

    #[target_feature(enable = "neon")]
    pub fn dot(query: &[f32], code: &[i8]) -> f32 {
        let mut sums = [vdupq_n_f32(0.0); 4];
        for (query, code) in query.as_chunks::<16>().0.iter().zip(code.as_chunks::<16>().0) {
            // SAFETY: the sizes match, and any bits are a valid register.
            let (query, code) = unsafe {
                (
                    transmute::<[f32; 16], [float32x4_t; 4]>(*query),
                    transmute::<[i8; 16], [int8x8_t; 2]>(*code),
                )
            };
            for half in 0..2 {
                let wide = vmovl_s8(code[half]);
                for (part, integers) in
                    [(2 * half, vmovl_s16(vget_low_s16(wide))), (2 * half + 1, vmovl_high_s16(wide))]
                {
                    sums[part] = vfmaq_f32(sums[part], query[part], vcvtq_f32_s32(integers));
                }
            }
        }
        vaddvq_f32(vaddq_f32(vaddq_f32(sums[0], sums[1]), vaddq_f32(sums[2], sums[3])))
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
            let tables: Vec<Tables> = (0..width / 8).map(|_| from_fn(|_| from_fn(|_| byte() / 2))).collect();
            for tables in [tables, vec![[[MAX_ENTRY; 16]; 2]; width / 8]] {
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
                assert!(tables[0][0] != [MAX_ENTRY; 16] || slow == [[127 * width as u32 / 4; BLOCK]; 3]);
            }
        }
    }

    #[test]
    fn the_simd_dot_gives_the_plain_product() {
        let mut byte = bytes(2);
        for width in WIDTHS {
            // Small whole numbers add up exactly, in any order.
            let query: Vec<f32> = (0..width).map(|_| f32::from(byte() % 15) - 7.0).collect();
            let code: Vec<i8> = (0..width).map(|_| byte() as i8).collect();
            assert_eq!(dot(&query, &code), plain::dot(&query, &code));
        }
    }
}
