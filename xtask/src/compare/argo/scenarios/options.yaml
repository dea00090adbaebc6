name: create-namespace
about: CreateNamespace and managedNamespaceMetadata
steps:
  - name: the first commit
    commit: {app/a.yaml: {ConfigMap/a: {metadata: {namespace: null}}}}
    apply:
      Application/plain:
        metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}
        spec:
          source: {path: app}
          destination: {namespace: __NS__--plain}
          syncPolicy: {syncOptions: [CreateNamespace=true]}
      Application/managed:
        spec:
          source: {path: app}
          destination: {namespace: __NS__--managed}
          syncPolicy:
            automated: {selfHeal: true}
            syncOptions: [CreateNamespace=true]
            managedNamespaceMetadata: {labels: {team: a, dropped: "yes"}, annotations: {note: text}}
  - name: the metadata changes, and a namespace outlives its Application
    patch: {Application/managed: {spec: {syncPolicy: {managedNamespaceMetadata: {labels: {team: b, dropped: null}}}}}}
    delete: [Application/plain]
---
name: replace
about: Replace and Force, and an immutable field without them
steps:
  - name: the first commit
    commit:
      replaced/a.yaml: {ConfigMap/replaced: {data: {v: "1"}}}
      forced/a.yaml:
        Job/forced: {metadata: {annotations: {argocd.argoproj.io/sync-options: "Force=true,Replace=true"}}}
        ConfigMap/beside: {data: {v: "1"}}
      stuck/a.yaml: {ConfigMap/stuck: {immutable: true, data: {v: "1"}}}
    apply:
      Application/replaced: {spec: {syncPolicy: {syncOptions: [Replace=true]}}}
      Application/forced: {}
      Application/stuck: {}
  - name: another writer adds a field
    manager: someone
    patch: {ConfigMap/replaced: {data: {foreign: "1"}}}
  - name: all change
    commit:
      replaced/a.yaml: {ConfigMap/replaced: {data: {v: "2"}}}
      forced/a.yaml:
        Job/forced:
          metadata: {annotations: {argocd.argoproj.io/sync-options: "Force=true,Replace=true"}}
          spec: {template: {spec: {containers: [{name: main, image: "example.com/app:2"}]}}}
        ConfigMap/beside: {data: {v: "1"}}
      stuck/a.yaml: {ConfigMap/stuck: {immutable: true, data: {v: "2"}}}
    failing: {Application/stuck: OutOfSync Healthy Failed SyncError}
  - name: only the Job's neighbour changes
    commit:
      forced/a.yaml:
        Job/forced:
          metadata: {annotations: {argocd.argoproj.io/sync-options: "Force=true,Replace=true"}}
          spec: {template: {spec: {containers: [{name: main, image: "example.com/app:2"}]}}}
        ConfigMap/beside: {data: {v: "2"}}
    failing: {Application/stuck: OutOfSync Healthy Failed SyncError}
  - name: a forced sync by hand
    patch: {Application/stuck: {operation: {sync: {syncStrategy: {hook: {force: true}}}}}}
---
name: server-side
about: ServerSideApply, ClientSideApplyMigration and ApplyOutOfSyncOnly
steps:
  - name: two objects are there
    commit:
      migrating/a.yaml: {ConfigMap/migrating: {data: {v: "1"}}}
      keeping/a.yaml: {ConfigMap/keeping: {data: {v: "1"}}}
      selective/a.yaml: {ConfigMap/same: {}, ConfigMap/changing: {data: {v: "1"}}}
    apply: {ConfigMap/migrating: {}, ConfigMap/keeping: {}}
  - name: kubectl writes to them, and the Applications arrive
    manager: kubectl-client-side-apply
    patch:
      ConfigMap/migrating: {data: {old: "1"}}
      ConfigMap/keeping: {data: {old: "1"}}
    apply:
      Application/migrating: {spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}}
      Application/keeping: {spec: {syncPolicy: {syncOptions: [ServerSideApply=true, ClientSideApplyMigration=false]}}}
      Application/selective: {spec: {syncPolicy: {syncOptions: [ApplyOutOfSyncOnly=true]}}}
  - name: one object changes
    commit: {selective/a.yaml: {ConfigMap/same: {}, ConfigMap/changing: {data: {v: "2"}}}}
