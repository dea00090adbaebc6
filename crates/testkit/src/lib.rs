//! Real Git repositories and servers on loopback, for tests and benchmarks.
//!
//! Everything blocks, needs no async runtime, panics on failure and cleans up when dropped.

mod git_server;
pub mod http;
mod repository;

pub use git_server::GitServer;
pub use repository::Repository;
