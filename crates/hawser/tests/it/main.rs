//! Tests that run the real binary.

mod cli;
mod stories;
mod up;
mod world;
