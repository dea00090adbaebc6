//! Decrypting what the real `sops` has encrypted.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hawser_render::{Decryption, Substitution};
use serde_json::json;
use testkit::Sops;

use super::*;

pub const ONLY_DATA: &str = "encrypted_regex: '^(data|stringData)$'";

pub fn secret(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n\
         stringData:\n  user: admin\n  password: hunter22\n  empty: ''\n"
    )
}

pub fn unit(sops: &Sops, tree: &[(&str, &str)]) -> (Recipe, Inputs) {
    let mut inputs = files(tree);
    let keys = [("age.agekey", sops.key_file.as_bytes())];
    let decryption = Some(Decryption {
        secret: Some(add_config(&mut inputs, "Secret", &keys)),
        ..Default::default()
    });
    (
        Recipe {
            decryption,
            ..at("")
        },
        inputs,
    )
}

pub fn decrypted(sops: &Sops, tree: &[(&str, &str)]) -> Rendering {
    let (recipe, inputs) = unit(sops, tree);
    render(&recipe, &inputs)
}

pub fn decoded(secret: &Value, key: &str) -> Vec<u8> {
    let text = secret["data"][key].as_str().unwrap().replace('\n', "");
    BASE64_STANDARD.decode(text).unwrap()
}

fn without_line(text: &str, start: &str) -> String {
    let kept = text
        .split_inclusive('\n')
        .filter(|line| !line.trim().starts_with(start));
    kept.collect()
}

#[test]
fn an_object_decrypts_to_what_it_was_whatever_kustomize_does_to_it() {
    let sops = Sops::with_new_key();
    let kustomization = "resources: [a.yaml]\nnamespace: shop\nnamePrefix: p-\n\
        labels: [{pairs: {a: b}}]\n\
        patches: [{target: {kind: Secret}, patch: '[{\"op\": \"remove\", \"path\": \"/stringData/user\"}]'}]\n";
    let plain = format!("# top\n{}  # inner\n---\n{}", secret("one"), secret("two"));
    let want = render(
        &at(""),
        &files(&[("kustomization.yaml", kustomization), ("a.yaml", &plain)]),
    );
    for rule in [
        ONLY_DATA,
        "encrypted_suffix: Data",
        "unencrypted_regex: '^(apiVersion|kind|metadata)$'",
        "encrypted_regex: ^password$, mac_only_encrypted: true",
    ] {
        let encrypted = sops.encrypt("a.yaml", &plain, rule);
        assert!(!encrypted.contains("hunter22"));
        let tree = [
            ("kustomization.yaml", kustomization),
            ("a.yaml", &encrypted),
        ];
        let got = decrypted(&sops, &tree);
        assert_eq!(values(&got), values(&want), "{rule}");
        assert_eq!(warnings(&got), [""; 0]);
    }
}

#[test]
fn values_keep_their_types_and_are_substituted_and_masked() {
    let sops = Sops::with_new_key();
    let plain = "apiVersion: a/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  # sops:enc\n  \
        secret:\n    port: 5432\n    ratio: 0.5\n    tls: true\n    list:\n    # why\n    - ${WHO}-token\n  open: x\n";
    let encrypted = sops.encrypt("a.yaml", plain, "encrypted_comment_regex: 'sops:enc'");
    let (mut recipe, inputs) = unit(&sops, &[("a.yaml", &encrypted)]);
    recipe.substitution = Some(Substitution {
        inline: BTreeMap::from([("WHO".into(), "my".into())]),
        ..Default::default()
    });
    let rendering = render(&recipe, &inputs);
    let secret = json!({"port": 5432, "ratio": 0.5, "tls": true, "list": ["my-token"]});
    assert_eq!(
        values(&rendering)[0]["spec"],
        json!({"secret": secret, "open": "x"})
    );
    assert_eq!(
        rendering.secrets,
        ["${WHO}-token", "0.5", "5432", "my-token"]
    );
}

