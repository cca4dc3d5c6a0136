//! The files of a model, as Hugging Face lays them out in a folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Error;

pub const TOKENIZER: &str = "tokenizer.json";
pub const CONFIG: &str = "config.json";
pub const POOLING: &str = "1_Pooling/config.json";
pub const SAFETENSORS: &str = "model.safetensors";
/// The first of these that a model has is used.
pub const WEIGHTS: [&str; 5] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx", SAFETENSORS];

pub fn at(path: &Path, problem: impl std::fmt::Display) -> Error {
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
    let text = fs::read_to_string(path).map_err(|error| at(path, error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| at(path, error))
}

/// Of all that `source` gives, each part of which goes to `keep`.
pub fn sha256(mut source: impl Read, mut keep: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    while let read @ 1.. = source.read(&mut buffer)? {
        hasher.update(&buffer[..read]);
        keep(&buffer[..read])?;
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Tells one model's weights from another's by samples, since hashing them whole would slow each start.
pub fn fingerprint(weights: &Path) -> io::Result<String> {
    const SAMPLES: u64 = 256;

    let (file, mut hasher, mut sample) = (File::open(weights)?, Sha256::new(), [0; 1024]);
    let length = file.metadata()?.len();
    for number in 0..SAMPLES {
        let read = file.read_at(&mut sample, length / SAMPLES * number)?;
        hasher.update(&sample[..read]);
    }
    Ok(hex::encode(&hasher.chain_update(length.to_be_bytes()).finalize()[..6]))
}
