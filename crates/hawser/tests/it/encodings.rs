//! Each kind of file that users type, as editors and shells save it.
//!
//! It must read like the clean file, or as the tool that we replace reads it, or the message must
//! name the cause.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use engine::terraform::parsers::{Inputs as TerraformInputs, Module, Pin};
use manifest::tree::MemoryTree;
use manifest::{GroupKind, ObjectId, helm_ignore, yaml};
use render::argo::{Application, Failure, Programs, evaluate_jsonnet};
use render::helm::{Chart, ChartFiles, ValuesFrom, ValuesRecipe};
use render::{Decryption, Inputs, KeyKind, Recipe, Renderer, Substitution, VariablesFrom};
use serde_json::{Value, json};
use source::oci::{Keychain, PublicKeys};
use source::{Credentials, Limits, Store};
use testkit::Sops;
use tools::{Tool, Toolbox};

type Reading = Result<String, String>;
type Read<'a> = &'a dyn Fn(&[u8]) -> Reading;
type Files<'a> = &'a [(&'a str, &'a [u8])];

const MANIFEST: &str = "# a\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: é\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n";
const JSON: &str = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"ConfigMap\",\n  \"metadata\": {\"name\": \"é\"}\n}\n";
/// It gets its files unchanged, and so has the last word on them.
const TOFU_REFUSES: &str = "\nError: ";
const CHART: &str = "apiVersion: v2\nname: a\nversion: 1.2.3\n";

/// CRLF, a BOM, UTF-16, UTF-16 with no mark, trailing blanks, and no final newline.
fn variants(clean: &str) -> [Vec<u8>; 6] {
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let marked = format!("\u{feff}{clean}");
    [
        clean.replace('\n', "\r\n").into(),
        marked.clone().into(),
        wide(&marked),
        wide(clean),
        clean.replace('\n', "  \n").into(),
        clean.trim_end_matches('\n').into(),
    ]
}

/// Collects what differs, so that one run shows it all.
#[derive(Default)]
struct Table(Vec<String>);

impl Table {
    /// `want` has a word for each variant: `clean`, `named`, `tool` if it reads as in `theirs`, or
    /// `better` if it reads clean and does not in `theirs`.
    fn row(&mut self, kind: &str, want: &str, clean: &str, ours: Read, theirs: Option<Read>) {
        let right = ours(clean.as_bytes());
        assert!(right.is_ok(), "{kind}: {right:?}");
        assert_eq!(
            theirs.map_or(right.clone(), |read| read(clean.as_bytes())),
            right,
            "{kind}"
        );
        for (index, (bytes, want)) in variants(clean).iter().zip(want.split(' ')).enumerate() {
            let (got, other) = (ours(bytes), theirs.map(|read| read(bytes)));
            let names_cause = |error: &String| {
                ["UTF-", "character encoding", "carriage return"]
                    .iter()
                    .any(|it| error.contains(it))
            };
            let verdict = match &got {
                _ if got == right && other.as_ref().is_none_or(|it| *it == right) => "clean",
                _ if got == right => "better",
                Err(error) if names_cause(error) => "named",
                _ if other
                    .as_ref()
                    .is_some_and(|it| it.as_ref().ok() == got.as_ref().ok()) =>
                {
                    "tool"
                }
                Err(error) if error.starts_with(TOFU_REFUSES) => "tool",
                _ => "wrong",
            };
            if verdict != want {
                self.0.push(format!(
                    "{kind}, variant {index}: {verdict}, not {want}: {got:?} beside {other:?}"
                ));
            }
        }
    }

