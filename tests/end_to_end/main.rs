//! The real binary, through its socket and its command line. One test program, so that it links once.

mod command_line;
mod crashes;
mod daemon;
mod embedding;
mod expiry;
mod files;
mod filters;
mod frames;
mod keyword;
mod reads;
mod secrecy;
mod support;
mod vectors;
mod writes;
