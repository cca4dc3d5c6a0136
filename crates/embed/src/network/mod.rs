//! Runs a neural network in process. Start at [`Transformer`].

mod attention;
mod bert;
mod error;
mod input;
mod linear;
mod onnx;
mod quantised;
mod safetensors;
mod transformer;
mod workers;

pub use self::error::failed;
pub use self::input::Input;
pub use self::transformer::Transformer;
pub use self::workers::Cores;
