//! hawser's own resources, for what no peer has one for.

#![allow(clippy::duplicated_attributes, reason = "printer columns share a type")]

pub mod history;

use crate::CustomResourceDefinition;

pub const GROUP: &str = "hawser.dev";
pub const VERSION: &str = "v1alpha1";

/// They are needed whichever dialects are served.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![history::crd()]
}
