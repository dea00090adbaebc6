//! Turns a HelmRelease into a unit.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::flux::names::{
    FORCE_AT, RELEASE_OWNER_NAME, RELEASE_OWNER_NAMESPACE, REQUESTED_AT, RESET_AT, SOURCE_GROUP,
};
use api::flux::{ChartTemplate, HelmReleaseSpec, KustomizePostRenderer};
use engine::helm::{ChartDigest, DriftMode, Release, ReleaseName, go_json};
use engine::{Conventions, Policy, Stall, Teardown, Unit, Work};
use manifest::{Digest, GroupKind, ObjectId};
use render::helm::{Edits, Hooks, PostRenderer, ValuesFrom, ValuesRecipe};
use serde_json::{Value, json};

use super::actions;
use crate::flux::Settings;
use crate::flux::common::{Common, values, warnings};
use crate::spec::{filled, invalid, period, read_spec, unsupported, unsupported_field};

/// Helm's limit.
const LONGEST_NAME: usize = 53;
const NAME_DIGEST: usize = 12;

pub fn unit(
    id: &ObjectId,
    object: &Value,
    conventions: &Arc<Conventions>,
    settings: &Settings,
) -> Unit {
    let (spec, stall) = match read_spec::<HelmReleaseSpec>(object) {
        Ok(spec) => {
            let stall = stall(&spec);
            (spec, stall)
        }
        Err(stall) => (HelmReleaseSpec::default(), Some(stall)),
    };
    let drift = spec.drift_detection.clone().unwrap_or_default();
    let source = source(&spec, id);
    // A request counts only if it comes with one to reconcile.
    let annotations = &object["metadata"]["annotations"];
    let request = |key: &str| {
        let value = annotations[key]
            .as_str()
            .filter(|value| annotations[REQUESTED_AT] == *value);
        value.map(str::to_owned)
    };
    let release = Release {
        name: release_name(&spec, id),
        own_source: (spec.chart.as_ref()).map(|template| helm_chart(template, &spec, id, &source)),
        chart_digest: match &*source.kind.kind {
            "HelmChart" => ChartDigest::Ignored,
            _ if settings.tracks_chart_digest => ChartDigest::InVersion,
            _ => ChartDigest::Recorded,
        },
        values: values_recipe(&spec, id),
        edits: edits(&spec, settings),
        edit_digests: [
            (!spec.post_renderers.is_empty()).then(|| digest(&spec.post_renderers)),
            spec.common_metadata.as_ref().map(digest),
        ],
        drift: match drift.mode.as_deref() {
            Some("enabled") => DriftMode::Correct,
            Some("warn") => DriftMode::Report,
            _ => DriftMode::Ignore,
        },
        force_request: request(FORCE_AT),
        reset_request: request(RESET_AT),
        ..actions::lower(&spec, settings)
    };
    let policy = Policy {
        interval: period(&spec.interval),
        retry_interval: period(&spec.interval),
        timeout: release.upgrade.timeout,
        prune: true,
        teardown: Teardown::Delete,
        ..Policy::default()
    };
    let common = Common {
        owner_keys: [RELEASE_OWNER_NAME, RELEASE_OWNER_NAMESPACE],
        depends_on: &spec.depends_on,
        health_checks: &spec.health_check_exprs,
        ignore: &drift.ignore,
        service_account: &spec.service_account_name,
        suspended: spec.suspend,
        id,
        object,
        conventions,
        settings,
        stall,
    };
    Unit {
        default_namespace: Some(release.name.namespace.clone()),
        warnings: old_fields(&spec),
        ..common.unit(source, Work::Release(Arc::new(release)), policy)
    }
}

