//! Where the controller keeps its own resources, and for how long.

use std::time::Duration;

use anyhow::{Result, ensure};
use engine::history::Retention;
use jiff::{Span, SpanRelativeTo};

const DEFAULT_HOME: &str = "hawser-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Records")]
pub struct RecordArgs {
    /// For the plans and history of units that have no namespace, or whose namespace is gone
    /// [default: that of --namespace or RUNTIME_NAMESPACE, or else hawser-system]
    #[arg(long, env = "HAWSER_HOME_NAMESPACE", value_name = "NAME")]
    home_namespace: Option<String>,

    /// How long the history is kept. With 0 it is only logged
    #[arg(
        long,
        env = "HAWSER_HISTORY_RETENTION",
        default_value = "30d",
        value_name = "DURATION",
        value_parser = parse_age
    )]
    history_retention: Duration,

    /// How much history is kept in each namespace
    #[arg(
        long,
        env = "HAWSER_HISTORY_SIZE",
        default_value = "16Mi",
        value_name = "SIZE",
        value_parser = parse_size
    )]
    history_size: usize,
}

impl RecordArgs {
    pub fn home(&self, served: Option<&str>) -> Result<String> {
        let runtime = std::env::var("RUNTIME_NAMESPACE").ok();
        let choices = [self.home_namespace.as_deref(), served, runtime.as_deref()];
        let home = choices.into_iter().flatten().find(|name| !name.is_empty());
        let home = home.unwrap_or(DEFAULT_HOME);
        ensure!(
            crate::objects::is_namespace_name(home),
            "'{home}' is not the name of a namespace"
        );
        Ok(home.to_owned())
    }

    pub fn retention(&self) -> Retention {
        Retention {
            age: self.history_retention,
            bytes: self.history_size,
        }
    }
}

/// Unlike a resource's duration, it may be in days or weeks.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    let span = if text == "0" { "0s" } else { text }.parse::<Span>();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    (length.ok().and_then(|length| length.try_into().ok()))
        .ok_or_else(|| "write numbers with units, such as 90m, 12h or 30d".to_owned())
}

fn parse_size(text: &str) -> Result<usize, String> {
    let units = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30)].into_iter();
    let mut sizes = units.filter_map(|(unit, bytes)| {
        let number: usize = text.strip_suffix(unit)?.parse().ok()?;
        number.checked_mul(bytes)
    });
    (sizes.next()).ok_or_else(|| "write a whole number with Ki, Mi or Gi, such as 16Mi".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_and_sizes_need_their_units() {
        for (text, seconds) in [
            ("30d", Some(30 * 86_400)),
            ("1w", Some(7 * 86_400)),
            ("1h30m", Some(5400)),
            ("0", Some(0)),
            ("30", None),
            ("-1h", None),
            ("1mo", None),
        ] {
            assert_eq!(
                parse_age(text).ok(),
                seconds.map(Duration::from_secs),
                "{text}"
            );
        }
        assert_eq!(parse_size("16Mi"), Ok(16 << 20));
        for bad in ["16", "16M", "1.5Gi", "-1Ki", "99999999999999999Gi"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
