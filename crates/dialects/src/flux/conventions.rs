//! How Flux marks and orders the objects of a Kustomization.

use api::flux::names::{DISABLED, ENABLED, FIELD_MANAGER, FORCE, PRUNE, RECONCILE, SSA};
use engine::{Conventions, Place, Switch, Takeover};
use manifest::GroupKind;

use super::Settings;
use super::kustomization::Kustomizations;

/// Other kinds come after these, and before the webhooks, which could refuse them.
const FIRST_KINDS: [&str; 23] = [
    "CustomResourceDefinition",
    "Namespace",
    "ClusterRole",
    "ClusterClass",
    "RuntimeClass",
    "PriorityClass",
    "StorageClass",
    "VolumeSnapshotClass",
    "IngressClass",
    "GatewayClass",
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST_KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

pub fn conventions(settings: &Settings) -> Conventions {
    let switch = |key, value| Switch { key, value };
    let takeover = |prefix: &str, applies, on_adoption_only| Takeover {
        applies,
        on_adoption_only,
        ..Takeover::of(prefix)
    };
    let mut takeovers = vec![
        takeover("kubectl", true, false),
        takeover("before-first-apply", false, false),
        takeover(FIELD_MANAGER, false, false),
        takeover("argocd-controller", true, true),
        takeover("argocd-application-controller", true, true),
    ];
    takeovers.extend(
        settings
            .override_managers
            .iter()
            .map(|name| takeover(name, true, false)),
    );
    let custom_stage = settings.custom_stage_kinds.clone();
    Conventions {
        unit_kinds: vec![Kustomizations::resource().kind],
        own_crds: super::peer::own_crds().to_vec(),
        mark_prefixes: vec!["kustomize.toolkit.fluxcd.io/"],
        ignore: vec![switch(RECONCILE, DISABLED), switch(SSA, "Ignore")],
        keep: vec![switch(PRUNE, DISABLED)],
        create_only: vec![switch(SSA, "IfNotPresent")],
        merge: vec![switch(SSA, "Merge")],
        force: vec![switch(FORCE, ENABLED)],
        takeovers,
        leftover_labels: vec!["fluxcd.io/sync-gc-mark"],
        leftover_annotations: vec![
            "kubectl.kubernetes.io/last-applied-configuration",
            "kustomize.toolkit.fluxcd.io/checksum",
            "fluxcd.io/sync-checksum",
        ],
        place: Box::new(move |kind| place(kind, &custom_stage)),
        ..Conventions::plain(FIELD_MANAGER)
    }
}

fn place(kind: &GroupKind, custom_stage: &[GroupKind]) -> Place {
    let defines_cluster = kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
        || kind.is("", "Namespace")
        || kind.is("rbac.authorization.k8s.io", "ClusterRole");
    let (stage, awaited) = match () {
        () if defines_cluster => (1, true),
        () if kind.kind.ends_with("Class") => (2, true),
        () if custom_stage.contains(kind) => (3, false),
        () => (4, false),
    };
    let position = |kinds: &[&str]| {
        (0..)
            .zip(kinds)
            .find(|(_, k)| **k == &*kind.kind)
            .map(|(i, _)| i)
    };
    let first = position(&FIRST_KINDS).map(|index: i32| index - FIRST_KINDS.len() as i32);
    let rank = first
        .or(position(&LAST_KINDS).map(|index| index + 1))
        .unwrap_or(0);
    Place {
        stage,
        rank,
        awaited,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_applied_in_flux_s_order() {
        let in_order = [
            ("apiextensions.k8s.io", "CustomResourceDefinition"),
            ("", "Namespace"),
            ("storage.k8s.io", "StorageClass"),
            ("a.example", "NodeClass"),
            ("a.example", "Early"),
            ("", "ServiceAccount"),
            ("apps", "Deployment"),
            ("batch", "Job"),
            (
                "admissionregistration.k8s.io",
                "MutatingWebhookConfiguration",
            ),
        ];
        let custom = [GroupKind::new("a.example", "Early")];
        let places = in_order.map(|(group, kind)| place(&GroupKind::new(group, kind), &custom));
        assert!(places.is_sorted_by(|a, b| a < b), "{places:?}");
    }
}
