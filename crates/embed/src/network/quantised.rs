//! Reads the default model's weights directly from its ONNX file.
//!
//! Running that file as a graph is twice as slow, and keeps two copies of the weights and the whole
//! vocabulary in RAM. This code does not need to handle other files, because the file's checksum is verified
//! first.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rten_onnx::onnx::ModelProto;

use super::bert::{Config, Weights};
use super::linear::{Linear, rows_of};
use crate::error::Error;
use crate::files;

pub fn config() -> Config {
    Config {
        model_type: "bert".into(),
        hidden_act: "gelu".into(),
        hidden_size: 384,
        num_attention_heads: 12,
        num_hidden_layers: 6,
        intermediate_size: 1536,
        layer_norm_eps: 1e-12,
    }
}

enum Tensor {
    InFile(Range<usize>),
    /// A tensor that is stored as a list of numbers instead of raw bytes, as scales and zero points are.
    Listed(Vec<f32>),
}

pub struct Quantised {
    file: File,
    path: PathBuf,
    tensors: HashMap<String, Tensor>,
    /// Maps a layer's name, such as `encoder.layer.0.output.dense`, to the prefix of its weights' names.
    layers: HashMap<String, String>,
}

impl Quantised {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let contents = std::fs::read(path).map_err(|error| files::error_at(path, error))?;
        let graph = ModelProto::parse_buf(&contents)
            .map_err(|error| files::error_at(path, error))?
            .graph
            .unwrap_or_default();
        let layers = graph.node.iter().filter_map(|node| {
            let name = node.name.as_ref()?.strip_prefix('/')?.strip_suffix("/MatMul_quant")?;
            Some((name.replace('/', "."), node.input.get(1)?.strip_suffix("_quantized")?.to_owned()))
        });
        let layers = layers.collect();
        let mut tensors = HashMap::new();
        let mut end = 0;
        for tensor in graph.initializer {
            let location = match tensor.raw_data.map(|bytes| bytes.into_inner()) {
                None => Tensor::Listed(
                    tensor.int32_data.iter().map(|&x| x as f32).chain(tensor.float_data).collect(),
                ),
                Some(bytes) => {
                    // The parser does not report the offset of the bytes, so search the file for them.
                    let mut starts =
                        memchr::memmem::find_iter(&contents[end..], &bytes[..bytes.len().min(16)]);
                    let start = starts.find(|start| contents[end + start..].starts_with(&bytes));
                    end +=
                        start.ok_or_else(|| files::error_at(path, "a tensor is out of order"))? + bytes.len();
                    Tensor::InFile(end - bytes.len()..end)
                }
            };
            tensors.insert(tensor.name.unwrap_or_default(), location);
        }
        Ok(Self {
            file: File::open(path).map_err(|error| files::error_at(path, error))?,
            path: path.into(),
            tensors,
            layers,
        })
    }

    fn missing_tensor(&self, name: &str) -> Error {
        files::error_at(&self.path, format_args!("{name} is missing"))
    }

    /// Reads `part` of a tensor's bytes, or all of them.
    fn bytes(&self, name: &str, part: Option<Range<usize>>) -> Result<Vec<u8>, Error> {
        let Some(Tensor::InFile(location)) = self.tensors.get(name) else {
            return Err(self.missing_tensor(name));
        };
        let part = Some(part.unwrap_or(0..location.len()))
            .filter(|part| part.end <= location.len())
            .ok_or_else(|| self.missing_tensor(name))?;
        let mut bytes = vec![0; part.len()];
        let read = self.file.read_exact_at(&mut bytes, (location.start + part.start) as u64);
        read.map(|()| bytes).map_err(|error| files::error_at(&self.path, error))
    }

    fn floats(&self, name: &str) -> Result<Vec<f32>, Error> {
        match self.tensors.get(name) {
            Some(Tensor::Listed(numbers)) => Ok(numbers.clone()),
            _ => Ok(self
                .bytes(name, None)?
                .as_chunks()
                .0
                .iter()
                .map(|float| f32::from_le_bytes(*float))
                .collect()),
        }
    }
}

impl Weights for Quantised {
    fn vector(&self, name: &str, _: usize) -> Result<Vec<f32>, Error> {
        self.floats(name)
    }

    fn rows(&self, table: &str, width: usize, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        let [scale, zero] = ["scale", "zero_point"].map(|part| self.floats(&format!("{table}_{part}")));
        let bytes = self.bytes(&format!("{table}_quantized"), Some(rows.start * width..rows.end * width))?;
        let (scale, zero) = (scale?[0], zero?[0]);
        Ok(bytes.into_iter().map(|byte| (f32::from(byte) - zero) * scale).collect())
    }

    fn linear(&self, name: &str, _: usize, outputs: usize) -> Result<Linear, Error> {
        let prefix = self.layers.get(name).ok_or_else(|| self.missing_tensor(name))?;
        let weights: Vec<i8> =
            self.bytes(&format!("{prefix}_quantized"), None)?.into_iter().map(u8::cast_signed).collect();
        let zero_point: Vec<i8> =
            self.floats(&format!("{prefix}_zero_point"))?.into_iter().map(|zero| zero as i8).collect();
        let scales = self.floats(&format!("{prefix}_scale"))?;
        let bias = self.floats(&format!("{name}.bias"))?;
        Linear::of_bytes(rows_of(&weights, outputs), &zero_point, scales, bias)
    }

    fn has_classifier(&self) -> bool {
        false
    }
}
