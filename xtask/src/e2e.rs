//! `cargo xtask e2e`: the tests that need programs which hawser cannot fetch.
//!
//! They are named `e2e_*` and ignored by `cargo test`. Here a missing program fails them.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

pub fn run() -> Result<ExitCode> {
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let mut tests = Command::new(cargo);
    tests.args(["test", "--workspace", "--", "--ignored", "e2e_"]);
    let status = tests.status().context("cannot run cargo")?;
    Ok(ExitCode::from(u8::from(!status.success())))
}
