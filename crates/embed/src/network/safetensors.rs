//! Reads a safetensors file in parts, so that a large vocabulary can stay on disk.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ::safetensors::Dtype;
use ::safetensors::tensor::{Metadata, TensorInfo};

use super::bert::Weights;
use super::linear::{Linear, rows_of};
use crate::error::Error;
use crate::files;

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub struct Safetensors {
    file: File,
    path: PathBuf,
    tensors: Metadata,
    data_start: u64,
}

impl Safetensors {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || -> std::io::Result<Self> {
            let file = File::open(path)?;
            let mut length = [0; 8];
            file.read_exact_at(&mut length, 0)?;
            let mut header = vec![0; u64::from_le_bytes(length).min(MAX_HEADER_BYTES) as usize];
            file.read_exact_at(&mut header, 8)?;
            let tensors: Metadata = serde_json::from_slice(&header)?;
            let data_start = 8 + header.len() as u64;
            if file.metadata()?.len() - data_start != tensors.data_len() as u64 {
                return Err(std::io::ErrorKind::UnexpectedEof.into());
            }
            Ok(Self { file, path: path.into(), tensors, data_start })
        };
        open().map_err(|error| {
            files::error_at(path, format_args!("it is not a whole safetensors file ({error})"))
        })
    }

    /// A model with a head has the encoder's tensors under `bert.`.
    fn find(&self, name: &str) -> Option<&TensorInfo> {
        self.tensors.info(name).or_else(|| self.tensors.info(&format!("bert.{name}")))
    }
}

impl Weights for Safetensors {
    fn vector(&self, name: &str, size: usize) -> Result<Vec<f32>, Error> {
        self.rows(name, size, 0..1)
    }

    fn rows(&self, name: &str, width: usize, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        let mismatch = || {
            files::error_at(
                &self.path,
                format_args!("{name} is missing, of another size, or not 32-bit floats"),
            )
        };
        let fits = |tensor: &&TensorInfo| tensor.dtype == Dtype::F32 && tensor.shape.last() == Some(&width);
        let (start, end) = self.find(name).filter(fits).ok_or_else(mismatch)?.data_offsets;
        let part = start + 4 * width * rows.start..start + 4 * width * rows.end;
        let mut bytes = vec![0; Some(part.len()).filter(|_| part.end <= end).ok_or_else(mismatch)?];
        let read = self.file.read_exact_at(&mut bytes, self.data_start + part.start as u64);
        read.map_err(|error| files::error_at(&self.path, error))?;
        Ok(bytes.as_chunks().0.iter().map(|float| f32::from_le_bytes(*float)).collect())
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear, Error> {
        let weights = self.rows(&format!("{name}.weight"), inputs, 0..outputs)?;
        Ok(Linear::of_floats(
            rows_of(&weights, inputs).transposed(),
            self.vector(&format!("{name}.bias"), outputs)?,
        ))
    }

    fn has_classifier(&self) -> bool {
        self.find("classifier.weight").is_some()
    }
}