fn stall(spec: &HelmReleaseSpec) -> Option<Stall> {
    let mut unknown = spec.unknown.clone();
    let mut add = |part: &str, fields: Option<&BTreeMap<String, Value>>| {
        let names = fields.into_iter().flat_map(BTreeMap::keys);
        unknown.extend(names.map(|name| (format!("{part}.{name}"), Value::Null)));
    };
    add(
        "chart.spec",
        spec.chart.as_ref().map(|chart| &chart.spec.unknown),
    );
    add("install", spec.install.as_ref().map(|part| &part.unknown));
    add("upgrade", spec.upgrade.as_ref().map(|part| &part.unknown));
    add("test", spec.test.as_ref().map(|part| &part.unknown));
    add("rollback", spec.rollback.as_ref().map(|part| &part.unknown));
    add(
        "uninstall",
        spec.uninstall.as_ref().map(|part| &part.unknown),
    );
    spec.post_renderers
        .iter()
        .for_each(|part| add("postRenderers[]", Some(&part.unknown)));
    let is_remote = spec.kube_config.is_some();
    match unsupported(&[("kubeConfig", is_remote)], &unknown) {
        Some(message) => Some(unsupported_field(message).with_unknown_target(is_remote)),
        None if spec.chart.is_some() != spec.chart_ref.is_some() => None,
        None => Some(invalid("set either spec.chart or spec.chartRef".to_owned())),
    }
}

fn old_fields(spec: &HelmReleaseSpec) -> Vec<String> {
    let has_old_patches = kustomizes(spec)
        .any(|run| !(run.patches_strategic_merge.is_empty() && run.patches_json6902.is_empty()));
    warnings(&[
        (
            spec.chart
                .as_ref()
                .is_some_and(|chart| chart.spec.values_file.is_some()),
            "spec.chart.spec.valuesFile is deprecated; move it to valuesFiles",
        ),
        (
            has_old_patches,
            "patchesStrategicMerge and patchesJson6902 are deprecated; move their entries to patches",
        ),
        (
            spec.rollback
                .as_ref()
                .is_some_and(|rollback| rollback.recreate),
            "spec.rollback.recreate has no effect, since Helm no longer restarts pods; remove it",
        ),
    ])
}

fn release_name(spec: &HelmReleaseSpec, id: &ObjectId) -> ReleaseName {
    let target = filled(&spec.target_namespace);
    let mut name = match (filled(&spec.release_name), target) {
        (Some(name), _) => name.to_owned(),
        (None, Some(target)) => format!("{target}-{}", id.name),
        (None, None) => id.name.to_string(),
    };
    if name.len() > LONGEST_NAME {
        let kept = name.floor_char_boundary(LONGEST_NAME - NAME_DIGEST - 1);
        name = format!(
            "{}-{}",
            &name[..kept],
            &Digest::of(&name).to_string()[..NAME_DIGEST]
        );
    }
    ReleaseName {
        name: name.into(),
        namespace: target.unwrap_or(&id.namespace).into(),
        storage: filled(&spec.storage_namespace)
            .unwrap_or(&id.namespace)
            .into(),
    }
}

fn source(spec: &HelmReleaseSpec, id: &ObjectId) -> ObjectId {
    let (kind, namespace, name) = match (&spec.chart_ref, &spec.chart) {
        (Some(source), _) => (
            &*source.kind,
            filled(&source.namespace),
            source.name.clone(),
        ),
        (None, template) => (
            "HelmChart",
            template
                .as_ref()
                .and_then(|template| filled(&template.spec.source_ref.namespace)),
            format!("{}-{}", id.namespace, id.name),
        ),
    };
    ObjectId::new(
        GroupKind::new(SOURCE_GROUP, kind),
        namespace.unwrap_or(&id.namespace),
        &name,
    )
}

fn helm_chart(
    template: &ChartTemplate,
    release: &HelmReleaseSpec,
    owner: &ObjectId,
    id: &ObjectId,
) -> Value {
    let mut chart = template.spec.clone();
    chart.values_files.splice(
        ..0,
        chart.values_file.take().filter(|file| !file.is_empty()),
    );
    chart.interval = Some(
        chart
            .interval
            .as_ref()
            .unwrap_or(&release.interval)
            .get()
            .into(),
    );
    (chart.source_ref.api_version, chart.source_ref.namespace) = (None, None);
    let mut metadata = json!(template.metadata.clone().unwrap_or_default());
    metadata["labels"][RELEASE_OWNER_NAME] = json!(owner.name);
    metadata["labels"][RELEASE_OWNER_NAMESPACE] = json!(owner.namespace);
    (metadata["name"], metadata["namespace"]) = (json!(id.name), json!(id.namespace));
    json!({
        "apiVersion": id.kind.api_version("v1"),
        "kind": id.kind.kind,
        "metadata": metadata,
        "spec": chart,
    })
}

