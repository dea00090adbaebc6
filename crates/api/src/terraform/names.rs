//! The groups, annotations and finalizers that provider-terraform's and tofu-controller's users rely on.

use manifest::GroupKind;

/// provider-terraform's cluster-scoped kinds.
pub const CLUSTER_GROUP: &str = "tf.upbound.io";
/// Its namespaced kinds, and ClusterProviderConfig.
pub const NAMESPACED_GROUP: &str = "tf.m.upbound.io";
/// What `CLUSTER_GROUP` was called before provider-terraform 0.5.
pub const FORMER_GROUP: &str = "tf.crossplane.io";
pub const WORKSPACE_GROUPS: [&str; 3] = [CLUSTER_GROUP, NAMESPACED_GROUP, FORMER_GROUP];

pub const WORKSPACE_FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// On a ProviderConfig that some Workspace names.
pub const IN_USE_FINALIZER: &str = "in-use.crossplane.io";
/// On a Workspace: the name of its Terraform workspace, if that is not its own.
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// On a Workspace, with the value `true`.
pub const PAUSED: &str = "crossplane.io/paused";
pub const CONNECTION_SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";
/// The condition that says whether the last look at a Workspace went well.
pub const SYNCED: &str = "Synced";

/// tofu-controller's group.
pub const INFRA_GROUP: &str = "infra.contrib.fluxcd.io";
pub const TERRAFORM_FINALIZER: &str = "finalizers.tf.contrib.fluxcd.io";
/// With a dependant's name after it, a finalizer that tofu-controller puts on the dependency.
pub const DEPENDENCY_OF: &str = "tf.dependency.of.";
/// The reason of a Terraform's Ready condition while a plan waits.
pub const PLANNED_WITH_CHANGES: &str = "TerraformPlannedWithChanges";
pub const BREAK_THE_GLASS: &str = "break-the-glass.tf-controller/requestedAt";

pub fn is_workspace(kind: &GroupKind) -> bool {
    &*kind.kind == "Workspace" && WORKSPACE_GROUPS.contains(&&*kind.group)
}

/// Whether objects of the kind are units that Terraform delivers.
pub fn is_unit(kind: &GroupKind) -> bool {
    is_workspace(kind) || kind.is(INFRA_GROUP, "Terraform")
}
