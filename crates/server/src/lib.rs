//! The socket: who may connect, how requests are read and ordered, and how it all stops.
//!
//! Depends on protocol and engine. Start at [`Server`]; `connection` follows one client from its first
//! frame to its last reply.

mod connection;
mod dispatch;
mod freshness;
mod intake;
mod limits;
mod outbox;
mod own_thread;
mod refusal;
mod reply;
mod rights;
mod server;
mod shared;
mod socket;
mod transfer;

pub use crate::refusal::refuse_waiting;
pub use crate::server::Server;
pub use crate::socket::Socket;
