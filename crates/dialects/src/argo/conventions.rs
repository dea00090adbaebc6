//! How Argo CD marks and orders the objects of an Application.

use api::argo::names::INSTANCE_LABEL;
use engine::{Conventions, Place, Switch, Takeover};
use manifest::GroupKind;

pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const MARK_PREFIX: &str = "argocd.argoproj.io/";
const FIELD_MANAGER: &str = "argocd-controller";

/// Other kinds come after these.
const FIRST_KINDS: [&str; 29] = [
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
];

pub fn conventions() -> Conventions {
    let option = |value| Switch {
        key: SYNC_OPTIONS,
        value,
    };
    let takeover = |prefix: &str, is_former_owner| Takeover {
        applies: is_former_owner,
        on_adoption_only: is_former_owner,
        ..Takeover::of(prefix)
    };
    let crds = api::argo::crds().into_iter();
    Conventions {
        // Argo CD applies on the client's side by default, which shows as an update.
        delegates: vec![FIELD_MANAGER],
        unit_kinds: vec![super::resource("Application").kind],
        own_crds: crds.filter_map(|crd| crd.metadata.name).collect(),
        mark_prefixes: vec![
            MARK_PREFIX,
            "helm.sh/hook",
            "helm.sh/resource-policy",
            INSTANCE_LABEL,
        ],
        merge: vec![option("ClientSideApplyMigration=false")],
        force: vec![option("Force=true")],
        takeovers: vec![
            takeover(FIELD_MANAGER, false),
            takeover("kubectl-client-side-apply", false),
            takeover(api::flux::names::FIELD_MANAGER, true),
            super::application::release::former_fields(),
        ],
        place: Box::new(place),
        ..Conventions::plain(FIELD_MANAGER)
    }
}

/// For an Application that says `ClientSideApplyMigration=false`.
pub fn without_migration() -> Conventions {
    let mut conventions = conventions();
    (conventions.takeovers).retain(|it| !it.prefix.starts_with("kubectl"));
    conventions
}

fn place(kind: &GroupKind) -> Place {
    let defines_cluster =
        kind.is("apiextensions.k8s.io", "CustomResourceDefinition") || kind.is("", "Namespace");
    let ranks = (0..).zip(FIRST_KINDS);
    let rank = ranks.into_iter().find(|(_, name)| *name == &*kind.kind);
    Place {
        stage: i32::from(!defines_cluster),
        rank: rank.map_or(i32::MAX, |(rank, _)| rank),
        awaited: defines_cluster,
    }
}