fn values_recipe(spec: &HelmReleaseSpec, id: &ObjectId) -> ValuesRecipe {
    let from = spec.values_from.iter().map(|reference| ValuesFrom {
        id: ObjectId::new(
            GroupKind::new("", &reference.kind),
            &id.namespace,
            &reference.name,
        ),
        key: filled(&reference.values_key)
            .unwrap_or("values.yaml")
            .to_owned(),
        target_path: filled(&reference.target_path).map(str::to_owned),
        literal: reference.literal,
        optional: reference.optional,
    });
    ValuesRecipe {
        from: from.collect(),
        inline: json!(spec.values).to_string().into(),
    }
}

fn kustomizes(spec: &HelmReleaseSpec) -> impl Iterator<Item = &KustomizePostRenderer> {
    spec.post_renderers
        .iter()
        .filter_map(|entry| entry.kustomize.as_ref())
}

fn edits(spec: &HelmReleaseSpec, settings: &Settings) -> Edits {
    let common = spec.common_metadata.clone().unwrap_or_default();
    let post_renderers = kustomizes(spec).map(|run| PostRenderer {
        patches: values(&run.patches),
        images: values(&run.images),
        patches_strategic_merge: run.patches_strategic_merge.clone(),
        patches_json6902: values(&run.patches_json6902),
    });
    Edits {
        post_renderers: post_renderers.collect(),
        labels: common.labels,
        annotations: common.annotations,
        hooks: match filled(&spec.post_render_strategy) {
            Some("separate") => Hooks::Apart,
            Some("nohooks") => Hooks::Untouched,
            None if settings.helm_3_defaults => Hooks::Untouched,
            _ => Hooks::WithTheRest,
        },
    }
}

/// As Flux computes it, so that neither controller upgrades what the other has released.
fn digest(part: &impl serde::Serialize) -> String {
    format!("sha256:{}", Digest::of(go_json(part) + "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::helm_release::{HelmReleases, conventions};

    fn lowered(name: &str, mut spec: Value) -> Unit {
        spec["interval"] = "10m".into();
        spec["chartRef"] = json!({"kind": "OCIRepository", "name": "chart"});
        let (id, settings) = (
            ObjectId::new(HelmReleases::resource().kind, "flux", name),
            Settings::default(),
        );
        unit(
            &id,
            &json!({"spec": spec}),
            &Arc::new(conventions(&settings)),
            &settings,
        )
    }

    #[test]
    fn a_release_is_named_and_stored_as_by_flux() {
        let long = "a".repeat(54);
        let shortened = format!("{}-{}", &long[..40], &Digest::of(&long).to_string()[..12]);
        for (name, spec, want) in [
            ("web", json!({}), ["web", "flux", "flux"]),
            (
                "web",
                json!({"targetNamespace": "shop"}),
                ["shop-web", "shop", "flux"],
            ),
            (
                "web",
                json!({"releaseName": "own", "storageNamespace": "vault"}),
                ["own", "flux", "vault"],
            ),
            (&long, json!({}), [&shortened, "flux", "flux"]),
        ] {
            let Work::Release(release) = lowered(name, spec).work else {
                panic!()
            };
            let ReleaseName {
                name,
                namespace,
                storage,
            } = &release.name;
            assert_eq!([&**name, namespace, storage], want);
        }
    }

    #[test]
    fn what_we_cannot_do_stalls_by_name() {
        assert_eq!(lowered("a", json!({})).stall, None);
        for (spec, name) in [
            (
                json!({"kubeConfig": {"secretRef": {"name": "a"}}}),
                "spec.kubeConfig",
            ),
            (
                json!({"upgrade": {"fromTheFuture": 1}}),
                "spec.upgrade.fromTheFuture",
            ),
            (
                json!({"postRenderers": [{"cue": {}}]}),
                "spec.postRenderers[].cue",
            ),
            (
                json!({"healthCheckExprs": [{"apiVersion": "v1", "current": "("}]}),
                "spec.healthCheckExprs[0]",
            ),
        ] {
            let message = lowered("a", spec).stall.unwrap().message;
            assert!(message.contains(name), "{message}");
        }
    }
}
