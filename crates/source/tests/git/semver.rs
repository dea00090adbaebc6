//! Versions and ranges.

use hawser_source::semver::{Range, Version};
use proptest::prelude::*;

use crate::support::seeded;

fn matches(range: &str, version: &str) -> bool {
    range
        .parse::<Range>()
        .unwrap()
        .matches(&version.parse().unwrap())
}

#[test]
fn ranges_take_what_flux_and_helm_take() {
    for (range, inside, outside) in [
        ("1.2.3", "1.2.3 v1.2.3+build", "1.2.4 1.2.3-rc.1"),
        ("=v1.2", "1.2.0 1.2.9", "1.3.0"),
        ("1.x", "1.0.0 1.9.9", "0.9.0 2.0.0"),
        ("*", "0.0.0 9.0.0", "1.0.0-rc.1"),
        (">=1.0.0 <2.0.0", "1.0.0 1.9.9", "2.0.0 2.0.0-rc.1"),
        (">= 1.0, != 1.4.x, < 2", "1.3.9 1.5.0", "1.4.2 2.0.0"),
        (">1.2", "1.3.0", "1.2.9"),
        ("<=1.2", "1.2.9", "1.3.0"),
        ("1.2 - 1.4", "1.2.0 1.4.9", "1.1.9 1.5.0"),
        ("~1.2.3", "1.2.9", "1.2.2 1.3.0"),
        ("~> 1", "1.9.0", "2.0.0"),
        ("^1.2.3", "1.9.0", "1.2.2 2.0.0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("^0", "0.9.0", "1.0.0"),
        (">=1.0.0-0 <2.0.0", "1.0.0-alpha 1.5.0-rc.1", "0.9.0"),
        ("1.x || >=3.0.0-0", "1.1.0 3.0.0-rc.1", "1.1.0-rc.1 2.0.0"),
    ] {
        for (versions, want) in [(inside, true), (outside, false)] {
            for version in versions.split(' ') {
                assert_eq!(matches(range, version), want, "{version} in {range}");
            }
        }
    }
}

#[test]
fn malformed_text_is_refused() {
    for range in [
        "",
        "latest",
        ">",
        "1.2.3.4",
        "1 ||",
        "1 -",
        "1.0.0-01",
        "99999999999999999999",
        &"1 ".repeat(300),
    ] {
        assert!(range.parse::<Range>().is_err(), "{range}");
    }
    for version in ["", "1.x", "1..2", "1.2.3-", "1.2.3+", "release-1.2.3"] {
        assert!(version.parse::<Version>().is_err(), "{version}");
    }
}

#[test]
fn versions_sort_by_precedence() {
    let rising = "0.9 1.0.0-2 1.0.0-10 1.0.0-a 1.0.0-a.1 1.0.0-a.b 1.0.0-b v1 1.2.0 1.10.0";
    let versions: Vec<Version> = rising
        .split(' ')
        .map(|text| text.parse().unwrap())
        .collect();
    assert!(versions.is_sorted_by(|a, b| a < b));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_release_is_below_at_or_above_any_bound(bound in "[0-2](\\.[0-2x]){0,2}", version in "[0-2]\\.[0-2]\\.[0-2]") {
        let is = |operator: &str| matches(&format!("{operator}{bound}"), &version);
        prop_assert_eq!(["<", "=", ">"].into_iter().filter(|operator| is(operator)).count(), 1);
        prop_assert_eq!((is(">="), is("<="), is("!=")), (!is("<"), !is(">"), !is("=")));
    }

    #[test]
    fn any_text_is_a_range_or_an_error_that_quotes_it(text in "[0-9xv*.,|<>=!~^+ é-]{0,12}") {
        let shown = text.parse::<Range>().map_or_else(|error| error.to_string(), |range| range.to_string());
        prop_assert!(shown.contains(&text));
    }
}
