//! Finds, fetches and runs programs.
