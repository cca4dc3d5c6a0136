//! Embeds texts as vectors, and scores a text against a query with a cross-encoder.
//!
//! It depends on no other memoryd crate. Start at [`Embedder`], which is all that the engine knows of a
//! model. [`EmbedderConfig::start`] returns one that runs in process or one that calls an endpoint.

mod config;
mod embedder;
mod endpoint;
mod error;
mod files;
mod http;
mod hub;
mod local;
mod network;
mod prefixes;
mod rerank;
mod sentences;
mod source;

pub use config::{EmbedderConfig, Provider};
pub use embedder::{Embedder, Piece, Pieces, State};
pub use endpoint::Endpoint;
pub use error::Error;
pub use hub::DEFAULT_MODEL;
pub use network::Cores;
pub use prefixes::Prefixes;
pub use rerank::{DEFAULT_RERANKER, Reranker};
pub use source::Source;
