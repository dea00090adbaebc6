//! The parts of `hawser up`.

pub mod argo;
pub mod install;
mod origin;
pub mod progress;
pub mod verdict;

pub use origin::{Origin, public_url};

/// The namespace and the name of the first source and unit, which real repositories assume.
const ROOT: &str = "flux-system";
