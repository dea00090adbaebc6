//! Turns a Kustomization into a unit.

use std::sync::Arc;
use std::time::Duration;

use api::annotations::{DEFAULT_NAMESPACE, SOPS_MAC};
use api::flux::names::{OWNER_NAME, OWNER_NAMESPACE, SOURCE_GROUP, SUBSTITUTE};
use api::flux::{KustomizationSpec, PostBuild};
use engine::{Conventions, Policy, Stall, Teardown, Unit, Wait, Work};
use manifest::{GroupKind, ObjectId};
use render::{Decryption, Overlay, Recipe, Substitution, VariablesFrom};
use serde_json::Value;

use crate::flux::Settings;
use crate::flux::common::{Common, values, warnings};
use crate::spec::{filled, period, read_spec, unsupported, unsupported_field};

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn unit(
    id: &ObjectId,
    object: &Value,
    conventions: &Arc<Conventions>,
    settings: &Settings,
) -> Unit {
    let (spec, stall) = match read_spec::<KustomizationSpec>(object) {
        Ok(spec) => {
            let stall = stall(&spec);
            (spec, stall)
        }
        Err(stall) => {
            let pruning = KustomizationSpec {
                prune: true,
                ..KustomizationSpec::default()
            };
            (pruning, Some(stall))
        }
    };
    let source = &spec.source_ref;
    let source = ObjectId::new(
        GroupKind::new(SOURCE_GROUP, &source.kind),
        filled(&source.namespace).unwrap_or(&id.namespace),
        &source.name,
    );
    let common = Common {
        owner_keys: [OWNER_NAME, OWNER_NAMESPACE],
        depends_on: &spec.depends_on,
        health_checks: &spec.health_check_exprs,
        ignore: &spec.ignore,
        service_account: &spec.service_account_name,
        suspended: spec.suspend,
        id,
        object,
        conventions,
        settings,
        stall,
    };
    let work = Work::Objects(Arc::new(recipe(&spec, id, &object["metadata"], settings)));
    Unit {
        default_namespace: object["metadata"]["annotations"][DEFAULT_NAMESPACE]
            .as_str()
            .map(Arc::from),
        warnings: old_fields(&spec),
        ..common.unit(source, work, policy(&spec, id, settings))
    }
}

const SOURCE_KINDS: [&str; 4] = [
    "GitRepository",
    "OCIRepository",
    "Bucket",
    "ExternalArtifact",
];

fn stall(spec: &KustomizationSpec) -> Option<Stall> {
    let source_kind = format!("sourceRef.kind {}", spec.source_ref.kind);
    let decryption = spec.decryption.as_ref();
    let identity = decryption.and_then(|how| filled(&how.service_account_name));
    let fields = [
        ("decryption.serviceAccountName", identity.is_some()),
        ("kubeConfig", spec.kube_config.is_some()),
        (
            &source_kind,
            !SOURCE_KINDS.contains(&&*spec.source_ref.kind),
        ),
    ];
    let message = unsupported(&fields, &spec.unknown)?;
    Some(unsupported_field(message).with_unknown_target(spec.kube_config.is_some()))
}

fn old_fields(spec: &KustomizationSpec) -> Vec<String> {
    warnings(&[
        (
            spec.validation.is_some(),
            "spec.validation has no effect, since the server validates every object; remove it",
        ),
        (
            !spec.patches_strategic_merge.is_empty(),
            "spec.patchesStrategicMerge is deprecated; move its entries to spec.patches",
        ),
        (
            !spec.patches_json6902.is_empty(),
            "spec.patchesJson6902 is deprecated; move its entries to spec.patches",
        ),
    ])
}

fn policy(spec: &KustomizationSpec, id: &ObjectId, settings: &Settings) -> Policy {
    let default_timeout = spec.interval.get().saturating_sub(SHORTEST_TIMEOUT);
    let checks = spec.health_checks.iter().map(|check| {
        let api_version = check.api_version.as_deref().unwrap_or_default();
        let (kind, version) = match api_version {
            // Flux's first API version had no apiVersion here, and meant a workload.
            "" => (GroupKind::new("apps", &check.kind), "v1"),
            _ => GroupKind::with_version(api_version, &check.kind),
        };
        let namespace = filled(&check.namespace).unwrap_or(&id.namespace);
        (ObjectId::new(kind, namespace, &check.name), version.into())
    });
    Policy {
        cascade: engine::Cascade::Background,
        general_health_rule: None,
        interval: period(&spec.interval),
        retry_interval: period(spec.retry_interval.as_ref().unwrap_or(&spec.interval)),
        timeout: spec
            .timeout
            .as_ref()
            .map_or(default_timeout, api::Duration::get)
            .max(SHORTEST_TIMEOUT),
        prune: spec.prune,
        force: spec.force,
        teardown: match spec.deletion_policy.as_deref() {
            Some("Delete") => Teardown::Delete,
            Some("WaitForTermination") => Teardown::DeleteAndWait,
            None | Some("MirrorPrune") if spec.prune => Teardown::Delete,
            _ => Teardown::Orphan,
        },
        wait: match () {
            () if spec.wait => Wait::Everything,
            () if spec.health_checks.is_empty() => Wait::Nothing,
            () => Wait::Listed(checks.collect()),
        },
        outlives_dependants: false,
        fail_fast: settings.fail_fast,
        health_rules: Vec::new(),
    }
}

