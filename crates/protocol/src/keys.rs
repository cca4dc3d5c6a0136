//! The operations that replace keys: `compact` for the data keys, and `key.rotate` for the master key.

use crate::{Member, arguments, reply};

arguments! {
    #[derive(Default)]
    pub struct Compact {}
}

reply! {
    pub struct Compacted {
        pub users: u64,
        /// The number of records that were sealed again under new keys.
        pub records: u64,
        pub bytes_before: u64,
        pub bytes_after: u64,
    }
}

arguments! {
    #[derive(Default)]
    pub struct RotateKey {
        /// The text of a key file that the caller has stored safely. Without it the daemon makes a key.
        pub keys: Option<String>,
    }
}

reply! {
    /// The ids of the new and the retired master key. An id reveals nothing about its key.
    pub struct Rotated {
        pub key: String,
        pub retired: String,
    }
}
