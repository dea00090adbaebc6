//! `hawser kustomize`, mostly beside the real kustomize.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use insta::assert_snapshot;
use tempfile::TempDir;
use testkit::Repository;
use testkit::http::{Response, Server};
use tools::{Tool, Toolbox};

use crate::kustomize_cases;

struct Sandbox(TempDir);

fn tool(tool: Tool) -> PathBuf {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime
        .block_on(Toolbox::from_env().unwrap().path(tool))
        .unwrap()
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

impl Sandbox {
    fn with<P: AsRef<Path>, T: AsRef<[u8]>>(files: impl IntoIterator<Item = (P, T)>) -> Self {
        let sandbox = Self(TempDir::with_prefix("kustomize ").unwrap());
        files
            .into_iter()
            .for_each(|(path, text)| sandbox.write(path, text));
        sandbox
    }

    fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn run(&self, program: &Path, verb: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(program);
        command
            .arg(verb)
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.0.path().join("home"));
        command.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap()
    }

    fn hawser(&self, arguments: &[&str]) -> Output {
        self.run(
            env!("CARGO_BIN_EXE_hawser").as_ref(),
            "kustomize",
            arguments,
        )
    }

    fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.hawser(arguments);
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(2), &b""[..])
        );
        String::from_utf8(output.stderr).unwrap()
    }

    /// What both programs print, or `None` if both refuse.
    fn compare(&self, oracle: &Path, arguments: &[&str], case: &str) -> Option<String> {
        let (ours, theirs) = (self.hawser(arguments), self.run(oracle, "build", arguments));
        let [got, got_errors, want, want_errors] =
            [ours.stdout, ours.stderr, theirs.stdout, theirs.stderr]
                .map(|bytes| String::from_utf8(bytes).unwrap());
        let code = if theirs.status.success() { 0 } else { 2 };
        assert_eq!(
            ours.status.code(),
            Some(code),
            "{case}\nhawser: {got_errors}\nkustomize: {want_errors}"
        );
        assert!(got == want, "{case}\nhawser:\n{got}\nkustomize:\n{want}");
        (code == 0).then_some(got)
    }
}

/// `HAWSER_KUSTOMIZE_CASES` runs more of them.
#[test]
fn generated_overlays_build_as_in_kustomize() {
    let cases = std::env::var("HAWSER_KUSTOMIZE_CASES").map_or(100, |count| count.parse().unwrap());
    let oracle = tool(Tool::Kustomize);
    let builds = |seed: &u64| {
        let sandbox = Sandbox::with(kustomize_cases::files(*seed));
        sandbox
            .compare(&oracle, &["top"], &format!("seed {seed}"))
            .is_some()
    };
    let built = (0..cases).filter(builds).count() as u64;
    assert!(built > cases / 2, "only {built} cases build");
}

