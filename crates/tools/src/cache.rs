//! Says where hawser keeps what it can fetch or compute again.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::ToolError;

/// `HAWSER_CACHE_DIR`, else `hawser` in `XDG_CACHE_HOME` or the platform's cache directory.
/// The path is absolute, and may not exist yet.
pub fn cache_dir() -> Result<PathBuf, ToolError> {
    choose(|name| std::env::var_os(name), cfg!(target_os = "macos")).ok_or(ToolError::NoCacheDir)
}

fn choose(variable: impl Fn(&str) -> Option<OsString>, macos: bool) -> Option<PathBuf> {
    if let Some(dir) = variable("HAWSER_CACHE_DIR").filter(|dir| !dir.is_empty()) {
        return std::path::absolute(dir).ok();
    }
    let absolute = |name| {
        variable(name)
            .map(PathBuf::from)
            .filter(|dir| dir.is_absolute())
    };
    let in_home = if macos { "Library/Caches" } else { ".cache" };
    let caches = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(caches.join("hawser"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_variable_wins() {
        for (environment, macos, want) in [
            (
                "HAWSER_CACHE_DIR=/c XDG_CACHE_HOME=/x HOME=/h",
                false,
                Some("/c"),
            ),
            (
                "HAWSER_CACHE_DIR= XDG_CACHE_HOME=/x HOME=/h",
                false,
                Some("/x/hawser"),
            ),
            (
                "XDG_CACHE_HOME=relative HOME=/h",
                false,
                Some("/h/.cache/hawser"),
            ),
            ("HOME=/h", true, Some("/h/Library/Caches/hawser")),
            ("HOME=", false, None),
        ] {
            let variable = |name: &str| {
                environment
                    .split(' ')
                    .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                    .map(OsString::from)
            };
            assert_eq!(
                choose(variable, macos),
                want.map(PathBuf::from),
                "{environment}"
            );
        }
    }
}
