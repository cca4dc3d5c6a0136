//! The service manager: systemd's user instance, or launchd.

mod command;
mod launchd;
mod manager;
mod plan;
mod systemd;

pub use self::manager::Manager;
pub use self::plan::Plan;