#[test]
fn flags_do_what_they_do_in_kustomize() {
    let oracle = tool(Tool::Kustomize);
    let sandbox = Sandbox::with([
        (
            "outside.yaml",
            config_map("a") + "  namespace: one\n---\n" + &config_map("b"),
        ),
        (
            "app/kustomization.yaml",
            "resources: [../outside.yaml, link.yaml]".into(),
        ),
        (
            "namespace.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: one}}".into(),
        ),
    ]);
    let root = sandbox.0.path().canonicalize().unwrap();
    std::os::unix::fs::symlink(root.join("namespace.yaml"), root.join("app/link.yaml")).unwrap();
    assert_eq!(sandbox.compare(&oracle, &["app"], "restricted"), None);
    let free = "--load-restrictor=LoadRestrictionsNone";
    let outputs = [
        "--reorder=legacy",
        "--reorder=none",
        "--enable-managedby-label",
    ]
    .map(|flag| {
        sandbox
            .compare(&oracle, &["app", free, flag], flag)
            .unwrap()
    });
    assert!(outputs[0] != outputs[1] && outputs[0] != outputs[2]);

    sandbox.hawser(&["app", free, "-o", "all.yaml"]);
    assert_eq!(
        fs::read_to_string(root.join("all.yaml")).unwrap(),
        outputs[0]
    );
    let [ours, theirs] = ["ours", "theirs"].map(|name| root.join(name));
    [&ours, &theirs]
        .into_iter()
        .for_each(|directory| fs::create_dir(directory).unwrap());
    sandbox.hawser(&["app", free, "-o", "ours"]);
    sandbox.run(&oracle, "build", &["app", free, "-o", "theirs"]);
    let files = |directory| {
        let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    assert_eq!(files(&ours), files(&theirs));
    assert_eq!(files(&ours).len(), 3);
}

#[test]
fn a_replacement_edits_a_document_inside_a_string_as_in_kustomize() {
    let oracle = tool(Tool::Kustomize);
    let kustomization = "configMapGenerator: [{name: a, files: [doc]}]\n\
        replacements: [{sourceValue: 'new: x', targets: [{select: {}, fieldPaths: [data.doc.k]}]}]";
    for document in [
        "k: old\nl:\n    - x\n    -   y: 1\n        z: [1,   2]\n",
        "# head\n\n# two\nk: \"old\" # line\n\n# about b\nb:\n  # inner\n  c: 1\n  # foot\n\nd: |\n  t\n# end\n",
        r#"{"k": "old", "n": 1.0, "h": "<"}"#,
        "{\n  \"k\": \"old\",\n  \"e\": [],\n  \"l\": [1]\n}\n",
    ] {
        let sandbox = Sandbox::with([("kustomization.yaml", kustomization), ("doc", document)]);
        assert!(
            sandbox
                .compare(&oracle, &[], document)
                .unwrap()
                .contains("new: x")
        );
    }
}

#[test]
fn remote_bases_and_files_are_fetched_unless_turned_off() {
    let oracle = tool(Tool::Kustomize);
    let repository = Repository::start();
    repository.write(
        "app/kustomization.yaml",
        "resources: [../shared]\nnamePrefix: r-",
    );
    repository.write("shared/kustomization.yaml", "resources: [a.yaml]");
    let first = repository
        .write("shared/a.yaml", config_map("first"))
        .commit("First");
    repository.tag("v1");
    repository
        .write("shared/a.yaml", config_map("second"))
        .commit("Second");
    let files = Server::start(|request| match request.target.as_str() {
        "/x/y/b.yaml" => Response::new(200, config_map("downloaded")),
        _ => Response::new(404, ""),
    });

    let (url, path) = (repository.url(), repository.served_path().display());
    let sandbox = Sandbox::with([("kustomization.yaml", "")]);
    for (entry, want) in [
        (format!("{url}//app"), Some("r-second")),
        (format!("{url}//app?ref=v1"), Some("r-first")),
        (
            format!("git::{url}//app?version=main&timeout=60"),
            Some("r-second"),
        ),
        (format!("file://{path}//shared?ref={first}"), Some("first")),
        (format!("{}/x/y/b.yaml", files.url()), Some("downloaded")),
        (format!("{}/x/y/missing.yaml", files.url()), None),
        (format!("{url}//app?ref=missing"), None),
        (format!("{url}//missing"), None),
    ] {
        sandbox.write(
            "kustomization.yaml",
            format!("resources: ['{entry}']\nbuildMetadata: [originAnnotations]"),
        );
        let output = sandbox.compare(&oracle, &[], &entry);
        assert_eq!(
            output
                .as_ref()
                .and_then(|text| text.trim().rsplit(' ').next()),
            want,
            "{entry}"
        );
        let requests = repository.server().requests();
        assert!(
            sandbox
                .refusal(&["--no-remote-bases"])
                .contains("remote bases are turned off")
        );
        assert_eq!(repository.server().requests(), requests);
    }
    assert!(
        sandbox
            .compare(&oracle, &[&format!("{url}//app")], "as the root")
            .is_some()
    );

    repository
        .write(
            "app/kustomization.yaml",
            format!("resources: ['{url}//app']"),
        )
        .commit("Loop");
    assert!(
        sandbox
            .refusal(&[&format!("{url}//app")])
            .contains("makes a cycle")
    );
}

#[test]
fn helm_charts_render_as_in_kustomize() {
    let (oracle, helm) = (tool(Tool::Kustomize), tool(Tool::Helm));
    let template = config_map("{{ .Release.Name }}")
        + "  namespace: {{ .Release.Namespace }}\ndata:\n  values: {{ toJson .Values | quote }}\n  \
           kube: {{ .Capabilities.KubeVersion.Version }}\n  api: '{{ .Capabilities.APIVersions.Has \"x/v1\" }}'\n";
    let sandbox = Sandbox::with([
        (
            "charts/demo/Chart.yaml",
            "{apiVersion: v2, name: demo, version: 1.0.0}",
        ),
        ("charts/demo/values.yaml", "a: 1\nb: {c: 2, d: 3}\nl: [1]\n"),
        ("charts/demo/templates/a.yaml", &template),
        ("charts/demo/crds/b.yaml", &config_map("from-crds")),
        ("more.yaml", "b: {d: more}"),
    ]);
    assert!(
        sandbox
            .run(&helm, "package", &["charts/demo"])
            .status
            .success()
    );
    let archive = fs::read(sandbox.0.path().join("demo-1.0.0.tgz")).unwrap();
    let repository = Server::start(move |request| match request.target.as_str() {
        "/index.yaml" => Response::new(
            200,
            "{apiVersion: v1, entries: {demo: [{apiVersion: v2, name: demo, version: 1.0.0, urls: [demo.tgz]}]}}",
        ),
        _ => Response::new(200, archive.clone()),
    });

    let flags = [
        "--enable-helm",
        "--helm-command",
        helm.to_str().unwrap(),
        "--helm-kube-version=1.30.0",
    ];
    for fields in [
        "includeCRDs: true, namespace: own",
        "releaseName: web, valuesInline: {b: {c: inline}, l: [2], a: null}, additionalValuesFiles: [more.yaml]",
        "valuesInline: {a: 5, e: 6}, valuesMerge: merge, kubeVersion: 1.31.0, apiVersions: [x/v1]",
        "valuesFile: more.yaml, valuesInline: {a: 5}, valuesMerge: replace, nameTemplate: named",
        &format!(
            "version: 1.0.0, repo: '{}', valuesInline: {{a: 2}}",
            repository.url()
        ),
    ] {
        sandbox.write(
            "kustomization.yaml",
            format!("namespace: shop\nnameSuffix: -s\nhelmCharts: [{{name: demo, {fields}}}]"),
        );
        assert!(
            sandbox
                .compare(&oracle, &flags, fields)
                .unwrap()
                .contains("values:")
        );
    }
    assert!(sandbox.refusal(&[]).contains("pass --enable-helm"));
    sandbox.write(
        "kustomization.yaml",
        "helmCharts: [{name: demo, releaseName: --help}]",
    );
    assert!(sandbox.refusal(&flags).contains("helm template failed"));
}

#[test]
fn an_error_shows_the_line_the_way_there_and_a_hint() {
    let sandbox = Sandbox::with([
        ("prod/kustomization.yaml", "resources:\n- ../shop\n"),
        (
            "shop/kustomization.yaml",
            "resources: [web.yaml]\npatches:\n- target: {name: web}\n  patch: |\n    - {op: remove, path: /spec/replica}\n",
        ),
        (
            "shop/web.yaml",
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}\n",
        ),
    ]);
    assert_snapshot!(sandbox.refusal(&["prod"]), @r"
    error: Deployment/web: cannot remove /spec/replica: 'replica' does not exist
     --> shop/kustomization.yaml:3
      |
    3 | - target: {name: web}
      |
      = from prod/kustomization.yaml:2
      = hint: did you mean 'replicas'?
    ");
    sandbox.write(
        "shop/web.yaml",
        "apiVersion: v1\nkind: Secret\nstringData:\n  password: hunter2: x\n",
    );
    assert_snapshot!(sandbox.refusal(&["prod"]), @r"
    error: invalid YAML: a colon and a space stand where no mapping can start
     --> shop/web.yaml:4
      |
    4 |   password: (hidden)
      |
      = from shop/kustomization.yaml:1
      = from prod/kustomization.yaml:2
      = hint: check the indentation, or put the value in quotes
    ");
}
