//! Finds, fetches and runs programs.

mod run;
mod search;
mod watchdog;

pub use run::{Output, Run, RunError};
pub use watchdog::{Watchdog, kill_group};
