//! Tasks that hold `hawser kustomize` against the real kustomize.

pub mod bench;
pub mod compare;
mod corpus;
pub mod merge_keys;
mod process;
