name: hooks
about: each phase and delete policy, and when hooks run again
steps:
  - name: the first commit
    commit:
      app/a.yaml: {ConfigMap/a: {data: {v: "1"}}}
      app/hooks.yaml:
        Job/pre: {metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}}
        ConfigMap/during: {metadata: {annotations: {argocd.argoproj.io/hook: Sync}}}
        Pod/tidy:
          metadata: {annotations: {argocd.argoproj.io/hook: PostSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded}}
          spec: {restartPolicy: Never}
        Job/unnamed: {metadata: {name: null, generateName: generated-, annotations: {argocd.argoproj.io/hook: PostSync}}}
        Job/on-failure: {metadata: {annotations: {argocd.argoproj.io/hook: SyncFail}}}
        ConfigMap/skipped: {metadata: {annotations: {argocd.argoproj.io/hook: Skip}}}
    apply: {Application/app: {}}
  - name: a commit changes nothing
    commit: {README.md: text}
  - name: an object changes
    commit: {app/a.yaml: {ConfigMap/a: {data: {v: "2"}}}}
  - name: a sync by hand without hooks
    patch: {Application/app: {operation: {sync: {syncStrategy: {apply: {}}}}}}
  - name: the hooks leave Git
    commit: {app/hooks.yaml: null, app/a.yaml: {ConfigMap/a: {data: {v: "3"}}}}
---
name: hooks-only
about: a change to a hook alone is no reason to sync
steps:
  - name: the first commit
    commit:
      app/a.yaml: {ConfigMap/a: {}}
      app/hook.yaml: {ConfigMap/hook: {metadata: {annotations: {argocd.argoproj.io/hook: PostSync}}, data: {v: "1"}}}
    apply: {Application/app: {spec: {syncPolicy: {automated: {selfHeal: true}}}}}
  - name: self-heal runs no hook
    delete: [ConfigMap/a]
  - name: the hook changes
    commit: {app/hook.yaml: {ConfigMap/hook: {metadata: {annotations: {argocd.argoproj.io/hook: PostSync}}, data: {v: "2"}}}}
  - name: a sync by hand runs it
    patch: {Application/app: {operation: {sync: {}}}}
---
name: hook-failures
about: a hook fails before or after the sync
steps:
  - name: the first commit
    commit:
      pre/a.yaml:
        Job/pre:
          metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}
          spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}
        ConfigMap/pre: {}
        Job/on-failure: {metadata: {annotations: {argocd.argoproj.io/hook: SyncFail}}}
      post/a.yaml:
        Job/post:
          metadata: {annotations: {argocd.argoproj.io/hook: PostSync, argocd.argoproj.io/hook-delete-policy: HookFailed}}
          spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}
        ConfigMap/post: {}
    apply: {Application/pre: {}, Application/post: {}}
    failing:
      Application/pre: OutOfSync Missing Failed SyncError
      Application/post: Synced Healthy Failed
  - name: the first is fixed
    commit:
      pre/a.yaml:
        Job/pre: {metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}}
        ConfigMap/pre: {}
        Job/on-failure: {metadata: {annotations: {argocd.argoproj.io/hook: SyncFail}}}
    failing: {Application/post: Synced Healthy Failed}
---
name: deletion
about: what goes with an Application
steps:
  - name: one for each finalizer
    commit:
      app/kustomization.yaml: {resources: [a.yaml]}
      app/a.yaml:
        ConfigMap/plain: {}
        ConfigMap/protected: {metadata: {annotations: {argocd.argoproj.io/sync-options: Delete=false}}}
        ConfigMap/kept-by-helm: {metadata: {annotations: {helm.sh/resource-policy: keep}}}
        ConfigMap/unprunable: {metadata: {annotations: {argocd.argoproj.io/sync-options: Prune=false}}}
        ConfigMap/hook: {metadata: {annotations: {argocd.argoproj.io/hook: Sync}}}
      confirming/a.yaml: {ConfigMap/precious: {metadata: {annotations: {argocd.argoproj.io/sync-options: Delete=confirm}}}}
    apply:
      Application/none: {spec: {source: {path: app, kustomize: {namePrefix: none-}}}}
      Application/default:
        metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}
        spec: {source: {path: app, kustomize: {namePrefix: default-}}}
      Application/background:
        metadata: {finalizers: [resources-finalizer.argocd.argoproj.io/background]}
        spec: {source: {path: app, kustomize: {namePrefix: background-}}}
      Application/confirming: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io/foreground]}}
  - name: all are deleted
    delete: [Application/none, Application/default, Application/background, Application/confirming]
    failing: {Application/confirming: Synced Healthy Succeeded Deleting}
  - name: the deletion is confirmed
    patch: {Application/confirming: {metadata: {annotations: {argocd.argoproj.io/deletion-approved: "2999-01-01T00:00:00Z"}}}}
---
name: delete-hooks
about: PreDelete, the waves in reverse, and PostDelete
steps:
  - name: the first commit
    commit:
      app/a.yaml:
        ConfigMap/first: {}
        ConfigMap/second: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}
        Job/before: {metadata: {annotations: {argocd.argoproj.io/hook: PreDelete}}}
        Job/after: {metadata: {annotations: {argocd.argoproj.io/hook: PostDelete}}}
    apply: {Application/app: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}}
  - name: it is deleted
    order: true
    delete: [Application/app]
