//! Multiplies matrices whose weights are floats or quantised bytes.

use std::mem::MaybeUninit;

use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams};
use rten_simd::SimdOp;
use rten_tensor::prelude::*;
use rten_tensor::{Matrix, NdTensorView};
use rten_vecmath::{MinMax, Quantize};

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

pub fn multiply(
    left: Matrix<'_>,
    right: GemmInputB<'_, f32>,
    alpha: f32,
    bias: Option<&[f32]>,
) -> Result<Vec<f32>, Error> {
    let mut product = vec![0.0; left.size(0) * right.cols()];
    let options = GemmOptions { alpha, bias: bias.map(BiasVector::Row), ..GemmOptions::default() };
    FLOATS
        .with(|gemm| gemm.gemm(&mut product, GemmInputA::Unpacked(left), right, options))
        .map_err(failed)?;
    Ok(product)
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

    pub fn apply(&self, states: &[f32]) -> Result<Vec<f32>, Error> {
        match &self.weights {
            Packed::Floats(weights) => {
                multiply(rows_of(states, self.inputs), GemmInputB::Packed(weights), 1.0, Some(&self.bias))
            }
            Packed::Bytes(weights, scales) => self.apply_in_bytes(states, weights, scales),
        }
    }

    /// Quantises the states as ONNX's `DynamicQuantizeLinear` does, so that the result matches the ONNX
    /// graph's.
    fn apply_in_bytes(
        &self,
        states: &[f32],
        weights: &PackedBMatrix<i8>,
        scales: &[f32],
    ) -> Result<Vec<f32>, Error> {
        let (min, max) = MinMax::new(states).dispatch();
        let step = ((max.max(0.0) - min.min(0.0)) / 255.0).max(f32::MIN_POSITIVE);
        let zero = (-min.min(0.0) / step).round_ties_even() as u8;
        let tokens = states.len() / self.inputs;
        let mut buffer = vec![MaybeUninit::uninit(); states.len()];
        let bytes = Quantize::new(states, &mut buffer, step.recip(), zero).dispatch();

        let mut sums = vec![0; tokens * scales.len()];
        let zero_point = &vec![zero; tokens];
        let options = GemmOptions { a_quant: Some(QuantParams { zero_point }), ..GemmOptions::default() };
        let (left, right) = (GemmInputA::Unpacked(rows_of(bytes, self.inputs)), GemmInputB::Packed(weights));
        BYTES.with(|gemm| gemm.gemm(&mut sums, left, right, options)).map_err(failed)?;
        let mut product = Vec::with_capacity(sums.len());
        for sums in sums.chunks_exact(scales.len()) {
            let columns = sums.iter().zip(scales).zip(&self.bias);
            product.extend(columns.map(|((&sum, scale), bias)| sum as f32 * (step * scale) + bias));
        }
        Ok(product)
    }
}
