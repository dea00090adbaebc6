//! Refuses the URLs whose text names one place while a request for them goes to another.
//!
//! `sourceRepos` and the prefixes of Secrets are matched against the text.

use source::redact;

/// For a URL that is matched against patterns or given credentials.
pub fn check_repository(url: &str) -> Result<(), String> {
    check(url, |url| flaw(url).or_else(|| flaw_of_repository(url)))
}

/// A file's URL may have any query, and some servers want the slashes in its path encoded.
pub fn check_file(url: &str) -> Result<(), String> {
    check(url, flaw)
}

fn check(url: &str, find: fn(&str) -> Option<&'static str>) -> Result<(), String> {
    find(&url.trim().to_ascii_lowercase()).map_or(Ok(()), |flaw| {
        let shown = redact(url).replace(char::is_control, " ");
        Err(format!(
            "the URL '{shown}' has {flaw}, so it may lead elsewhere than it reads; write it without"
        ))
    })
}

/// The scheme, the login with the host and the port, and what follows their slash.
fn split(url: &str) -> (Option<&str>, &str, &str) {
    let (scheme, rest) = match url.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest),
        None => (None, url),
    };
    let (server, rest) = rest.split_once('/').unwrap_or((rest, ""));
    (scheme, server, rest)
}

fn flaw(url: &str) -> Option<&'static str> {
    let (scheme, server, rest) = split(url);
    let (login, mut host) = server.rsplit_once('@').unwrap_or(("", server));
    let mut path = rest.split(['?', '#']).next().unwrap_or_default().to_owned();
    // In `host:path` the path begins before the first slash.
    if let Some((name, first)) = host.split_once(':').filter(|_| scheme.is_none()) {
        (host, path) = (name, format!("{first}/{path}"));
    }
    let path = path.replace("%2e", ".").replace("%2f", "/");
    // Some servers drop what follows a `;` in a segment.
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    Some(match () {
        () if url.contains(char::is_control) => "a control character",
        () if url.contains('\\') || path.contains("%5c") => "a backslash",
        () if scheme.is_some_and(|it| it.contains(['/', ':', '@', '?', '#'])) => {
            "text before its scheme"
        }
        () if server.contains(['?', '#']) => "a '?' or '#' before its path",
        () if scheme.is_none() && login.contains(':') => "a password but no scheme",
        () if host.is_empty() && scheme.is_some_and(|it| it != "file") => "an empty host",
        () if host.contains('%') || !host.is_ascii() => "a '%' or more than ASCII in its host",
        () if path.split('/').any(is_dots) => "a '.' or '..' in its path",
        () => return None,
    })
}

fn flaw_of_repository(url: &str) -> Option<&'static str> {
    let (_, _, rest) = split(url);
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let hides_plain_text = |escape: &str| {
        let byte = escape.get(..2).map(|hex| u8::from_str_radix(hex, 16));
        matches!(byte, Some(Ok(byte)) if byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
    };
    Some(match () {
        () if rest.contains('#') || query.contains('/') => "a '#', or a '/' after a '?'",
        () if path.split('%').skip(1).any(hides_plain_text) => {
            "a percent-encoded letter, digit, '-', '.', '_' or '/'"
        }
        () => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_urls_pass() {
        for url in [
            " https://g.example/a/b.git\n",
            "https://u:p%40%2F@g.example:8443/My%20Project/_git/.b..c/",
            "http://[::1]:80/a",
            "https://c.example/charts?sig=a%2Fb",
            "git@g.example:a/b.git",
            "ssh://git@g.example:22/~a/b",
            "r.example:5000/charts",
            "oci://r.example/a",
            "file:///srv/a",
            "/srv/a",
        ] {
            assert_eq!((check_repository(url), check_file(url)), (Ok(()), Ok(())));
        }
    }

    #[test]
    fn a_url_that_may_lead_elsewhere_is_refused() {
        for (url, want, is_a_file_s) in [
            (r"https://a.example\@b.example/", "backslash", false),
            (r"https://a.example/t/x\..\..\y", "backslash", false),
            ("https://a.example/t/x%5Cy", "backslash", false),
            (
                "https://u:s3cret@a.example#@b.example/",
                "before its path",
                false,
            ),
            ("https://a.example?@b.example/", "before its path", false),
            ("https://a.example#.b.example/x", "before its path", false),
            ("a.example:s3cret@b.example/charts", "no scheme", false),
            ("a.example.org/x://a.example", "before its scheme", false),
            ("https:///a.example/x", "empty host", false),
            ("https://%61.example/x", "in its host", false),
            ("https://ａ.example/x", "in its host", false),
            ("https://a.example/t/.\t./x", "control", false),
            ("https://a.example/t/../x?s3cret", "'..'", false),
            ("https://a.example/./x", "'..'", false),
            ("https://a.example/t/%2E%2e/x", "'..'", false),
            ("https://a.example/t/.%2e%2Fx", "'..'", false),
            ("https://a.example/t/..;/x", "'..'", false),
            ("git@a.example:../x", "'..'", false),
            ("oci://a.example/t/..", "'..'", false),
            ("https://a.example/x#/t", "a '#'", true),
            ("https://a.example/x?/t", "after a '?'", true),
            ("https://a.example/%78", "percent-encoded", true),
            ("https://a.example/t%2Fx", "percent-encoded", true),
        ] {
            let error = check_repository(url).expect_err(url);
            assert!(error.contains(want) && !error.contains("s3cret"), "{error}");
            assert_eq!(check_file(url).is_ok(), is_a_file_s, "{url}");
        }
    }
}
