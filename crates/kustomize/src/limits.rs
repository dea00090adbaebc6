//! Stops a small input from growing without bound.

use manifest::Diagnostic;
use manifest::size::VALUE_BYTES;
use manifest::yaml::{MAX_DEPTH, Node};

use crate::Result;

pub const MAX_OVERLAY_DEPTH: usize = 100;
const MAX_DIRECTORIES: usize = 20_000;
const MAX_OBJECTS: usize = 200_000;
const MAX_LOADED_BYTES: usize = 512 << 20;
const MAX_COPIED_BYTES: usize = 64 << 20;

/// What one build has used. A base counts each time that it is named.
#[derive(Default)]
pub struct Budget {
    directories: usize,
    objects: usize,
    loaded: usize,
    copied: usize,
}

impl Budget {
    pub fn enter_directory(&mut self) -> Result<()> {
        spend(
            &mut self.directories,
            1,
            MAX_DIRECTORIES,
            "visits",
            "directories",
        )
    }

    pub fn add_objects(&mut self, count: usize) -> Result<()> {
        spend(&mut self.objects, count, MAX_OBJECTS, "loads", "objects")
    }

    pub fn load(&mut self, bytes: usize) -> Result<()> {
        spend(&mut self.loaded, bytes, MAX_LOADED_BYTES, "loads", "bytes")
    }

    pub fn copy_text(&mut self, bytes: usize) -> Result<()> {
        spend(&mut self.copied, bytes, MAX_COPIED_BYTES, "copies", "bytes")
    }

    /// Accounts for putting `node` inside `depth` collections.
    pub fn copy(&mut self, node: &Node, depth: usize) -> Result<()> {
        check_depth(depth)?;
        self.copy_text(VALUE_BYTES + node.text().len())?;
        for (key, value) in node.entries() {
            self.copy_text(key.text.len())?;
            self.copy(value, depth + 1)?;
        }
        node.items()
            .iter()
            .try_for_each(|item| self.copy(item, depth + 1))
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return crate::fail(format!("nesting would be deeper than {MAX_DEPTH} levels"));
    }
    Ok(())
}

fn spend(used: &mut usize, amount: usize, limit: usize, verb: &str, unit: &str) -> Result<()> {
    *used += amount;
    if *used <= limit {
        return Ok(());
    }
    let limit = match unit {
        "bytes" => format!("{} MiB", limit >> 20),
        _ => format!("{limit} {unit}"),
    };
    Err(
        Diagnostic::new(format!("the build {verb} more than {limit}"))
            .hint("look for a base or value that is included again and again"),
    )
}
