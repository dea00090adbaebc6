//! An Application that is a real Helm release: its terms, its marks, and its record in the status.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use api::argo::ApplicationSpec;
use api::argo::names::RELEASE_OWNER;
use engine::helm::{
    Definitions, DriftMode, Procedure, Record, Recovery, Release, ReleaseName, Removal, Waiter,
};
use engine::sync::{Comparison, Order, Treatment, Wishes};
use engine::{Cascade, Conventions, Marks, Report, Takeover, Unit};
use manifest::{Digest, Hasher, ObjectId};
use render::argo::Application;
use serde::Deserialize;
use serde_json::{Value, json};

use super::options::Options;

pub const ANNOTATION: &str = "hawser.dev/helm";
const OWNER_DIGEST: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_HISTORY: u32 = 10;

static CONVENTIONS: LazyLock<Arc<Conventions>> = LazyLock::new(|| Arc::new(conventions()));

pub fn is_asked_for(application: &Value) -> Result<bool, String> {
    match application["metadata"]["annotations"][ANNOTATION].as_str() {
        None | Some("template") => Ok(false),
        Some("release") => Ok(true),
        Some(other) => Err(format!(
            "{ANNOTATION} is '{other}'; write release or template"
        )),
    }
}

pub fn conventions() -> Conventions {
    let of_objects = crate::argo::conventions::conventions();
    Conventions {
        field_manager: Conventions::HELM_MANAGER,
        delegates: vec![Conventions::HELM_MANAGER],
        mark_prefixes: [vec![RELEASE_OWNER], of_objects.mark_prefixes].concat(),
        // What the Application applied before it became a release.
        takeovers: vec![Takeover::of(of_objects.field_manager)],
        force: Vec::new(),
        ..of_objects
    }
}

/// What Helm wrote while an Application was a release.
pub fn former_fields() -> Takeover {
    Takeover {
        only_with_label: Some(RELEASE_OWNER),
        ..Takeover::of(Conventions::HELM_MANAGER)
    }
}

pub fn of(application: Application, spec: &ApplicationSpec) -> Result<Release, String> {
    let refuse = |what: &str| format!("with {ANNOTATION}: release, {what}");
    let sources = application.sources.iter().enumerate();
    let mut charts = sources.filter(|(_, source)| !application.only_lends(source));
    let (Some((index, source)), None) = (charts.next(), charts.next()) else {
        return Err(refuse(
            "exactly one source has a chart, and the others only a ref",
        ));
    };
    let (helm, field) = (
        source.helm.clone().unwrap_or_default(),
        application.field(index),
    );
    let namespace = &*application.namespace;
    if namespace.is_empty() {
        return Err(refuse("spec.destination.namespace must be set"));
    }
    let policy = spec.sync_policy.clone().unwrap_or_default();
    let options = policy.sync_options.join(",");
    let options = Options(&options);
    let of_helm = [
        ("kubeVersion", !helm.kube_version.is_empty()),
        ("apiVersions", !helm.api_versions.is_empty()),
        ("namespace", !["", namespace].contains(&&*helm.namespace)),
    ];
    let of_policy = [
        (
            "managedNamespaceMetadata",
            policy.managed_namespace_metadata.is_some(),
        ),
        ("syncOptions: Replace=true", options.has("Replace")),
        ("syncOptions: Force=true", options.has("Force")),
        (
            "syncOptions: FailOnSharedResource=true",
            options.has("FailOnSharedResource"),
        ),
    ];
    let of_helm = of_helm.map(|(name, is_set)| (format!("{field}.helm.{name}"), is_set));
    let of_policy = of_policy.map(|(name, is_set)| (format!("spec.syncPolicy.{name}"), is_set));
    if let Some((name, _)) = of_helm.iter().chain(&of_policy).find(|(_, is_set)| *is_set) {
        return Err(refuse(&format!(
            "{name} is not supported; remove one of the two"
        )));
    }
    let procedure = Procedure {
        timeout: TIMEOUT,
        waiter: Some(Waiter::Status),
        waits_for_jobs: true,
        runs_hooks: true,
        server_side: Some(true),
        takes_ownership: true,
        checks_values: !helm.skip_schema_validation,
        definitions: match helm.skip_crds {
            true => Definitions::Skip,
            false => Definitions::Replace,
        },
        // A failure is never undone. The operation says when to try again.
        recovery: Recovery::Retry(Duration::ZERO),
        ..Procedure::default()
    };
    let name = Some(&helm.release_name).filter(|name| !name.is_empty());
    Ok(Release {
        name: ReleaseName {
            name: name.unwrap_or(&application.name).as_str().into(),
            namespace: namespace.into(),
            storage: namespace.into(),
        },
        install: procedure.clone(),
        upgrade: procedure.clone(),
        uninstall: procedure,
        drift: DriftMode::Report,
        max_history: MAX_HISTORY,
        creates_namespace: options.has("CreateNamespace"),
        reuses_name: true,
        application: Some(application),
        ..Release::default()
    })
}

