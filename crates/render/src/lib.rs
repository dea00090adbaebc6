//! Turns a source into objects and records what it read.

mod inputs;
mod recipe;

pub use inputs::{ConfigData, Inputs};
pub use recipe::{Overlay, Recipe, Substitution, VariablesFrom};