#[test]
fn a_file_that_was_changed_by_hand_is_refused() {
    let sops = Sops::with_new_key();
    let good = sops.encrypt("a.yaml", secret("login"), ONLY_DATA);
    let mismatch = "a.yaml:1: Secret/login: its SOPS MAC does not match";
    for (changed, want) in [
        (without_line(&good, "user:"), mismatch),
        (
            good.replace("stringData:", "type: x\nstringData:"),
            mismatch,
        ),
        (
            good.replace("lastmodified: \"2", "lastmodified: \"1"),
            mismatch,
        ),
        (
            good.replace("user:", "other:"),
            "cannot decrypt stringData.other",
        ),
        (
            good.replace("type:str]", "type:int]"),
            "cannot decrypt stringData.user",
        ),
        (
            good.replace("empty: \"\"", "empty: x"),
            "stringData.empty is not encrypted",
        ),
        (
            without_line(&good, "lastmodified"),
            "metadata has no lastmodified",
        ),
        (
            good.replace("^(data", "^((data"),
            "not a regular expression",
        ),
        (without_line(&good, "mac:"), "was not decrypted"),
    ] {
        let error = error(&decrypted(&sops, &[("a.yaml", &changed)]));
        assert!(error.contains(want) && !error.contains("hunter"), "{error}");
    }

    let renamed = good.replace("name: login", "name: copy");
    let tree = [("a.yaml", &*good), ("b.yaml", &renamed)];
    let (mut recipe, inputs) = unit(&sops, &tree);
    assert!(error(&render(&recipe, &inputs)).starts_with("b.yaml:1: Secret/copy: its SOPS MAC"));
    recipe.decryption.as_mut().unwrap().tolerate_bad_mac = true;
    let tolerated = render(&recipe, &inputs);
    assert_eq!(names(&tolerated), ["login", "copy"]);
    assert!(warnings(&tolerated)[0].starts_with("b.yaml:1: its SOPS MAC"));

    // What the message advises.
    let mended = sops.run(
        &["--rotate", "--ignore-mac"],
        "b.yaml",
        renamed.as_bytes(),
        "{}",
    );
    let mended = decrypted(&sops, &[("b.yaml", str::from_utf8(&mended).unwrap())]);
    assert_eq!(names(&mended), ["copy"]);
}

#[test]
fn the_mac_is_found_in_joined_files_and_in_patches() {
    let sops = Sops::with_new_key();
    let [one, two] = ["one", "two"].map(|name| sops.encrypt("a.yaml", secret(name), ONLY_DATA));
    let joined = format!("{one}---\n{}---\n{two}", config_map("open")).replace('\n', "\r\n");
    let rendering = decrypted(&sops, &[("a.yaml", &joined)]);
    assert_eq!(names(&rendering), ["one", "open", "two"]);
    assert_eq!(warnings(&rendering), [""; 0]);

    let base = (
        "a.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: one}\ntype: x\n",
    );
    let patched = |patch: &str| {
        let kustomization = "resources: [a.yaml]\npatchesStrategicMerge: [p.yaml]\n";
        decrypted(
            &sops,
            &[
                base,
                ("kustomization.yaml", kustomization),
                ("p.yaml", patch),
            ],
        )
    };
    assert_eq!(values(&patched(&one))[0]["stringData"]["user"], "admin");
    let error = error(&patched(&without_line(&one, "user:")));
    assert!(
        error.starts_with("p.yaml:1: Secret/one: its SOPS MAC"),
        "{error}"
    );

    let inline = json!({"resources": ["a.yaml"], "patches": [{"patch": one}]}).to_string();
    let rendering = decrypted(&sops, &[base, ("kustomization.yaml", &inline)]);
    assert_eq!(values(&rendering)[0]["stringData"]["user"], "admin");
    assert!(warnings(&rendering)[0].contains("MAC is not checked"));
}

#[test]
fn generator_and_patch_files_are_decrypted_and_no_other_unit_sees_them() {
    let sops = Sops::with_new_key();
    let kustomization = "resources: [c.yaml]\npatches: [{path: p.yaml}]\n\
        secretGenerator: [{name: s, envs: [a.env], files: [key.pem, .dockerconfigjson=d.json]}]\n";
    let patch = format!("{}data: {{token: hunter22}}\n", config_map("c"));
    let plain = [
        ("a.env", "# c\nA=1\n"),
        ("key.pem", "line\nline\n"),
        ("d.json", "{\n\t\"auths\": {}\n}\n"),
        ("p.yaml", &patch),
    ];
    let encrypted = plain.map(|(name, text)| sops.encrypt(name, text, ""));
    let base = config_map("c");
    let open = [("kustomization.yaml", kustomization), ("c.yaml", &base)];
    let names = plain.iter().map(|(name, _)| *name);
    let tree: Vec<_> = names
        .zip(encrypted.iter().map(|it| &**it))
        .chain(open)
        .collect();
    let (recipe, inputs) = unit(&sops, &tree);
    let renderer = Renderer::default();
    let rendering = renderer.render(&recipe, &inputs);
    let want = render(&at(""), &files(&[&plain[..], &open].concat()));
    assert_eq!(values(&rendering), values(&want));
    assert!(rendering.secrets.contains(&"hunter22".to_owned()));
    assert!(!rendering.secrets.contains(&"ConfigMap".to_owned()));

    let without_keys = renderer.render(&at(""), &inputs);
    assert_eq!(error(&without_keys), error(&render(&at(""), &inputs)));
    assert_eq!(values(&renderer.render(&recipe, &inputs)), values(&want));
}

