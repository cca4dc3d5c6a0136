//! The files of a model, as Hugging Face lays them out in a folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::error::Error;

pub const TOKENIZER: &str = "tokenizer.json";
pub const CONFIG: &str = "config.json";
pub const POOLING: &str = "1_Pooling/config.json";
pub const SAFETENSORS: &str = "model.safetensors";
/// A model uses the first of these files that it has.
pub const WEIGHTS: [&str; 5] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx", SAFETENSORS];

pub fn error_at(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error(format!("{}: {problem}", path.display()))
}

pub fn no_model_in(place: impl std::fmt::Display) -> Error {
    Error(format!("{place} has no model: it needs {TOKENIZER}, and one of {}", WEIGHTS.join(", ")))
}

pub fn weights_in(folder: &Path) -> Result<PathBuf, Error> {
    let weights = WEIGHTS.iter().map(|name| folder.join(name)).find(|path| path.is_file());
    weights.filter(|_| folder.join(TOKENIZER).is_file()).ok_or_else(|| no_model_in(folder.display()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = fs::read_to_string(path).map_err(|error| error_at(path, error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error_at(path, error))
}

/// Returns the SHA-256 of everything in `source`, and passes each chunk to `keep`.
pub fn sha256(mut source: impl Read, mut keep: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 256 << 10];
    while let read @ 1.. = source.read(&mut buffer)? {
        hasher.update(&buffer[..read]);
        keep(&buffer[..read])?;
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Identifies a weights file by samples, because hashing the whole file would slow down every start.
pub fn fingerprint(weights: &Path) -> io::Result<String> {
    const SAMPLES: u64 = 256;

    let file = File::open(weights)?;
    let mut hasher = Sha256::new();
    let mut sample = [0; 1024];
    let length = file.metadata()?.len();
    for number in 0..SAMPLES {
        let read = file.read_at(&mut sample, length / SAMPLES * number)?;
        hasher.update(&sample[..read]);
    }
    Ok(hex::encode(&hasher.chain_update(length.to_be_bytes()).finalize()[..6]))
}
