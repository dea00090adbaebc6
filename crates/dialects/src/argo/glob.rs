//! The patterns of Argo CD's settings: `*`, `?`, `[a-z]`, `[!a]` and `{a,b}`, with no separator.

use render::argo::Glob;

/// A pattern that is not well formed matches nothing.
pub fn matches(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['?', '[', '{', '\\']) {
        return matches_stars(pattern, text);
    }
    Glob::flat(pattern).is_ok_and(|glob| glob.matches(text))
}

/// The usual case, which is asked for each object and so must not compile anything.
fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((first, after)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (between, last) = after.rsplit_once('*').unwrap_or(("", after));
    let inner = text
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let mut parts = between.split('*');
    let found =
        inner.and_then(|it| parts.try_fold(it, |rest, part| Some(rest.split_once(part)?.1)));
    found.is_some()
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_match_whole_texts() {
        for (pattern, text, want) in [
            ("", "", true),
            ("*", "", true),
            ("a", "ab", false),
            ("a*a", "a", false),
            ("*.io/*", "a.b.io/Kind", true),
            ("a*b*c*d", "acbd", false),
            ("a?c", "a/c", true),
            ("[a-c][!x]", "by", true),
            ("[a-c][!x]", "bx", false),
            ("{Role,Cluster*}", "ClusterRole", true),
            (r"a\*", "ab", false),
            ("{a", "a", false),
            ("[a", "a", false),
        ] {
            assert_eq!(super::matches(pattern, text), want, "{pattern} {text}");
        }
    }
}
