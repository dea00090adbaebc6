//! Turns a source into objects and records what it read.
//!
//! A render is a pure function of a [`Recipe`] and the answers that it gets from [`Inputs`]. While
//! the recipe is the same and the [`ReadSet`] holds, rendering again would give the same result.

mod build;
mod finish;
pub mod helm;
mod inputs;
mod read_set;
mod recipe;
mod remotes;
mod renderer;
mod scan;
pub mod substitute;

pub use inputs::{ConfigData, Inputs};
pub use kustomize::Target;
pub use read_set::ReadSet;
pub use recipe::{Overlay, Recipe, Substitution, VariablesFrom};
pub use remotes::{Fetched, Remote, Remotes};
pub use renderer::{Renderer, Rendering};
