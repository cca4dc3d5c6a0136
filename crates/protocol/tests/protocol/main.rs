//! Tests of the protocol's public interface, with no daemon.

mod decoding;
mod frames;
mod ids;
mod properties;
mod round_trips;
mod support;
