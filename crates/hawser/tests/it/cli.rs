//! The commands that see and steer units, on a real API server. No controller runs: the tests
//! write the status that one would.

use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use manifest::yaml::{Scalars, load_json};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io/v1";
const SOURCE: &str = "source.toolkit.fluxcd.io/v1";
const UNTIL: &str = "hawser.dev/suspended-until";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

fn binary(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hawser"));
    command.env_clear().args(line.split(' '));
    command
}

fn transcript(output: Output) -> String {
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let heading = if stderr.is_empty() { "" } else { "stderr:\n" };
    format!(
        "exit {}\n{stdout}{heading}{stderr}",
        output.status.code().unwrap()
    )
}

async fn hawser(line: &str) -> String {
    let mut command = tokio::process::Command::from(binary(line));
    command
        .arg("--kubeconfig")
        .arg(local::testing::shared().kubeconfig_path());
    let run = tokio::time::timeout(
        Duration::from_secs(120),
        command.kill_on_drop(true).output(),
    );
    transcript(run.await.expect("the command hangs").unwrap())
}

/// An object on the server.
struct Live {
    api: Api<DynamicObject>,
    name: String,
}

impl Live {
    async fn apply(object: Value) -> kube::Result<Self> {
        let typed: DynamicObject = serde_json::from_value(object).unwrap();
        let kind = GroupVersionKind::try_from(typed.types.as_ref().unwrap()).unwrap();
        let (client, resource) = (
            local::testing::shared().client(),
            ApiResource::from_gvk(&kind),
        );
        let api = match &typed.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let name = typed.metadata.name.clone().unwrap();
        api.patch(&name, &PatchParams::apply("test"), &Patch::Apply(typed))
            .await?;
        Ok(Self { api, name })
    }

    async fn read(&self) -> Value {
        serde_json::to_value(self.api.get(&self.name).await.unwrap()).unwrap()
    }

