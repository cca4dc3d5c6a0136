//! Runs a transformer from an ONNX file with rten.

use std::path::Path;
use std::sync::Arc;

use rten::{Model, ModelOptions, RunOptions, ThreadPool};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, Tensor};

use super::error::failed;
use super::input::Input;
use crate::error::Error;
use crate::files;

pub struct Onnx(Model);

impl Onnx {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(path);
        model.map(Self).map_err(|error| files::error_at(path, error))
    }

    pub fn run(
        &self,
        &Input { tokens, second_start }: &Input<'_>,
        threads: &Arc<ThreadPool>,
    ) -> Result<Vec<f32>, Error> {
        let input = |name, value: &dyn Fn(usize) -> i32| {
            Some((self.0.find_node(name)?, NdTensor::from_fn([1, tokens.len()], |[_, at]| value(at)).into()))
        };
        // Not every model takes all three.
        let inputs = [
            input("input_ids", &|at| tokens[at] as i32),
            input("attention_mask", &|_| 1),
            input("token_type_ids", &|at| i32::from(at >= second_start)),
        ];
        let first_output = *self.0.output_ids().first().ok_or_else(|| failed("it has no output"))?;
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(threads)));
        let [output] = self
            .0
            .run_n(inputs.into_iter().flatten().collect(), [first_output], Some(options))
            .map_err(failed)?;
        Ok(Tensor::<f32>::try_from(output).map_err(failed)?.to_vec())
    }
}
