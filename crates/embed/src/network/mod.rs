//! Runs a neural network in process. Start at [`Transformer`].

mod bert;
mod error;
mod input;
mod linear;
mod onnx;
mod quantised;
mod safetensors;
mod transformer;

pub use self::error::failed;
pub use self::input::Input;
pub use self::transformer::{Priority, Transformer};