fn recipe(
    spec: &KustomizationSpec,
    id: &ObjectId,
    metadata: &Value,
    settings: &Settings,
) -> Recipe {
    let common = spec.common_metadata.clone().unwrap_or_default();
    Recipe {
        application: None,
        path: spec.path.clone().unwrap_or_default(),
        overlay: Overlay {
            namespace: filled(&spec.target_namespace).map(str::to_owned),
            name_prefix: filled(&spec.name_prefix).map(str::to_owned),
            name_suffix: filled(&spec.name_suffix).map(str::to_owned),
            patches: values(&spec.patches),
            images: values(&spec.images),
            components: spec.components.clone(),
            ignore_missing_components: spec.ignore_missing_components,
            build_metadata: spec.build_metadata.clone(),
            patches_strategic_merge: spec.patches_strategic_merge.clone(),
            patches_json6902: values(&spec.patches_json6902),
        },
        decryption: spec.decryption.as_ref().map(|how| {
            let secret =
                |name: &str| ObjectId::new(GroupKind::new("", "Secret"), &id.namespace, name);
            let own = how
                .secret_ref
                .as_ref()
                .map(|reference| secret(&reference.name));
            Decryption {
                age_only: own.is_none(),
                secret: own.or_else(|| settings.sops_age_secret.clone()),
                tolerate_bad_mac: metadata["annotations"][SOPS_MAC] == "warn",
            }
        }),
        substitution: spec
            .post_build
            .as_ref()
            .map(|post| substitution(post, id, settings)),
        labels: common.labels,
        annotations: common.annotations,
    }
}

fn substitution(post_build: &PostBuild, id: &ObjectId, settings: &Settings) -> Substitution {
    let from = post_build
        .substitute_from
        .iter()
        .map(|reference| VariablesFrom {
            id: ObjectId::new(
                GroupKind::new("", &reference.kind),
                &id.namespace,
                &reference.name,
            ),
            optional: reference.optional,
        });
    Substitution {
        inline: post_build.substitute.clone(),
        from: from.collect(),
        strict: settings.strict_substitutions,
        always: post_build.substitute_strategy.as_deref() == Some("Always"),
        opt_out_key: SUBSTITUTE.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::kustomization::Kustomizations;

    fn lowered(extra: Value) -> Unit {
        let mut spec = json!({
            "interval": "10m",
            "prune": true,
            "sourceRef": {"kind": "GitRepository", "name": "git"},
        });
        spec.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        let id = ObjectId::new(Kustomizations::resource().kind, "shop", "web");
        let settings = Settings::default();
        unit(
            &id,
            &json!({"spec": spec}),
            &Arc::new(crate::flux::conventions(&settings)),
            &settings,
        )
    }

    #[test]
    fn the_timeout_follows_the_interval_down_to_thirty_seconds() {
        for (spec, seconds) in [
            (json!({}), 570),
            (json!({"interval": "10s"}), 30),
            (json!({"timeout": "2m"}), 120),
            (json!({"timeout": "1s"}), 30),
        ] {
            assert_eq!(lowered(spec).policy.timeout.as_secs(), seconds);
        }
    }

    #[test]
    fn deletion_follows_the_policy_or_else_prune() {
        for (spec, want) in [
            (json!({}), Teardown::Delete),
            (
                json!({"prune": false, "deletionPolicy": "MirrorPrune"}),
                Teardown::Orphan,
            ),
            (
                json!({"prune": false, "deletionPolicy": "Delete"}),
                Teardown::Delete,
            ),
            (
                json!({"deletionPolicy": "WaitForTermination"}),
                Teardown::DeleteAndWait,
            ),
            (json!({"deletionPolicy": "Orphan"}), Teardown::Orphan),
        ] {
            assert_eq!(lowered(spec).policy.teardown, want);
        }
    }

    #[test]
    fn what_we_cannot_do_stalls_by_name() {
        assert_eq!(lowered(json!({})).stall, None);
        for (spec, name) in [
            (
                json!({"decryption": {"provider": "sops", "serviceAccountName": "a"}}),
                "spec.decryption.serviceAccountName",
            ),
            (
                json!({"kubeConfig": {"secretRef": {"name": "a"}}}),
                "spec.kubeConfig",
            ),
            (
                json!({"sourceRef": {"kind": "Barrel", "name": "a"}}),
                "spec.sourceRef.kind Barrel",
            ),
            (
                json!({"dependsOn": [{"name": "a", "readyExpr": "dep."}]}),
                "spec.dependsOn[0].readyExpr",
            ),
            (
                json!({"healthCheckExprs": [{"apiVersion": "v1", "current": "("}]}),
                "spec.healthCheckExprs[0].current",
            ),
            (json!({"fromTheFuture": 1}), "spec.fromTheFuture"),
            (json!({"interval": "soon"}), "'soon' is not a duration"),
        ] {
            let message = lowered(spec).stall.unwrap().message;
            assert!(message.contains(name), "{message}");
        }
    }
}
