//! Turns records into the backup format, from a healthy store or from a damaged one.

mod packer;
mod salvage;

pub use self::packer::{Packer, store_identity};
pub use self::salvage::{Salvaged, salvage};
