//! The socket server. It accepts clients, reads and orders their requests, and drains them at shutdown.
//!
//! It depends on protocol and engine. Start at [`Server`]. A request goes from `request_loop` through
//! `dispatch` to `connection`, which calls the engine and queues the reply.

mod connection;
mod continuation;
mod dispatch;
mod frame_reader;
mod freshness;
mod limits;
mod own_thread;
mod refusal;
mod reply;
mod reply_queue;
mod request_loop;
mod rights;
mod server;
mod shared;
mod socket;
mod stream;
mod transfer;
mod visibility;

pub use crate::refusal::refuse_waiting;
pub use crate::server::Server;
pub use crate::socket::Socket;