    async fn wait_for(&self, pointer: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let object = self.read().await;
            if let Some(value) = object.pointer(pointer).filter(|value| is_wanted(value)) {
                return value.clone();
            }
            assert!(Instant::now() < deadline, "{pointer} of {object}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// `ready` is the Ready condition's status, reason and message, with spaces between.
    async fn report(&self, ready: &str, mut status: Value) {
        let words: Vec<&str> = ready.splitn(3, ' ').collect();
        status["observedGeneration"] = self.read().await["metadata"]["generation"].clone();
        status["conditions"] = json!([{
            "type": "Ready", "status": words[0], "reason": words[1], "message": words[2],
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        }]);
        let patch = Patch::Merge(json!({"status": status}));
        self.api
            .patch_status(&self.name, &PatchParams::default(), &patch)
            .await
            .unwrap();
    }

    /// Waits for a request to reconcile, and answers it.
    async fn answer(&self, ready: &str, mut status: Value) {
        let handled = self.read().await["status"]["lastHandledReconcileAt"].clone();
        let is_new = |all: &Value| all[REQUESTED_AT].is_string() && all[REQUESTED_AT] != handled;
        status["lastHandledReconcileAt"] =
            self.wait_for("/metadata/annotations", is_new).await[REQUESTED_AT].clone();
        self.report(ready, status).await;
    }
}

#[derive(Clone, Copy)]
struct Namespace(&'static str);

impl Namespace {
    async fn new(name: &'static str) -> Self {
        static CRDS: OnceCell<()> = OnceCell::const_new();
        CRDS.get_or_init(install_crds).await;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        Live::apply(namespace).await.unwrap();
        Self(name)
    }

    async fn add(
        self,
        api_version: &str,
        kind: &str,
        name: &str,
        mut body: Value,
    ) -> kube::Result<Live> {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"name": name, "namespace": self.0});
        Live::apply(body).await
    }

    async fn unit(self, name: &str, more: Value) -> Live {
        self.add(KUSTOMIZE, "Kustomization", name, unit_with(more))
            .await
            .unwrap()
    }

    async fn source(self) -> Live {
        self.add(SOURCE, "GitRepository", "git", source_with(json!({})))
            .await
            .unwrap()
    }
}

async fn install_crds() {
    let printed = binary("crds --dialects flux").output().unwrap().stdout;
    for crd in load_json(&printed, "stdout", Scalars::Kubectl).unwrap() {
        let established = |all: &Value| {
            let mut all = all.as_array().into_iter().flatten();
            all.any(|it| it["type"] == "Established" && it["status"] == "True")
        };
        Live::apply(crd.value)
            .await
            .unwrap()
            .wait_for("/status/conditions", established)
            .await;
    }
}

fn spec_with(mut spec: Value, more: Value) -> Value {
    spec.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    json!({"spec": spec})
}

fn unit_with(more: Value) -> Value {
    spec_with(
        json!({"interval": "1m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "git"}}),
        more,
    )
}

fn source_with(more: Value) -> Value {
    spec_with(
        json!({"interval": "1m", "url": "https://git.invalid/shop"}),
        more,
    )
}

fn fetched(revision: &str) -> Value {
    json!({"artifact": {"revision": revision, "digest": "sha256:0", "url": "", "path": "", "lastUpdateTime": "2030-01-01T00:00:00Z"}})
}

#[tokio::test]
async fn the_crds_default_and_refuse_as_flux_does() {
    let namespace = Namespace::new("cli-schema").await;
    let source = namespace.source().await.read().await;
    assert_eq!(source["spec"]["timeout"], "60s");
    assert_eq!(source["status"], json!({"observedGeneration": -1}));
    assert_eq!(
        namespace.unit("a", json!({})).await.read().await["spec"]["force"],
        false
    );
    for (group, kind, body, complaint) in [
        (
            KUSTOMIZE,
            "Kustomization",
            unit_with(json!({"interval": "1d"})),
            "spec.interval",
        ),
        (
            KUSTOMIZE,
            "Kustomization",
            json!({"spec": {"interval": "1m"}}),
            "spec.prune: Required",
        ),
        (
            KUSTOMIZE,
            "Kustomization",
            unit_with(json!({"kubeConfig": {}})),
            "configMapRef or secretRef",
        ),
        (
            KUSTOMIZE,
            "Kustomization",
            unit_with(json!({"wiat": true})),
            "wiat",
        ),
        (
            SOURCE,
            "GitRepository",
            source_with(json!({"url": "git@git.invalid:a"})),
            "spec.url",
        ),
        (
            SOURCE,
            "GitRepository",
            source_with(json!({"serviceAccountName": "a"})),
            "aws or azure",
        ),
    ] {
        let refusal = namespace
            .add(group, kind, "bad", body)
            .await
            .err()
            .expect(complaint);
        assert!(refusal.to_string().contains(complaint), "{refusal}");
    }
}

#[tokio::test]
async fn the_fields_of_old_versions_survive_storage() {
    let namespace = Namespace::new("cli-old").await;
    let unit = json!({
        "validation": "client",
        "patchesStrategicMerge": [{"kind": "Service", "metadata": {"name": "web"}}],
        "patchesJson6902": [{"target": {"name": "web"}, "patch": [{"op": "add", "path": "/a", "value": {"b": 1}}]}],
    });
    let source =
        json!({"gitImplementation": "libgit2", "accessFrom": {"namespaceSelectors": [{}]}});
    for (current, kind, body, fields) in [
        (KUSTOMIZE, "Kustomization", unit_with(unit.clone()), unit),
        (SOURCE, "GitRepository", source_with(source.clone()), source),
    ] {
        for old in ["beta1", "beta2"] {
            namespace
                .add(&format!("{current}{old}"), kind, old, body.clone())
                .await
                .unwrap();
            let output = hawser(&format!("get {kind}/{old} -n cli-old -o json")).await;
            let stored: Value =
                serde_json::from_str(output.strip_prefix("exit 1").unwrap()).unwrap();
            assert_eq!(stored["apiVersion"], current);
            for (name, value) in fields.as_object().unwrap() {
                assert_eq!(stored["spec"][name], *value, "{kind} {old}");
            }
        }
    }
}

#[tokio::test]
async fn get_tree_and_why_show_what_blocks_a_unit() {
    let namespace = Namespace::new("cli-see").await;
    namespace
        .source()
        .await
        .report("True Succeeded fetched", fetched("main@sha1:1"))
        .await;
    namespace
        .add("v1", "Secret", "token", json!({}))
        .await
        .unwrap();
    namespace
        .add(
            "rbac.authorization.k8s.io/v1",
            "Role",
            "app:read",
            json!({}),
        )
        .await
        .unwrap();
    let entries = [
        "token__Secret",
        "gone__Service",
        "app__read_rbac.authorization.k8s.io_Role",
        "x_absent.example_Thing",
    ]
    .map(|id| json!({"id": format!("cli-see_{id}"), "v": "v1"}));
    let infra = namespace.unit("see-infra", json!({"wait": true})).await;
    infra
        .report(
            "Unknown Progressing checking health",
            json!({"inventory": {"entries": entries}}),
        )
        .await;
    let apps = namespace
        .unit("see-apps", json!({"dependsOn": [{"name": "see-infra"}]}))
        .await;
    apps.report("False DependencyNotReady waiting", json!({}))
        .await;

    assert_snapshot!(hawser("get -n cli-see").await, @r"
    exit 1
    NAMESPACE  NAME                     READY    REVISION     MESSAGE
    cli-see    gitrepository/git        True     main@sha1:1  fetched
    cli-see    kustomization/see-apps   False    -            waiting
    cli-see    kustomization/see-infra  Unknown  -            checking health
    ");
    assert!(
        hawser("get GitRepos -n cli-see")
            .await
            .starts_with("exit 2")
    );
    assert!(hawser("get GitRepo -n cli-see").await.starts_with("exit 0"));
    assert!(hawser("get").await.contains("kustomization/see-apps"));
    assert_snapshot!(hawser("tree see-infra").await, @r"
    exit 1
    Kustomization/cli-see/see-infra  Progressing: checking health
    ├── Role/cli-see/app:read  Ready
    ├── Secret/cli-see/token  Ready
    ├── Service/cli-see/gone  Missing
    └── Thing/cli-see/x  Missing
    ");
    assert_snapshot!(hawser("why ks see-apps").await, @r"
    exit 1
    Kustomization/cli-see/see-apps is not ready (DependencyNotReady): waiting
      its dependency Kustomization/cli-see/see-infra is not ready (Progressing): checking health
        its object Service/cli-see/gone does not exist
        its object Thing/cli-see/x does not exist
    ");
}

#[tokio::test]
async fn why_reaches_the_pod_that_cannot_pull_its_image() {
    let namespace = Namespace::new("cli-pods").await;
    let labels = json!({"app": "web"});
    let template = json!({
        "metadata": {"labels": labels, "annotations": {"hawser.dev/simulate": "missing-image"}},
        "spec": {"containers": [{"name": "web", "image": "web:typo"}]},
    });
    let body = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    namespace
        .add("apps/v1", "Deployment", "web", body)
        .await
        .unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let answer = hawser("why deploy/web -n cli-pods").await;
        if answer.contains("the container web is waiting (ImagePullBackOff)") {
            return assert!(
                answer.starts_with("exit 1\nDeployment/cli-pods/web is not ready"),
                "{answer}"
            );
        }
        assert!(Instant::now() < deadline, "{answer}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test]
async fn a_name_must_mean_one_object() {
    for name in ["cli-twin-a", "cli-twin-b"] {
        Namespace::new(name).await.unit("twin", json!({})).await;
    }
    for (line, complaint) in [
        (
            "suspend twin",
            "'twin' could be Kustomization/cli-twin-a/twin or Kustomization/cli-twin-b/twin",
        ),
        (
            "why twin -n default",
            "there is no unit 'twin' in the namespace default",
        ),
        (
            "why deploy/a,b=c",
            "there is no Deployment 'a,b=c' in any namespace",
        ),
        ("why nonsense/twin", "the cluster has no kind 'nonsense'"),
        ("get -n ../..", "'../..' is not the name of a namespace"),
        ("tree ns/cli-twin-a", "Namespace/cli-twin-a is not a unit"),
    ] {
        let answer = hawser(line).await;
        assert!(
            answer.starts_with(&format!("exit 2\nstderr:\nerror: {complaint}")),
            "{answer}"
        );
    }
    assert!(
        hawser("why Kustomization/cli-twin-b/twin")
            .await
            .starts_with("exit 1")
    );
}

#[tokio::test]
async fn any_object_can_be_suspended_and_resumed() {
    let namespace = Namespace::new("cli-pause").await;
    let apply = || namespace.add("v1", "ConfigMap", "settings", json!({"data": {"a": "1"}}));
    let settings = apply().await.unwrap();
    let before = jiff::Timestamp::now();
    assert!(
        hawser("suspend CM/settings -n cli-pause --for 2h")
            .await
            .starts_with("exit 0")
    );
    // The annotation must outlast an apply by the unit that manages the object.
    apply().await.unwrap();
    let paused = settings.read().await["metadata"].clone();
    let until: jiff::Timestamp = paused["annotations"][UNTIL]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let start = until.as_second() - 7200;
    assert!((before.as_second()..=jiff::Timestamp::now().as_second()).contains(&start));
    assert!(paused["managedFields"].to_string().contains("hawser-cli"));
    hawser("resume configmaps/settings -n cli-pause").await;
    assert_eq!(
        settings.read().await["metadata"]["annotations"][UNTIL],
        Value::Null
    );

    let unit = namespace.unit("pause-me", json!({"suspend": true})).await;
    hawser("suspend pause-me").await;
    assert_eq!(
        unit.read().await["metadata"]["annotations"][UNTIL],
        "indefinitely"
    );
    assert!(hawser("reconcile pause-me").await.contains("is suspended"));
    assert_eq!(
        hawser("resume pause-me").await,
        "exit 0\nKustomization/cli-pause/pause-me is resumed\n"
    );
    let resumed = unit.read().await;
    assert!(
        resumed["spec"]["suspend"].is_null() && resumed["metadata"]["annotations"][UNTIL].is_null()
    );
}

#[tokio::test]
async fn reconcile_waits_for_the_answer_to_its_own_request() {
    let namespace = Namespace::new("cli-ask").await;
    let (source, unit) = (
        namespace.source().await,
        namespace.unit("ask", json!({})).await,
    );
    unit.report("True Done applied", json!({"lastAppliedRevision": "old"}))
        .await;
    let controller = async {
        source
            .answer("True Succeeded fetched", fetched("new"))
            .await;
        unit.answer("True Done applied", json!({"lastAppliedRevision": "new"}))
            .await;
    };
    assert_snapshot!(tokio::join!(hawser("reconcile ask --with-source"), controller).0, @r"
    exit 0
    GitRepository/cli-ask/git is ready at new
    Kustomization/cli-ask/ask is ready at new
    stderr:
    Waiting for GitRepository/cli-ask/git
    Waiting for Kustomization/cli-ask/ask
    ");
    let controller = unit.answer("False BuildFailed a.yaml:3: bad", json!({}));
    let (failed, ()) = tokio::join!(hawser("reconcile ask"), controller);
    assert!(
        failed.starts_with("exit 1") && failed.contains("a.yaml:3: bad"),
        "{failed}"
    );
    let ignored = hawser("reconcile ask --timeout 100ms").await;
    assert!(
        ignored.starts_with("exit 2") && ignored.contains("no controller took up"),
        "{ignored}"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in ["crds", "completions zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = binary(line).stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!(transcript(output), "exit 0\n");
    }
}