---
name: validate
about: a field that the kind does not have, with and without Validate
steps:
  - name: the first commit
    commit:
      lax/a.yaml: {ConfigMap/lax: {unknown: field}}
      plain/a.yaml: {ConfigMap/plain: {unknown: field}}
    apply: {Application/lax: {spec: {syncPolicy: {syncOptions: [Validate=false]}}}, Application/plain: {}}
    failing: {Application/lax: OutOfSync Healthy Succeeded, Application/plain: OutOfSync Healthy Succeeded}
---
name: prune-options
about: PruneLast, PrunePropagationPolicy and Prune=confirm
steps:
  - name: the first commit
    commit:
      last/old.yaml: {ConfigMap/old: {}}
      orphaning/keep.yaml: {ConfigMap/orphaning: {}}
      orphaning/a.yaml: {Job/parent: {}}
      confirming/keep.yaml: {ConfigMap/confirming: {}}
      confirming/a.yaml: {ConfigMap/precious: {metadata: {annotations: {argocd.argoproj.io/sync-options: Prune=confirm}}}}
    apply:
      Application/last: {spec: {syncPolicy: {syncOptions: [PruneLast=true]}}}
      Application/orphaning: {spec: {syncPolicy: {syncOptions: [PrunePropagationPolicy=background]}}}
      Application/confirming: {}
  - name: the prune comes last
    order: true
    commit: {last/old.yaml: null, last/new.yaml: {Deployment/new: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}}}
  - name: the others' files are removed
    commit: {orphaning/a.yaml: null, confirming/a.yaml: null}
    failing: {Application/confirming: OutOfSync Healthy Running}
  - name: the prune is confirmed
    patch: {Application/confirming: {metadata: {annotations: {argocd.argoproj.io/deletion-approved: "2999-01-01T00:00:00Z"}}}}
---
name: options-for-all
about: Prune=false and Delete=false on the Application
steps:
  - name: the first commit
    commit: {app/keep.yaml: {ConfigMap/keep: {}}, app/a.yaml: {ConfigMap/left: {}}}
    apply:
      Application/app:
        metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}
        spec: {syncPolicy: {syncOptions: [Prune=false, Delete=false]}}
  - name: a file is removed
    commit: {app/a.yaml: null}
    failing: {Application/app: OutOfSync Healthy Succeeded}
  - name: the Application is deleted
    delete: [Application/app]
---
name: ignore
about: ignoreDifferences by pointer, jq and manager, with and without RespectIgnoreDifferences
steps:
  - name: the first commit
    commit:
      respecting/a.yaml:
        Deployment/pointer: {spec: {replicas: 1}}
        ConfigMap/jq: {data: {free: git, v: "1"}}
        ConfigMap/manager: {data: {free: git, v: "1"}}
      plain/a.yaml: {ConfigMap/plain: {data: {free: git, v: "1"}}}
    apply:
      Application/respecting:
        spec:
          syncPolicy: {automated: {selfHeal: true}, syncOptions: [RespectIgnoreDifferences=true]}
          ignoreDifferences:
            - {group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}
            - {kind: ConfigMap, name: jq, jqPathExpressions: [.data.free]}
            - {kind: ConfigMap, name: manager, managedFieldsManagers: [someone]}
      Application/plain:
        spec:
          syncPolicy: {automated: {selfHeal: true}}
          ignoreDifferences: [{kind: ConfigMap, jsonPointers: [/data/free]}]
  - name: the ignored fields change
    manager: someone
    patch:
      Deployment/pointer: {spec: {replicas: 2}}
      ConfigMap/jq: {data: {free: live}}
      ConfigMap/manager: {data: {free: live}}
      ConfigMap/plain: {data: {free: live}}
  - name: other fields change in Git
    commit:
      respecting/a.yaml:
        Deployment/pointer: {spec: {replicas: 1, revisionHistoryLimit: 3}}
        ConfigMap/jq: {data: {free: git, v: "2"}}
        ConfigMap/manager: {data: {free: git, v: "2"}}
      plain/a.yaml: {ConfigMap/plain: {data: {free: git, v: "2"}}}
