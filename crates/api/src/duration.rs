//! Lengths of time as Go spells them: `90s`, `1h30m`, `1.5h`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Go's limit, about 292 years. Longer values count as this, so adding one to a clock is safe.
const MAX_NANOSECONDS: u128 = i64::MAX as u128;

/// Digits past these cannot change the result by a nanosecond.
const MAX_FRACTION_DIGITS: usize = 18;

/// Keeps its spelling, so that writing a spec back changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration {
    text: Box<str>,
    length: std::time::Duration,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a duration; write numbers with units, such as 90s, 10m or 1h30m")]
pub struct InvalidDuration(String);

impl Duration {
    pub fn get(&self) -> std::time::Duration {
        self.length
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        let total = nanoseconds(text).ok_or_else(|| InvalidDuration(text.to_owned()))?;
        Ok(Self {
            text: text.into(),
            length: std::time::Duration::from_nanos(total.min(MAX_NANOSECONDS) as u64),
        })
    }
}

fn nanoseconds(text: &str) -> Option<u128> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: u128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.saturating_add(scale(number, unit_length(unit)?)?);
        if after.is_empty() {
            return Some(total);
        }
        rest = after;
    }
}

fn unit_length(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    })
}

fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MAX_FRACTION_DIGITS)];
    let value = |digits: &str| {
        digits.bytes().fold(0_u128, |sum, digit| {
            sum.saturating_mul(10).saturating_add((digit - b'0').into())
        })
    };
    let part = value(fraction) * unit / 10_u128.pow(fraction.len() as u32);
    Some(value(whole).saturating_mul(unit).saturating_add(part))
}

/// Spells the length as Go prints it: `1h0m0s`, `1.5s`, `250ms`.
impl From<std::time::Duration> for Duration {
    fn from(length: std::time::Duration) -> Self {
        let total = length.as_nanos().min(MAX_NANOSECONDS) as u64;
        let decimal = |value: u64, digits: u32| {
            let (unit, width) = (10_u64.pow(digits), digits as usize);
            let text = format!("{}.{:0width$}", value / unit, value % unit);
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        };
        let minutes = total / 60_000_000_000;
        let seconds = decimal(total % 60_000_000_000, 9);
        let text = match total {
            1..1_000 => format!("{total}ns"),
            1_000..1_000_000 => format!("{}µs", decimal(total, 3)),
            1_000_000..1_000_000_000 => format!("{}ms", decimal(total, 6)),
            _ if minutes == 0 => format!("{seconds}s"),
            _ if minutes < 60 => format!("{minutes}m{seconds}s"),
            _ => format!("{}h{}m{seconds}s", minutes / 60, minutes % 60),
        };
        Self {
            text: text.into(),
            length: std::time::Duration::from_nanos(total),
        }
    }
}

impl Default for Duration {
    fn default() -> Self {
        std::time::Duration::ZERO.into()
    }
}

impl TryFrom<String> for Duration {
    type Error = InvalidDuration;

    fn try_from(text: String) -> Result<Self, InvalidDuration> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.text.into()
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration as Length;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_what_go_reads_and_keeps_the_spelling() {
        for (text, milliseconds) in [
            ("0", 0),
            ("60s", 60_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("10m0s", 600_000),
            (".5s", 500),
            ("+2.s", 2_000),
            ("1s1s1ms", 2_001),
            ("3000µs", 3),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(duration.get(), Length::from_millis(milliseconds), "{text}");
            assert_eq!(serde_json::to_value(duration).unwrap(), text);
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "5", "s", ".s", "1d", "-1s", "1.2.3s", "1m 5s", "1m5"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_endless_length_is_capped() {
        let duration: Duration = format!("{0}.{0}h", "9".repeat(60)).parse().unwrap();
        assert_eq!(duration.get().as_nanos(), MAX_NANOSECONDS);
    }

    #[test]
    fn prints_as_go_does() {
        for text in ["0s", "12ns", "1.5µs", "250ms", "10s", "1m0s", "2h0m0.25s"] {
            let length = text.parse::<Duration>().unwrap().get();
            assert_eq!(Duration::from(length).to_string(), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_printed_reads_back(total in 0..i64::MAX as u64, shift in 0..63_u32) {
            let printed = Duration::from(Length::from_nanos(total >> shift));
            prop_assert_eq!(printed.to_string().parse(), Ok(printed));
        }
    }
}