/// Takes the unit as it was lowered for objects.
pub fn adapt(unit: &mut Unit) {
    unit.conventions = CONVENTIONS.clone();
    let owner = Digest::of(unit.id.to_string()).to_string();
    unit.owner_labels = vec![(RELEASE_OWNER.to_owned(), owner[..OWNER_DIGEST].to_owned())];
    if let engine::Work::Release(release) = &mut unit.work {
        Arc::make_mut(release).removal = Removal {
            keeps_history: false,
            cascade: match unit.policy.cascade {
                Cascade::Foreground if unit.deleting => "foreground",
                _ => "background",
            }
            .to_owned(),
        };
    }
    let forces = std::mem::take(&mut unit.policy.force);
    let Some(syncing) = unit.syncing.as_mut().map(Arc::make_mut) else {
        return;
    };
    syncing.treatment = Arc::new(ByHelm(syncing.treatment.clone()));
    syncing.overwrites_ignored = false;
    if let Some(order) = syncing.order.as_mut().filter(|it| it.refusal.is_none()) {
        order.refusal = refusal(order, forces);
    }
}

fn refusal(order: &Order, forces: bool) -> Option<String> {
    let fields = [
        ("dryRun", order.is_dry_run),
        ("resources", !order.only.is_empty()),
        ("syncStrategy.apply", order.skips_hooks),
        ("force", forces),
    ];
    let (name, _) = fields.into_iter().find(|(_, is_set)| *is_set)?;
    Some(format!(
        "with {ANNOTATION}: release, a sync cannot have {name}; sync without it"
    ))
}

/// The objects get no tracking mark, so none is pruned if the Application stops being a release.
struct ByHelm(Arc<dyn Treatment>);

impl Treatment for ByHelm {
    fn id(&self) -> Digest {
        Hasher::default()
            .part(self.0.id())
            .part(Conventions::HELM_MANAGER)
            .finish()
    }

    fn sign(&self, _: &ObjectId, _: &mut Value) {}

    fn owns(&self, _: &ObjectId, _: &Marks) -> bool {
        true
    }

    fn wishes(&self, marks: &Marks) -> Wishes {
        let wishes = self.0.wishes(marks);
        Wishes {
            on_prune: wishes.on_prune,
            on_teardown: wishes.on_teardown,
            hides_health: wishes.hides_health,
            ..Wishes::default()
        }
    }

    fn hook_finalizer(&self) -> &'static str {
        self.0.hook_finalizer()
    }

    fn excludes(&self, id: &ObjectId) -> Option<&'static str> {
        self.0.excludes(id)
    }

    fn forbids(&self, id: &ObjectId) -> Option<String> {
        self.0.forbids(id)
    }

    fn ignores_some_of(&self, id: &ObjectId) -> bool {
        self.0.ignores_some_of(id)
    }

    fn ignored(&self, id: &ObjectId, desired: &Value, live: &Value) -> Vec<String> {
        self.0.ignored(id, desired, live)
    }
}

pub fn stored(status: &Value) -> Record {
    Record::deserialize(&status["release"]).unwrap_or_default()
}

pub fn record(report: &Report) -> Value {
    without_nulls(json!(report.release))
}

/// A merge patch cannot store one.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, field)| !field.is_null());
            set.map(|(key, field)| (key, without_nulls(field)))
                .collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// The health of a release whose objects cannot tell it, since Helm has yet to make them.
pub fn health(report: &Report, comparison: &Comparison) -> Option<&'static str> {
    match report.release.as_ref()?.running {
        Some(_) => Some("Progressing"),
        None => (comparison.objects.is_empty() && !comparison.is_synced()).then_some("Missing"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_release_cannot_honour_stalls_by_name() {
        let chart = |helm: Value| json!({"sources": [{"chart": "c", "helm": helm}, {"ref": "r"}]});
        let policy = |policy: Value| json!({"sources": [{"chart": "c"}], "syncPolicy": policy});
        for (spec, want) in [
            (
                chart(json!({"releaseName": "own", "namespace": "shop"})),
                "shop/own",
            ),
            (
                policy(json!({"syncOptions": ["Replace=false"]})),
                "shop/web",
            ),
            (
                json!({"sources": [{"chart": "a"}, {"path": "b"}]}),
                "exactly one source",
            ),
            (
                chart(json!({"kubeVersion": "1.30"})),
                "spec.sources[0].helm.kubeVersion is not",
            ),
            (chart(json!({"apiVersions": ["v1"]})), "helm.apiVersions"),
            (chart(json!({"namespace": "other"})), "helm.namespace"),
            (
                policy(json!({"syncOptions": ["Replace=true"]})),
                "Replace=true",
            ),
            (
                policy(json!({"managedNamespaceMetadata": {}})),
                "managedNamespaceMetadata",
            ),
        ] {
            let spec = ApplicationSpec::deserialize(spec).unwrap();
            let application = Application {
                name: "web".into(),
                namespace: "shop".into(),
                sources: spec.sources.clone(),
                is_list: true,
                ..Application::default()
            };
            let got = of(application, &spec).map_or_else(|stall| stall, |it| it.name.to_string());
            assert!(got.contains(want), "{got}");
        }
    }
}
