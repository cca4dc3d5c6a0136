//! Reads and changes the hosts' settings files, for `setup` and `doctor`. `memoryd-hosts` knows what goes in them.

mod change;
mod file;
mod program;
mod receipts;

pub use self::change::{Change, Goal};
pub use self::file::{home, read};
pub use self::program::program;
pub use self::receipts::Receipts;
