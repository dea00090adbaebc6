//! Writes to the terminal. Unlike `println!`, nothing here panics when a pipe is closed.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

/// Writes data to stdout. A reader that has had enough, such as `head`, is not an error.
pub fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(data.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

/// Writes a line of progress, a warning or an error to stderr.
pub fn note(line: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr().lock(), "{line}");
}

/// An error and its causes on one line. Many errors quote their cause, which is then not repeated.
pub fn describe(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for cause in error.chain() {
        let status = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => Some(status.message.clone()),
            _ => None,
        };
        let is_last = status.is_some();
        let text = status.unwrap_or_else(|| cause.to_string());
        if !line.contains(&text) {
            line += if line.is_empty() { "" } else { ": " };
            line += &text;
        }
        if is_last {
            break;
        }
    }
    line
}
