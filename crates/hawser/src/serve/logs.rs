//! Sets up the controller's log.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogArgs {
    /// One of error, warn, info and debug
    #[arg(
        long,
        env = "HAWSER_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: Level,

    /// [default: text on a terminal, else json]
    #[arg(long, env = "HAWSER_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
}

impl LogArgs {
    pub fn log_to_stderr(&self) {
        self.log_to(std::io::stderr, std::io::stderr().is_terminal());
    }

    pub fn log_to(
        &self,
        writer: impl for<'w> MakeWriter<'w> + Send + Sync + 'static,
        terminal: bool,
    ) {
        // Only our own crates: a library's debug lines may quote a request.
        let ours = Targets::new().with_target("hawser", self.log_level);
        let lines = fmt::layer().with_writer(writer).with_target(false);
        let lines =
            match self
                .log_format
                .unwrap_or(if terminal { Format::Text } else { Format::Json })
            {
                Format::Json => lines.json().flatten_event(true).boxed(),
                Format::Text => lines.with_ansi(terminal).boxed(),
            };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}
