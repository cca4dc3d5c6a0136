//! Moves a backup's bytes between the daemon and a folder or an S3 bucket.

mod location;
mod path;
#[cfg(feature = "s3")]
mod profile;
#[cfg(feature = "s3")]
mod s3;
mod series;
mod transfer;

pub use self::location::BackupFile;
pub use self::path::BackupPath;
pub use self::series::Series;
pub use self::transfer::{load, save};
