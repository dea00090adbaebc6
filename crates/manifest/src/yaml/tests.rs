use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn load(text: impl AsRef<[u8]>, scalars: Scalars) -> Result<Vec<Value>, String> {
    match load_json(text.as_ref(), "f.yaml", scalars) {
        Ok(objects) => Ok(objects.into_iter().map(|object| object.value).collect()),
        Err(error) => Err(error.to_string()),
    }
}

fn one(text: &str, scalars: Scalars) -> Value {
    load(text, scalars).unwrap().remove(0)
}

#[test]
fn reads_what_libyaml_reads() {
    for (text, want) in [
        (
            "a:\n- 1\n- b: 2\n  c: 3\nd:",
            json!({"a": [1, {"b": 2, "c": 3}], "d": null}),
        ),
        ("a: [sh, -, x]", json!({"a": ["sh", "-", "x"]})),
        ("a: \"b\"#c", json!({"a": "b"})),
        (r#"a: "it\'s \u00e9""#, json!({"a": "it's é"})),
        (
            "a:\n  b: [\n1,\n]\n  c: 'x\ny''s'",
            json!({"a": {"b": [1], "c": "x y's"}}),
        ),
        ("a: b\n  c\n\n  d # e", json!({"a": "b c\nd"})),
        (
            "a: |\n  x\n\n   y\nb: >-\n  x\n  y\n\n",
            json!({"a": "x\n\n y\n", "b": "x y"}),
        ),
        (
            "a: |+\n\n  x\n\nb: |\n  end",
            json!({"a": "\nx\n\n", "b": "end"}),
        ),
        ("? a\n: - b\n? c", json!({"a": ["b"], "c": null})),
        (
            "{\"a\":[1.0,{b: c},d: e],\n\t\"f\":null}",
            json!({"a": [1, {"b": "c"}, {"d": "e"}], "f": null}),
        ),
        (
            "a: !!str 1\nb: !!binary aGk=\n3: x",
            json!({"a": "1", "b": "hi", "3": "x"}),
        ),
        (
            "a: &x\n  k: &y v\nb: *x\n*y : 1",
            json!({"a": {"k": "v"}, "b": {"k": "v"}, "v": 1}),
        ),
    ] {
        assert_eq!(one(text, Scalars::Kustomize), want, "{text}");
    }
}

#[test]
fn awkward_files_read_like_clean_ones() {
    let clean = "a: |\n  x\n---\nb: 2\n";
    let utf16: Vec<u8> = "\u{FEFF}"
        .encode_utf16()
        .chain(clean.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{FEFF}{clean}").into_bytes(),
        format!("# only\n---\n---\n{clean}...\n---\n# comments").into_bytes(),
        br#"{"a": "x\n"} {"b": 2}"#.to_vec(),
        utf16,
    ] {
        assert_eq!(
            load(bytes, Scalars::Kubectl).unwrap(),
            [json!({"a": "x\n"}), json!({"b": 2})]
        );
    }
    let objects = load_json(b"# c\na: 1\n---\n\nb: 2", "f", Scalars::Kubectl).unwrap();
    assert_eq!([objects[0].origin.line, objects[1].origin.line], [2, 5]);
}

#[test]
fn errors_give_the_line_and_never_the_value() {
    for (text, want) in [
        ("a: 1\nb: hunter2: x", "f.yaml:2: invalid YAML: a colon"),
        ("a:\n\tb: hunter2", "f.yaml:2: invalid YAML: a tab"),
        ("a: 1\nb: 'hunter2\n", "f.yaml:2: invalid YAML: a quote"),
        (
            "a:\u{A0}hunter2\nb: 1",
            "f.yaml:2: invalid YAML: a colon and a space stand where no mapping can start; replace",
        ),
        ("a: *hunter2", "f.yaml:1: invalid YAML: an alias names"),
        ("a: &x [*x]", "f.yaml:1: invalid YAML: an alias stands"),
        (
            "a: !!int hunter2",
            "f.yaml:1: a value that must be an integer",
        ),
        (
            "a: 1\nhunter2\n",
            "f.yaml:2: invalid YAML: a line of a mapping",
        ),
        ("a: hunter2\na: 2", "f.yaml:2: the key 'a' occurs twice"),
        ("  a: 1\nb: hunter2", "f.yaml:2: invalid YAML: this line"),
        ("a: {{ hunter2 }}", "f.yaml:1: a key is itself"),
        ("a: 1\nb: \u{1}", "f.yaml:2: the control character U+0001"),
        (&"[".repeat(100_000), "f.yaml:1: invalid YAML: nesting"),
        (&"- ".repeat(100_000), "f.yaml:1: invalid YAML: nesting"),
    ] {
        let error = load(text, Scalars::Kubectl).unwrap_err();
        assert!(
            error.starts_with(want) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn yaml_3_merge_keys_expand_and_an_alias_bomb_is_refused() {
    let text = "- &first {name: a, image: x}\n- <<: *first\n  name: b\n- name: c\n  <<: *first";
    let container = |name| json!({"name": name, "image": "x"});
    assert_eq!(
        one(text, Scalars::Kustomize),
        json!([container("a"), container("b"), container("c")])
    );
    assert_eq!(one(text, Scalars::Kubectl)[2], container("a"));

    let mut bomb = "l0: &l0 [x]\n".to_owned();
    let mut tower = bomb.clone();
    for level in 1..300 {
        let below = format!("*l{},", level - 1);
        bomb += &format!("l{level}: &l{level} [{}]\n", below.repeat(9));
        tower += &format!("l{level}: &l{level} [{below}]\n");
    }
    assert!(
        load(bomb, Scalars::Kubectl)
            .unwrap_err()
            .contains("more than 32 MiB")
    );
    assert!(
        load(tower, Scalars::Kubectl)
            .unwrap_err()
            .contains("deeper than 200")
    );
}

#[test]
fn yaml_4_old_style_scalars_survive_a_round_trip() {
    let text =
        "mode: 0644\nbare: [yes, on]\ndate: 2001-01-01\nquoted: [\"706798e8\", \"1.10\", \"no\"]";
    let quoted = ["706798e8", "1.10", "no"];
    for (scalars, bare, date) in [
        (
            Scalars::Kustomize,
            json!(["yes", "on"]),
            "2001-01-01T00:00:00Z",
        ),
        (Scalars::Kubectl, json!([true, true]), "2001-01-01"),
    ] {
        let value = one(text, scalars);
        assert_eq!(
            value,
            json!({"mode": 420, "bare": bare, "date": date, "quoted": quoted})
        );
        for reader in [Scalars::Kustomize, Scalars::Kubectl] {
            assert_eq!(one(&to_string(&value), reader), value);
        }
    }
}

#[test]
fn prints_as_kustomize_does() {
    let value = json!({
        "a10": [[1, 2.5e-7], {}, {"k": "x: y", "j": "12:30"}],
        "a2": {"text": "one\n two\n", "tab": "a\tb", "empty": ""},
        "_": "word ".repeat(17) + "end",
    });
    let want = r#"_: word word word word word word word word word word word word word word word word
  word end
a2:
  empty: ""
  tab: "a\tb"
  text: |
    one
     two
a10:
- - 1
  - 2.5e-07
- {}
- j: "12:30"
  k: 'x: y'
"#;
    assert_eq!(to_string(&value), want);
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = "[ -~\n\té😀]{0,6}|[a \n:#'\"-]{0,120}|[0-9.e_:+xo-]{1,6}";
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_printed_reads_back(value in any_value()) {
        let value = json!({"root": value});
        for text in [to_string(&value), value.to_string()] {
            prop_assert_eq!(load(&text, Scalars::Kubectl), Ok(vec![value.clone()]), "{}", text);
        }
    }

    #[test]
    fn no_text_panics(text in "[a1é \n\t:,?&*!|>'\"#%<\\\\\\[\\]{}-]{0,40}") {
        let _ = load(text, Scalars::Kustomize);
    }
}