    fn check(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

fn tool(tool: Tool) -> std::path::PathBuf {
    let (runtime, tools) = (
        tokio::runtime::Runtime::new().unwrap(),
        Toolbox::from_env().unwrap(),
    );
    runtime.block_on(tools.path(tool)).unwrap()
}

fn tree(files: Files) -> Arc<MemoryTree> {
    let mut tree = MemoryTree::default();
    files
        .iter()
        .for_each(|(path, content)| tree.add_file(path, *content));
    Arc::new(tree)
}

fn run(program: &std::path::Path, arguments: &[&str], files: Files) -> Reading {
    let home = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = home.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let mut command = Command::new(program);
    let output = command
        .args(arguments)
        .current_dir(&home)
        .env_clear()
        .env("HOME", home.path())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    output
        .status
        .success()
        .then(|| text(&output.stdout))
        .ok_or(text(&output.stderr))
}

fn secret(key: &str, value: &[u8]) -> BTreeMap<String, Vec<u8>> {
    [(key.to_owned(), value.to_vec())].into()
}

fn secret_id() -> ObjectId {
    ObjectId::new(GroupKind::new("", "Secret"), "n", "s")
}

struct Jsonnet;

impl Programs for Jsonnet {
    fn helm(&self, _: &ChartFiles, _: &str, _: &[String]) -> Result<Vec<u8>, Failure> {
        unreachable!("no source is a chart")
    }

    fn jsonnet(&self, request: Vec<u8>) -> Result<Vec<u8>, Failure> {
        Ok(evaluate_jsonnet(&request).unwrap())
    }

    fn recall(&self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(None)
    }

    fn keep(&self, _: &[u8]) -> Result<(), Failure> {
        Ok(())
    }
}

/// A warning counts as an error.
fn rendered(
    recipe: &Recipe,
    files: Files,
    data: BTreeMap<String, Vec<u8>>,
) -> Result<Value, String> {
    let mut inputs = Inputs::of(tree(files));
    inputs.configs.insert(secret_id(), Some(Arc::new(data)));
    inputs.programs = Some(Arc::new(Jsonnet));
    let rendering = Renderer::default().render(recipe, &inputs);
    let objects = rendering.result.map_err(|error| error.to_string())?;
    match rendering.warnings.first() {
        Some(warning) => Err(warning.to_string()),
        None => Ok(objects.into_iter().map(|object| object.value).collect()),
    }
}

#[test]
fn kustomize_s_files() {
    let (oracle, mut table) = (tool(Tool::Kustomize), Table::default());
    let patched = "resources: [o]\npatches: [{path: f, target: {kind: Secret}}]";
    let like_yaml = "clean clean clean named clean clean";
    for (kind, want, kustomization, clean) in [
        // Of UTF-16, kustomize reads only the first document.
        (
            "manifest",
            "clean clean better named clean clean",
            "resources: [f]",
            MANIFEST,
        ),
        ("JSON manifest", like_yaml, "resources: [f]", JSON),
        (
            "block of text",
            "clean clean clean named tool tool",
            "resources: [f]",
            "kind: A\nmetadata:\n  name: a\ndata: |\n  b\n  c\n",
        ),
        (
            "kustomization",
            like_yaml,
            "",
            "# a\nresources:\n- o\nnamePrefix: p\n",
        ),
        (
            "merge patch",
            like_yaml,
            patched,
            "kind: Secret\nmetadata:\n  name: b\ntype: é\n",
        ),
        (
            "JSON patch",
            like_yaml,
            patched,
            "[\n{\"op\": \"add\", \"path\": \"/type\", \"value\": \"é\"}\n]\n",
        ),
        (
            "env file",
            "clean clean named tool tool clean",
            "configMapGenerator: [{name: g, envs: [f]}]",
            "A=1\n# b\nC=d\n",
        ),
        (
            "generator's file",
            "tool tool tool tool tool tool",
            "configMapGenerator: [{name: g, files: [f]}]",
            "a\nb\n",
        ),
    ] {
        let with = |file: &[u8], read: &dyn Fn(Files) -> Reading| {
            let root = if kustomization.is_empty() {
                file
            } else {
                kustomization.as_bytes()
            };
            read(&[
                ("kustomization.yaml", root),
                ("o", MANIFEST.as_bytes()),
                ("f", file),
            ])
        };
        let print = |files: Files| {
            let printed = kustomize::print(&*tree(files), "", &Default::default());
            printed.map(|it| it.text).map_err(|error| error.to_string())
        };
        table.row(
            kind,
            want,
            clean,
            &|file| with(file, &print),
            Some(&|file| with(file, &|files| run(&oracle, &["build"], files))),
        );
    }
    table.check();
}

#[test]
fn helm_s_files() {
    let (oracle, mut table) = (tool(Tool::Helm), Table::default());
    let helm = |action: &str, file: (&str, &[u8])| {
        let template = format!("k: {action}");
        let files = [
            ("c/Chart.yaml", CHART.as_bytes()),
            ("c/templates/t.yaml", template.as_bytes()),
            ("c/a.md", b""),
            ("c/b.txt", b""),
            ("v", b""),
            file,
        ];
        let printed = run(&oracle, &["template", "c", "--values=v"], &files)?;
        Ok(printed.rsplit_once("k: ").unwrap().1.trim().to_owned())
    };
    let values = |file: &[u8]| {
        let from = vec![ValuesFrom {
            id: secret_id(),
            key: "v".into(),
            target_path: None,
            literal: false,
            optional: false,
        }];
        let values = ValuesRecipe {
            from,
            ..Default::default()
        }
        .compose(&[(secret_id(), Some(Arc::new(secret("v", file))))].into());
        let (text, _) = values.map_err(|error| error.to_string())?.for_helm();
        Ok(yaml::load_json_leniently(text.as_bytes(), "").unwrap()[0]
            .value
            .to_string())
    };
    let chart = |file: &[u8]| {
        let chart =
            Chart::find(tree(&[("Chart.yaml", file)])).map_err(|error| error.to_string())?;
        Ok(format!("{} {}", chart.name, chart.version))
    };
    let ignore = |file: &[u8]| {
        let rules = helm_ignore::Rules::parse(&String::from_utf8_lossy(file))
            .map_err(|error| error.message)?;
        Ok(["a.md", "b.txt"]
            .map(|name| rules.excludes(name, false).to_string())
            .join(" "))
    };
    let are_gone = r#"{{ not (.Files.Glob "a.md") }} {{ not (.Files.Glob "b.txt") }}"#;
    table.row(
        "values",
        "clean clean better named clean clean",
        "a: é\nb:\n  c: [1]\n",
        &values,
        Some(&|file| helm("{{ toJson .Values }}", ("v", file))),
    );
    table.row(
        "Chart.yaml",
        "clean clean clean named clean clean",
        CHART,
        &chart,
        Some(&|file| {
            helm(
                "{{ .Chart.Name }} {{ .Chart.Version }}",
                ("c/Chart.yaml", file),
            )
        }),
    );
    table.row(
        ".helmignore",
        "clean clean tool tool clean clean",
        "*.md\n*.txt\n",
        &ignore,
        Some(&|file| helm(are_gone, ("c/.helmignore", file))),
    );
    table.check();
}

#[test]
fn flux_s_files() {
    let mut table = Table::default();
    let from = vec![VariablesFrom {
        id: secret_id(),
        optional: false,
    }];
    let recipe = Recipe {
        substitution: Some(Substitution {
            from,
            ..Default::default()
        }),
        ..Recipe::default()
    };
    let object =
        |field: &str| format!("apiVersion: v1\nkind: A\nmetadata:\n  name: a\ndata: {field}\n");
    for (field, want) in [
        ("${A}", "clean tool named named clean clean"),
        ("x-${A}-y", "named tool named named tool clean"),
    ] {
        let ours = |value: &[u8]| {
            Ok(rendered(
                &recipe,
                &[("a.yaml", object(field).as_bytes())],
                secret("A", value),
            )?[0]["data"]
                .to_string())
        };
        // Flux drops each \n from a value, and puts the rest into the text.
        let flux = |value: &[u8]| {
            let text =
                object(&field.replace("${A}", &String::from_utf8_lossy(value).replace('\n', "")));
            let objects = yaml::load_json_leniently(text.as_bytes(), "")
                .map_err(|error| error.to_string())?;
            Ok(objects[0].value["data"].to_string())
        };
        table.row(field, want, "value\n", &ours, Some(&flux));
    }
    let home = tempfile::tempdir().unwrap();
    let kept = |rules: &[u8]| {
        let files = Store::new(home.path(), Limits::default()).files([
            (".sourceignore", rules),
            ("a.md", b""),
            ("b.txt", b""),
        ]);
        Ok(files
            .unwrap()
            .ignoring(None)
            .map_err(|error| error.to_string())?
            .paths()
            .join(" "))
    };
    // Flux matches the bytes of each line, without its line end and its last spaces.
    let flux = |rules: &[u8]| {
        let rules = String::from_utf8_lossy(rules);
        let is_kept = |name: &&str| {
            rules
                .lines()
                .all(|line| line.trim_end_matches(' ') != *name)
        };
        Ok(Vec::from_iter(
            [".sourceignore", "a.md", "b.txt"]
                .into_iter()
                .filter(is_kept),
        )
        .join(" "))
    };
    table.row(
        ".sourceignore",
        "clean better tool tool clean clean",
        "a.md\nb.txt\n",
        &kept,
        Some(&flux),
    );
    table.check();
}

#[test]
fn argo_s_files() {
    let mut table = Table::default();
    let application = Some(Application {
        sources: vec![Default::default()],
        ..Application::default()
    });
    let recipe = Recipe {
        application,
        ..Recipe::default()
    };
    for (name, want, clean) in [
        ("a.yaml", "clean clean clean named clean clean", MANIFEST),
        ("a.json", "clean clean clean named clean clean", JSON),
        (
            ".argocd-source.yaml",
            "clean clean clean named clean clean",
            "directory:\n  recurse: true\n",
        ),
        (
            "a.jsonnet",
            "clean named named named clean clean",
            "// a\n{\n  apiVersion: 'v1', kind: 'A',\n  metadata: {name: 'é'},\n}\n",
        ),
    ] {
        let ours = |file: &[u8]| {
            Ok(rendered(
                &recipe,
                &[(name, file), ("d/b.yaml", MANIFEST.as_bytes())],
                BTreeMap::new(),
            )?
            .to_string())
        };
        table.row(name, want, clean, &ours, None);
    }
    let parameters = |file: &[u8]| {
        let documents = yaml::load_json_leniently(file, "f").map_err(|error| error.to_string())?;
        Ok(documents[0].value.to_string())
    };
    table.row(
        "generator's YAML",
        "clean clean clean named clean clean",
        "a: é\nb: [1]\n",
        &parameters,
        None,
    );
    table.row(
        "generator's JSON",
        "clean clean clean named clean clean",
        JSON,
        &parameters,
        None,
    );
    table.check();
}

#[test]
fn terraform_s_files() {
    let (tofu, mut table) = (tool(Tool::Tofu), Table::default());
    let pin = |files: Files| {
        let module = Module::read(tree(files), "", &TerraformInputs::default())
            .map_err(|error| error.to_string())?;
        let pin = Pin::of(&Default::default(), &module);
        Ok::<_, String>(
            [0, 1]
                .map(|major| pin.accepts(tools::Version(major, 11, 0)).to_string())
                .join(" "),
        )
    };
    for (name, want, clean) in [
        (
            "a.tf",
            "clean clean named tool clean clean",
            "# a\nterraform {\n  required_version = \">= 1\"\n}\n",
        ),
        (
            "a.tf.json",
            "clean tool tool tool clean clean",
            "{\n\"terraform\": {\"required_version\": \">= 1\"}\n}\n",
        ),
    ] {
        let ours = |file: &[u8]| {
            pin(&[(name, file)]).and_then(|pin| {
                run(&tofu, &["validate", "-no-color"], &[(name, file)]).map(|_| pin)
            })
        };
        table.row(name, want, clean, &ours, None);
    }
    for (name, want, clean) in [
        (
            "a.auto.tfvars",
            "clean clean named named clean clean",
            "# a\nv = \"é\"\n",
        ),
        (
            "a.auto.tfvars.json",
            "clean tool tool tool clean clean",
            "{\n\"v\": \"é\"\n}\n",
        ),
    ] {
        let ours = |file: &[u8]| {
            let files = [
                (
                    "a.tf",
                    &b"variable \"v\" {}\noutput \"o\" { value = var.v }\n"[..],
                ),
                (name, file),
            ];
            pin(&files).and_then(|_| run(&tofu, &["plan", "-no-color", "-input=false"], &files))
        };
        table.row(name, want, clean, &ours, None);
    }
    table.row(
        ".opentofu-version",
        "clean clean clean named clean clean",
        "1.11.0\n",
        &|file| pin(&[("a.tf", b""), (".opentofu-version", file)]),
        None,
    );
    table.check();
}

#[test]
fn encrypted_files_and_their_keys() {
    let (sops, mut table) = (Sops::with_new_key(), Table::default());
    let recipe = Recipe {
        decryption: Some(Decryption {
            secret: Some(secret_id()),
            ..Default::default()
        }),
        ..Recipe::default()
    };
    let keys = |file: &[u8]| secret("age.agekey", file);
    let object = sops.encrypt(
        "a.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  k: v\n",
        "encrypted_regex: ^stringData$",
    );
    let decrypt = |file: &[u8], key: &[u8]| {
        Ok(rendered(&recipe, &[("a.yaml", file)], keys(key))?.to_string())
    };
    table.row(
        "manifest",
        "clean clean clean named clean clean",
        &object,
        &|file| decrypt(file, sops.key_file.as_bytes()),
        None,
    );
    table.row(
        "age key",
        "clean clean clean named clean clean",
        &sops.key_file,
        &|key| decrypt(object.as_bytes(), key),
        None,
    );
    for (name, want, plain) in [
        ("f.yaml", "clean clean named named clean clean", "k: v\n"),
        (
            "f.json",
            "clean clean named named clean clean",
            "{\"k\": \"v\"}",
        ),
        ("f.env", "clean clean named named clean clean", "K=v\n"),
        (
            "f.ini",
            "clean clean named named clean clean",
            "[s]\nk = v\n",
        ),
    ] {
        let kustomization = format!("secretGenerator: [{{name: s, files: [{name}]}}]");
        let ours = |file: &[u8]| {
            let objects = rendered(
                &recipe,
                &[
                    ("kustomization.yaml", kustomization.as_bytes()),
                    (name, file),
                ],
                keys(sops.key_file.as_bytes()),
            )?;
            let plain = BASE64_STANDARD
                .decode(objects[0]["data"][name].as_str().unwrap().replace('\n', ""));
            Ok(String::from_utf8_lossy(&plain.unwrap()).into_owned())
        };
        let encrypted = sops.encrypt(name, plain, "");
        assert_eq!(
            ours(encrypted.as_bytes()).unwrap().as_bytes(),
            sops.decrypt(name, &encrypted)
        );
        table.row(name, want, &encrypted, &ours, None);
    }
    table.check();
}

#[test]
fn credentials_in_secrets() {
    fn digest(read: Result<impl Hash, source::SourceError>) -> Reading {
        let mut hasher = DefaultHasher::new();
        read.map_err(|error| error.to_string())?.hash(&mut hasher);
        Ok(hasher.finish().to_string())
    }
    let mut table = Table::default();
    let pem = |kind: &str| format!("-----BEGIN {kind}-----\nAAAA\nBBBB\n-----END {kind}-----\n");
    for (key, clean) in [
        ("identity", pem("OPENSSH PRIVATE KEY")),
        ("ca.crt", pem("CERTIFICATE")),
        (
            "known_hosts",
            "a ssh-ed25519 AAAA\nb ssh-ed25519 BBBB\n".into(),
        ),
    ] {
        table.row(
            key,
            "clean clean named named clean clean",
            &clean,
            &|file| digest(Credentials::from_secret(&secret(key, file))),
            None,
        );
    }
    let password = |value: &[u8]| digest(Credentials::from_secret(&secret("password", value)));
    // To Flux and Argo CD as well, a blank is part of a password.
    assert_ne!(password(b"p  \n"), password(b"p\n"));
    table.row(
        "password",
        "clean clean named named",
        "p\n",
        &password,
        None,
    );
    assert_eq!(password(b"p"), password(b"p\n"));
    let docker = |file: &[u8]| {
        let mut keychain = Keychain::default();
        digest(
            keychain
                .add(&secret(".dockerconfigjson", file))
                .map(|()| keychain),
        )
    };
    table.row(
        "Docker's file",
        "clean clean named named clean clean",
        &format!("{:#}\n", json!({"auths": {"a": {"auth": "dTpw"}}})),
        &docker,
        None,
    );
    table.row(
        "cosign key",
        "clean clean clean named clean clean",
        &pem("PUBLIC KEY"),
        &|file| digest(PublicKeys::from_secret(&secret("a.pub", file))),
        None,
    );
    for (kind, clean) in [
        (KeyKind::Vault, "token\n".into()),
        (KeyKind::Pgp, pem("PGP PRIVATE KEY BLOCK")),
        (
            KeyKind::Aws,
            "aws_access_key_id: a\naws_secret_access_key: b\n".into(),
        ),
    ] {
        let ours = |file: &[u8]| {
            let made = dialects::KeyCredentials::for_key(&render::WrappedKey {
                kind,
                entry: &Value::Null,
                credentials: &[file],
            })?;
            Ok(format!("{:?} {:?}", made.variables, made.input))
        };
        let want = if kind == KeyKind::Pgp {
            "clean clean clean clean clean clean"
        } else {
            "clean clean clean named clean clean"
        };
        table.row(kind.field(), want, &clean, &ours, None);
    }
    table.check();
}
