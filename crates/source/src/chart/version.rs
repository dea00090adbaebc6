//! Chooses among a chart's versions, and marks a version with what went into it.

use crate::semver::{Range, Version};

/// A version with all three numbers. Only these take part in ranges.
pub(super) fn complete(text: &str) -> Option<Version> {
    text.parse().ok().filter(|_| text.split('.').count() >= 3)
}

/// The candidate that is spelled `wanted`, or else the highest in that range. Of equal versions,
/// the one with the higher rank wins.
pub(super) fn choose<'a, T>(
    name: &str,
    wanted: &str,
    candidates: impl Iterator<Item = (&'a str, i64, T)> + Clone,
) -> Result<T, String> {
    if let Some((.., exact)) = candidates.clone().find(|(text, ..)| *text == wanted) {
        return Ok(exact);
    }
    let range = if wanted.is_empty() { "*" } else { wanted };
    let range = range.parse::<Range>().map_err(|error| error.to_string())?;
    let matching = candidates.filter_map(|(text, rank, candidate)| {
        let version = complete(text).filter(|version| range.matches(version))?;
        Some(((version, rank), candidate))
    });
    let highest = matching.max_by(|(a, _), (b, _)| a.cmp(b));
    let missing = || format!("no '{name}' chart with version matching '{wanted}' found");
    Ok(highest.ok_or_else(missing)?.1)
}

/// Replaces the build metadata of a valid version, which also loses its `v` and gains any missing
/// numbers. With no `metadata` it stays as it is.
pub(super) fn marked(version: &str, metadata: &str) -> String {
    if metadata.is_empty() {
        return version.to_owned();
    }
    let bare = version.trim_start_matches('v');
    let bare = bare.split_once('+').map_or(bare, |(bare, _)| bare);
    let (numbers, pre_release) = bare.split_at(bare.find('-').unwrap_or(bare.len()));
    let mut numbers = numbers.split('.').map(|text| text.parse().unwrap_or(0_u64));
    let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or(0));
    format!("{major}.{minor}.{patch}{pre_release}+{metadata}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_replaces_what_was_there() {
        for (version, metadata, want) in [
            ("v1.2", "", "v1.2"),
            ("v1.2", "3", "1.2.0+3"),
            ("1.2.3-rc-1.2+old-1", "abc.2", "1.2.3-rc-1.2+abc.2"),
            ("2024.01.5+a-b", "1", "2024.1.5+1"),
        ] {
            assert_eq!(marked(version, metadata), want);
        }
    }
}
