//! The operations that change memories or preferences. Start at [`submit`].

pub mod common;
pub mod configure;
pub mod delete;
pub mod forget;
pub mod graph;
pub mod import;
pub mod links;
pub mod notes;
pub mod put;
pub mod request;
pub mod sessions;
pub mod submit;
pub mod update;
