# The only way to accept a difference from Flux. In `scenario` and `field`, `*` stands for any text.
- scenario: "*"
  field: Kustomization/* conditions.PrunePending
  reason: hawser says when a prune waits for the other units of the source.
- scenario: "*"
  field: Kustomization/* conditions.Held
  reason: hawser says when its guard holds a deletion.
- scenario: "*"
  field: Kustomization/* conditions.Conflict
  reason: hawser says when another unit claims the same object.
- scenario: "*"
  field: Kustomization/* conditions.Contested
  reason: hawser says when another writer keeps changing a field back.
- scenario: "*"
  field: Kustomization/* conditions.Skipped
  reason: hawser names the objects that it leaves out.
- scenario: "*"
  field: Kustomization/* conditions.Paused
  reason: hawser says when it has stopped acting on a unit.
- scenario: "*"
  field: "* conditions.Warning"
  reason: hawser reports what works but is likely a mistake.
- scenario: "*"
  field: "GitRepository/* finalizers"
  reason: hawser stores no artifact, so it has nothing to clean up.
- scenario: "*"
  field: "* managers.kustomize-controller(Apply).*f:strategy"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "*"
  field: "* managers.kustomize-controller(Apply).*f:resources"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "*"
  field: "* managers.kustomize-controller(Apply).*f:protocol"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "*"
  field: "* managers.kustomize-controller(Apply).*f:targetPort"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "*"
  field: "Job/* managers.kustomize-controller(Apply).*f:template.f:metadata"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "*"
  field: "Namespace/* managers.kustomize-controller(Apply).f:spec"
  reason: Flux also owns what its Go types fill in; hawser owns what Git sets.
- scenario: "normalising"
  field: "* managers.kustomize-controller(Apply).*f:paused"
  reason: hawser owns a zero value that Git sets; Flux drops it.
- scenario: "normalising"
  field: "* managers.kustomize-controller(Apply).*f:hostNetwork"
  reason: hawser owns a zero value that Git sets; Flux drops it.
- scenario: "normalising"
  field: "* managers.kustomize-controller(Apply).*f:value"
  reason: hawser owns a zero value that Git sets; Flux drops it.
- scenario: "normalising"
  field: "* managers.kustomize-controller(Apply).*f:data"
  reason: hawser owns a zero value that Git sets; Flux drops it.
- scenario: "ignore"
  field: "* managers.kustomize-controller(Apply).*f:replicas"
  reason: hawser leaves an ignored field with the writer that took it.
- scenario: "ignore"
  field: "* managers.kustomize-controller(Apply).*f:free"
  reason: hawser leaves an ignored field with the writer that took it.
- scenario: "never-ready"
  field: "Kustomization/lost inventory.*"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "service-account"
  field: "Kustomization/app inventory.*_web__Service"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "service-account"
  field: "Kustomization/nobody inventory.*"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "stages"
  field: "Kustomization/app inventory.*--second__Namespace"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "stages"
  field: "Kustomization/app inventory.*_fine__ConfigMap"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "stages"
  field: "Kustomization/app inventory.*_refused_apps_Deployment"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "substitution"
  field: "Kustomization/app inventory.*_unset__ConfigMap"
  reason: The inventory is saved before the apply, so that a crash leaves no orphan.
- scenario: "load-restrictions"
  field: "ConfigMap/clamped-remote"
  reason: A path that leaves the source is refused, not clamped to its root.
- scenario: "load-restrictions"
  field: "Kustomization/clamped *"
  reason: A path that leaves the source is refused, not clamped to its root.
- scenario: "never-ready"
  field: "Kustomization/no-path lastAttemptedRevision"
  reason: A revision whose path is missing counts as attempted.
- scenario: "pipeline"
  field: "Kustomization/app lastAttemptedRevision"
  reason: A revision whose path is missing counts as attempted.
- scenario: "never-ready"
  field: "Kustomization/homeless history.*"
  reason: An object with no namespace is refused before the apply, which history records.
- scenario: "helm-*"
  field: "HelmRepository/* finalizers"
  reason: hawser stores no artifact, so it has nothing to clean up.
- scenario: "helm-*"
  field: "HelmChart/* finalizers"
  reason: hawser stores no artifact, so it has nothing to clean up.
- scenario: "helm-*"
  field: "* helmManagers"
  reason: hawser runs the helm program, whose field manager is always `helm`. The fields are compared.
- scenario: "helm-equal"
  field: "Secret/sh.helm.release.v1.*.v2"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-equal"
  field: "Secret/sh.helm.release.v1.*.v1 *status"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-equal"
  field: "HelmRelease/* history.*"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-equal"
  field: "HelmRelease/* conditions.Re*"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-equal"
  field: "HelmRelease/* lastAttemptedReleaseAction"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-equal"
  field: "ConfigMap/by-hand *helm.toolkit.fluxcd.io/name*"
  reason: hawser adopts a release with the same chart and values, and makes no new revision.
- scenario: "helm-*"
  field: "HelmRelease/* lastAppliedRevision"
  reason: hawser also serves v2beta1 and v2beta2, which have this field.
- scenario: "helm-*"
  field: "HelmRelease/* history.1.action"
  reason: Flux drops or overwrites the action of an earlier revision, and hawser keeps it.
- scenario: "helm-*"
  field: "HelmRelease/* history.2.action"
  reason: Flux drops or overwrites the action of an earlier revision, and hawser keeps it.
- scenario: "helm-*"
  field: "HelmRelease/* history.3.action"
  reason: Flux drops or overwrites the action of an earlier revision, and hawser keeps it.
- scenario: "helm-*"
  field: "HelmRelease/* history.4.action"
  reason: Flux drops or overwrites the action of an earlier revision, and hawser keeps it.
- scenario: "helm-*"
  field: "HelmRelease/* inventoryOrder"
  reason: hawser lists a release's objects in the order of a Kustomization's, and Flux in that of the manifest.
- scenario: "helm-ownership"
  field: "HelmRelease/refusing conditions.Reconciling"
  reason: Between tries hawser says ProgressingWithRetry, and Flux leaves the reason of the last try.
- scenario: "helm-values"
  field: "HelmRelease/no-* conditions.Reconciling"
  reason: Between tries hawser says ProgressingWithRetry, and Flux leaves the reason of the last try.
- scenario: "helm-no-chart"
  field: "HelmRelease/app conditions.Reconciling"
  reason: Between tries hawser says ProgressingWithRetry, and Flux leaves the reason of the last try.
- scenario: "helm-values-files"
  field: "HelmRelease/missing conditions.Reconciling"
  reason: Between tries hawser says ProgressingWithRetry, and Flux leaves the reason of the last try.
- scenario: "helm-failed-install"
  field: "HelmRelease/unrenderable conditions.Reconciling"
  reason: Between tries hawser says ProgressingWithRetry, and Flux leaves the reason of the last try.
- scenario: "helm-upgrades"
  field: "HelmRelease/app forceHandled"
  reason: Neither acts on a forceAt that differs from requestedAt, and only Flux records it.
- scenario: "helm-failed-upgrade"
  field: "HelmRelease/patient observedGeneration"
  reason: hawser moves it only when a release is ready or has stalled.
- scenario: "helm-failed-install"
  field: "HelmRelease/removed history.0.status"
  reason: Flux records the last state that Helm stored, although the uninstall has finished.
- scenario: "helm-drift"
  field: "ConfigMap/*-gone managers.helm.*.."
  reason: hawser brings a deleted object back by applying it, and Flux by creating it.
- scenario: "helm-crds"
  field: "CustomResourceDefinition/* generation"
  reason: hawser replaces a CRD only under CreateReplace, as Flux documents. Flux also does it by default and under Create.
- scenario: "helm-crds"
  field: "CustomResourceDefinition/* spec.names.shortNames"
  reason: hawser replaces a CRD only under CreateReplace, as Flux documents. Flux also does it by default and under Create.
- scenario: "helm-traps"
  field: "ConfigMap/retargeted"
  reason: After a change of targetNamespace, Flux uninstalls in the new namespace and leaves the old objects.
