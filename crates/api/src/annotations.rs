//! Our own annotations. They work on any dialect's resources and on the objects that units manage.

use jiff::Timestamp;

/// Pauses a unit, a source or a single object. Holds an RFC 3339 time or [`INDEFINITELY`].
pub const SUSPENDED_UNTIL: &str = "hawser.dev/suspended-until";

pub const INDEFINITELY: &str = "indefinitely";

/// The field manager of the changes that commands such as `suspend` make.
pub const CLI_FIELD_MANAGER: &str = "hawser-cli";

/// On a unit: the namespace for those of its objects that need one and name none.
pub const DEFAULT_NAMESPACE: &str = "hawser.dev/default-namespace";

/// The value of [`SUSPENDED_UNTIL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspension {
    Until(Timestamp),
    Indefinite,
}

impl Suspension {
    /// A mistyped time pauses without end: whoever wrote it wanted their edit to stay.
    pub fn parse(value: &str) -> Self {
        value.parse().map_or(Self::Indefinite, Self::Until)
    }

    pub fn is_active(self, now: Timestamp) -> bool {
        match self {
            Self::Until(end) => now < end,
            Self::Indefinite => true,
        }
    }
}

impl std::fmt::Display for Suspension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Until(end) => write!(f, "{end:.0}"),
            Self::Indefinite => f.write_str(INDEFINITELY),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspension_ends_by_itself() {
        let now = "2030-01-01T12:00:00Z".parse().unwrap();
        for (value, active) in [
            ("2030-01-01T12:00:01Z", true),
            ("2030-01-01T12:00:00Z", false),
            ("2030-01-01T13:30:00+02:00", false),
            (INDEFINITELY, true),
            ("tomorrow", true),
        ] {
            assert_eq!(Suspension::parse(value).is_active(now), active, "{value}");
        }
    }
}
