//! The real binary, through its socket and its command line. One test program, so that it links once.

mod bounds;
mod command_line;
mod context;
mod crashes;
mod daemon;
mod discoveries;
mod embedding;
mod endpoint;
mod expiry;
mod files;
mod filters;
mod frames;
mod indexes;
mod keyword;
mod links;
mod model;
mod models;
mod ranking;
mod reads;
mod secrecy;
mod sessions;
mod support;
mod upkeep;
mod vectors;
mod watch;
mod writes;
