//! The service manager: systemd's user instance, or launchd.

mod command;
mod launchd;
mod manager;
mod spec;
mod systemd;

pub use self::manager::Manager;
pub use self::spec::ServiceSpec;
