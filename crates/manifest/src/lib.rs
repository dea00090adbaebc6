//! YAML with positions, objects, ids, trees and diagnostics. No I/O, no async, no cluster.

mod diagnostic;
mod digest;
pub mod glob;
pub mod go_json;
pub mod helm_ignore;
mod id;
mod object;
pub mod size;
pub mod text;
pub mod tree;
pub mod values;
pub mod yaml;

pub use diagnostic::{Diagnostic, Location};
pub use digest::{Digest, Hasher};
pub use id::{GroupKind, ObjectId};
pub use object::Object;
pub use tree::Tree;
