//! Tests that run the real binary.

mod cli;
mod encodings;
mod kustomize;
mod kustomize_cases;
mod stories;
mod up;
mod world;
