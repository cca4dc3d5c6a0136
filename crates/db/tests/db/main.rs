//! Forces the interleavings that the end-to-end tests can only hope to meet.

mod backend;
mod cache;
mod isolation;
mod loading;
mod reads;
mod saving;
mod support;
mod writes;
