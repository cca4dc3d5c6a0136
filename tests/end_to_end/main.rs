//! The real binary, through its socket and its command line. One test program, so that it links once.

mod access;
mod alerts;
mod analytics;
mod backends;
mod backups;
mod bounds;
mod cases;
mod command_line;
mod context;
mod daemon;
mod discoveries;
mod doctor;
mod embedding;
mod endpoint;
mod erasure;
mod expiry;
mod faults;
mod files;
mod filters;
mod fixtures;
mod formats;
mod frames;
mod indexes;
mod keys;
mod keyword;
mod links;
mod mcp;
mod model;
mod models;
mod proxies;
mod ranking;
mod reads;
mod reload;
#[cfg(feature = "s3")]
mod s3;
mod secrecy;
mod service;
mod sessions;
mod stats;
mod support;
mod upkeep;
mod vectors;
mod watch;
#[cfg(target_os = "linux")]
mod workstation;
mod writes;
