use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn read(text: impl AsRef<[u8]>) -> Result<Index, Diagnostic> {
    Index::read(|| text.as_ref(), text.as_ref().len() as u64)
}

#[test]
fn a_version_is_chosen_as_flux_chooses_it() {
    let versions = [
        ("0.9.0", 1),
        ("v1.0.0", 1),
        ("1.1.0+b", 3),
        ("1.1.0+a", 2),
        ("2.0.0-rc.1", 1),
        ("3.0", 1),
        ("latest", 1),
    ];
    let items = versions.map(|(version, day)| {
        json!({"name": "a", "version": version, "created": format!("2020-01-0{day}T00:00:00.5Z")})
    });
    let index = read(json!({"apiVersion": "v1", "entries": {"a": items}}).to_string()).unwrap();
    for (wanted, want) in [
        ("", "1.1.0+b"),
        ("*", "1.1.0+b"),
        ("1.1.0+a", "1.1.0+a"),
        ("1.0.0", "v1.0.0"),
        ("<1", "0.9.0"),
        (">=1.0.0-0", "2.0.0-rc.1"),
        ("3.0", "3.0"),
        ("3.x", "no 'a' chart with version matching '3.x' found"),
        ("latest", "'latest' is not a semantic version range"),
    ] {
        match index.find("a", wanted) {
            Ok(found) => assert_eq!(found.version(), want, "{wanted}"),
            Err(error) => assert!(error.starts_with(want), "{wanted}: {error}"),
        }
    }
    assert!(index.find("b", "*").unwrap_err().contains("'b'"));
}

#[test]
fn every_way_to_write_an_index_reads_the_same() {
    let plain = "apiVersion: v1\nentries:\n  a:\n  - name: a\n    urls:\n    - a b.tgz\n    version: 1.0.0\n";
    let want = read(plain).unwrap();
    assert_eq!(want.find("a", "*").unwrap().url(), "a b.tgz");
    let item = "{name: a, version: 1.0.0, urls: [a b.tgz]}";
    for text in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!(
            "---\n# c\nentries:\n    'a':\n# c\n\n        -\n          {item}\n        - null\napiVersion: v1"
        ),
        format!("apiVersion: v1\nentries: # c\n  b: []\n  c:\n  a: # c\n  - {item}\n...\n"),
        format!("  apiVersion: v1\n  entries:\n    a:\n    - {item}"),
        format!("{{apiVersion: v1, entries: {{a: [{item}]}}}}"),
        format!("apiVersion: v1\nx: &x {item}\nentries:\n  a:\n  - *x\n"),
        plain.replace(
            "    urls",
            "    description: \"one\n  - two\nthree\"\n    urls",
        ),
    ] {
        assert_eq!(read(&text).as_ref(), Ok(&want), "{text}");
    }
}

#[test]
fn a_bad_index_is_refused_with_its_line() {
    let filler = "  - {name: a, version: 1.0.0}\n".to_owned() + &format!("#{:1000}\n", "");
    let large = format!("apiVersion: v1\nentries:\n  a:\n{}", filler.repeat(5000));
    for (text, want) in [
        (String::new(), "index.yaml has no apiVersion"),
        (
            "<html>".into(),
            "index.yaml:1: expected a Helm repository's index",
        ),
        (
            "apiVersion: v1\nentries:\n  a: 1".into(),
            "index.yaml:3: expected a list",
        ),
        (r#"{"entries": []}"#.into(), "index.yaml:1: expected charts"),
        (
            format!("{large}  b: 1\n"),
            "index.yaml:10004: expected a list",
        ),
        (
            format!("{large}  - {}", "x".repeat(2 << 20)),
            "index.yaml:10004: one entry is larger than 1 MiB",
        ),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}

fn any_index() -> impl Strategy<Value = Value> {
    let prose = r#"([a-c :#'"-]{0,40}|\n|\n- |\nentries:\n|  ){0,8}"#;
    let item = (
        "[0-9]\\.[0-9]\\.[0-9]",
        prose,
        "[a-z:/ #]{0,9}",
        "[0-9a-f]{64}",
    )
        .prop_map(|(version, prose, url, digest)| {
            json!({
                "annotations": {"version": "9.9.9", "changes": prose}, "description": prose,
                "dependencies": [{"name": "other", "version": "8.8.8"}],
                "digest": digest, "name": "a", "urls": [url, "second"], "version": version,
            })
        });
    let charts =
        prop::collection::btree_map("[a-c1-]{1,3}", prop::collection::vec(item, 0..4), 0..4);
    charts.prop_map(|charts| json!({"apiVersion": "v1", "entries": charts, "generated": "now"}))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pieces_read_as_the_whole_does_and_as_json(index in any_index()) {
        let text = manifest::yaml::to_string(&index);
        let in_pieces = yaml::read(text.as_bytes()).unwrap();
        let listed: usize = index["entries"].as_object().unwrap().values().map(|v| v.as_array().unwrap().len()).sum();
        prop_assert_eq!(in_pieces.charts.values().map(Vec::len).sum::<usize>(), listed);
        prop_assert_eq!(&in_pieces, &yaml::read_whole(text.as_bytes()).unwrap());
        prop_assert_eq!(&in_pieces, &json::read(index.to_string().as_bytes()).unwrap());
    }

    #[test]
    fn damage_gives_an_index_or_an_error_about_the_file(index in any_index(), at: prop::sample::Index, byte: u8, as_json: bool) {
        let text = if as_json { index.to_string() } else { manifest::yaml::to_string(&index) };
        let mut bytes = text.into_bytes();
        *at.get_mut(&mut bytes) = byte;
        if let Err(error) = read(bytes) {
            prop_assert!(error.to_string().contains(FILE), "{}", error);
        }
    }
}
