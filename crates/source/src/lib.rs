//! Turns Git repositories and working trees into Trees.
