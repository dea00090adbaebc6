//! What goes into the `helm` program and what comes out of it: charts, values and manifests.

mod chart;
mod definitions;
mod line_breaks;
mod post_render;
mod set;
mod values;

pub use chart::{Chart, ChartFiles};
pub use line_breaks::{document, may_lack_line_breaks};
pub use post_render::{Edits, Hooks, PostRenderer, flatten, hook_events};
pub(crate) use set::{Typing, escape};
pub use values::{Values, ValuesFrom, ValuesRecipe};

pub use crate::finish::set_all;
