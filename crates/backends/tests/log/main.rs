//! The log of the `sled` and `file` backends. A crash is simulated by copying the folder while it is open.

mod compaction;
mod damage;
mod recovery;
mod support;
