//! Turns a source into objects and records what it read.
