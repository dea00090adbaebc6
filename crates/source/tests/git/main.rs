//! The crate against real git, on loopback.

mod polling;
mod support;