#[test]
fn a_build_error_does_not_quote_a_decrypted_patch() {
    let sops = Sops::with_new_key();
    let patch = format!("{}data: {{$patch: hunter22}}\n", config_map("c"));
    let base = format!("{}data: {{a: b}}\n", config_map("c"));
    let error_with = |patch: &str| {
        let kustomization = "resources: [c.yaml]\npatches: [{path: p.yaml}]\n";
        let tree = [
            ("kustomization.yaml", kustomization),
            ("c.yaml", &base),
            ("p.yaml", patch),
        ];
        error(&decrypted(&sops, &tree))
    };
    let encrypted = error_with(&sops.encrypt("p.yaml", &patch, ONLY_DATA));
    assert!(
        encrypted.contains("p.yaml") && !encrypted.contains("hunter22"),
        "{encrypted}"
    );
}

#[test]
fn a_secrets_values_are_decrypted_into_the_format_of_their_key() {
    let sops = Sops::with_new_key();
    let yaml = sops.encrypt("a.yaml", "a: 1\nb: two\n", "");
    let holding = |key: &str, content: &str, annotations: Value| {
        let object = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "a", "annotations": annotations},
            "data": {key: BASE64_STANDARD.encode(content)},
        });
        decrypted(&sops, &[("a.yaml", &object.to_string())])
    };
    for (key, content, want) in [
        ("a.yaml", &*yaml, "a: 1\nb: two\n"),
        ("a.env", &yaml, "a=1\nb=two\n"),
        ("a.json", &yaml, "{\n\t\"a\": 1,\n\t\"b\": \"two\"\n}\n"),
        ("key", &sops.encrypt("key", "bytes", ""), "bytes"),
        ("plain", "text", "text"),
    ] {
        let got = decoded(&values(&holding(key, content, json!({})))[0], key);
        assert_eq!(String::from_utf8(got).unwrap(), want);
    }
    let error = error(&holding("key", &yaml, json!({})));
    assert!(
        error.starts_with("a.yaml:1: Secret/a: data.key: by its name"),
        "{error}"
    );
    let disabled = json!({"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"});
    let left = holding("a.yaml", &yaml, disabled);
    assert_eq!(decoded(&values(&left)[0], "a.yaml"), yaml.as_bytes());
}

#[test]
fn key_groups_need_their_threshold() {
    let keys = [(); 3].map(|()| Sops::with_new_key());
    let groups = keys.each_ref().map(|key| json!({"age": [key.recipient]}));
    let rule = format!(
        "key_groups: {}, shamir_threshold: 2, {ONLY_DATA}",
        json!(groups)
    );
    let encrypted = keys[0].encrypt_by("a.yaml", secret("a"), &rule);
    let [first, _, mut last] = keys;
    let error = error(&decrypted(&last, &[("a.yaml", &encrypted)]));
    assert!(
        error.contains(&first.recipient) && !error.contains(&last.recipient),
        "{error}"
    );
    last.key_file += &first.key_file;
    let rendering = decrypted(&last, &[("a.yaml", &encrypted)]);
    assert_eq!(values(&rendering)[0]["stringData"]["user"], "admin");
}

#[test]
fn a_post_quantum_key_works() {
    use age::secrecy::ExposeSecret;
    let key = age::pq::Identity::generate();
    let sops = Sops {
        key_file: key.to_string().expose_secret().to_owned(),
        recipient: key.to_public().to_string(),
        environment: Vec::new(),
    };
    let encrypted = sops.encrypt("a.yaml", secret("a"), ONLY_DATA);
    let rendering = decrypted(&sops, &[("a.yaml", &encrypted)]);
    assert_eq!(values(&rendering)[0]["stringData"]["user"], "admin");
}

#[test]
fn the_keys_are_part_of_the_read_set_and_a_wrong_one_is_named() {
    let (sops, mut other) = (Sops::with_new_key(), Sops::with_new_key());
    let encrypted = sops.encrypt("a.yaml", secret("a"), ONLY_DATA);
    let tree = [("a.yaml", &*encrypted)];
    let wrong = decrypted(&other, &tree);
    assert_eq!(
        error(&wrong).replace(&sops.recipient, "RECIPIENT"),
        "a.yaml:1: Secret/a: no key in Secret/ns/vars opens it: it is encrypted for age key \
         RECIPIENT; add one as *.agekey, or run `sops updatekeys`"
    );
    assert!(!wrong.may_pass && wrong.read_set.holds(&unit(&other, &tree).1));
    assert!(!wrong.read_set.holds(&unit(&sops, &tree).1));

    other.key_file += "AGE-SECRET-KEY-1BROKEN\n";
    let broken = error(&decrypted(&other, &tree));
    assert!(
        broken.contains("line 3 of 'age.agekey'") && !broken.contains("BROKEN"),
        "{broken}"
    );
    let (mut recipe, mut inputs) = unit(&sops, &tree);
    inputs
        .configs
        .values_mut()
        .for_each(|secret| *secret = None);
    assert!(error(&render(&recipe, &inputs)).contains("Secret/ns/vars: it should hold the keys"));
    recipe.decryption = Some(Decryption::default());
    assert!(error(&render(&recipe, &inputs)).contains("spec.decryption.secretRef"));
}
