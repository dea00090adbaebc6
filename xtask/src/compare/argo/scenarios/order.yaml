name: order
about: phases, waves, Helm's weights, then kinds
steps:
  - name: the first commit
    order: true
    commit:
      app/keep.yaml: {ConfigMap/keep: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "-1"}}}, ServiceAccount/account: {}}
      app/a.yaml:
        Job/post: {metadata: {annotations: {argocd.argoproj.io/hook: PostSync, argocd.argoproj.io/sync-wave: "-5"}}}
        Secret/late: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "10"}}}
        ConfigMap/weighted: {metadata: {annotations: {helm.sh/hook-weight: "2"}}}
        Deployment/web: {}
        Job/pre: {metadata: {annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "5"}}}
    apply: {Application/app: {}}
  - name: the prune goes through the waves in reverse
    order: true
    commit: {app/a.yaml: null}
---
name: order-of-prune
about: a prune and a later wave
steps:
  - name: the first commit
    commit: {app/old.yaml: {ConfigMap/old: {}}}
    apply: {Application/app: {}}
  - name: one object replaces another
    order: true
    commit: {app/old.yaml: null, app/new.yaml: {ConfigMap/new: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}}}
---
name: waves
about: a wave waits for the health of the one before
steps:
  - name: one rollout hangs, and one Job fails
    commit:
      app/first.yaml: {Deployment/web: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}}
      app/second.yaml: {ConfigMap/second: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}}
      failing/a.yaml:
        Job/first: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: fail}}}}}
        ConfigMap/never: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}
    apply: {Application/app: {}, Application/failing: {}}
    failing:
      Application/app: OutOfSync Progressing Running
      Application/failing: OutOfSync Degraded Failed SyncError
  - name: a fix is pushed
    commit: {app/first.yaml: {Deployment/web: {}}, failing/a.yaml: {ConfigMap/never: {}}}
    failing: {Application/app: OutOfSync Progressing Running}
---
name: terminate
about: a running sync is terminated
steps:
  - name: a hook hangs
    commit:
      app/a.yaml:
        Job/hook:
          metadata: {annotations: {argocd.argoproj.io/hook: PreSync}}
          spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}
        ConfigMap/a: {}
    apply: {Application/app: {spec: {syncPolicy: null}, operation: {sync: {}}}}
    failing: {Application/app: OutOfSync Missing Running}
  - name: it is terminated
    patch: {Application/app: {status: {operationState: {phase: Terminating}}}}
    failing: {Application/app: OutOfSync Missing Failed}
---
name: children
about: a child Application has no health, and goes with its parent
steps:
  - name: the first commit
    commit:
      parent/a.yaml:
        Application/child: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}, spec: {syncPolicy: {retry: null}}}
        ConfigMap/after-child: {metadata: {annotations: {argocd.argoproj.io/sync-wave: "1"}}}
      child/a.yaml: {Deployment/slow: {spec: {template: {metadata: {annotations: {hawser.dev/simulate: hang}}}}}}
    apply: {Application/parent: {metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}}}
    failing: {Application/child: Synced Progressing Succeeded}
  - name: the parent is deleted
    delete: [Application/parent]
