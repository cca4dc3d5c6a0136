//! Forces the interleavings that the end-to-end tests can only hope to meet.

mod backend;
mod cache;
mod loading;
mod reads;
mod support;
mod writes;
