//! The labels, annotations and manager names that Flux's tools and users rely on.

pub const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
pub const GENERATOR_GROUP: &str = "source.extensions.fluxcd.io";
pub const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const HELM_GROUP: &str = "helm.toolkit.fluxcd.io";

pub const FINALIZER: &str = "finalizers.fluxcd.io";
pub const FIELD_MANAGER: &str = "kustomize-controller";
pub const STATUS_FIELD_MANAGER: &str = "gotk-kustomize-controller";

/// A new value asks for a reconciliation, and is echoed in `status.lastHandledReconcileAt`.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// With the value of `REQUESTED_AT`, these ask a HelmRelease to upgrade, or to forget its failures.
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

/// Labels that name the HelmRelease which manages an object.
pub const RELEASE_OWNER_NAME: &str = "helm.toolkit.fluxcd.io/name";
pub const RELEASE_OWNER_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

/// Labels that name the Kustomization which manages an object.
pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

/// The label that holds the UID of the ArtifactGenerator which makes an ExternalArtifact.
pub const GENERATOR_LABEL: &str = "source.extensions.fluxcd.io/generator";

// Options on a managed object.
pub const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
pub const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
pub const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
pub const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
pub const SUBSTITUTE: &str = "kustomize.toolkit.fluxcd.io/substitute";
pub const DECRYPT: &str = "kustomize.toolkit.fluxcd.io/decrypt";
pub const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

pub const ENABLED: &str = "enabled";
pub const DISABLED: &str = "disabled";
