//! What each operation means. An operation is a plain function of a `Db`, a `Reader` or a `Transaction`.

pub mod admin;
pub mod backup;
pub mod context;
pub mod pace;
pub mod projects;
pub mod put_similar;
pub mod read;
pub mod reseal;
pub mod watch;
pub mod write;
