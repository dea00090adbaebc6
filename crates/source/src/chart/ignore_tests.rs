//! Tests `.helmignore` here, where Git's own matcher is at hand to compare with.

use gix::glob::wildmatch::Mode;
use manifest::helm_ignore::Rules;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn rules_are_read_as_helm_reads_them() {
    for (rules, path, want) in [
        ("", "templates/.swp", true),
        ("", "templates/sub/.swp", false),
        ("# *\n\n", "a", false),
        ("\u{feff} *.md \r\n", "docs/a.md", true),
        ("/*.md", "docs/a.md", false),
        ("/*.md", "a.md", true),
        ("docs/*", "sub/docs/a", false),
        ("ci/", "ci", false),
        ("ci/", "sub/ci/", true),
        ("?.txt", "é.txt", true),
        ("[^a-c]", "d", true),
        ("[!a]", "b", false),
        ("\\*", "a", false),
        ("*.md\n!README.md", "README.md", true),
        ("!*.yaml", "a.txt", true),
        ("!*.yaml", "a.yaml", false),
        ("!ci/", "ci", true),
    ] {
        let parsed = Rules::parse(rules).unwrap();
        let found = parsed.excludes(path.trim_end_matches('/'), path.ends_with('/'));
        assert_eq!(found, want, "{rules:?} on {path}");
    }
}

#[test]
fn a_bad_pattern_is_refused_by_its_line() {
    for pattern in ["a/**", "[a", "[]", "[a-]", "a\\"] {
        let error = Rules::parse(&format!("ok\n{pattern}")).err().unwrap();
        assert_eq!(error.line, 2, "{pattern}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_glob_agrees_with_gits(glob in r"(\*?([ab/?]|\[a-b\])){0,4}\*?[ab]", path in "[abc/]{0,5}") {
        let rules = Rules::parse(&format!("/{glob}")).unwrap();
        let by_git = gix::glob::wildmatch(glob.as_str().into(), path.as_str().into(), Mode::NO_MATCH_SLASH_LITERAL);
        prop_assert_eq!(rules.excludes(&path, false), by_git);
    }

    #[test]
    fn no_rule_panics(rules in r"[\[\]\\^!/*?aé\n-]{0,12}", path in "[aé/]{0,5}") {
        if let Ok(parsed) = Rules::parse(&rules) {
            parsed.excludes(&path, false);
            prop_assert!(parsed.excludes("templates/.x", false));
        }
    }
}
