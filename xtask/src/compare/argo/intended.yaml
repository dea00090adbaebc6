# The only way to accept a difference from Argo CD. `*` stands for any text, and a list for any of its entries.
# `hawser` is the value that hawser must have. `reason` names a row in docs/argo-differences.md.
- reason: Server-side apply
  scenario: "*"
  field: ["* annotations.kubectl.kubernetes.io/last-applied-configuration", "* managers.argocd"]
  hawser: absent
- reason: Server-side apply
  scenario: [replace, delete-hooks]
  field: [ConfigMap/replaced managers.argocd-controller, Job/* managers.argocd-controller]
  hawser: "true"
# An apply that owns no field leaves no manager.
- reason: Server-side apply
  scenario: [prune, create-namespace, operation-inputs]
  field: [ConfigMap/remarked managers.argocd-controller, Namespace/* managers.argocd-controller]
  hawser: absent
- reason: Server-side apply
  scenario: create-namespace
  field: Namespace/*--managed annotations.argocd.argoproj.io/sync-options
  hawser: absent
- reason: "`Replace=true`"
  scenario: replace
  field: [ConfigMap/replaced data.foreign, ConfigMap/replaced managers.someone]
- reason: A field that the kind lacks
  scenario: validate
  field: [Application/* conditions.Warning, Application/* resources.*.status, Application/* sync.status]
  hawser: ["true", '"Synced"']
- reason: An object that the server refuses
  scenario: apply-failure
  step: an invalid Service
  field:
    - ConfigMap/a data.v
    - Application/app resources.ConfigMap/a.status
    - Application/app operationState.result.resources.ConfigMap/a
- reason: A missing kind or namespace
  scenario: [missing-kind, missing-namespace]
  field:
    - Application/* conditions.SyncError
    - Application/* operationState.finished
    - Application/* operationState.phase
    - Application/* operationState.result.resources.Widget/*
    - Application/* operationState.result.resources.ConfigMap/*--late/a
  hawser: [absent, "false", '"Running"']
- reason: A missing kind or namespace
  scenario: missing-kind
  field:
    - ConfigMap/plain
    - Application/app health
    - Application/app resources.ConfigMap/plain.*
    - Application/app operationState.result.resources.ConfigMap/plain
- reason: A commit during an operation
  scenario: waves
  step: a fix is pushed
  field:
    - ConfigMap/second
    - Deployment/web generation
    - Deployment/web spec.template.metadata.annotations
    - Application/app history.0
    - Application/app resources.ConfigMap/second.health
    - Application/app operationState.result.resources.ConfigMap/second
- reason: A commit during an operation
  scenario: waves
  step: a fix is pushed
  field: Application/app *
  hawser: ['"Healthy"', '"Synced"', '"Succeeded"', '"__COMMIT_2__"', "true"]
- reason: Two Applications want one object
  scenario: shared
  field: Application/* conditions.SharedResourceWarning
  hawser: "true"
- reason: Two Applications want one object
  scenario: shared
  step: a third does not mind
  field:
    - ConfigMap/shared annotations.argocd.argoproj.io/tracking-id
    - ConfigMap/shared data.from
    - Application/* resources.ConfigMap/shared.status
    - Application/* sync.status
    - Application/third history.0
    - Application/third operationState.finished
    - Application/third operationState.phase
    - Application/third operationState.result.resources.ConfigMap/shared
- reason: When the prune happens
  scenario: order-of-prune
  field: order
  hawser: '["write configmaps/new","delete configmaps/old"]'
- reason: What can be pruned
  scenario: prune-unlisted
  field: [ConfigMap/marked, Application/app operationState.result.resources.ConfigMap/marked]
- reason: What can be pruned
  scenario: prune
  field: Application/app resources.ConfigMap/remarked
  hawser: absent
- reason: Only objects with `Prune=false` differ
  scenario: prune
  field:
    - Application/protected history.1
    - Application/protected operationState.*.revision
    - Application/protected operationState.result.resources.ConfigMap/protected.status
- reason: Only objects with `Prune=false` differ
  scenario: options-for-all
  field:
    - Application/app history.1
    - Application/app operationState.*.revision
    - Application/app operationState.result.resources.ConfigMap/left.status
- reason: A running hook
  scenario: terminate
  field: Job/hook finalizers
  hawser: "null"
- reason: A cluster's `namespaces`
  scenario: clusters
  step: the cluster is limited to another namespace
  field:
    - Application/* conditions.*Error
    - Application/* health
    - Application/* resources.ConfigMap/*
    - Application/* sync.status
    - Application/* operationState.*
  hawser: [absent, "true", '"Healthy"', '"OutOfSync"', '"Failed"', '"__COMMIT_2__"']
- reason: Plugins
  scenario: errors
  field: [Application/no-plugin conditions.*, Application/no-plugin health]
- reason: "`operation.sync.manifests`"
  scenario: operation-inputs
  field: [ConfigMap/local, Application/manifests *]
- reason: "`operation`"
  scenario: [prune-options, settings, waves]
  field: [Application/confirming operation, Application/parent operation, Application/app operation]
  hawser: "false"
- reason: Hooks in `resources`
  scenario: hooks
  field: [Application/app resources.ConfigMap/skipped, Application/app resources.Job/generated-*.requiresPruning]
- reason: Hooks in `resources`
  scenario: order
  step: the prune goes through the waves in reverse
  field: Application/app resources.Job/*.syncWave
- reason: "`summary`"
  scenario: [hooks, hook-failures, helm-template, order, terminate]
  field: [Application/app summary, Application/pre summary]
  hawser: absent
- reason: "`summary`"
  scenario: [health, set-rolling, summary]
  field: [Application/suspended summary, Application/prod summary, Application/app summary.*]
- reason: "`syncResult`"
  scenario: [create-namespace, operation-inputs]
  field: Application/* operationState.result.resources.Namespace/*
  hawser: absent
- reason: "`syncResult`"
  scenario: server-side
  field: Application/selective operationState.result.resources.ConfigMap/same
- reason: "`syncResult`"
  scenario: windows
  step: syncs by hand
  field: Application/denied operationState.result.revision
- reason: "`syncResult` before the end"
  scenario: [missing-kind, settings, shared, waves]
  field:
    - Application/skipping operationState.result.resources.ConfigMap/skipping
    - Application/parent operationState.result.resources.Application/*
    - Application/third operationState.result.resources.ConfigMap/second
    - Application/app operationState.result.resources.Deployment/web
  hawser: absent
- reason: A prune over several waves
  scenario: order
  step: the prune goes through the waves in reverse
  field: Application/app operationState.result.resources.*.status
  hawser: '"PruneSkipped"'
- reason: A project refuses an object
  scenario: project-limits
  field:
    - Application/denied-kind *resources.Secret/denied*
    - Application/global *resources.ClusterRole/*
    - Application/straying operationState.result.resources.ConfigMap/*
  hawser: [absent, '"OutOfSync"']
- reason: A source fails
  scenario: [errors, helm-values, kustomize, logins, project-login]
  field:
    - Application/no-* sync.revision
    - Application/malformed sync.revision
    - Application/unrenderable sync.revision
    - Application/restricted sync.revision
    - Application/outside sync.revision
  hawser: [absent, '"__COMMIT_*"']
- reason: A source fails
  scenario: [errors, logins]
  step: ["one is mended, and one loses its directory", there is no Secret, "a repository's own Secret wins, *"]
  field:
    - Application/app sync.revision
    - Application/chart sync.revision
    - Application/app sourceType
    - Application/app resources.ConfigMap/a.requiresPruning
- reason: The spec is invalid
  scenario: [errors, project-limits]
  field:
    - Application/* controllerNamespace
    - Application/* reconciled
    - Application/* sync.comparedTo
  hawser: ['"argocd"', "true", "{*}"]
- reason: The spec is invalid
  scenario: project-limits
  field: [Application/*/stranger conditions.InvalidSpecError, Application/*/stranger conditions.UnknownError]
- reason: Waiting
  scenario: windows
  field: Application/* conditions.Paused
  hawser: "true"
- reason: Waiting
  scenario: deletion
  step: all are deleted
  field: [Application/confirming conditions.PrunePending, Application/confirming health]
  hawser: ["true", '"Progressing"']
- reason: RollingSync
  scenario: set-rolling
  field:
    # How often Argo CD syncs varies from run to run.
    - Application/* history.*
    - Application/* operationState.asked.info
- reason: A set that fails
  scenario: set-combined
  field: ApplicationSet/broken annotations.argocd.argoproj.io/application-set-refresh
  hawser: absent
