//! The users whose indexes are in RAM: what a loaded user holds, how one is loaded, and the registry.

pub(crate) mod awaited;
pub(crate) mod edits;
pub(crate) mod load;
pub(crate) mod manifest;
pub(crate) mod outdated;
pub(crate) mod rebuild;
pub(crate) mod registry;
pub(crate) mod snapshot;
pub(crate) mod updates;
pub(crate) mod usage;
pub(crate) mod user;
