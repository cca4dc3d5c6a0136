//! Multiplies matrices whose weights are floats or quantised bytes.

use std::ops::Range;

use rten_gemm::{
    BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, GemmUninitOptions, PackedBMatrix,
    QuantParams,
};
use rten_simd::{Isa, SimdOp};
use rten_tensor::prelude::*;
use rten_tensor::{Matrix, NdTensorView};
use rten_vecmath::{ExtendInit, MinMax, Quantize};

use super::error::failed;
use crate::error::Error;

thread_local! {
    // Creating an executor queries the processor's features, which is slow in a virtual machine.
    static FLOATS: GemmExecutor = GemmExecutor::new();
    static BYTES: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

pub fn rows_of<T>(values: &[T], width: usize) -> Matrix<'_, T> {
    NdTensorView::from_data([values.len() / width, width], values)
}

enum Packed {
    Floats(PackedBMatrix<f32>),
    /// Quantised weights, with the scale of each column.
    Bytes(PackedBMatrix<i8>, Vec<f32>),
}

pub struct Linear {
    pub inputs: usize,
    weights: Packed,
    bias: Vec<f32>,
}

impl Linear {
    /// `weights` has a row for each input.
    pub fn of_floats(weights: Matrix<'_>, bias: Vec<f32>) -> Self {
        Self {
            inputs: weights.size(0),
            weights: Packed::Floats(FLOATS.with(|gemm| gemm.prepack_b(weights))),
            bias,
        }
    }

    /// The weights must fit in seven bits, since AVX2 adds two products within sixteen.
    pub fn of_bytes(
        weights: Matrix<'_, i8>,
        zero_point: &[i8],
        scales: Vec<f32>,
        bias: Vec<f32>,
    ) -> Result<Self, Error> {
        let packed = BYTES
            .with(|gemm| gemm.prepack_b_quantized(weights, QuantParams { zero_point }))
            .map_err(failed)?;
        Ok(Self { inputs: weights.size(0), weights: Packed::Bytes(packed, scales), bias })
    }

    /// `texts` has each text's rows of `states`.
    pub fn apply(&self, states: &[f32], texts: &[Range<usize>]) -> Result<Vec<f32>, Error> {
        let weights = match &self.weights {
            Packed::Floats(weights) => GemmInputB::Packed(weights),
            Packed::Bytes(weights, scales) => return self.apply_in_bytes(states, texts, weights, scales),
        };
        let mut product = vec![0.0; states.len() / self.inputs * self.bias.len()];
        let options = GemmOptions { bias: Some(BiasVector::Row(&self.bias)), ..GemmOptions::default() };
        let states = GemmInputA::Unpacked(rows_of(states, self.inputs));
        FLOATS.with(|gemm| gemm.gemm(&mut product, states, weights, options)).map_err(failed)?;
        Ok(product)
    }

    /// Quantises each text's states as ONNX's `DynamicQuantizeLinear` does, so that the result matches the ONNX
    /// graph's.
    fn apply_in_bytes(
        &self,
        states: &[f32],
        texts: &[Range<usize>],
        weights: &PackedBMatrix<i8>,
        scales: &[f32],
    ) -> Result<Vec<f32>, Error> {
        let (mut bytes, mut zero_point, mut steps) =
            (Vec::with_capacity(states.len()), Vec::new(), Vec::new());
        for text in texts {
            let states = &states[text.start * self.inputs..text.end * self.inputs];
            let (min, max) = MinMax::new(states).dispatch();
            let step = ((max.max(0.0) - min.min(0.0)) / 255.0).max(f32::MIN_POSITIVE);
            let zero = (-min.min(0.0) / step).round_ties_even() as u8;
            bytes.extend_init(|spare| {
                Quantize::new(states, &mut spare[..states.len()], step.recip(), zero).dispatch()
            });
            zero_point.resize(text.end, zero);
            steps.resize(text.end, step);
        }
        let size = steps.len() * scales.len();
        let mut sums = Vec::with_capacity(size);
        sums.extend_init(|spare| {
            let a_quant = Some(QuantParams { zero_point: &zero_point });
            let options = GemmUninitOptions { a_quant, ..GemmUninitOptions::default() };
            let (left, right) =
                (GemmInputA::Unpacked(rows_of(&bytes, self.inputs)), GemmInputB::Packed(weights));
            BYTES
                .with(|gemm| gemm.gemm_uninit(&mut spare[..size], left, right, options))
                .expect("the sizes match")
        });
        Ok(Dequantise { sums, steps: &steps, scales, bias: &self.bias }.dispatch())
    }
}

struct Dequantise<'a> {
    /// The result takes the place of these, so that it stays in the processor's cache.
    sums: Vec<i32>,
    /// One for each row.
    steps: &'a [f32],
    /// One of each for each column.
    scales: &'a [f32],
    bias: &'a [f32],
}

impl SimdOp for Dequantise<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let mut product: Vec<f32> = bytemuck::cast_vec(self.sums);
        for (row, step) in product.chunks_exact_mut(self.scales.len()).zip(self.steps) {
            for ((number, scale), bias) in row.iter_mut().zip(self.scales).zip(self.bias) {
                *number = number.to_bits().cast_signed() as f32 * (step * scale) + bias;
            }
        }
        product
    }
}
