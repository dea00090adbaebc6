//! A generator's file must come out as `sops decrypt` prints it, or the Secret's name would differ.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;
use testkit::Sops;

use super::sops::{ONLY_DATA, decoded, decrypted, secret};
use super::*;

const YAML: &str = r#"# head
# more

plain: text # remark
numbers: [1, -2.5, 1e21, 1000000.0, 0x10, 1.0]
quoted: ["1", "yes", "a: b", " x", "null", "", "2001-02-03", "it's", "tab\there", "é😀", "12:30"]
when: 2001-02-03T04:05:06Z
nothing: ~
empty: {a: {}, b: []}
base: &base {a: 1}
merged:
  <<: *base
blocks:
  # first
  clip: |
    one

    	two
  strip: |-
    one
    two
  keep: |+
    one

  lead: "  one\ntwo"
  spaced: "one \ntwo"
  # last
list:
  # before
  - a # after
  - name: x
    # inside
    deep:
      - [1, 2]
      - k: |
          text
          more
  # between
  - |
    one
    two
open_unencrypted:
  # note
  a: 1 # side
  b:
    # item
    - x # side
    - c: 1
  # end
---
second: document
# foot
"#;

const INI: &str = "top = 1\n\n; about\n[first]\n# one\n; two\nkey = value\nlonger_key = `a;b`\n\
    spaced = \" x \"\nlines = \"\"\"a\nb\"\"\"\nempty =\n[second]\nopen_unencrypted = `x # y`\n[none]\n";

fn generated(sops: &Sops, name: &str, encrypted: &str) -> Rendering {
    let kustomization = format!("secretGenerator: [{{name: s, files: [{name}]}}]");
    decrypted(
        sops,
        &[("kustomization.yaml", &kustomization), (name, encrypted)],
    )
}

#[track_caller]
fn compare(sops: &Sops, name: &str, encrypted: &str) {
    let ours = decoded(&values(&generated(sops, name, encrypted))[0], name);
    let theirs = sops.decrypt(name, encrypted);
    let [shown, wanted] = [&ours, &theirs].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(ours == theirs, "ours:\n{shown}\nsops:\n{wanted}");
}

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Default::default()
    })
}

#[test]
fn every_format_is_printed_as_sops_prints_it() {
    let sops = Sops::with_new_key();
    let json =
        r#"{"z": "<a>&\n\u2028", "a": [1, 1.5, 1e-7, 1e22, true, null, {}, []], "m": {"": ""}}"#;
    for (name, plain) in [
        ("a.yaml", YAML.as_bytes()),
        ("a.json", json.as_bytes()),
        (
            "a.env",
            b"# note\nA=1\nB=two\\nlines\n\nC=\nD_unencrypted=a=b\n",
        ),
        ("a.ini", INI.as_bytes()),
        ("b.ini", b"[only]\na = 1\n"),
        ("a.bin", b"\x00\xff\xfe bytes"),
    ] {
        compare(&sops, name, &sops.encrypt(name, plain, ""));
    }
    compare(
        &sops,
        "a.yaml",
        &sops.encrypt("a.yaml", YAML, "encrypted_regex: ^plain$"),
    );
    let narrow = sops.run(
        &["--encrypt", "--indent=2"],
        "a.yaml",
        YAML.as_bytes(),
        &format!("creation_rules: [{{age: {}}}]", sops.recipient),
    );
    compare(&sops, "a.yaml", str::from_utf8(&narrow).unwrap());
}

#[test]
fn any_tree_decrypts_as_in_sops() {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-4000..4000).prop_map(|n| Value::from(f64::from(n) / 8.0)),
        "([a-c01:#'\"{é.-][a-c01 :#'\"\n\t{é.-]{0,7})?".prop_map(Value::from),
    ];
    let key = || "[ab1:]{1,2}(_unencrypted|_x)?";
    let tree = leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((key(), inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    let document = prop::collection::vec((key(), tree), 4..8).prop_map(Value::from_iter);
    let rule = prop::sample::select(&[
        "",
        "encrypted_suffix: _x",
        "encrypted_regex: ^a, mac_only_encrypted: true",
        "unencrypted_regex: b",
    ]);
    let sops = Sops::with_new_key();
    let name = prop::sample::select(&["a.yaml", "a.json"]);
    let outcome = runner(24).run(&(document, rule, name), |(document, rule, name)| {
        compare(&sops, name, &sops.encrypt(name, document.to_string(), rule));
        Ok(())
    });
    outcome.unwrap();
}

/// One changed byte gives an error or the same result: never a panic, and never other values.
#[test]
fn damage_is_never_decrypted_into_something_else() {
    let sops = Sops::with_new_key();
    let object = json!({"a": {"b": "hunter22"}}).to_string();
    let secret = secret("a");
    for (name, plain, rule) in [
        ("a.yaml", &*secret, ONLY_DATA),
        ("a.json", &object, ""),
        ("a.env", "b=hunter22\n", ""),
        ("a.ini", "[a]\nb=hunter22\n", ""),
    ] {
        let encrypted = sops.encrypt(name, plain, rule);
        let bytes = prop::sample::select(b"\n \"[]{}=:_-#0Az".as_slice());
        let outcome = runner(64).run(&(0..encrypted.len(), bytes), |(at, byte)| {
            let mut damaged = encrypted.clone().into_bytes();
            damaged[at] = byte;
            let rendering = generated(&sops, name, str::from_utf8(&damaged).unwrap());
            match &rendering.result {
                Err(error) => prop_assert!(!error.to_string().contains("hunter22")),
                Ok(objects) => {
                    let got = decoded(&objects[0].value, name);
                    let is_intact = String::from_utf8_lossy(&got).contains("hunter22");
                    prop_assert!(is_intact || got == damaged);
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
